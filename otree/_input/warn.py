"""Warnings about input that is legal but probably not what was meant."""

import re
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

import numpy as np

from otree._input.cells import Cells
from otree._typing import Level

_PACKAGE = str(Path(__file__).parents[1])
_NUMBER = re.compile(
    r"\s*[-+\u2212]?[$€£¥]?\s?[-+]?(\d[\d ,.'\u00a0]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£]?\s*"
)


def warn(message: str) -> None:
    """Warn at the line that called into this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def warn_of_numbers_as_text(name: str, levels: list[Level]) -> None:
    others = [level for level in levels if isinstance(level, str) and not _NUMBER.fullmatch(level)]
    n_numbers = len(levels) - len(others)
    # A handful of whole numbers as text are usually codes, and lose little as levels.
    are_codes = n_numbers < 8 and all(
        isinstance(level, str) and (level.isdigit() or not _NUMBER.fullmatch(level))
        for level in levels[:40]
    )
    if n_numbers >= max(2, 2 * len(others)) and not are_codes:
        texts = others or [level for level in levels if isinstance(level, str)] or levels
        warn(
            f"Column {name!r} looks like numbers read as text, for example {texts[0]!r}. It is "
            f"treated as {len(levels)} unordered levels. Convert it to numbers, with NaN for "
            "missing values, or name it in categorical_features if it does hold codes."
        )


def warn_of_near_levels(name: str, unseen: list[Level], known: Iterable[Level]) -> None:
    def loose(level: Level) -> str:
        return "".join(str(level).split()).casefold()

    spelling = {loose(level): level for level in known if level is not None}
    for level in unseen:
        if loose(level) in spelling:
            warn(
                f"Column {name!r} has the level {level!r}, which differs from the known level "
                f"{spelling[loose(level)]!r} only by case, spaces or type. It is treated as "
                "unseen. Spell it as in training."
            )
            return


def warn_of_merged_values(name: str, cells: Cells) -> None:
    """Warn if float64 cannot tell many of a column's values apart."""
    exact = cells.values if cells.exact is None else cells.exact
    if exact.dtype.kind == "f" and exact.dtype.itemsize <= 8:
        return
    present = ~cells.missing()
    exact = exact[present]
    if len(exact) and (exact.dtype.kind == "f" or max(int(exact.max()), -int(exact.min())) > 2**53):
        kept = len(np.unique(cells.values[present].astype(np.float64)))
        if kept < 0.9 * len(np.unique(exact)):
            warn(
                f"Column {name!r} has values that are too close together for their size: 64-bit "
                "floats make many of them equal. Subtract a common origin from the column."
            )
