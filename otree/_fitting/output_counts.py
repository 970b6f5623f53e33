"""What the sparse counts of several outputs' classes say of each node."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import xlogy

from otree._constants import TIE
from otree._fitting.node_statistics import add_up_cells
from otree._fitting.penalty import count_classes
from otree._fitting.training_set import TrainingSet
from otree._input.outputs import Outputs
from otree._loss.base import Loss
from otree._model.skeleton import Skeleton, ranges
from otree._typing import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class OutputCounts:
    """All work is by the entries, and none by nodes times labels."""

    outputs: Outputs
    matrix: Any  # CSR, of nodes by indicator columns
    total: Floats  # by node

    @classmethod
    def of(cls, skeleton: Skeleton, training: TrainingSet, leaf: Ints, weight: Floats) -> Self:
        """`leaf` is by row that takes part, and `weight` by row of the table."""
        assert training.outputs is not None
        rows, marks = training.rows, training.outputs.matrix
        entry, _ = ranges(marks.indptr[rows], sizes := np.diff(marks.indptr)[rows])
        cells = leaf.repeat(sizes), marks.indices[entry]
        shape = skeleton.node_count, marks.shape[1]
        matrix = add_up_cells(skeleton, cells, weight[rows].repeat(sizes), shape)
        total = np.bincount(leaf, weight[rows], skeleton.node_count).astype(float)
        return cls(training.outputs, matrix, skeleton.add_up(total))

    @cached_property
    def _node(self) -> Ints:
        return np.repeat(np.arange(len(self.total)), np.diff(self.matrix.indptr))

    @cached_property
    def _is_binary(self) -> Mask:
        return np.take(self.outputs.is_binary, self.matrix.indices)  # type: ignore[no-any-return]

    @cached_property
    def _share(self) -> Floats:
        """A sum that is the whole on paper is the whole."""
        share: Floats = self.matrix.data / self.total[self._node]
        return np.where(share > 1 - TIE / 1000, 1, share)

    def _by_node(self, of_entry: Floats) -> Floats:
        return np.bincount(self._node, of_entry, len(self.total)).astype(float)

    def impurity(self, loss: Loss) -> Floats:
        """The mean of the outputs'."""
        own, other = loss.class_impurity(self._share), loss.class_impurity(1 - self._share)
        return self._by_node(own + self._is_binary * other) / self.outputs.size

    def log_loss(self) -> Floats:
        """In nats of independent evidence."""
        share = self._share
        parts = xlogy(share, share) + self._is_binary * xlogy(1 - share, 1 - share)
        return -self._by_node(parts) * self.total / self.outputs.inflation

    def n_classes(self, skeleton: Skeleton) -> Floats:
        """The effective number of classes at each split, counted as independent evidence.

        The last factor is that of sampling without reindexment, which matters in tiny nodes.
        """
        rarer = self.total[self._node] * np.minimum(self._share, 1 - self._share)
        counted = count_classes(skeleton, self.total, self._node, rarer) / self.outputs.inflation
        return 1 + counted * self.total / np.maximum(self.total - 1, self.total / 2)

    def errors_on(self, other: "OutputCounts") -> Floats:
        """The weight of the other rows' errors, over all outputs, by each node's majorities."""
        output = np.searchsorted(self.outputs.start, self.matrix.indices, "right") - 1
        group = self._node * self.outputs.size + output
        order = np.lexsort((-self._share, group))
        is_chosen = np.zeros(len(group), bool)
        is_chosen[order[np.diff(group[order], prepend=-1) > 0]] = True
        is_chosen &= ~self._is_binary | (self._share > 0.5)
        chosen = self.matrix.copy()
        chosen.data = is_chosen * (1.0 + self._is_binary)
        # A binary output errs on its marked rows, unless its column is chosen.
        errors: Floats = other._by_node(other.matrix.data * other._is_binary)
        errors += self._by_node(is_chosen * 1.0) * other.total
        return (errors - chosen.multiply(other.matrix).sum(axis=1)).clip(0)  # type: ignore[no-any-return]
