"""What each term adds for a row, beyond its mean."""

from typing import NamedTuple

import numpy as np

from otree._model.schema import Encoded, Schema
from otree._model.skeleton import ranges
from otree._model.terms import ALWAYS, Terms
from otree._typing import Floats, Ints


class Deviations(NamedTuple):
    visit: Ints  # an index into the rows and nodes that were asked for
    group: Ints
    amount: Floats


class TermGroups:
    """The terms that vary. The levels of one line or one sum form a group, as a row has only one.

    Any other term is a group by itself. So the work for a row does not grow with the levels.
    """

    def __init__(self, schema: Schema, terms: Terms) -> None:
        self._terms, self._schema = terms, schema
        varying = np.flatnonzero(terms.has_feature | (terms.condition != ALWAYS))
        feature = terms.feature[varying]
        is_level = terms.has_feature[varying] & (feature >= schema.n_numeric)
        own = np.where(is_level, -1 - schema.column_of[feature], varying)
        keys = np.array([own, terms.output[varying], terms.condition[varying], terms.node[varying]])
        order = np.lexsort((feature, *keys))
        is_first = np.diff(keys[:, order], prepend=-2).any(axis=0)
        self._members, self._group = varying[order], is_first.cumsum() - 1
        self._keys = self._key(self._group, feature[order])  # which rise
        self.first = self._members[is_first]  # a term of each group
        self.start = terms.node[self.first].searchsorted(np.arange(len(terms.start)))
        self.centre = self.add_up(terms.weight * terms.mean)
        self._has_levels = self.add_up(np.ones(len(terms.kind))) > 1

    def _key(self, group: Ints, feature: Ints) -> Ints:
        return group * (self._schema.n_features + 2) + feature

    def add_up(self, of_term: Floats) -> Floats:
        """By group."""
        return np.bincount(self._group, of_term[self._members]).astype(float)

    def deviations(self, table: Encoded, rows: Ints, nodes: Ints) -> Deviations:
        """For each group of `nodes[i]`, what it adds in `rows[i]` less what it adds on average."""
        sizes = np.diff(self.start)[nodes]
        group, visit = ranges(self.start[nodes], sizes)[0], np.arange(len(rows)).repeat(sizes)
        term, rows, terms = self.first[group], rows[visit], self._terms
        if len(among := np.flatnonzero(self._has_levels[group])):
            assert table.codes is not None
            column = self._schema.level_start.searchsorted(terms.feature[term[among]], "right") - 1
            key = self._key(group[among], table.codes[rows[among], column])
            found = self._keys.searchsorted(key).clip(None, len(self._keys) - 1)
            term[among] = np.where(self._keys[found] == key, self._members[found], term[among])
        weight, mean = terms.weight[term], terms.mean[term]
        others = (self.centre[group] - weight * mean) * self._has_levels[group]
        return Deviations(visit, group, weight * (terms.values(table, term, rows) - mean) - others)
