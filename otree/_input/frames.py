"""The columns of pandas, polars and Arrow tables, and of plain lists."""

import sys
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from otree._input.cells import (
    Cells,
    factorise,
    from_array,
    from_codes,
    from_distinct,
    from_objects,
    is_missing,
)
from otree._model.schema import Kind
from otree._typing import Array


def is_pandas(data: Any, kind: str = "DataFrame") -> bool:
    return "pandas" in sys.modules and isinstance(data, getattr(sys.modules["pandas"], kind))


def is_dask(data: Any) -> bool:
    return type(data).__module__.partition(".")[0] in ("dask", "dask_expr")


def refuse_dask(data: Any, name: str) -> None:
    """NumPy would collect it in silence."""
    if is_dask(data):
        raise TypeError(
            f"{name} is a Dask collection, which is not collected unasked. Pass its .compute(), or "
            "a sample's. Trees and forests take Dask input in fit, predict, predict_proba, apply, "
            "score and segments, if X, y and sample_weight all are."
        )


def is_mostly_zeros(dtype: Any) -> bool:
    """Whether a pandas column stores only its non-zero numbers."""
    if not isinstance(dtype, sys.modules["pandas"].SparseDtype) or dtype.subtype.kind not in "biuf":
        return False
    return not is_missing(dtype.fill_value) and bool(dtype.fill_value == 0)


def sparse_columns(arrays: dict[int, Any], shape: tuple[int, int]) -> Any:
    """A matrix with pandas' sparse arrays in the given columns, and zeros in the others."""
    rows = [array.sp_index.to_int_index().indices for array in arrays.values()]
    columns = np.repeat(list(arrays), [len(part) for part in rows])
    data = np.concatenate([array.sp_values for array in arrays.values()])
    return sp.coo_array((data, (np.concatenate(rows), columns)), shape)


def to_vector(data: Any) -> Array:
    """An array-like `y` or `sample_weight`, with None for the gaps that NumPy would hide."""
    refuse_dask(data, "y or sample_weight")
    is_arrow = type(data).__module__.startswith("pyarrow")
    if is_arrow and hasattr(data, "columns"):
        return np.column_stack([to_vector(column) for column in data.columns])
    if is_arrow and getattr(data, "null_count", None):
        return np.fromiter(data.to_pylist(), object, len(data))
    if is_pandas(data, "Series") and data.hasnans:
        return np.fromiter(data.tolist(), object, len(data))
    if not hasattr(data, "__array__"):
        return from_sequence(data)
    values = np.asarray(data)
    if isinstance(data, np.ma.MaskedArray) and data.mask.any():
        return np.where(data.mask, np.array(None), values)
    return values.astype(object) if values.dtype.kind == "T" else values


