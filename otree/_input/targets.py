"""Class labels and numeric targets."""

import numbers
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import DataConversionWarning

from otree._input.cells import from_array, is_missing
from otree._input.frames import to_vector
from otree._input.limits import MAX_CLASSES, MAX_MAGNITUDE, check_size
from otree._input.warn import describe, warn
from otree._model.schema import Kind
from otree._typing import Array, Floats, Ints


def _as_vector(y: Any, n_rows: int, is_quiet: bool = False) -> Array:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if sp.issparse(y):
        raise TypeError("y is a sparse matrix, where one value for each row is needed.")
    values = to_vector(y)
    if values.ndim == 2 and values.shape[1] == 1:
        if not is_quiet:
            message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
            warn(message, DataConversionWarning)
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"y must have one value for each row, but its shape is {values.shape}.")
    if len(values) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(values)}."
        )
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    return values


def _refuse_rows(is_bad: Array, what: str) -> None:
    for row in np.flatnonzero(is_bad)[:1]:
        raise ValueError(f"y has {what} in row {row}. Drop that row, or give it a value.")


def _refuse_missing_labels(candidates: Any, values: Array) -> None:
    if any(map(is_missing, candidates)):
        _refuse_rows(np.array([is_missing(x) for x in values]), "a missing label (NaN or empty)")


def read_classes(y: Any, n_rows: int, *, is_quiet: bool = False) -> tuple[Array, Ints]:
    """Return the sorted classes and each row's index among them.

    `is_quiet` turns off the warnings, for a y that is only a part of the training data.
    """
    values = _as_vector(y, n_rows, is_quiet)
    if values.dtype.kind == "O":
        classes, labels = _object_classes(values)
    elif values.dtype.kind in "biu" and values.min() >= 0 and values.max() < MAX_CLASSES:
        is_present = np.bincount(codes := values.astype(np.intp, copy=False)) > 0
        classes = np.flatnonzero(is_present).astype(values.dtype)
        labels = (np.cumsum(is_present) - 1).take(codes)
    else:
        classes = np.unique(values)
        labels = classes.searchsorted(values)
        _refuse_missing_labels(classes[[0, -1]], values)  # they sort first or last
    if classes.dtype.kind == "f" or isinstance(classes[0], Decimal | Fraction):
        _refuse_quantities(classes.astype(np.float64), labels)
    check_size("classes in y", len(classes), MAX_CLASSES, "Is y an ID, or a quantity?")
    if not is_quiet and classes.dtype.kind == "f" and len(classes) > max(20, n_rows / 3):
        warn(
            f"y holds floats with {len(classes)} different values in {n_rows} rows, and each is "
            "taken as a class. If y is continuous, use a regressor. If not, make it integer."
        )
    return classes, labels


def _refuse_quantities(classes: Floats, labels: Ints) -> None:
    _refuse_rows(np.isinf(classes)[labels], "an infinite value")
    for label in classes[classes != np.round(classes)][:1]:
        raise ValueError(
            f"Unknown label type: y is continuous, with values such as {label}. Use a "
            "regressor, or turn y into classes."
        )


def _object_classes(values: Array) -> tuple[Array, Ints]:
    try:
        distinct = list(dict.fromkeys(values.tolist()))
    except TypeError:
        raise ValueError("y holds collections. For label sets, use otree.multilabel.") from None
    _refuse_missing_labels(distinct, values)
    try:
        distinct.sort()
    except TypeError:
        types = sorted({type(label).__name__ for label in distinct})
        raise ValueError(f"Unknown label type: y mixes {types}. Give it one type.") from None
    index_of = {label: index for index, label in enumerate(distinct)}
    labels = np.fromiter(map(index_of.__getitem__, values.tolist()), np.intp, len(values))
    return label_array(distinct), labels


def label_array(labels: list[Any]) -> Array:
    """Return the labels as an array of numbers if that keeps their values, or else of objects."""
    are_numbers = all(isinstance(label, numbers.Real | np.bool_) for label in labels)
    if are_numbers and np.array(labels).tolist() == labels:  # floats would merge long IDs
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


def drop_absent_classes(classes: Array, labels: Ints) -> tuple[Array, Ints]:
    is_present = np.bincount(labels, minlength=len(classes)) > 0
    if is_present.all():
        return classes, labels
    return classes[is_present], (np.cumsum(is_present) - 1)[labels]


def read_values(y: Any, n_rows: int) -> Floats:
    cells = from_array(_as_vector(y, n_rows), "y")
    _refuse_rows(cells.missing(), "a missing value (NaN)")
    if cells.kind not in (Kind.NUMBER, Kind.BOOLEAN):
        raise ValueError(
            f"y must hold numbers for a regressor, but it has {describe(cells)}. Convert it, or "
            "use a classifier."
        )
    values = cells.values.astype(np.float64)
    _refuse_rows(np.isinf(values), "an infinite value")
    size = np.abs(values).max()
    if size > MAX_MAGNITUDE or 0 < size < 1 / MAX_MAGNITUDE:
        raise ValueError(
            f"The values of y reach {size:g}, and their limits are {1 / MAX_MAGNITUDE:g} and "
            f"{MAX_MAGNITUDE:g}. Change its unit."
        )
    return values
