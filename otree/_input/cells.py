"""`Cells`, the one form of a raw column, and its making from arrays and Python objects."""

import datetime as dt
import math
import numbers
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import compress
from typing import Any

import numpy as np

from otree._model.schema import Kind
from otree._typing import Array, Floats, Ints, Level, Mask

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_PER_SECOND = {unit: 1000**i for i, unit in enumerate(("s", "ms", "us", "ns", "ps", "fs", "as"))}
_DATES = dt.date | np.datetime64
_DURATIONS = dt.timedelta | np.timedelta64 | dt.time  # a time of day counts from midnight


@dataclass(slots=True)  # a frozen one takes several times as long to make, once for each column
class Cells:
    """A column as numbers with NaN for missing, or as codes into `levels` with -1 for missing.

    Integers stay exact, in `values` or in `exact`. The column may yet be declared categorical, and
    float64 would merge long IDs.
    """

    kind: Kind
    values: Array
    levels: tuple[Level, ...] = ()
    is_text: bool = False  # categorical for holding text, not by its type
    exact: Array | None = None  # the integers behind `values`; arbitrary where those are NaN
    originals: tuple[Any, ...] = ()  # the objects behind `levels`, unless all are plain text

    @property
    def has_levels(self) -> bool:
        return self.kind in (Kind.ORDERED, Kind.CATEGORICAL)

    def missing(self) -> Mask:
        mask: Mask = self.values < 0 if self.has_levels else self.values != self.values
        return mask

    @property
    def is_empty(self) -> bool:
        """Whether every cell is missing. The first cell usually settles that without a scan."""
        first = self.values[0]
        return bool((first < 0 if self.has_levels else first != first) and self.missing().all())

    def take(self, rows: Ints) -> "Cells":
        exact = None if self.exact is None else self.exact[rows]
        return replace(self, values=self.values[rows], exact=exact)

    def used_levels(self) -> list[Level]:
        is_used = np.zeros(len(self.levels) + 1, bool)
        is_used[self.values[: 32 * len(is_used)]] = True  # the first rows often have them all
        if not is_used[:-1].all():
            is_used[self.values.astype(np.intp)] = True
        return list(compress(self.levels, is_used.tolist()))

    def as_levels(self) -> "Cells":
        if self.has_levels:
            return self
        present = ~self.missing()
        source = self.exact if self.exact is not None and self.kind == Kind.NUMBER else self.values
        distinct, inverse = np.unique(source[present], return_inverse=True)
        codes = np.full(len(present), -1)
        codes[present] = inverse
        if self.kind == Kind.BOOLEAN:
            distinct = distinct.astype(bool)
        elif self.kind in (Kind.DATETIME, Kind.ZONED_DATETIME):
            distinct = np.array([_date_level(time) for time in distinct.tolist()])
        return from_codes(codes, distinct.tolist())

    def as_numbers(self, name: str) -> "Cells | None":
        """Convert the levels in use to numbers, dates or durations. None if they are not such."""
        levels = np.full(len(self.levels) + 1, None, object)
        used = np.unique(self.values[self.values >= 0])
        for code in used.tolist():
            levels[code] = (self.originals or self.levels)[code]
        cells = from_objects(levels, name)
        return None if cells.has_levels else cells.take(self.values)


def is_missing(value: Any) -> bool:
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    if isinstance(value, str | bytes):
        return len(value) == 0
    return bool(value != value)


def _is_date(value: Any) -> bool:
    return isinstance(value, _DATES) or type(value).__name__ == "Period"


def _date_level(time: float) -> str:
    text = str(np.datetime64(round(time * 10**6), "us"))
    return text.replace("T", " ").removesuffix(".000000")