def open_frame(y: Any) -> tuple[list[Any], list[Any]] | None:
    """The names and the columns of a frame of targets, or None if it is no frame."""
    refuse_dask(y, "y")
    if is_pandas(y):
        return y.columns.tolist(), [column for _, column in y.items()]
    frame = nw.from_native(y, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("Y is a lazy frame. Collect it first.")
    if isinstance(frame, nw.DataFrame):
        return frame.columns, [frame.get_column(name).to_native() for name in frame.columns]
    return None


def from_sequence(data: Any) -> Array:
    """Nested lists as an array, of objects if a common type would change some of them."""
    try:
        array = np.asarray(data)
    except ValueError:
        return np.fromiter(data, object)
    # NumPy turns the numbers beside a string or a duration into these, and long integers into
    # floats.
    letter = array.dtype.kind
    if array.ndim not in (1, 2) or not (
        letter in "SUmMO" or (letter == "f" and (abs(array) >= np.float64(2**53)).any())
    ):
        return array
    items = list(data) if array.ndim == 1 else [item for row in data for item in row]
    if letter != "O" and len(set(map(type, items))) == 1 and not isinstance(items[0], int):
        return array
    return np.fromiter(items, object, len(items)).reshape(array.shape)


def _with_gaps(kind: Kind, filled: Array, missing: Array) -> Cells:
    """A nullable column. Integers stay at hand, because floats would merge long IDs."""
    if not missing.any():
        return Cells(kind, filled)
    exact = filled if filled.dtype.kind in "iu" else None
    return Cells(kind, np.where(missing, np.nan, filled.astype(np.float64)), exact=exact)


def pandas_arrays(frame: Any) -> list[Any]:
    """The NumPy or extension array of each column."""
    if hasattr(frame, "_iter_column_arrays"):  # private, but a Series for each costs 20 times more
        return list(frame._iter_column_arrays())
    return [x.to_numpy() if isinstance(x.dtype, np.dtype) else x.array for _, x in frame.items()]


def from_pandas(array: Any, name: str) -> Cells:
    pd, dtype = sys.modules["pandas"], array.dtype
    if isinstance(dtype, np.dtype):
        return from_array(np.asarray(array), name)
    if isinstance(dtype, pd.CategoricalDtype):
        return _from_categorical(array.codes, dtype.categories, bool(dtype.ordered))
    if isinstance(dtype, pd.DatetimeTZDtype):
        cells = from_array(array.tz_convert(None).to_numpy(), name)
        return replace(cells, kind=Kind.ZONED_DATETIME)
    if isinstance(dtype, pd.PeriodDtype):
        return from_array(array.start_time.to_numpy(), name)
    if isinstance(dtype, pd.SparseDtype):
        return from_array(np.asarray(array.to_dense()), name)
    if isinstance(dtype, pd.ArrowDtype):
        return from_narwhals(nw.from_native(array.__arrow_array__(), series_only=True), name)
    if dtype.kind in "biuf":
        filled = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return _with_gaps(Kind.BOOLEAN if dtype.kind == "b" else Kind.NUMBER, filled, array.isna())
    codes, distinct = array.factorize()
    return from_distinct(codes, _as_list(distinct), name)


def _from_categorical(codes: Array, categories: Any, ordered: bool) -> Cells:
    if len(codes) == 1 and not ordered:  # one row need not pay for all the levels
        code = codes.item()
        return from_codes(np.minimum(codes, 0), [] if code < 0 else [categories[code]])
    return from_codes(codes, _as_list(categories), ordered=ordered)


def _as_list(values: Any) -> list[Any]:
    """pandas' own `tolist` takes Arrow's strings one by one."""
    items: list[Any] = values.to_numpy(object).tolist()
    return items


def from_narwhals(series: nw.Series[Any], name: str) -> Cells:
    native = series.to_native()
    stored = getattr(getattr(native, "type", None), "value_type", getattr(native, "type", None))
    if str(getattr(stored, "extension_name", "")).startswith("pandas."):  # bins and periods
        return _from_arrow_extension(native, name)
    series = series.alias("column")  # polars would read a name such as ^a$ as a pattern
    dtype = series.dtype
    if series.null_count() == len(series):
        return Cells(Kind.EMPTY, np.full(len(series), np.nan))
    if dtype == nw.Boolean or dtype.is_float() or (dtype.is_integer() and "128" not in str(dtype)):
        filled = series.fill_null(False if dtype == nw.Boolean else 0).to_numpy()
        kind = Kind.BOOLEAN if dtype == nw.Boolean else Kind.NUMBER
        return _with_gaps(kind, filled, series.is_null().to_numpy())
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        if getattr(dtype, "time_zone", None):
            utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
            return replace(from_array(utc.to_numpy(), name), kind=Kind.ZONED_DATETIME)
        return from_array(series.to_numpy(), name)
    objects = np.fromiter(series.to_list(), object, len(series))
    if dtype not in (nw.Categorical, nw.Enum):
        return from_objects(objects, name)
    codes, levels = factorise(objects, name)
    if not (dtype == nw.Enum or getattr(getattr(native, "type", None), "ordered", False)):
        return from_codes(codes, levels)
    code_of = {level: code for code, level in enumerate(series.cat.get_categories().to_list())}
    codes = np.array([code_of.get(level, -1) for level in levels])[codes]
    return from_codes(codes, list(code_of), ordered=True)


def _from_arrow_extension(column: Any, name: str) -> Cells:
    """Arrow cannot turn a dictionary of pandas' own types back into them."""
    if not hasattr(column.type, "value_type"):
        return from_pandas(column.to_pandas().array, name)
    chunks = [(chunk.dictionary.to_pandas().tolist(), chunk.indices) for chunk in column.chunks]
    first = np.cumsum([0, *(len(levels) for levels, _ in chunks)])
    codes = [
        np.where(places.is_null(), -1, start + places.fill_null(0).to_numpy())
        for start, (_, places) in zip(first, chunks, strict=False)
    ]
    levels = [level for own, _ in chunks for level in own]
    return from_codes(np.concatenate(codes), levels, ordered=column.type.ordered)
