"""A target of several columns, read as indicators of classes or as numbers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from otree._input.frames import open_frame, refuse_duplicates, to_vector
from otree._input.limits import MAX_OUTPUT_COLUMNS, check_size
from otree._input.targets import drop_absent_classes, read_classes, read_values
from otree._input.weights import class_factors
from otree._model.indicators import columns_by_output
from otree._typing import Array, Floats, Ints, Mask

Result = TypeVar("Result")


@dataclass(frozen=True)
class TargetColumns:
    """The columns of a y that has two or more."""

    names: list[str] | None  # of a frame
    size: int
    source: Any  # a CSC matrix, or a list of array-likes

    def read(self, reader: Callable[[Any], Result]) -> Iterator[Result]:
        """Apply `reader` to each column in turn, so that a sparse y is never dense as a whole."""
        for index in range(self.size):
            try:
                yield reader(self._column(index))
            except ValueError as error:
                name = index if self.names is None else repr(self.names[index])
                raise ValueError(f"Output {name}: {error}") from None

    def _column(self, index: int) -> Any:
        if not sp.issparse(matrix := self.source):
            return matrix[index]
        column, entries = np.zeros(matrix.shape[0], matrix.dtype), slice(*matrix.indptr[index:][:2])
        np.add.at(column, matrix.indices[entries], matrix.data[entries])
        return column


def open_columns(y: Any) -> TargetColumns | None:
    """None if y is not a table of two columns or more."""
    if y is None or len(getattr(y, "shape", (0, 0))) != 2:
        return None
    if sp.issparse(y):
        return TargetColumns(None, y.shape[1], y.tocsc()) if y.shape[1] > 1 else None
    if frame := open_frame(y, "y"):
        names = [str(label) for label in frame.labels]
        refuse_duplicates(names, "y", "names")
        if len(names) < 2:
            return None
        is_named = frame.labels != list(range(len(names)))
        return TargetColumns(names if is_named else None, len(names), frame.columns)
    values = to_vector(y)
    is_table = values.ndim == 2 and values.shape[1] > 1
    return TargetColumns(None, values.shape[1], list(values.T)) if is_table else None


@dataclass(frozen=True, eq=False)
class Outputs:
    """The targets of the rows in use, and what a model must know of their columns."""

    names: list[str] | None
    classes: list[Array] | None  # None for numbers
    # For classes, CSR indicators of rows by the columns of `Indicators`. Else outputs by rows.
    matrix: Any
    start: Ints  # where each output's columns begin, and the last end
    # The factor by which correlation between the outputs inflates the variance of their summed
    # gain: 1 if they are independent, and their number if they are copies.
    inflation: float

    @property
    def size(self) -> int:
        return len(self.start) - 1

    @property
    def is_binary(self) -> Mask:
        """For each indicator column, whether it belongs to an output of two classes."""
        width = np.diff(self.start)
        return np.repeat(width == 1, width)

    def name(self, output: int) -> str:
        """Return the output's name or index, as a message shows it."""
        return str(output) if self.names is None else repr(self.names[output])

    def with_values(self, values: Floats, weight: Floats) -> "Outputs":
        """Return a copy with these numeric targets (outputs by rows) and their `inflation`."""
        share = weight / weight.sum()
        centred = (values - (values @ share)[:, None]) * np.sqrt(share)
        centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(np.finfo(float).tiny)
        inflation = _inflation(sp.csr_array(centred @ centred.T), np.zeros(self.size))
        return replace(self, matrix=values, inflation=inflation)

    def fingerprints(self) -> Floats:
        """A number for each row, which differs where the targets do."""
        by_row = self.matrix.T if self.classes is None else self.matrix
        return sp.csr_array(by_row) @ np.sqrt(np.arange(by_row.shape[1]) + np.pi)  # type: ignore[no-any-return]

    def labels(self, output: int) -> Ints:
        """Each row's index among the classes of one output."""
        part = self.matrix[:, self.start[output] : self.start[output + 1]]
        indices: Ints = (part @ (np.arange(part.shape[1]) + (part.shape[1] == 1))).astype(np.intp)
        return indices

    def class_factors(self, class_weight: Any, weight: Floats) -> Floats:
        """For each row, the product of its classes' factors."""
        assert self.classes is not None
        if isinstance(class_weight, str):
            class_weight = [class_weight] * self.size
        if not isinstance(class_weight, list | tuple) or len(class_weight) != self.size:
            raise ValueError(
                f"y has {self.size} outputs, so class_weight must be None, 'balanced' or a list of "
                f"{self.size} dicts, not {class_weight!r}."
            )
        logs = np.zeros(len(weight))  # the product of a thousand factors would overflow
        with np.errstate(divide="ignore"):
            for output, (given, classes) in enumerate(zip(class_weight, self.classes, strict=True)):
                logs += np.log(class_factors(given, classes, self.labels(output), weight))
        top = logs.max(initial=-np.finfo(float).max, where=weight > 0)
        factors: Floats = np.exp((logs - top).clip(-100, 0)) * np.isfinite(logs)
        return factors / (np.average(factors, weights=weight) or 1)


def read_outputs(
    columns: TargetColumns, weight: Floats, *, has_classes: bool, check: Callable[[Floats], None]
) -> Outputs:
    """Read the targets of the rows of positive weight. `check` may refuse a numeric output."""
    n_rows, is_used = len(weight), weight > 0
    share = weight[is_used] / weight.sum()
    if not has_classes:

        def read(column: Any) -> Floats:
            check(values := read_values(column, n_rows))
            return values[is_used]

        values = np.array(list(columns.read(read)))
        outputs = Outputs(columns.names, None, values, np.arange(columns.size + 1), 1.0)
        return outputs.with_values(values, weight[is_used])

    all_classes, rows, indices = [], [], []
    for classes, labels in columns.read(lambda column: read_classes(column, n_rows)):
        classes, labels = drop_absent_classes(classes, labels[is_used])
        all_classes.append(classes)
        rows.append(np.flatnonzero(labels + (len(classes) > 2)))
        indices.append(labels[rows[-1]] - (len(classes) == 2))
    start = columns_by_output(all_classes)
    check_size("classes in y's outputs", start[-1], MAX_OUTPUT_COLUMNS, "Drop rare labels.")
    column = np.concatenate(indices) + np.repeat(start[:-1], list(map(len, rows)))
    entries = np.ones(len(column)), (np.concatenate(rows), column)
    matrix = sp.csr_array(entries, (len(share), start[-1]))
    inflation = _inflation(matrix.T @ matrix.multiply(share[:, None]), share @ matrix)
    return Outputs(columns.names, all_classes, matrix, start, inflation)


def _inflation(products: Any, mean: Floats) -> float:
    """Return the sum of squared covariances over the sum of squared variances, to six digits.

    `products` has the weighted mean product of each pair of columns, and `mean` their means.
    """
    squares = (products.data**2).sum() - 2 * mean @ (products @ mean) + (mean @ mean) ** 2
    own = ((products.diagonal() - mean**2) ** 2).sum()
    return max(float(f"{squares / own:.6g}"), 1) if own > 0 else 1
