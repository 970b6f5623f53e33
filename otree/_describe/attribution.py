"""How much each input column adds to a tree's prediction for a row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from otree._describe.links import on_prediction_scale
from otree._model.columns import in_memory
from otree._model.ensemble import Ensemble
from otree._model.links import Link
from otree._model.schema import Encoded, Schema
from otree._model.skeleton import ranges
from otree._model.terms import Terms
from otree._model.tree import FlatTree
from otree._typing import Floats, Ints

_TERMS_AT_ONCE = 1_000_000


class Shares(NamedTuple):
    """An entry for each column of each split on each row's path, in that order."""

    row: Ints
    child: Ints  # where the split sent the row
    column: Ints
    share: Floats


class Attribution:
    """One tree and the rows that went down it."""

    def __init__(self, tree: FlatTree, schema: Schema, table: Encoded) -> None:
        self.tree, self._schema = tree, schema
        self._table = replace(table, numeric=in_memory(table.numeric))
        self.leaf = tree.apply(table)

    def keep_own_rows(self) -> None:
        """The table may be the user's own array, which could change before `shares` reads it."""
        self._table = replace(self._table, numeric=self._table.numeric.copy())

    def numbers(self, row: int) -> Floats:
        numbers = self._table.numeric[[row]]
        return np.ravel(numbers.toarray() if sp.issparse(numbers) else numbers)

    def _deviations(self, rows: Ints, nodes: Ints) -> tuple[Ints, Ints, Floats]:
        """For each term of the split `nodes[i]`: i, the term, and weight * (feature - mean)."""
        tree, schema, table = self.tree, self._schema, self._table
        sizes = tree.n_terms[nodes]
        terms, visit = ranges(tree.term_start[nodes], sizes)[0], np.arange(len(rows)).repeat(sizes)
        row, feature, values = rows[visit], tree.term_feature[terms], np.empty(len(terms))
        is_level = feature >= schema.n_numeric
        if not is_level.all():
            values[~is_level] = np.ravel(table.numeric[row[~is_level], feature[~is_level]])
        if table.codes is not None:
            column = np.searchsorted(schema.level_start, feature[is_level], "right") - 1
            values[is_level] = table.codes[row[is_level], column] == feature[is_level]
        return visit, terms, tree.term_weight[terms] * (values - tree.term_mean[terms])

    def shares(self, rows: Ints) -> Shares:
        """A split is shared among the columns that moved the row's sum towards the side it took.

        If none did, it is shared as in the feature importances, by |weight| * spread.
        """
        tree, n_columns = self.tree, self._schema.n_columns
        paths = tree.paths(self.leaf[rows])
        is_step = paths.indices != 0
        row, child = rows.repeat(np.diff(paths.indptr))[is_step], paths.indices[is_step]
        node = tree.parent[child]
        visit, terms, deviation = self._deviations(row, node)
        key = visit * n_columns + self._schema.column_of[tree.term_feature[terms]]
        keys, group = np.unique(key, return_inverse=True)
        step, column = np.divmod(keys, n_columns)
        way = np.where(child == tree.children_left[node], -1, 1)
        size = (np.bincount(group, deviation) * way[step]).clip(0)
        usual = np.bincount(group, np.abs(tree.term_weight[terms]) * tree.term_spread[terms])
        for fallback in (usual, 1.0):
            total = np.bincount(step, size)[step]
            size = np.where((total > 0) & np.isfinite(total), size, fallback)
        return Shares(row[step], child[step], column, size / np.bincount(step, size)[step])

    def _batches(self) -> Iterator[Ints]:
        tree = self.tree
        widest = 1 + tree.n_terms.max() * tree.depth.max()
        if tree.terms is not None:
            widest += tree.depth.max() + np.diff(tree.terms.start).max() * (tree.depth.max() + 1)
        size = max(_TERMS_AT_ONCE // int(widest), 1)
        for first in range(0, len(self.leaf), size):
            yield np.arange(first, min(first + size, len(self.leaf)), dtype=np.int32)

    def add_contributions(self, total: Floats, factor: float = 1.0) -> Floats:
        """Add those to the scores, times `factor`, to an array of rows by columns by scores.

        A node stands for its score at the mean of its rows. The change from its parent goes to the
        columns of the split between them, and a term's distance from its mean to its own column.
        Returns the root's score, times `factor`.
        """
        tree, centre = self.tree, self.tree.constant
        if tree.terms is not None:
            paths = tree.paths(np.arange(tree.node_count, dtype=np.int32))
            centre = centre + paths @ tree.terms.centres(tree.n_scores)
        if tree.limits is not None:
            centre = centre.clip(tree.limits[:, :1], tree.limits[:, 1:])
        change = factor * (centre - centre[tree.parent])
        for rows in self._batches():
            self._add_splits(rows, change, total[rows[0] : rows[-1] + 1])
            if tree.terms is not None:
                self._add_terms(tree.terms, rows, centre, factor, total)
        root: Floats = factor * centre[0]
        return root

    def _add_splits(self, rows: Ints, change: Floats, total: Floats) -> None:
        """Share out the change at each node on the paths of a run of rows, which `total` is for."""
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
        sizes = np.diff(terms.start)[paths.indices]
        term = ranges(terms.start[paths.indices], sizes)[0]
        visit = np.arange(len(rows)).repeat(np.diff(paths.indptr)).repeat(sizes)
        term, visit = term[terms.has_feature[term]], visit[terms.has_feature[term]]
        values = terms.values(self._table, term, rows[visit])
        parts = terms.weight[term] * (values - terms.mean[term])
        if self.tree.limits is not None:  # where they hold a score back, they shrink all its terms
            moved = (self.tree.scores(self._table, rows, leaf) - centre[leaf])[:, 0]
            free, size = (np.bincount(visit, each, len(rows)) for each in (parts, abs(parts)))
            is_held = (abs(moved - free) > 1e-12 * size) & (free != 0)
            parts *= np.divide(moved, free, out=np.ones(len(rows)), where=is_held)[visit].clip(0, 2)
        column = self._schema.column_of[terms.feature[term]]
        np.add.at(total, (rows[visit], column, terms.output[term]), factor * parts)


def add_score_contributions(
    ensemble: Ensemble, schema: Schema, table: Encoded, total: Floats
) -> Floats:
    """Add an ensemble's to an array of rows by columns by scores, and return its baseline."""
    parts = [(tree, ensemble.scale) for tree in ensemble.members]
    parts += [] if ensemble.start is None else [(ensemble.start, 1.0)]
    baselines = [Attribution(tree, schema, table).add_contributions(total, x) for tree, x in parts]
    return np.sum(baselines, axis=0)  # type: ignore[no-any-return]


def add_prediction_contributions(
    ensemble: Ensemble, schema: Schema, table: Encoded, total: Floats
) -> Floats:
    """The same after the link, where a forest takes its mean."""
    if (link := ensemble.link) is Link.IDENTITY:
        return add_score_contributions(ensemble, schema, table, total)
    parts = np.zeros((*total.shape[:2], ensemble.members[0].n_scores))
    baseline = add_score_contributions(ensemble, schema, table, parts)
    step = max(_TERMS_AT_ONCE // total[0].size, 1)
    for rows in (slice(first, first + step) for first in range(0, len(total), step)):
        total[rows] += on_prediction_scale(link, baseline, parts[rows])
    return link.inverse(baseline[None])[0]  # type: ignore[no-any-return]
