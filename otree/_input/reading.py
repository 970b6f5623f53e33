"""Any container, opened as a table. Nothing here changes or keeps hold of what it is given."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from otree._input.cells import Cells, from_array
from otree._input.frames import from_narwhals, from_pandas, is_pandas
from otree._input.limits import check_shape
from otree._typing import Ints


@dataclass(frozen=True)
class RawTable:
    """A table as one block of numbers (an array or a tidy CSR matrix), or else as `cells`."""

    shape: tuple[int, int]
    labels: tuple[str, ...] | None = None  # a frame's column labels, as text
    is_named: bool = False  # the labels are names, not numbers
    block: Any = None
    cells: list[Cells] = field(default_factory=list)

    def name(self, column: int) -> str:
        return self.labels[column] if self.labels and self.is_named else f"x{column}"

    def column(self, column: int) -> Cells:
        if self.block is None:
            return self.cells[column]
        if sp.issparse(self.block):
            return from_array(self.block[:, [column]].toarray()[:, 0], self.name(column))
        return from_array(self.block[:, column], self.name(column))

    def take(self, rows: Ints) -> "RawTable":
        return replace(
            self,
            shape=(len(rows), self.shape[1]),
            block=None if self.block is None else self.block[rows],
            cells=[cells.take(rows) for cells in self.cells],
        )


def read_table(X: Any) -> RawTable:
    if type(X) is np.ndarray:
        return _read_array(X)
    if sp.issparse(X):
        return RawTable(_checked_shape(X.shape), block=_tidy_csr(X))
    if is_pandas(X):
        return _read_pandas(X)
    if type(X).__name__ == "RecordBatch":
        X = __import__("pyarrow").Table.from_batches([X])
    if type(X).__module__.startswith("pyarrow") and hasattr(X, "column_names"):
        _labelled(X.shape, X.column_names)  # narwhals has its own words for repeated names
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first.")
    if isinstance(frame, nw.DataFrame):
        table = _labelled(frame.shape, frame.columns)
        return replace(table, cells=[from_narwhals(frame[name], name) for name in frame.columns])
    return _read_array(_as_array(X))


def _as_array(X: Any) -> Any:
    if isinstance(X, np.ma.MaskedArray):
        return X
    if hasattr(X, "__array__"):
        return np.asarray(X)
    try:
        array = np.asarray(X)
    except ValueError:
        lengths = {len(row) if hasattr(row, "__len__") else None for row in X}
        if len(lengths) > 1:
            raise ValueError("The rows of X differ in length. Mark gaps with None.") from None
        return np.array(X, object)
    # NumPy turns the numbers beside a string into strings, and long integers into floats.
    is_lossy = array.dtype.kind in "SU" or (array.dtype.kind == "f" and (abs(array) > 2**53).any())
    return np.array(X, object) if is_lossy else array


def _checked_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but it has {len(shape)} dimension(s). "
            "Reshape your data: X.reshape(-1, 1) is one column, and X.reshape(1, -1) one row."
        )
    for size, what in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    check_shape(*shape)
    return shape[0], shape[1]


def _labelled(shape: tuple[int, ...], labels: Any) -> RawTable:
    text = tuple(map(str, labels))
    if len(set(text)) < len(text):
        repeated = [label for label, count in Counter(text).items() if count > 1]
        raise ValueError(f"X has duplicated column names: {repeated}. Rename or drop the copies.")
    return RawTable(_checked_shape(shape), text, any(isinstance(label, str) for label in labels))


def _read_array(X: Any) -> RawTable:
    if X.dtype.names and X.ndim == 1:
        table = _labelled((len(X), len(X.dtype.names)), X.dtype.names)
        return replace(table, cells=[from_array(X[name], name) for name in X.dtype.names])
    shape = _checked_shape(X.shape)
    if X.dtype.kind in "biuf" and type(X) is np.ndarray:
        return RawTable(shape, block=X)
    return RawTable(shape, cells=[from_array(X[:, j], f"x{j}") for j in range(shape[1])])


def _read_pandas(X: Any) -> RawTable:
    table = _labelled(X.shape, X.columns.tolist())
    dtypes = set(X.dtypes.tolist())
    if len(dtypes) == 1 and all(isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes):
        return replace(table, block=X.to_numpy())
    if all(getattr(d, "fill_value", None) == 0 and d.subtype.kind in "biuf" for d in dtypes):
        return replace(table, block=_tidy_csr(X.sparse.to_coo()))
    columns = enumerate(series for _, series in X.items())
    return replace(table, cells=[from_pandas(series, table.name(j)) for j, series in columns])


def _tidy_csr(X: Any) -> Any:
    """A checked float64 CSR matrix with ascending, unrepeated indices. It may share X's arrays."""
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: split X into its real and imaginary parts.")
    if X.format not in ("csr", "csc", "coo"):
        X = X.tocoo()
    data = np.ascontiguousarray(X.data, np.float64)
    try:  # built anew, because a matrix may have been edited since it last checked itself
        if X.format == "coo":
            return sp.coo_array((data, (X.row, X.col)), X.shape).tocsr()
        layout = sp.csr_array if X.format == "csr" else sp.csc_array
        index = np.ascontiguousarray(X.indices), np.ascontiguousarray(X.indptr)
        matrix = layout((data, *index), X.shape)
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"X is not a valid sparse matrix: {error}") from None
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix
