"""Any form of Y, read as label names and an indicator matrix."""

import numbers
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from otree._input.cells import is_missing
from otree._input.frames import open_frame, refuse_duplicates, to_vector
from otree._input.limits import check_size
from otree._input.targets import label_array, read_classes
from otree._typing import Array, Ints, Mask

_MAX_CELLS = 2**32
_COLLECTIONS = (Set, list, tuple, np.ndarray)


@dataclass(frozen=True)
class Labels:
    names: Array
    matrix: Mask  # rows by labels
    form: str  # "matrix", "frame", "sets" or "classes"


def read_labels(Y: Any, n_rows: int) -> Labels:
    """Y is an indicator matrix, a frame of indicators, a label set for each row, or classes."""
    if sp.issparse(Y):
        return _from_sparse(Y, n_rows)
    if frame := open_frame(Y, "Y"):
        names, columns = frame.labels, list(map(to_vector, frame.columns))
        if len(columns) == 1 and not _is_zero_or_one(columns[0]).all():
            return _from_column(columns[0][:, None], n_rows)
        return _from_columns(names, columns, n_rows)
    if isinstance(Y, list | tuple):
        if _are_label_sets(Y):
            return _from_sets(Y, n_rows)
        if Y and isinstance(Y[0], Mapping):
            raise _unknown_form(Y[0])
        if not (Y and isinstance(Y[0], _COLLECTIONS)):
            return _from_classes(Y, n_rows)
    values = Y if isinstance(Y, np.ma.MaskedArray) else np.asarray(Y)
    if values.ndim == 1 and values.dtype.kind == "O":
        return read_labels(values.tolist(), n_rows)
    if values.ndim == 0 and Y is not None:
        raise _unknown_form(Y)
    if values.ndim < 2:
        return _from_classes(Y, n_rows)
    if values.ndim > 2:
        raise ValueError(f"Y must have one or two dimensions, but its shape is {values.shape}.")
    if np.ma.is_masked(values):
        values = np.where(np.ma.getmaskarray(values), None, values)  # type: ignore[call-overload]
    values = np.asarray(values)
    if values.shape[1] == 1 and not _is_zero_or_one(values[:, 0]).all():
        return _from_column(values, n_rows)
    return _from_columns(None, list(values.T), n_rows)


def read_label_sets(Y: Any) -> Labels | None:
    """Y if it is a list or a column with a label set for each row, and None for any other form."""
    if not isinstance(Y, list | tuple):
        values = np.asarray(Y)
        is_column = values.dtype.kind == "O" and values.ndim and values.shape[1:] in ((), (1,))
        Y = values.ravel().tolist() if is_column else []
    return _from_sets(Y, len(Y)) if _are_label_sets(Y) else None


