"""The splits of a tree as flat arrays, and the walks over them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from otree._kernels import predict as kernel
from otree._kernels.common import LEAF, Monitor
from otree._kernels.predict import Planes, Router
from otree._model.schema import Encoded
from otree._parallel.threads import ThreadPool, count_threads
from otree._typing import Array, Floats, Ints, Mask

_ROWS_FOR_A_THREAD = 10_000
_CELLS_AT_ONCE = 2**19


def ranges(start: Ints, size: Ints) -> tuple[Ints, Ints]:
    """The indices of several slices one after another, and where each begins among them."""
    edges = np.zeros(len(size) + 1, np.int64)
    size.cumsum(out=edges[1:])
    return (start - edges[:-1]).repeat(size) + np.arange(edges[-1]), edges


def nonzeros(matrix: Any) -> tuple[Ints, Ints, Floats]:
    """The row, column and value of each entry of an array or a CSR matrix that is not zero."""
    if sp.issparse(matrix):
        rows = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
        return rows, matrix.indices, matrix.data
    cells = (matrix != 0).ravel().nonzero()[0]  # several times quicker than `matrix.nonzero()`
    rows = cells // matrix.shape[1]
    return rows, cells - rows * matrix.shape[1], matrix.take(cells)


class Arrays:
    """A base for frozen dataclasses that cache what they derive from their fields."""

    def __getstate__(self) -> dict[str, Any]:
        """The fields alone: what is cached can be derived again."""
        return {each.name: getattr(self, each.name) for each in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Skeleton(Arrays):
    """The splits. Node 0 is the root, and children come after their parent.

    A row goes left if the sum of weight * feature over the node's terms is at most the
    threshold. The sum starts at zero and takes the terms in their stored order, which is that of
    ascending features.
    """

    children_left: Ints  # int32; LEAF for a leaf
    children_right: Ints
    threshold: Floats
    term_start: Ints  # int64; the terms of node i are term_start[i]:term_start[i + 1]
    term_feature: Ints  # int32
    term_weight: Floats  # in the user's units
    term_mean: Floats  # of the feature, in the rows that the split was fitted on
    term_spread: Floats  # its standard deviation there

    @staticmethod
    def leaf() -> "Skeleton":
        """With no split."""
        child, start, none = np.array([LEAF], np.int32), np.zeros(2, np.int64), np.empty(0)
        return Skeleton(child, child, np.zeros(1), start, np.empty(0, np.int32), none, none, none)

    @property
    def node_count(self) -> int:
        return len(self.children_left)

    @cached_property
    def is_split(self) -> Mask:
        return np.not_equal(self.children_left, LEAF)

    @cached_property
    def n_terms(self) -> Ints:
        return self.term_start[1:] - self.term_start[:-1]

    @cached_property
    def parent(self) -> Ints:
        parent = np.full(self.node_count, LEAF, np.int32)
        splits = np.flatnonzero(self.is_split)
        parent[self.children_left[splits]] = parent[self.children_right[splits]] = splits
        return parent

    @cached_property
    def depth(self) -> Ints:
        return kernel.depths(self.children_left, self.children_right)

    @cached_property
    def planes(self) -> Planes:
        return Planes(self.term_start, self.term_feature, self.term_weight, self.threshold)

    @cached_property
    def router(self) -> Router:
        return Router(self.children_left, self.children_right, self.planes)

    def split_terms(self, node: int) -> slice:
        return slice(self.term_start[node], self.term_start[node + 1])

    def add_up(self, sums: Array) -> Floats:
        """Add to each node's entry those of all the nodes below it, in place."""
        kernel.add_up(self.children_left, self.children_right, sums.reshape(self.node_count, -1))
        return sums

    def share_out(self, by_node: Floats, column_of: Ints, n_columns: int) -> Floats:
        """Add up by input column. A split's terms share its entry by |weight| * spread."""
        node = np.repeat(np.arange(self.node_count), self.n_terms)
        size = np.abs(self.term_weight) * self.term_spread
        size = np.where((self.n_terms == 1)[node] | ~(size > 0), 1.0, size)
        share = size / np.bincount(node, size, self.node_count)[node]
        totals = np.bincount(column_of[self.term_feature], share * by_node[node], n_columns)
        return totals.astype(float)

    def splits_that_part(self, by_node: Array) -> Mask:
        """The splits at or below which two siblings differ in this array."""
        differs = self.is_split & (by_node[self.children_left] != by_node[self.children_right])
        return self.add_up(differs.astype(float)) > 0

    def subtree(self, keeps_split: Mask, root: int = 0) -> tuple["Skeleton", Ints]:
        """The tree with only these splits, numbered in preorder, and each node's old number."""
        left = np.where(keeps_split, self.children_left, LEAF).astype(np.int32)
        order = kernel.preorder(left, self.children_right, root)
        is_split = left[order] != LEAF
        number = np.empty(self.node_count, np.int32)
        number[order] = np.arange(len(order))
        terms, start = ranges(self.term_start[order], self.n_terms[order] * is_split)
        by_term: tuple[Array, ...] = (
            self.term_feature,
            self.term_weight,
            self.term_mean,
            self.term_spread,
        )
        skeleton = Skeleton(
            np.where(is_split, number[left[order]], LEAF).astype(np.int32),
            np.where(is_split, number[self.children_right[order]], LEAF).astype(np.int32),
            np.where(is_split, self.threshold[order], 0.0),
            start,
            *(array[terms] for array in by_term),
        )
        return skeleton, order

    def apply(self, table: Encoded, n_jobs: int | None = 1) -> Ints:
        """The leaf of each row."""
        router = self.router
        rows, leaf = np.arange(table.n_rows, dtype=np.int32), np.empty(table.n_rows, np.int32)
        n_threads = table.n_rows // _ROWS_FOR_A_THREAD
        if n_threads < 2 or (n_threads := min(n_threads, count_threads(n_jobs))) < 2:
            router.route(table.kernel(), rows, leaf, Monitor())
            return leaf
        with ThreadPool(n_threads) as pool:
            parts = np.array_split(rows, n_threads)
            pool.map(lambda part: router.route(table.kernel(), part, leaf, pool.monitor()), parts)
        return leaf

    def paths(self, leaf: Ints) -> Any:
        """A CSR matrix that marks the nodes from the root to each of these leaves."""
        start = np.r_[0, np.cumsum(self.depth[leaf] + 1, dtype=np.int64)]
        nodes = kernel.paths(self.parent, leaf, start)
        marks = np.ones(len(nodes), np.intp)
        return sp.csr_matrix((marks, nodes, start), (len(leaf), self.node_count))

    def path(self, node: int) -> list[int]:
        """The nodes from the root down to this one."""
        nodes = [node]
        while nodes[-1]:
            nodes.append(int(self.parent[nodes[-1]]))
        return nodes[::-1]

    def from_the_root(
        self, counts: Any, nodes: Ints, compute: Callable[[Ints, Floats, Ints], Floats]
    ) -> Iterator[Floats]:
        """Rows for ascending `nodes`, a few at a time, where each row follows from its parent's.

        `compute(parent, counts, kept)` gets the part of the tree that leads to those few.
        """
        step = max(_CELLS_AT_ONCE // counts.shape[1], 1)
        for first in range(0, len(nodes), step):
            part = nodes[first : first + step].astype(np.int32)
            kept = np.unique(self.paths(part).indices)
            parent = kept.searchsorted(self.parent[kept]).astype(np.int32)
            own = counts[kept].toarray() if sp.issparse(counts) else counts[kept]
            yield compute(parent, own, kept)[kept.searchsorted(part)]
