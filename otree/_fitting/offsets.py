"""The parameter `offset`. It is taken out of the targets and weights, so no other step knows it."""

from dataclasses import replace
from typing import Any

import numpy as np

from otree._input.learning import find_columns
from otree._input.survey import Rows
from otree._input.warn import warn
from otree._loss.base import Loss
from otree._model.columns import read_feature, with_zeros
from otree._model.links import Link
from otree._model.schema import Kind, Schema
from otree._parameters import is_whole, refuse

_LARGEST_LOG = 50.0


def with_offset(schema: Schema, given: Any, loss: Loss) -> Schema:
    """The schema that names the offset, if there is one."""
    if given is None:
        return schema if schema.offset is None else replace(schema, offset=None)
    if not (isinstance(given, str) or is_whole(given)):
        raise refuse("offset", given, "None, or the name or position of a column of X")
    (column,) = find_columns("offset", [given], schema.column_names, schema.n_columns)
    feature, name = int(schema.value_columns.searchsorted(column)), schema.column_name(column)
    if schema.kinds[column] != Kind.NUMBER or feature in schema.with_missing:
        raise ValueError(f"offset names column {name!r}, which must have a number in every row.")
    largest = max(schema.minimum[feature], schema.maximum[feature], key=abs)
    if loss.link is Link.LOG and abs(largest) > _LARGEST_LOG:
        raise ValueError(
            f"offset names column {name!r}, which has {largest:g}. Under criterion={loss.name!r} "
            "an offset is added to the logarithm of the prediction, so take the column's logarithm."
        )
    if loss.link is Link.LOG and 0 < schema.minimum[feature] < largest <= 1:
        warn(
            f"offset names column {name!r}, which lies between 0 and 1 as an exposure does. It is "
            "added to the logarithm of the prediction, so give the logarithm of an exposure."
        )
    return replace(schema, offset=feature)


def mean_factor(rows: Rows, feature: int, loss: Loss) -> float:
    """What the offset does to the weights on average."""
    factor = loss.offset_factor(read_feature(rows.table.numeric, feature))
    return float(np.average(factor, weights=rows.weights.evidence))


def without_offset(feature: int, loss: Loss, usual_factor: float, rows: Rows) -> Rows:
    """Rows with the same loss and no offset. A row's evidence follows its weight, as exposure."""
    table, offset = rows.table, read_feature(rows.table.numeric, feature)
    weights = rows.weights.repeated(loss.offset_factor(offset) / usual_factor)
    table = replace(table, numeric=with_zeros(table.numeric, feature))
    return Rows(table, loss.without_offset(rows.y, offset), weights)
