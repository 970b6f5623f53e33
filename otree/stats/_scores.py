"""Turn a frame, a dict of columns or an array into a checked table of scores."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

# Far above the rounding of a mean over folds, and far below any difference worth reporting.
_DOUBLE_NOISE = 1e-11
_SINGLE_NOISE = 4 * float(np.finfo(np.float32).eps)
# Headings of ids and row numbers, in lower case and without separators.
_ID_HEADING = re.compile(
    r"unnamed\d+|index|level0|indexlevel0|did|(openml)?(data|dataset|task|problem)?(id|name)?|datasets"
)
_FOLD_HEADING = re.compile(
    r"(cv|k|n|outer|test)?(fold|split|run|rep|repeat|repetition|round|trial|seed|iter|iteration)s?"
    r"(id|no|nr|num|number|index|idx)?|cv|k|randomstate"
)
_IF_NAMES = " If this column names the data sets, call it 'dataset'."


@dataclass(frozen=True)
class ScoreTable:
    """Finite scores, with a row for each data set and a column for each classifier."""

    datasets: list[Hashable]
    classifiers: list[Hashable]
    values: NDArray[np.float64]
    noise: float
    """The relative difference up to which two scores count as equal."""


def read_scores(scores: Any) -> ScoreTable:
    """Copy `scores` into a table, or raise an error that names what is wrong with them."""
    datasets, classifiers, columns = _split_columns(scores)
    for heading, column in zip(classifiers, columns, strict=True):
        if _holds_folds(heading, column, columns):
            raise ValueError(
                f"Column {heading!r} numbers folds or runs, and holds no scores. Average the folds "
                "of each data set, since the tests need independent rows, or else drop the column."
            )
    naming = [j for j, column in enumerate(columns) if _holds_ids(classifiers[j], column)]
    if (first := next((j for j in range(len(columns)) if j not in naming), None)) is not None:
        naming += [first] if _holds_names(columns[first]) else []
    if naming and len(columns) > 1:
        # Text makes the best names, and row numbers, which come first, the worst.
        best = max(naming, key=lambda j: (_holds_names(columns[j]), j))
        datasets = [str(name) for name in columns[best]]
        classifiers = [name for j, name in enumerate(classifiers) if j not in naming]
        columns = [column for j, column in enumerate(columns) if j not in naming]

    if len(classifiers) < 2:
        found = f"only {classifiers[0]!r}" if classifiers else "none"
        raise ValueError(f"A comparison needs at least two classifiers, but scores has {found}.")
    if not datasets:
        raise ValueError("scores has no rows. It needs a row for each data set.")
    _check_distinct(classifiers, "classifier")
    _check_distinct(datasets, "data set")

    values = np.empty((len(datasets), len(classifiers)))
    for j, (classifier, column) in enumerate(zip(classifiers, columns, strict=True)):
        if len(column) != len(datasets):
            raise ValueError(
                f"Classifier {classifier!r} has {len(column)} scores, but {classifiers[0]!r} has "
                f"{len(datasets)}. Each needs a score for every data set."
            )
        for i, cell in enumerate(column):
            advice = _IF_NAMES if j == 0 and not naming else ""
            values[i, j] = _as_score(cell, classifier, datasets[i], advice)
    if _is_off_scale(columns[0], values[:, 1:]):
        raise ValueError(
            f"Column {classifiers[0]!r} has whole numbers far from the other scores, like ids."
            f"{_IF_NAMES} If it holds scores, convert them to floats."
        )
    single = any(isinstance(cell, np.float32) for column in columns for cell in column)
    return ScoreTable(datasets, classifiers, values, _SINGLE_NOISE if single else _DOUBLE_NOISE)


def _split_columns(scores: Any) -> tuple[list[Hashable], list[Hashable], list[list[Any]]]:
    """Return the row names, the column names and the cells of each column."""
    if isinstance(scores, Mapping):
        return _split_mapping(scores)
    if nw.dependencies.is_pandas_like_dataframe(scores):
        # Read by position, so that a duplicate name gets our message.
        columns = [list(scores.iloc[:, j].to_numpy()) for j in range(scores.shape[1])]
        return list(scores.index), list(scores.columns), columns
    frame = nw.from_native(scores, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return _split_mapping({name: frame[name].to_numpy() for name in frame.columns})
    array = scores
    if not isinstance(scores, np.ma.MaskedArray):
        array = np.asarray(scores, None if isinstance(scores, np.ndarray) else object)
    if array.ndim != 2:
        raise ValueError(
            "scores must be a frame, a dict of columns or a 2-D array with rows of equal length: "
            f"a row for each data set and a column for each classifier. Got "
            f"{type(scores).__name__} with shape {array.shape}."
        )
    return list(range(len(array))), list(range(array.shape[1])), [list(c) for c in array.T]


def _split_mapping(
    scores: Mapping[Hashable, Any],
) -> tuple[list[Hashable], list[Hashable], list[list[Any]]]:
    """Columns that name their rows (dicts, Series) are matched by name, others by position."""
    named: dict[Hashable, Mapping[Hashable, Any]] = {}
    for name, column in scores.items():
        if isinstance(column, Mapping):
            named[name] = column
        elif nw.dependencies.is_pandas_like_series(column):
            _check_distinct(list(column.index), "data set")
            named[name] = dict(zip(column.index, column.to_numpy(), strict=True))
        elif isinstance(column, str) or not isinstance(column, Iterable):
            raise ValueError(
                f"Classifier {name!r} needs a score for each data set, but has just {column!r}."
            )
    rows = list(dict.fromkeys(row for column in named.values() for row in column))
    columns = [
        [named[name].get(row) for row in rows] if name in named else list(column)
        for name, column in scores.items()
    ]
    if columns and not named:
        rows = list(range(len(columns[0])))
    return rows, list(scores), columns


def _holds_ids(heading: Hashable, column: list[Any]) -> bool:
    """Whether the heading is that of an ID column, and the column has no fractional numbers."""
    if not _ID_HEADING.fullmatch(re.sub(r"[\s_:.]", "", str(heading).lower())):
        return False
    return not any(isinstance(cell, float | np.floating) and cell % 1 > 0 for cell in column)


def _holds_folds(heading: Hashable, column: list[Any], columns: list[list[Any]]) -> bool:
    """Whether the column numbers folds or runs.

    It must hold whole numbers. Either its heading says so, or it counts up from 0 or 1 in cycles
    while every other column has fractions.
    """
    if not (column and all(map(_is_whole, column))) or _holds_ids(heading, column):
        return False
    if _FOLD_HEADING.fullmatch(re.sub(r"[\s_:.#-]", "", str(heading).lower())):
        return True
    period = len(set(column))
    counts_up = all(cell == column[0] + i % period for i, cell in enumerate(column))
    others_have_fractions = not any(all(map(_is_whole, x)) for x in columns if x is not column)
    return column[0] in (0, 1) and period > 2 and counts_up and others_have_fractions


def _is_whole(cell: Any) -> bool:
    return isinstance(cell, Integral) or (
        isinstance(cell, float | np.floating) and cell.is_integer()
    )


def _holds_names(column: list[Any]) -> bool:
    """Tell data set names, of which a few may be whole numbers, from scores read as text."""
    if any(re.match(r"\s*[-+]?\d*[.,]\d", str(cell)) for cell in column):
        return False
    words = [c for c in column if isinstance(c, str) and not re.fullmatch(r"\s*[-+]?\d+\s*%?", c)]
    return len(words) > len(column) / 2


def _is_off_scale(column: list[Any], others: NDArray[np.float64]) -> bool:
    """Whether distinct integers exceed 1 or 100 while the fractional scores beside them do not."""
    if not all(isinstance(cell, Integral) for cell in column) or len(set(column)) < len(column):
        return False
    are_fractions = bool((others % 1 != 0).any(axis=0).all())
    return are_fractions and any(abs(others).max() <= top < max(column) for top in (1, 100))


def _check_distinct(names: list[Hashable], kind: str) -> None:
    for name, count in Counter(map(str, names)).items():
        if count > 1:
            advice = "Give each its own name"
            if kind == "data set":
                advice += ", and average the folds of one data set: they are not independent"
            raise ValueError(f"Duplicate {kind} name {name!r}: it occurs {count} times. {advice}.")


def _as_score(cell: Any, classifier: Hashable, dataset: Hashable, advice: str) -> float:
    culprit = f"The score of {classifier!r} on data set {dataset!r}"
    absent = cell is None or cell is np.ma.masked or str(cell).strip() in ("", "<NA>")
    try:
        value = math.nan if absent else float(cell)
    except (TypeError, ValueError):
        raise ValueError(f"{culprit} is not a number: {cell!r}.{advice}") from None
    if math.isnan(value):
        raise ValueError(
            f"{culprit} is missing. Fill it in, or leave out that data set or that classifier."
        )
    if math.isinf(value):
        raise ValueError(f"{culprit} is infinite. Replace it with a finite number.")
    return value
