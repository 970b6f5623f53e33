"""Any container, opened as a table. Nothing here changes or keeps hold of what it is given."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from otree._input.cells import Cells, from_array
from otree._input.frames import (
    from_narwhals,
    from_pandas,
    from_sequence,
    is_mostly_zeros,
    is_pandas,
    pandas_arrays,
    refuse_dask,
    sparse_columns,
)
from otree._input.limits import MAX_DENSE_CELLS, check_shape, check_size
from otree._model.columns import is_small
from otree._model.schema import telling_labels
from otree._typing import Array, Ints, Mask


@dataclass(frozen=True)
class RawTable:
    """A table as one block of numbers (an array or a tidy CSR matrix), or as `cells` by column.

    A frame with some sparse columns has both, and its block is zero in the other columns.
    """

    shape: tuple[int, int]
    labels: tuple[str, ...] | None = None  # a frame's column labels, as text
    is_named: bool = False  # some label is text
    block: Any = None
    cells: dict[int, Cells] = field(default_factory=dict)
    rows: Ints | None = None  # the user's number of each row, if some were left out

    def row_number(self, row: int) -> int:
        return int(row if self.rows is None else self.rows[row])

    def name(self, column: int) -> str:
        return self._names[column] if self._names else f"x{column}"

    @cached_property
    def _names(self) -> tuple[str, ...] | None:
        return telling_labels(self.labels, self.is_named)

    def column(self, column: int) -> Cells:
        if column in self.cells:
            return self.cells[column]
        if sp.issparse(self.block):
            return from_array(self.block[:, [column]].toarray()[:, 0], self.name(column))
        return from_array(self.block[:, column], self.name(column))

    def take(self, rows: Ints) -> "RawTable":
        cells = {column: each.take(rows) for column, each in self.cells.items()}
        for column, each in cells.items():
            if each.is_text:  # perhaps only in the rows that are left out
                cells[column] = each.as_numbers(self.name(column)) or each
        return replace(
            self,
            shape=(len(rows), self.shape[1]),
            block=None if self.block is None else self.block[rows],
            cells=cells,
            rows=rows,
        )


def read_table(X: Any) -> RawTable:
    if type(X) is np.ndarray:
        return _read_array(X)
    if sp.issparse(X):
        return RawTable(_checked_shape(X.shape), block=_tidy_csr(X))
    if is_pandas(X):
        return _read_pandas(X)
    refuse_dask(X, "X")
    if type(X).__name__ == "RecordBatch":
        X = __import__("pyarrow").Table.from_batches([X])
    if type(X).__module__.startswith("pyarrow") and hasattr(X, "column_names"):
        _labelled(X.shape, X.column_names)  # narwhals has its own words for repeated names
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first.")
    if isinstance(frame, nw.DataFrame):
        table = _labelled(frame.shape, frame.columns)
        cells = {
            j: from_narwhals(frame.get_column(name), name) for j, name in enumerate(frame.columns)
        }
        return replace(table, cells=cells)
    return _read_array(_as_array(X))


def _as_array(X: Any) -> Any:
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.MaskedArray(np.asarray(X), X.mask)
    if hasattr(X, "__array__"):
        return np.asarray(X)
    array = from_sequence(X)
    if (array.ndim == 0 and not np.isscalar(X)) or isinstance(X, str):
        raise TypeError(
            f"X must be an array, a data frame, a sparse matrix or a list of rows, not a "
            f"{type(X).__name__}."
        )
    if array.ndim == 1 and array.dtype == object:
        if any(isinstance(row, Mapping) for row in array):
            raise TypeError("The rows of X are dicts. Make a data frame of them.")
        lengths = {len(row) if isinstance(row, list | tuple | np.ndarray) else -1 for row in array}
        if len(lengths) > 1:
            raise ValueError("The rows of X differ in length. Mark gaps with None.")
        if lengths - {-1}:  # cells hold collections, which their columns will report
            cells = np.fromiter((cell for row in array for cell in row), object)
            return cells.reshape(len(array), -1)
    return array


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
        cells = {j: from_array(X[name], name) for j, name in enumerate(X.dtype.names)}
        return replace(table, cells=cells)
    shape = _checked_shape(X.shape)
    check_size("cells in X", X.size, MAX_DENSE_CELLS, "Use fewer rows, or a sparse matrix.")
    if X.dtype.kind in "biuf" and type(X) is np.ndarray:
        return RawTable(shape, block=X)
    return RawTable(shape, cells={j: from_array(X[:, j], f"x{j}") for j in range(shape[1])})


def _read_pandas(X: Any) -> RawTable:
    table = _labelled(X.shape, X.columns.to_numpy(object).tolist())
    arrays = pandas_arrays(X)
    dtype = arrays[0].dtype
    is_numeric = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
    # pandas may have to copy its columns to make one block of them.
    if is_numeric and is_small(table.shape) and all(array.dtype == dtype for array in arrays):
        return replace(table, block=X.to_numpy())
    cells, sparse = {}, {}
    for j, array in enumerate(arrays):
        if type(array) is not np.ndarray and is_mostly_zeros(array.dtype):
            sparse[j] = array
        else:
            cells[j] = from_pandas(array, table.name(j))
    block = _tidy_csr(sparse_columns(sparse, table.shape)) if sparse else None
    return replace(table, block=block, cells=cells)


def are_long(integers: Array) -> Mask:
    """Which of these integers float64 may have to round."""
    return (integers > 2.0**52) | (integers < -(2.0**52))


def _tidy_csr(X: Any) -> Any:
    """A checked CSR matrix with ascending, unrepeated indices. It may share X's arrays.

    It is float64, unless it holds booleans, or integers that float64 would round.
    """
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: split X into its real and imaginary parts.")
    if X.format not in ("csr", "csc", "coo"):
        X = X.tocoo()
    is_long = X.dtype.kind in "iu" and X.data.size and are_long(X.data).any()
    with np.errstate(over="ignore"):  # reported later, as an infinity
        data = np.ascontiguousarray(X.data, None if is_long or X.dtype == bool else np.float64)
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
