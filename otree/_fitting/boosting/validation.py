"""The user's own rows to validate on, checked against the training table."""

from typing import Any, NamedTuple

import numpy as np

from otree._fitting.boosting.stopping import HeldOut
from otree._fitting.training_set import Labelled
from otree._input.encoding import encode
from otree._input.frames import is_dask
from otree._input.targets import read_classes, read_values
from otree._input.weights import read_weights
from otree._loss.base import Loss
from otree._model.schema import Schema
from otree._typing import Array, Floats


class Given(NamedTuple):
    X_val: Any = None
    y_val: Any = None
    sample_weight_val: Any = None


NOT_GIVEN = Given()


def read_validation(
    given: Given, schema: Schema, classes: Array, factors: Floats | None, loss: Loss, owner: Any
) -> HeldOut | None:
    """`factors` has the weight of each class."""
    if all(each is None for each in given):
        return None
    if given.X_val is None or given.y_val is None:
        raise ValueError("To validate on your own rows, give both X_val and y_val.")
    for name, each in given._asdict().items():
        if is_dask(each):
            raise TypeError(f"{name} must be in memory. Call compute() on it, or on a sample of it.")
    name = "X_val"
    try:
        table = encode(schema, given.X_val, type(owner).__name__)
        name = "sample_weight_val"
        weights = read_weights(given.sample_weight_val, table.n_rows, "relative")
        name = "y_val"
        y = _read_target(given.y_val, classes, loss, weights.weight)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} cannot be used. {error}") from None
    weights = weights if factors is None else weights.times(factors[y])
    return HeldOut(table, Labelled(y, len(classes), weights))


def _read_target(given: Any, classes: Array, loss: Loss, weight: Floats) -> Array:
    if not loss.has_classes:
        values = read_values(given, len(weight))
        loss.check_targets(values, weight > 0)
        return np.where(weight > 0, values, values[weight.argmax()])
    labels, codes = read_classes(given, len(weight), is_quiet=True)
    if labels.dtype.kind in "mM" and labels.dtype.kind == classes.dtype.kind:
        labels = labels.astype(classes.dtype)
    index_of = {label: index for index, label in enumerate(classes.tolist())}
    for label in labels.tolist():
        if label not in index_of:
            raise ValueError(f"It has the label {label!r}, which no training row has.")
    return np.array([index_of[label] for label in labels.tolist()])[codes]