def _as_level(value: Any) -> Level:
    """Convert a cell to a plain Python value that does not depend on the container's type."""
    if is_missing(value):
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if _is_date(value):
        return _date_level(_quantity(value))
    if isinstance(value, _DURATIONS):
        value = _quantity(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        number = _quantity(value)
        if isinstance(value, Decimal) and number.is_integer() and value == int(value):
            return int(value)  # databases hand over long IDs as decimals
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return str.__str__(value) if isinstance(value, str) else str(value)


def from_codes(codes: Array, values: list[Any], *, ordered: bool = False) -> Cells:
    """Make a categorical column from codes into `values`, merging equal and missing values."""
    kind = Kind.ORDERED if ordered else Kind.CATEGORICAL
    if set(map(type, values)) <= {str} and all(values) and len(set(values)) == len(values):
        return Cells(kind, codes, tuple(values))
    code_of: dict[Level, int] = {}
    recode = [
        -1 if level is None else code_of.setdefault(level, len(code_of))
        for level in map(_as_level, values)
    ]
    original = dict(zip(recode, values, strict=True))
    return Cells(
        kind,
        np.array([*recode, -1], np.int32)[codes],
        tuple(code_of),
        originals=tuple(original[code] for code in code_of.values()),
    )


def seconds(times: Array) -> Floats:
    """Datetimes or durations as seconds, with the same bits whatever their unit."""
    unit, step = np.datetime_data(times.dtype)
    if unit not in _PER_SECOND:
        unit, step = "s", 0
    if step != 1:
        times = times.astype(f"{times.dtype.kind}8[{unit}]")
    per_second = _PER_SECOND[unit]
    whole, part = np.divmod(times.astype(np.int64), per_second)
    return np.where(np.isnat(times), np.nan, whole + part / per_second)


def from_array(values: Array, name: str) -> Cells:
    """Read a one-dimensional NumPy array."""
    if isinstance(values, np.ma.MaskedArray):
        data = values.data if values.dtype.kind in "mM" else values.data.astype(object)
        missing = values.dtype.type("NaT") if values.dtype.kind in "mM" else None
        values = np.where(np.ma.getmaskarray(values), missing, data)  # type: ignore[arg-type]
    if values.ndim > 1:
        raise TypeError(f"Column {name!r} holds an array in each row. Give each part a column.")
    letter = values.dtype.kind
    if letter in "biuf":
        return Cells(Kind.BOOLEAN if letter == "b" else Kind.NUMBER, values)
    if letter in "mM":
        kind = Kind.DURATION if letter == "m" else Kind.DATETIME
        return Cells(kind, seconds(values), exact=values.astype(np.int64))
    if letter == "c":
        raise ValueError(f"Complex data not supported: split column {name!r} into two parts.")
    return from_objects(values, name)


def from_objects(values: Array, name: str) -> Cells:
    items = values.tolist()
    if set(map(type, items)) == {float} and not np.isnan(floats := np.array(items)).all():
        return Cells(Kind.NUMBER, floats)
    return from_distinct(*factorise(items, name), name)


def factorise(items: Any, name: str) -> tuple[Ints, list[Any]]:
    """A code for each of these objects, and the distinct ones."""
    try:
        code_of = {value: code for code, value in enumerate(dict.fromkeys(items))}
    except TypeError:
        row = next(i for i, item in enumerate(items) if not _is_hashable(item))
        raise TypeError(
            f"Column {name!r} holds a {type(items[row]).__name__} in row {row}. Each cell of the "
            "argument must be a string, a number, a date or a duration."
        ) from None
    return np.fromiter(map(code_of.__getitem__, items), np.int32, len(items)), list(code_of)


def _is_hashable(item: Any) -> bool:
    try:
        hash(item)
    except TypeError:
        return False
    return True


def from_distinct(codes: Array, values: list[Any], name: str) -> Cells:
    """Infer the kind of a column of objects, given as codes into its distinct values."""
    kinds = {_kind_of(value, name) for value in values} - {Kind.EMPTY}
    if not kinds:
        return Cells(Kind.EMPTY, np.full(len(codes), np.nan))
    if kinds == {Kind.NUMBER, Kind.BOOLEAN}:
        kinds = {Kind.NUMBER}
    if kinds == {Kind.DATETIME, Kind.ZONED_DATETIME}:
        raise ValueError(f"Column {name!r} mixes dates with and without a time zone.")
    if len(kinds) > 1 or kinds == {Kind.CATEGORICAL}:
        return replace(from_codes(codes, values), is_text=True)
    quantities = np.array([*map(_quantity, values), np.nan])
    exact = None
    if kinds == {Kind.NUMBER} and 2**53 <= np.nanmax(np.abs(quantities)) < math.inf:
        exact = np.array([*(_as_level(value) or 0 for value in values), 0], object)[codes]
    return Cells(kinds.pop(), quantities[codes], exact=exact)


def _kind_of(value: Any, name: str) -> Kind:
    if type(value) is str:
        return Kind.CATEGORICAL if value else Kind.EMPTY
    if is_missing(value):
        return Kind.EMPTY
    if isinstance(value, bool | np.bool_):
        return Kind.BOOLEAN
    if isinstance(value, _DURATIONS):
        return Kind.DURATION
    if isinstance(value, numbers.Real | Decimal):
        return Kind.NUMBER
    if _is_date(value):
        return Kind.ZONED_DATETIME if getattr(value, "tzinfo", None) else Kind.DATETIME
    if isinstance(value, numbers.Complex):
        raise ValueError(f"Complex data not supported: split column {name!r} into two parts.")
    return Kind.CATEGORICAL


def _quantity(value: Any) -> float:
    if is_missing(value):
        return math.nan
    if type(value).__name__ == "Period":
        value = value.start_time
    if hasattr(value, "asm8"):  # a pandas time, with its nanoseconds
        value = value.asm8
    elif isinstance(value, dt.datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=dt.UTC)) - _EPOCH
    elif isinstance(value, dt.date):
        value = value - _EPOCH.date()
    elif isinstance(value, dt.time):
        value = dt.datetime.combine(_EPOCH, value, dt.UTC) - _EPOCH
    if isinstance(value, dt.timedelta):
        return value.days * 86400 + value.seconds + value.microseconds / 10**6
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(seconds(np.array([value]))[0])
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
