"""Numbers, booleans and ISO 8601 dates that are stored as text."""

import re
from datetime import datetime
from typing import Any

import numpy as np

from otree._input.cells import Cells, from_distinct
from otree._model.schema import Kind
from otree._typing import Level

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|nan|NaN", re.ASCII)
_DATE = re.compile(
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?", re.ASCII
)
_FRACTION = re.compile(r"\.|[eE][-+]")  # 12E3 could be a code
_PADDED = re.compile(r"0\d")


def read_text(level: Level) -> Any:
    """A number, a date, None for a blank, or else the text as it is."""
    if not isinstance(level, str):
        return level
    if not (text := level.strip()):
        return None
    if _NUMBER.fullmatch(text):
        return float(text)
    try:
        return datetime.fromisoformat(text) if _DATE.fullmatch(text) else level
    except ValueError:  # such as 30 February
        return level


def parse(cells: Cells) -> Cells | None:
    """The levels in use as numbers or as dates. None if they are not all the one or the other."""
    if any(isinstance(read_text(x), str) for x in cells.take(np.zeros(1, int)).used_levels()):
        return None  # the first cell settles most columns of words
    values: list[Any] = [None] * len(cells.levels)
    for code in np.unique(cells.values[cells.values >= 0]).tolist():
        values[code] = read_text((cells.originals or cells.levels)[code])
        if isinstance(values[code], str):
            return None
    try:
        found = from_distinct(cells.values, values, "")
    except ValueError:  # dates with and without a zone
        return None
    return None if found.has_levels else found


def as_booleans(cells: Cells) -> Cells | None:
    """Text as Python writes booleans, or None if there is any other."""
    if not cells.is_text or not set(cells.used_levels()) <= {"True", "False"}:
        return None
    return from_distinct(cells.values, [level == "True" for level in cells.levels], "")


def as_quantities(cells: Cells) -> Cells | None:
    """Text as `fit` reads it, or None if it stays levels.

    People write codes as text on purpose. So whole numbers stay, unless a cell of spaces shows why
    the column is text, and no leading zero shows that it is not.
    """
    if not cells.is_text or (found := parse(cells)) is None:
        return None
    if found.kind != Kind.NUMBER:
        return found
    levels = cells.used_levels()
    texts = [level.strip() for level in levels if isinstance(level, str)]
    has_fractions = float in map(type, levels) or any(map(_FRACTION.search, texts))
    return found if has_fractions or ("" in texts and not any(map(_PADDED.match, texts))) else None
