"""How much each input column adds to a tree's prediction for a row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from otree._describe.links import on_prediction_scale
from otree._model.columns import in_memory
from otree._model.schema import Encoded, Schema
from otree._model.scorecard import LINK_NAMES, Scorecard
from otree._model.tree import FlatTree, LinearLeaves, ranges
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

    def _read(
        self, sums: FlatTree | LinearLeaves | Scorecard, rows: Ints, nodes: Ints
    ) -> tuple[Ints, Ints, Floats]:
        """For each term of `nodes[i]`: i, the term, and its feature in `rows[i]`."""
        schema, table = self._schema, self._table
        sizes = sums.term_start[nodes + 1] - sums.term_start[nodes]
        terms, visit = ranges(sums.term_start[nodes], sizes)[0], np.arange(len(rows)).repeat(sizes)
        row, feature, values = rows[visit], sums.term_feature[terms], np.empty(len(terms))
        is_level = feature >= schema.n_numeric
        if not is_level.all():
            values[~is_level] = np.ravel(table.numeric[row[~is_level], feature[~is_level]])
        if table.codes is not None:
            place = np.searchsorted(schema.level_start, feature[is_level], "right") - 1
            values[is_level] = table.codes[row[is_level], place] == feature[is_level]
        return visit, terms, values

    def _pushes(
        self, sums: FlatTree | LinearLeaves, rows: Ints, nodes: Ints
    ) -> tuple[Ints, Ints, Floats]:
        """For each term of `nodes[i]`: i, the term, and weight * (feature - mean) in `rows[i]`."""
        visit, terms, values = self._read(sums, rows, nodes)
        return visit, terms, sums.term_weight[terms] * (values - sums.term_mean[terms])

    def shares(self, rows: Ints) -> Shares:
        """A split belongs to the columns that pushed the row the way it went, by their pushes.

        If none did, it is shared as in the feature importances, by |weight| * spread.
        """
        tree, n_columns = self.tree, self._schema.n_columns
        paths = tree.paths(self.leaf[rows])
        is_step = paths.indices != 0
        row, child = rows.repeat(np.diff(paths.indptr))[is_step], paths.indices[is_step]
        node = tree.parent[child]
        visit, terms, push = self._pushes(tree, row, node)
        key = visit * n_columns + self._schema.column_of[tree.term_feature[terms]]
        keys, group = np.unique(key, return_inverse=True)
        step, column = np.divmod(keys, n_columns)
        way = np.where(child == tree.children_left[node], -1, 1)
        size = (np.bincount(group, push) * way[step]).clip(0)
        usual = np.bincount(group, np.abs(tree.term_weight[terms]) * tree.term_spread[terms])
        for fallback in (usual, 1.0):
            total = np.bincount(step, size)[step]
            size = np.where((total > 0) & np.isfinite(total), size, fallback)
        return Shares(row[step], child[step], column, size / np.bincount(step, size)[step])

    def _batches(self) -> Iterator[Ints]:
        tree, leaves = self.tree, self.tree.linear_leaves
        widest = np.diff(tree.term_start).max() * tree.depth.max()
        widest += 1 if leaves is None else np.diff(leaves.term_start).max() + 1
        if (card := tree.scorecard) is not None:
            widest += np.diff(card.term_start).max() * (tree.depth.max() + 1)
            widest += self._schema.n_columns * card.intercept.shape[1]
        size = max(_TERMS_AT_ONCE // int(widest), 1)
        for first in range(0, len(self.leaf), size):
            yield np.arange(first, min(first + size, len(self.leaf)), dtype=np.int32)

    def add_contributions(self, total: Floats, *, has_classes: bool) -> Floats:
        """Add to an array of rows by columns by outputs, and return the root's prediction."""
        tree, leaves = self.tree, self.tree.linear_leaves
        if (card := tree.scorecard) is not None:
            baseline = self.centres(card)[0]
            for rows, parts in self.score_contributions(card):
                total[rows] += on_prediction_scale(LINK_NAMES[card.link], baseline, parts)
            first: Floats = card.invert_link(baseline[None])[0]
            return first
        value = tree.probability if has_classes else tree.value
        if leaves is not None:  # a leaf stands for what it predicts at the mean of its rows
            node = np.arange(tree.node_count).repeat(np.diff(leaves.term_start))
            centre = np.bincount(node, leaves.term_weight * leaves.term_mean, tree.node_count)
            centre = (centre + leaves.intercept).clip(leaves.low, leaves.high)
            value = np.where(tree.is_split[:, None], value, centre[:, None])
        change = value - value[tree.parent]
        for rows in self._batches():
            self._add_splits(rows, change, total[rows[0] : rows[-1] + 1])
            if leaves is not None:
                self._add_linear_terms(leaves, rows, value[:, 0], total[:, :, 0])
        root: Floats = value[0]
        return root

    def _add_splits(self, rows: Ints, change: Floats, total: Floats) -> None:
        """Share out the change at each node on the paths of a run of rows, which `total` is for."""
        row, child, column, share = self.shares(rows)
        key = (row - rows[0]).astype(np.intp) * self._schema.n_columns + column
        cells, cell = np.unique(key, return_inverse=True)
        credit = sp.csr_array((share, (cell, child)), (len(cells), self.tree.node_count))
        total.reshape(-1, change.shape[1])[cells] += credit @ change

    def centres(self, card: Scorecard) -> Floats:
        """What each node's intercept and terms add to the scores, on average over its rows."""
        node = np.arange(self.tree.node_count).repeat(np.diff(card.term_start))
        centres = card.intercept.copy()
        np.add.at(centres, (node, card.term_output), card.term_weight * card.term_mean)
        return centres

    def score_contributions(self, card: Scorecard) -> Iterator[tuple[Ints, Floats]]:
        """Runs of rows, with contributions to their scores beyond the root's centre.

        A term's distance from its mean goes to its own column. The centre of a node below the
        root goes to the columns of the split that leads there.
        """
        centres = self.centres(card)
        for rows in self._batches():
            parts = np.zeros((len(rows), self._schema.n_columns, centres.shape[1]))
            self._add_splits(rows, centres, parts)
            paths = self.tree.paths(self.leaf[rows])
            place = np.arange(len(rows)).repeat(np.diff(paths.indptr))
            visit, terms, values = self._read(card, rows[place], paths.indices)
            low, high = card.term_low[terms], card.term_high[terms]
            ramp = (values.clip(low, high) - low) / (high - low)
            column = self._schema.column_of[card.term_feature[terms]]
            pushes = card.term_weight[terms] * (ramp - card.term_mean[terms])
            np.add.at(parts, (place[visit], column, card.term_output[terms]), pushes)
            yield rows, parts

    def _add_linear_terms(
        self, leaves: LinearLeaves, rows: Ints, centre: Floats, total: Floats
    ) -> None:
        """Where a leaf's limits hold its prediction back, they shrink all its terms alike."""
        leaf = self.leaf[rows]
        visit, terms, push = self._pushes(leaves, rows, leaf)
        moved = leaves.predict(self._table, rows, leaf) - centre[leaf]
        pushed = np.bincount(visit, push, len(rows))
        is_held = np.abs(moved - pushed) > 1e-12 * np.bincount(visit, np.abs(push), len(rows))
        factor = np.divide(moved, pushed, out=np.ones(len(rows)), where=is_held & (pushed != 0))
        column = self._schema.column_of[leaves.term_feature[terms]]
        np.add.at(total, (rows[visit], column), push * factor[visit].clip(0, 2))
