"""A fitted tree as flat arrays. Prediction and every export read these and nothing else."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from otree._constants import PRIOR_ROWS
from otree._kernels.common import LEAF
from otree._kernels.monitor import Monitor
from otree._kernels.predict import traversal
from otree._kernels.predict.router import Planes, Router, evaluate
from otree._kernels.predict.smoothing import indicator_rates, shrink_shares, smooth
from otree._model.indicators import Indicators, with_first_class
from otree._model.schema import Encoded
from otree._model.scorecard import Scorecard
from otree._parallel.threads import ThreadPool, count_threads
from otree._typing import Array, Floats, Ints, Mask

_ROWS_FOR_A_THREAD = 10_000
_CELLS_AT_ONCE = 2**19
_MAX_DENSE_CELLS = 2**29  # 4 GiB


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
    rows, columns = matrix.nonzero()
    return rows, columns, matrix[rows, columns]


class _Arrays:
    def __getstate__(self) -> dict[str, Any]:
        """The fields alone: what is cached can be derived again."""
        return {each.name: getattr(self, each.name) for each in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Skeleton(_Arrays):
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
        return traversal.depths(self.children_left, self.children_right)

    @cached_property
    def planes(self) -> Planes:
        return Planes(self.term_start, self.term_feature, self.term_weight, self.threshold)

    @cached_property
    def router(self) -> Router:
        return Router(self.children_left, self.children_right, self.planes)

    def terms(self, node: int) -> slice:
        return slice(self.term_start[node], self.term_start[node + 1])

    def add_up(self, sums: Array) -> Floats:
        """Add to each node's entry those of all the nodes below it, in place."""
        traversal.add_up(self.children_left, self.children_right, sums.reshape(self.node_count, -1))
        return sums

    def subtree(self, keeps_split: Mask, root: int = 0) -> tuple["Skeleton", Ints]:
        """The tree with only these splits, numbered in preorder, and each node's old number."""
        left = np.where(keeps_split, self.children_left, LEAF).astype(np.int32)
        order = traversal.preorder(left, self.children_right, root)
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
        nodes = traversal.paths(self.parent, leaf, start)
        marks = np.ones(len(nodes), np.intp)
        return sp.csr_matrix((marks, nodes, start), (len(leaf), self.node_count))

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


@dataclass(frozen=True, eq=False)
class LinearLeaves(_Arrays):
    """A leaf predicts min(max(sum of weight * feature + intercept, low), high).

    The sum is taken as in a split, and the intercept is added last. All but the term arrays are
    by node, and internal nodes have no terms.
    """

    term_start: Ints  # int64
    term_feature: Ints  # int32
    term_weight: Floats
    term_mean: Floats  # of the feature, in the leaf's training rows
    term_gain: Floats  # its share of the squared error that the leaf saves over a constant
    intercept: Floats
    low: Floats
    high: Floats

    @classmethod
    def constant(cls, value: Array) -> Self:
        """Models without terms."""
        value, none = np.array(value, np.float64), np.empty(0)
        start = np.zeros(len(value) + 1, np.int64)
        return cls(start, np.empty(0, np.int32), none, none, none, value, value, value)

    @cached_property
    def planes(self) -> Planes:
        return Planes(self.term_start, self.term_feature, self.term_weight, self.intercept)

    def predict(self, table: Encoded, rows: Ints, leaf: Ints) -> Floats:
        sums = evaluate(self.planes, table.kernel(), rows, leaf) + self.intercept[leaf]
        clipped: Floats = np.fmax(np.fmin(sums, self.high[leaf]), self.low[leaf])
        return clipped


