"""The parameters `bins` and `overrides`, checked against the columns of a table."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from otree._input.cells import Cells, from_objects, is_missing
from otree._input.learning import find_columns
from otree._input.warn import warn
from otree._model.card_lines import levels_of, missing_feature
from otree._model.schema import DATES, TIMES, Kind, Schema
from otree._parameters import refuse
from otree._typing import Floats

_MOST_EDGES = 200
_LARGEST_AMOUNT = 1e150
_LARGEST_LOG = 9.5  # a factor of over 13,000


class Shaping(NamedTuple):
    """Both are by column."""

    edges: dict[int, Floats | None]  # None if they are to be found
    overrides: dict[int, dict[float | None, float]]  # by a number or a level's index, or None

    @property
    def is_asked(self) -> bool:
        return bool(self.edges or self.overrides)


def read_shaping(bins: Any, overrides: Any, schema: Schema, n_classes: int) -> Shaping:
    return Shaping(_read_bins(bins, schema), _read_overrides(overrides, schema, n_classes))


def warn_of_points(shaping: Shaping, schema: Schema) -> None:
    """For scores that are logarithms, where an amount in points would be absurdly large."""
    for column, own in shaping.overrides.items():
        if abs(largest := max(own.values(), key=abs)) > _LARGEST_LOG:
            warn(
                f"overrides gives column {schema.column_name(column)!r} an amount of {largest:g}, "
                "which multiplies the odds or the prediction by an extreme factor. Amounts are "
                "logarithms: for points, give points * log(2) / double."
            )


def _by_column(parameter: str, given: Mapping[Any, Any], schema: Schema) -> dict[int, Any]:
    columns = find_columns(parameter, list(given), schema.column_names, schema.n_columns)
    for column in columns:
        if column == schema.offset_column or columns.count(column) > 1:
            why = ", the offset" if column == schema.offset_column else " twice"
            raise ValueError(f"{parameter} names column {schema.column_name(column)!r}{why}.")
    return dict(zip(columns, given.values(), strict=True))


def _cells(items: list[Any], name: str) -> Cells:
    return from_objects(np.fromiter(items, object, len(items)), name)


def _quantities(parameter: str, items: list[Any], schema: Schema, column: int) -> Floats:
    """Numbers, dates or durations, whichever the column holds. A date may be ISO text."""
    kind, name = schema.kinds[column], schema.column_name(column)
    wanted = (
        "dates" if kind in DATES else "durations" if kind == Kind.DURATION else "finite numbers"
    )
    error = ValueError(f"{parameter} gives {items!r} to column {name!r}, which needs {wanted}.")
    try:
        is_text = [kind in DATES and isinstance(item, str) for item in items]
        pairs = zip(items, is_text, strict=True)
        cells = _cells([np.datetime64(x) if is_iso else x for x, is_iso in pairs], name)
    except (TypeError, ValueError):
        raise error from None
    kinds = DATES if kind in DATES else (kind if kind in TIMES else Kind.NUMBER,)
    if cells.kind not in kinds or not (abs(cells.values) < 1e300).all():
        raise error
    return cells.values.astype(float)


def _read_bins(given: Any, schema: Schema) -> dict[int, Floats | None]:
    if given is None:
        return {}
    can_step = np.isin(schema.kinds, (Kind.NUMBER, Kind.EMPTY, *TIMES))
    if isinstance(given, str) and given == "auto":
        return dict.fromkeys(np.flatnonzero(can_step).tolist())
    if not isinstance(given, Mapping):
        raise refuse("bins", given, "None, 'auto', or a dict of edges or 'auto' by column")
    found: dict[int, Floats | None] = {}
    for column, own in _by_column("bins", given, schema).items():
        name = schema.column_name(column)
        if not can_step[column]:
            raise ValueError(f"bins names column {name!r}, whose levels are steps already.")
        if isinstance(own, str) and own == "auto":
            found[column] = None
            continue
        is_list = hasattr(own, "__len__") and not isinstance(own, str | bytes | Mapping | set)
        items = list(own) if is_list and getattr(own, "ndim", 1) == 1 else []
        items = [x for x in items if not (isinstance(x, float) and math.isinf(x))]  # as in pandas
        edges = _quantities("bins", items, schema, column) if items else np.empty(0)
        if not (0 < len(edges) <= _MOST_EDGES and (np.diff(edges) > 0).all()):
            wanted = f"'auto' or a rising list of 1 to {_MOST_EDGES} edges"
            raise refuse(f"bins[{name!r}]", own, wanted)
        found[column] = edges
    return found


def _read_overrides(
    given: Any, schema: Schema, n_classes: int
) -> dict[int, dict[float | None, float]]:
    if given is None:
        return {}
    if not (isinstance(given, Mapping) and all(isinstance(x, Mapping) for x in given.values())):
        raise refuse("overrides", given, "None, or a dict such as {'purpose': {'car': 0.2}}")
    if given and n_classes > 2:
        raise ValueError(
            f"overrides is for two classes or a numeric target, but y has {n_classes} classes."
        )
    found: dict[int, dict[float | None, float]] = {}
    for column, own in _by_column("overrides", given, schema).items():
        for cell, amount in own.items():
            is_number = isinstance(amount, numbers.Real) and not isinstance(amount, bool)
            if not (is_number and abs(amount) < _LARGEST_AMOUNT):
                name = f"overrides[{schema.column_name(column)!r}][{cell!r}]"
                raise refuse(name, amount, "a finite number")
            found.setdefault(column, {})[_read_cell(cell, schema, column)] = float(amount)
    return found


def _read_cell(cell: Any, schema: Schema, column: int) -> float | None:
    name, levels = schema.column_name(column), levels_of(schema, column)
    if is_missing(cell):
        if missing_feature(schema, column) is None:
            raise ValueError(
                f"overrides names a missing value in column {name!r}, but the training rows have "
                "none there."
            )
        return None
    if not levels:
        return float(_quantities("overrides", [cell], schema, column)[0])
    (level,) = _cells([cell], name).as_levels().levels
    if level not in levels:
        raise ValueError(
            f"overrides names {cell!r}, which is not among the levels {list(levels[:20])} of "
            f"column {name!r}."
        )
    return float(levels.index(level))
