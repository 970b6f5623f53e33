"""How much each input column adds to a tree's prediction for a row."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from otree._describe.deviations import TermGroups
from otree._describe.effects import split_terms
from otree._describe.links import on_prediction_scale
from otree._describe.shortfalls import shortfalls
from otree._model.columns import in_memory
from otree._model.ensemble import Ensemble
from otree._model.links import Link
from otree._model.schema import Encoded, Schema
from otree._model.terms import ALWAYS, Terms
from otree._model.tree import FlatTree
from otree._typing import Floats, Ints

_TERMS_AT_ONCE = 1_000_000


class Shares(NamedTuple):
    """Each column's share of each split on each row's path, sorted by row, split and column."""

    row: Ints
    child: Ints  # where the split sent the row
    column: Ints
    share: Floats


def node_centres(tree: FlatTree) -> Floats:
    """Each node's mean scores over its training rows."""
    centre = tree.constant
    if tree.terms is not None:
        paths = tree.paths(np.arange(tree.node_count, dtype=np.int32))
        centre = centre + paths @ tree.terms.centres(tree.n_scores)
    return centre if tree.limits is None else centre.clip(tree.limits[:, :1], tree.limits[:, 1:])


class Attribution:
    """The contributions of the columns to one tree's scores, for the rows of a table."""

    def __init__(self, tree: FlatTree, schema: Schema, table: Encoded) -> None:
        self.tree, self._schema = tree, schema
        self._table = replace(table, numeric=in_memory(table.numeric))
        self._splits, self.leaf = TermGroups(schema, split_terms(schema, tree)), tree.apply(table)
        self._groups = None if tree.terms is None else TermGroups(schema, tree.terms)

    def keep_own_rows(self) -> None:
        """Copy the table: it may be the user's array, which could change before `shares` runs."""
        self._table = replace(self._table, numeric=self._table.numeric.copy())

    def numbers(self, row: int) -> Floats:
        numbers = self._table.numeric[[row]]
        return np.ravel(numbers.toarray() if sp.issparse(numbers) else numbers)

    def shares(self, rows: Ints) -> Shares:
        """A split is shared among the columns that moved the row's sum towards the side it took.

        If none did, it is shared as in the feature importances, by |weight| * spread.
        """
        tree, n_columns = self.tree, self._schema.n_columns
        paths = tree.paths(self.leaf[rows])
        is_step = paths.indices != 0
        row, child = rows.repeat(np.diff(paths.indptr))[is_step], paths.indices[is_step]
        node = tree.parent[child]
        visit, terms, deviation = self._splits.deviations(self._table, row, node)
        column_of = self._schema.column_of[tree.term_feature[self._splits.first]]
        key = visit * n_columns + column_of[terms]
        keys, group = np.unique(key, return_inverse=True)
        step, column = np.divmod(keys, n_columns)
        direction = np.where(child == tree.children_left[node], -1, 1)
        size = (np.bincount(group, deviation) * direction[step]).clip(0)
        usual = np.bincount(
            group, self._splits.add_up(abs(tree.term_weight) * tree.term_spread)[terms]
        )
        for fallback in (usual, 1.0):
            total = np.bincount(step, size)[step]
            size = np.where((total > 0) & np.isfinite(total), size, fallback)
        return Shares(row[step], child[step], column, size / np.bincount(step, size)[step])

    def _batches(self) -> Iterator[Ints]:
        tree = self.tree
        widest = 1 + np.diff(self._splits.start).max() * tree.depth.max()
        if self._groups is not None:
            widest += tree.depth.max() + np.diff(self._groups.start).max() * (tree.depth.max() + 1)
        size = max(_TERMS_AT_ONCE // int(widest), 1)
        for first in range(0, len(self.leaf), size):
            yield np.arange(first, min(first + size, len(self.leaf)), dtype=np.int32)

    def shortfalls(self, rows: Ints, badness: Callable[[Floats], Floats]) -> Floats:
        """A scorecard's, by column. A split that leads to worse scores adds that to its columns."""
        found = shortfalls(
            self._schema, self.tree, self._table.take(rows), self.leaf[rows], badness
        )
        if self.tree.is_split[0]:
            centre, of_splits = badness(node_centres(self.tree)), np.zeros((*found.shape, 1))
            self._add_splits(rows, (centre - centre[self.tree.parent])[:, None], of_splits)
            found += of_splits[:, :, 0].clip(0)
        return found

    def add_contributions(self, total: Floats, factor: float = 1.0) -> Floats:
        """Add the contributions, times `factor`, to an array of rows by columns by scores.

        Each node's centre is its mean score over its training rows. The change from the parent's
        centre is credited to the columns of the split between them, and a term's deviation from its
        mean to the term's column. Returns the baseline: the root's centre, times `factor`.
        """
        tree, centre = self.tree, node_centres(self.tree)
        change = factor * (centre - centre[tree.parent])
        for rows in self._batches():
            self._add_splits(rows, change, total[rows[0] : rows[-1] + 1])
            if tree.terms is not None:
                self._add_terms(tree.terms, rows, centre, factor, total)
        root: Floats = factor * centre[0]
        return root

    def _add_splits(self, rows: Ints, change: Floats, total: Floats) -> None:
        """Credit the change at each split to its columns. `total` has just these rows."""
        row, child, column, share = self.shares(rows)
        key = (row - rows[0]).astype(np.intp) * self._schema.n_columns + column
        cells, cell = np.unique(key, return_inverse=True)
        credit = sp.csr_array((share, (cell, child)), (len(cells), self.tree.node_count))
        total.reshape(-1, change.shape[1])[cells] += credit @ change

    def _add_terms(
        self, terms: Terms, rows: Ints, centre: Floats, factor: float, total: Floats
    ) -> None:
        leaf = self.leaf[rows]
        paths = self.tree.paths(leaf)
        owner = np.arange(len(rows)).repeat(np.diff(paths.indptr))
        assert self._groups is not None
        visit, group, parts = self._groups.deviations(self._table, rows[owner], paths.indices)
        visit, term = owner[visit], self._groups.first[group]
        if self.tree.limits is not None:  # a clipped score scales down the parts of all its terms
            moved = (self.tree.scores(self._table, rows, leaf) - centre[leaf])[:, 0]
            free, size = (np.bincount(visit, each, len(rows)) for each in (parts, abs(parts)))
            is_clipped = (abs(moved - free) > 1e-12 * size) & (free != 0)
            parts *= np.divide(moved, free, out=np.ones(len(rows)), where=is_clipped)[visit].clip(
                0, 2
            )
        if terms.conditions is not None:
            of_test = self._of_conditions(terms, term, self._groups.centre[group], rows[visit])
            parts, column = parts - of_test, self._schema.column_of[terms.tested[term]]
            np.add.at(total, (rows[visit], column, terms.output[term]), factor * of_test)
        column = self._schema.column_of[terms.feature[term]]
        np.add.at(total, (rows[visit], column, terms.output[term]), factor * parts)

    def _of_conditions(self, terms: Terms, term: Ints, centre: Floats, rows: Ints) -> Floats:
        """The part of each group's deviation that goes to its condition's column.

        As for a split, that is the change in what the term adds on average, once it is known
        whether the condition holds. The intercept of a line is 1 where it does.
        """
        own, parts = np.flatnonzero(terms.condition[term] != ALWAYS), np.zeros(len(term))
        term = term[own]
        intercepts = np.flatnonzero((terms.condition != ALWAYS) & ~terms.has_feature)
        intercept = intercepts[terms.condition[term]]
        holds, share = terms.values(self._table, intercept, rows[own]), terms.mean[intercept]
        within = np.divide(centre[own], share, out=terms.weight[term], where=share > 0)
        parts[own] = within * (holds - share)
        return parts


def add_score_contributions(
    ensemble: Ensemble, schema: Schema, table: Encoded, total: Floats
) -> Floats:
    """Add an ensemble's contributions to rows by columns by scores, and return its baseline."""
    table = ensemble.regrouped(replace(table, numeric=in_memory(table.numeric)))
    parts = [(tree, ensemble.scale) for tree in ensemble.trees]
    parts += [] if ensemble.start is None else [(ensemble.start, 1.0)]
    baselines = [Attribution(tree, schema, table).add_contributions(total, x) for tree, x in parts]
    return np.sum(baselines, axis=0)  # type: ignore[no-any-return]


def add_prediction_contributions(
    ensemble: Ensemble, schema: Schema, table: Encoded, total: Floats
) -> Floats:
    """Like `add_score_contributions`, but after the link, where a forest takes its mean."""
    if (link := ensemble.link) is Link.IDENTITY:
        return add_score_contributions(ensemble, schema, table, total)
    parts = np.zeros((*total.shape[:2], ensemble.n_scores))
    baseline = add_score_contributions(ensemble, schema, table, parts)
    step = max(_TERMS_AT_ONCE // total[0].size, 1)
    for rows in (slice(first, first + step) for first in range(0, len(total), step)):
        total[rows] += on_prediction_scale(link, baseline, parts[rows])
    return link.inverse(baseline[None])[0]  # type: ignore[no-any-return]
