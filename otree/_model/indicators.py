"""The classes of several outputs as indicator columns, and their sparse counts by node."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from otree._typing import Array, Floats, Ints


def columns_by_output(classes: Sequence[Array]) -> Ints:
    """Where each output's columns begin, and the last end.

    An output of two classes has one column, which marks the second. A larger one has a column for
    each class, and an output of one class has none.
    """
    sizes = np.array([len(each) for each in classes])
    return np.cumsum([0, *(sizes - (sizes <= 2))], dtype=np.int64)


def with_first_class(columns: Floats, total: Floats | float) -> Floats:
    """Expand one output's weights or probabilities to a column for each class.

    An output of one or two classes does not store its first, which has what is left of `total`.
    """
    if columns.shape[1] > 1:
        return columns.copy()
    return np.column_stack([(total - columns.sum(axis=1)).clip(0), columns])


def by_output(rates: Floats, output_start: Ints) -> list[Floats]:
    """The probabilities of each output's classes, from those of all the columns."""
    return [with_first_class(rates[:, a:b], 1) for a, b in pairwise(output_start.tolist())]


@dataclass(frozen=True, eq=False)
class Indicators:
    """For each node and indicator column, the weight of the rows that have a 1, in CSR form."""

    output_start: Ints  # int64, from `columns_by_output`
    start: Ints  # int64; the entries of node i are start[i]:start[i + 1]
    column: Ints  # int32, rising within a node
    weight: Floats

    @classmethod
    def of(cls, output_start: Ints, matrix: Any) -> Self:
        """From a CSR matrix of nodes by columns, with sorted indices."""
        start, column = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
        return cls(output_start, start, column, matrix.data)

    def matrix(self) -> Any:
        shape = len(self.start) - 1, self.output_start[-1]
        return sp.csr_array((self.weight, self.column, self.start), shape)