@dataclass(frozen=True, eq=False)
class FlatTree(Skeleton):
    """The splits, with what the training rows showed in each node. Nodes are in preorder."""

    kept_value: Any  # `value`, or with many classes a CSR matrix of it
    impurity: Floats  # entropy in bits, Gini impurity or the mean loss; a mean over the outputs
    weighted_n_node_samples: Floats
    n_node_samples: Floats  # rows, with frequency weights as repeats
    evidence: Floats  # rows' worth of sample weight, without class weights
    margin: Floats  # the least distance of a training row's sum from the threshold
    linear_leaves: LinearLeaves | None = None
    # The share of each node's probabilities that are its parent's. Empty for one row's worth.
    shrinkage: Floats = field(default_factory=lambda: np.empty(0))
    # Under monotone constraints, each node's probability of the second class. Otherwise empty.
    monotone_rate: Floats = field(default_factory=lambda: np.empty(0))
    scorecard: Scorecard | None = None  # a tree has this or linear leaves, never both
    indicators: Indicators | None = None
    # With several numeric outputs, each one's own impurity, as nodes by outputs. Otherwise empty.
    output_impurity: Floats = field(default_factory=lambda: np.empty((0, 0)))

    @classmethod
    def of(cls, skeleton: Skeleton, **statistics: Any) -> Self:
        return cls(*(getattr(skeleton, each.name) for each in fields(Skeleton)), **statistics)

    @cached_property
    def value(self) -> Floats:
        """The weight of each class, or a column of predictions for each numeric output.

        Several outputs of classes have no columns here, and `indicators` instead. With many
        classes this table and `probability` are large, so fitting and prediction ask for neither.
        """
        value: Floats = self.kept_value
        if not self.is_sparse:
            return value
        if (size := self.node_count * self.width) > _MAX_DENSE_CELLS:
            raise ValueError(
                f"A table of this tree's nodes and classes has {size:,} cells, and the limit is "
                f"{_MAX_DENSE_CELLS:,}. Set max_leaf_nodes or min_samples_leaf, or merge classes."
            )
        return np.asarray(self.kept_value.toarray())

    @cached_property
    def is_sparse(self) -> bool:
        return bool(sp.issparse(self.kept_value))

    def pruned(self, keeps_split: Mask) -> Self:
        """A tree of constant leaves with only these splits. Each node keeps what it had."""
        skeleton, old = self.subtree(keeps_split)
        names = [each.name for each in fields(self)[len(fields(Skeleton)) :]]
        arrays = {name: getattr(self, name) for name in names}
        by_node = {name: x[old] for name, x in arrays.items() if np.ndim(x) and x.shape[0]}
        if (counts := self.indicators) is not None:
            by_node["indicators"] = Indicators.of(counts.output_start, counts.matrix()[old])
        return self.of(skeleton, **by_node | {"margin": self.margin[old] * skeleton.is_split})

    @property
    def n_outputs(self) -> int:
        if self.indicators is not None:
            return len(self.indicators.output_start) - 1
        return max(self.output_impurity.shape[1], 1)

    @property
    def width(self) -> int:
        """The number of classes, numeric outputs or indicator columns."""
        counts = self.indicators
        return int(self.kept_value.shape[1] if counts is None else counts.output_start[-1])

    def output(self, place: int) -> Self:
        """The same splits as a tree of one of the outputs, for reading and for exports."""
        if (counts := self.indicators) is None:
            own = {"kept_value": self.value[:, [place]], "impurity": self.output_impurity[:, place]}
            return replace(self, **own, output_impurity=np.empty((0, 0)))  # type: ignore[arg-type]
        columns = slice(*counts.output_start[place : place + 2])
        weights = counts.matrix()[:, columns].toarray()
        value = with_first_class(weights, self.weighted_n_node_samples)
        view = replace(self, kept_value=value, indicators=None)
        vars(view)["probability"] = with_first_class(self.probability[:, columns], 1)
        return view

    def rates(self, nodes: Ints) -> Floats:
        """The probability of each indicator column in these nodes, with no work for the others."""
        distinct, place = np.unique(nodes, return_inverse=True)
        return indicator_rates(self, distinct.astype(np.int32))[place]

    @cached_property
    def probability(self) -> Floats:
        """Class probabilities by node. With a scorecard they only describe the node's rows."""
        if self.indicators is not None:
            return indicator_rates(self, np.arange(self.node_count, dtype=np.int32))
        if len(self.monotone_rate):
            return np.column_stack([1 - self.monotone_rate, self.monotone_rate])
        return self._smooth(self.parent, self.value, slice(None))

    def _smooth(self, parent: Ints, counts: Floats, nodes: Ints | slice) -> Floats:
        if len(self.shrinkage):
            return shrink_shares(parent, counts, self.evidence[nodes], self.shrinkage[nodes])
        return smooth(parent, counts, self.evidence[nodes], PRIOR_ROWS)

    def probability_table(self, nodes: Ints) -> tuple[Floats, Ints]:
        """Rows of `probability`, and the place of each of these nodes among them."""
        if not self.is_sparse:
            return self.probability, nodes
        distinct, place = np.unique(nodes, return_inverse=True)
        parts = self.from_the_root(self.kept_value, distinct, self._smooth)
        return np.concatenate([np.empty((0, self.width)), *parts]), place.astype(np.int32)

    def probabilities(self, nodes: Ints) -> Floats:
        table, place = self.probability_table(nodes)
        return table.take(place, axis=0)

    @cached_property
    def majority(self) -> Ints:
        parts = [] if self.is_sparse else [self.probability]
        rows = parts or self.from_the_root(
            self.kept_value, np.arange(self.node_count), self._smooth
        )
        return np.concatenate([part.argmax(axis=1) for part in rows])

    @cached_property
    def risk(self) -> Floats:
        """Each node's impurity times its share of the weight."""
        weight = self.weighted_n_node_samples
        risk: Floats = self.impurity * (weight / weight[0])
        return risk

    def model_outputs(self, table: Encoded, rows: Ints, leaf: Ints) -> Floats | None:
        """What the model of `leaf[i]` gives `rows[i]`: probabilities, or one column of values.

        With several outputs of classes these are the `rates`. None for other constant leaves.
        """
        if self.indicators is not None:
            return self.rates(leaf)
        if self.scorecard is not None:
            return self.scorecard.invert_link(self.scorecard.scores(self.parent, table, rows, leaf))
        if self.linear_leaves is not None:
            return self.linear_leaves.predict(table, rows, leaf)[:, None]
        return None

    def predict_values(self, table: Encoded, n_jobs: int | None = 1) -> Floats:
        leaf = self.apply(table, n_jobs)
        outputs = self.model_outputs(table, np.arange(table.n_rows, dtype=np.int32), leaf)
        values = self.value[leaf] if outputs is None else outputs
        return values if self.n_outputs > 1 else values[:, 0]

    def predict_proba(self, table: Encoded, n_jobs: int | None = 1) -> Floats:
        leaf = self.apply(table, n_jobs)
        outputs = self.model_outputs(table, np.arange(table.n_rows, dtype=np.int32), leaf)
        return self.probabilities(leaf) if outputs is None else outputs

    def predict_classes(self, table: Encoded, n_jobs: int | None = 1) -> Ints:
        """The number of each row's most probable class."""
        if self.scorecard is None:
            return self.majority[self.apply(table, n_jobs)]
        best: Ints = self.predict_proba(table, n_jobs).argmax(axis=1)
        return best

    def importances(self, column_of: Ints, n_columns: int) -> Floats:
        """The gain of each split and leaf model, shared among its columns by |weight| * spread.

        The result sums to 1, or is 0.
        """
        gain = self.risk - self.risk[self.children_left] - self.risk[self.children_right]
        if (card := self.scorecard) is not None:  # a split is worth the terms that it lets in
            owner = np.repeat(np.arange(self.node_count), np.diff(card.term_start))
            added = np.bincount(owner, card.term_gain, self.node_count)
            added = added[self.children_left] + added[self.children_right]
            gain = np.where(added > 0, added / self.weighted_n_node_samples[0], gain)
        node = np.repeat(np.arange(self.node_count), self.n_terms)
        size = np.abs(self.term_weight) * self.term_spread
        is_alone = (self.n_terms == 1)[node] | ~(size > 0)
        size = np.where(is_alone, 1.0, size)
        share = size / np.bincount(node, size, self.node_count)[node]
        total = np.bincount(column_of[self.term_feature], share * gain.clip(0)[node], n_columns)
        if (leaves := self.linear_leaves) is not None:
            saved = np.bincount(column_of[leaves.term_feature], leaves.term_gain, n_columns)
            total = total + saved / self.weighted_n_node_samples[0]
        if card is not None:
            saved = np.bincount(column_of[card.term_feature], card.term_gain, n_columns)
            total = total + saved / self.weighted_n_node_samples[0]
        return total / total.sum() if total.any() else np.zeros(n_columns)