def distinct_sets(matrix: Mask) -> tuple[Mask, Ints]:
    """The distinct rows in lexical order, and the index of each row among them."""
    packed = np.ascontiguousarray(np.packbits(matrix, axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, index = np.unique(keys, return_index=True, return_inverse=True)
    return matrix[first], index


def match_names(parameter: str, given: list[Any], names: list[Any]) -> list[int]:
    """The index of each label among the names that a parameter gives."""
    if odd := (Counter(given) - Counter(names)) + (Counter(names) - Counter(given)):
        raise ValueError(
            f"{parameter} and Y must name the same labels, but differ in "
            f"{sorted(map(repr, odd))[:10]}. Name each once, or pass an array in the labels' order."
        )
    index_of = {name: index for index, name in enumerate(given)}
    return [index_of[name] for name in names]


def _unknown_form(part: Any) -> ValueError:
    return ValueError(
        f"Y cannot be read from a {type(part).__name__}. Pass an indicator matrix or frame, a list "
        "of label sets, or a vector of classes."
    )


def _empty_matrix(n_given: int, n_labels: int, n_rows: int) -> Mask:
    if n_given != n_rows:
        raise ValueError(f"X and Y have inconsistent numbers of samples: {n_rows} and {n_given}.")
    check_size("cells in Y (rows times labels)", n_rows * n_labels, _MAX_CELLS, "Drop rare labels.")
    return np.zeros((n_rows, n_labels), bool, order="F")


def _is_zero_or_one(column: Array) -> Mask:
    if column.dtype.kind in "biuf":
        return np.isin(column, (0, 1))
    return np.array([isinstance(x, numbers.Real | np.bool_) and x in (0, 1) for x in column], bool)


def _not_an_indicator(name: Any, value: Any, row: int) -> ValueError:
    shown = value.item() if isinstance(value, np.generic) else value
    return ValueError(
        f"Label {name!r} of Y has {'a missing value' if is_missing(value) else repr(shown)} in "
        f"row {row}. An indicator matrix holds only the numbers 0 and 1. To name each row's "
        "labels instead, pass a list of sets."
    )


def _from_columns(names: list[Any] | None, columns: list[Array], n_rows: int) -> Labels:
    if not columns:
        raise ValueError("Y has no columns. It needs one for each label.")
    form = "matrix" if names is None else "frame"
    names = names or list(range(len(columns)))
    refuse_duplicates(names, "Y", "label names")
    matrix = _empty_matrix(len(columns[0]), len(columns), n_rows)
    for label, column in enumerate(columns):
        for row in np.flatnonzero(~_is_zero_or_one(column))[:1]:
            raise _not_an_indicator(names[label], column[row], row)
        matrix[:, label] = column == 1
    return Labels(label_array(names), matrix, form)


def _from_sparse(Y: Any, n_rows: int) -> Labels:
    if Y.ndim != 2 or not Y.shape[1]:
        raise ValueError(f"A sparse Y needs a column for each label, but its shape is {Y.shape}.")
    matrix = _empty_matrix(Y.shape[0], Y.shape[1], n_rows)
    entries = sp.coo_array(Y, copy=True)
    entries.sum_duplicates()
    for bad in np.flatnonzero(~_is_zero_or_one(entries.data))[:1]:
        raise _not_an_indicator(int(entries.col[bad]), entries.data[bad], entries.row[bad])
    matrix[entries.row, entries.col] = entries.data == 1
    return Labels(np.arange(Y.shape[1]), matrix, "matrix")


def _from_column(values: Array, n_rows: int) -> Labels:
    """One column that is no indicator holds label sets or classes."""
    if values.dtype.kind == "O" and any(isinstance(x, _COLLECTIONS) for x in values[:, 0]):
        return read_labels(values[:, 0], n_rows)
    return _from_classes(values, n_rows)


def _from_classes(y: Any, n_rows: int) -> Labels:
    classes, index = read_classes(y, n_rows)
    matrix = _empty_matrix(n_rows, len(classes), n_rows)
    matrix[np.arange(n_rows), index] = True
    return Labels(classes, matrix, "classes")


def _are_label_sets(rows: Any) -> bool:
    """Sequences of numbers, all of one length, are the rows of a matrix instead."""
    is_collection = [isinstance(row, _COLLECTIONS) for row in rows]
    if not any(is_collection):
        return False
    if not all(is_collection):
        row = is_collection.index(False)
        raise ValueError(
            f"Y mixes label sets with single values, such as {rows[row]!r} in row {row}. Give "
            "every row a set, which may be empty."
        )
    if any(isinstance(row, Set) for row in rows) or len(set(map(len, rows))) > 1:
        return True
    return not len(rows[0]) or any(isinstance(x, str | bytes) for row in rows for x in row)


def _from_sets(rows: Any, n_rows: int) -> Labels:
    try:
        sets = [set(row.tolist() if isinstance(row, np.ndarray) else row) for row in rows]
    except TypeError as error:
        raise ValueError(f"The labels in Y must be names or numbers: {error}.") from None
    distinct = set().union(*sets)
    lengths = list(map(len, rows))
    has_repeats = lengths != list(map(len, sets))
    if has_repeats and (distinct <= {0, 1, "0", "1"} or len(set(lengths)) == 1):
        raise ValueError(
            "Y looks like an indicator matrix, but its rows differ in length or hold text. Give "
            "every row the number 0 or 1 for each label, or a set of names."
        )
    if any(map(is_missing, distinct)):
        row = next(row for row, labels in enumerate(sets) if any(map(is_missing, labels)))
        raise ValueError(f"Y has a missing label (NaN or empty) in row {row}. Leave it out.")
    try:
        names = sorted(x.item() if isinstance(x, np.generic) else x for x in distinct)
    except TypeError:
        types = sorted({type(name).__name__ for name in distinct})
        raise ValueError(f"The labels in Y mix {types}. Give them one type.") from None
    matrix = _empty_matrix(len(sets), len(names), n_rows)
    index_of = {name: index for index, name in enumerate(names)}
    row_of = np.repeat(np.arange(n_rows), list(map(len, sets)))
    matrix[row_of, [index_of[name] for labels in sets for name in labels]] = True
    return Labels(label_array(names), matrix, "sets")
