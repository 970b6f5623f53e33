"""Warnings about input that is legal but probably not what was meant."""

import re
import sys
import warnings
from pathlib import Path
from types import FrameType

import numpy as np

from otree._input.cells import Cells
from otree._model.schema import Kind, loose_spelling
from otree._typing import Level

_PACKAGE = str(Path(__file__).parents[1])
_NUMBER = re.compile(
    r"\s*[-+\u2212]?[$€£¥]?\s?[-+]?(\d[\d ,.'\u00a0]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£]?\s*"
)
_MEASURE = re.compile(r"\s*[-+]?\d[\d,.]*(?:\s?(°\w|[a-z]{1,3}\d?)|\s([^\W\d]\S*))\s*")
_DATE = re.compile(
    r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\w{1,3}\3\d{2,4}|\d\d?:\d\d(:\d\d)?)([T ]\d.*)?\s*"
)
_MISSING_MARKS = {"?", "-", "--", ".", "", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"}
_MANY_LEVELS = 20
_LEVELS_TO_READ = 50_000  # spread over the column's levels, they tell what the others are like


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def _is_number(level: Level) -> bool:
    return not isinstance(level, str) or _NUMBER.fullmatch(level) is not None


def describe(cells: Cells) -> str:
    """What keeps a column from being plain numbers, for a message."""
    if not cells.has_levels:
        return "durations" if cells.kind == Kind.DURATION else "dates"
    level = max(cells.used_levels(), key=lambda x: (isinstance(x, str), not _is_number(x)))
    return f"the text {level!r}" if isinstance(level, str) else "values of several kinds"


def _number_example(levels: list[Level], is_text: bool) -> Level:
    """The level that shows best that these are numbers read as text, or None if they are not."""
    texts = [level for level in levels if isinstance(level, str)]
    others = [text for text in texts if not _is_number(text)]
    marks = [text for text in others if text.strip().casefold() in _MISSING_MARKS]
    n_numbers = len(levels) - len(others)
    are_whole = len(texts) == len(levels) and sum(map(str.isdigit, texts)) == n_numbers
    if is_text:
        # A handful of whole numbers as text are usually codes, and lose little as levels.
        are_codes = are_whole and n_numbers < 8 and not marks
    else:  # a categorical type says that codes were meant
        are_codes = not texts or n_numbers < _MANY_LEVELS or (are_whole and not marks)
    if not are_codes and n_numbers >= max(2, 2 * (len(others) - len(marks))):
        return (marks or others or [text for text in texts if not text.isdigit()] or levels)[0]
    measures = [match for match in map(_MEASURE.fullmatch, others) if match]
    is_one_unit = len({match.groups() for match in measures}) == 1
    if is_text and is_one_unit and len(measures) >= max(_MANY_LEVELS, 0.9 * len(levels)):
        return measures[0].string
    return None


def warn_of_quantities_as_text(name: str, levels: list[Level], is_text: bool) -> None:
    """Warn if levels look like numbers or dates. `is_text` is false for a categorical dtype."""
    sample = levels[:: 1 + len(levels) // _LEVELS_TO_READ]
    example: Level
    dates = [level for level in sample if isinstance(level, str) and _DATE.fullmatch(level)]
    if is_text and len(dates) >= max(_MANY_LEVELS, 0.9 * len(sample)):
        what, example = "dates or times", dates[0]
    else:
        what, example = "numbers", _number_example(sample, is_text)
    if example is not None:
        warn(
            f"Column {name!r} looks like {what} read as text, for example {example!r}. It is "
            f"treated as {len(levels)} unordered levels. Convert it to {what}, with NaN for "
            "missing values, or name it in categorical_features if it does hold codes."
        )


def warn_of_near_levels(name: str, unseen: list[Level], known: dict[str, Level]) -> None:
    """Warn if an unseen level looks like a misspelling. `known` is keyed by `loose_spelling`."""
    for level in unseen:
        if (near := known.get(loose_spelling(level))) is not None:
            warn(
                f"Column {name!r} has the level {level!r}, which differs from the known level "
                f"{near!r} only by case, spaces or type. It is treated as unseen. Spell it as in "
                "training."
            )
            return
    is_text = isinstance(unseen[0], str)
    if not any(isinstance(level, str) == is_text for level in known.values()):
        now, then = ("text", "numbers") if is_text else ("numbers", "text")
        warn(
            f"Column {name!r} held {then} in fit, but now has {now} such as {unseen[0]!r}, "
            "treated as unseen levels. Give it the values that it had in training."
        )


def warn_of_merged_values(name: str, cells: Cells) -> None:
    """Warn if float64 cannot tell many of a column's values apart."""
    exact = cells.values if cells.exact is None else cells.exact
    if exact.dtype.kind == "f":
        if exact.dtype.itemsize <= 8:
            return
    elif max(int(exact.max()), -int(exact.min())) < 2**53:
        return
    present = ~cells.missing()
    kept = len(np.unique(cells.values[present].astype(np.float64)))
    if kept < 0.9 * len(np.unique(exact[present])):
        warn(
            f"Column {name!r} has values that are too close together for their size: 64-bit "
            "floats make many of them equal. Subtract a common origin from the column."
        )
