"""How names, levels, numbers, dates and durations are spelt in a rule.

Text is passed around as a list of *pieces*: strings that are joined by spaces, and between which a
line may break.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from otree._model.schema import DATES, TIME_UNITS, TIMES, Kind, Schema
from otree._parameters import check_whole
from otree._typing import Level

_DAY = 86400  # seconds
_PLAIN_DECIMALS = 1e-10, 1e16  # beyond these, an exponent is easier to read than a run of zeros
# A number with no more digits than these was rounded on purpose, and is printed as it is.
ROUND_WEIGHT_DIGITS = 12
ROUND_THRESHOLD_DIGITS = 6
MOST_LEVELS = 25  # a larger set is shortened
_FIRST_LEVELS = 3
_SHORTENED_SET = re.compile(r"\.\.\. \d+ more( \(set \d+\))?[,}]")
_CALENDAR_REACH = 1e17  # seconds; NumPy's calendar overflows a little further out
_LOOKS_LIKE_SYNTAX = re.compile(
    r"""[*<>=\[\]{},;:"'`\\]|^\s|\s$|\s\s|^$|(^|\s)([-+]|in|is|or|and|not|missing)(\s|$)"""
    r"|^(rank|days|hours|minutes|seconds)?\(|^\.\.\. "
)
_HAS_PAIRED_BRACKETS = re.compile(r"[^()]*(\([^()]*\)[^()]*)*")
_LOOKS_LIKE_A_NUMBER = re.compile(r"[-+]|[\d.]+(e[-+]?\d+)?$")


def printable(text: str) -> str:
    """Text on one line, with escapes for unprintable characters."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def quote(text: str, *, always: bool = False) -> str:
    """Text as it is, or in quotes if it could be mistaken for a part of the rule."""
    text = printable(text)
    if not (always or _LOOKS_LIKE_SYNTAX.search(text)) and _HAS_PAIRED_BRACKETS.fullmatch(text):
        return text
    mark = next((mark for mark in "\"'`" if mark not in text), '"')
    return mark + text.replace(mark, 2 * mark) + mark


def number(value: float) -> str:
    """The fewest digits that read back as the same number."""
    if _PLAIN_DECIMALS[0] <= abs(value) < _PLAIN_DECIMALS[1]:
        return np.format_float_positional(float(value), trim="-")
    return repr(float(value) + 0.0).removesuffix(".0")


def percent(share: float) -> str:
    """With a decimal, or more near the ends, so that only 0 and 1 read as 0% and 100%."""
    edge = 100 * min(share, 1 - share)
    if 0 < edge < 0.001:
        return "under 0.001%" if share < 0.5 else "over 99.999%"
    decimals = 1 if edge <= 0 or edge >= 0.1 else -int(np.floor(np.log10(edge)))
    return f"{number(round(100 * share, decimals))}%"


def with_commas(pieces: list[str]) -> list[str]:
    """A comma after each piece but the last."""
    return [f"{piece}," for piece in pieces[:-1]] + pieces[-1:]


def in_brackets(pieces: list[str], brackets: str) -> list[str]:
    pieces = list(pieces or [""])
    pieces[0] = brackets[0] + pieces[0]
    pieces[-1] += brackets[1]
    return pieces


def wrap(pieces: list[str], length: int) -> list[str]:
    """Lines of at most this length, unless a piece is longer."""
    lines: list[str] = []
    for piece in pieces:
        if lines and len(lines[-1]) + len(piece) < length:
            lines[-1] += " " + piece
        else:
            lines.append(piece)
    return lines


def has_shortened_set(pieces: list[str]) -> bool:
    return any(map(_SHORTENED_SET.match, pieces))


def group_terms(pieces: list[str]) -> list[list[str]]:
    """Group the pieces of a printed test by term. The last group is the comparison."""
    terms: list[list[str]] = []
    for piece in pieces:
        if not terms or piece.startswith(("+ ", "- ", "<= ")):
            terms.append([])
        terms[-1].append(piece)
    return terms


def to_digits(value: float, digits: int) -> float:
    return float(f"{value:.{digits - 1}e}")


def is_round(value: float, digits: int) -> bool:
    """Whether it has at most these digits. A subnormal number merely lacks bits, and is not."""
    return to_digits(value, digits) == value and not 0 < abs(value) < sys.float_info.min


def roundings(value: float, kind: int = Kind.NUMBER) -> Iterator[float]:
    """Roundings of the value, from the coarsest to the value itself."""
    if kind in TIMES and np.isfinite(value):
        yield from (float(round(value / step) * step) for step in TIME_UNITS)
    if kind not in TIMES:
        yield 0.0  # a rounding error around zero would otherwise print as 1.39e-17
    yield from (to_digits(value, digits) for digits in range(3, 18))


def shorten(value: float, tolerance: float, kind: int = Kind.NUMBER) -> float:
    return next((near for near in roundings(value, kind) if abs(near - value) < tolerance), value)


def date(seconds: float) -> str:
    """ISO form in UTC, without the parts at the end that are zero."""
    whole = int(np.floor(np.clip(seconds, -_CALENDAR_REACH, _CALENDAR_REACH)))
    fraction = (Decimal(repr(float(seconds))) - whole) if seconds % 1 else 0
    text = str(np.datetime64(whole, "s")).replace("T", " ")
    if fraction:
        return text + f"{fraction:f}"[1:]
    return text.removesuffix(":00").removesuffix(" 00:00")


def duration(seconds: float) -> str:
    """In the largest unit that gives a short and exact number."""
    for size, unit in TIME_UNITS.items():
        count = round(seconds / size, 1)
        if abs(count) >= 1 and count * size == seconds:
            return f"{number(count)} {unit.removesuffix('s') if count == 1 else unit}"
    return f"{number(seconds)} seconds"


@dataclass(frozen=True)
class Quantity:
    """What a weight multiplies in a printed sum: (feature - origin) / unit."""

    text: str
    origin: float = 0.0
    unit: float = 1.0


class Vocabulary:
    """The words for one model's columns."""

    def __init__(self, schema: Schema, names: list[str], max_levels: int | None) -> None:
        self.schema, self._names = schema, names
        self.max_levels = check_whole("max_levels", max_levels, 1, if_none=sys.maxsize)
        self._sets: dict[tuple[int, str], list[frozenset[Level]]] = {}  # by their shortened words
        # Where text and numbers are levels of one column, quotes tell "1" from 1.
        self._is_mixed = {
            column: not all(isinstance(level, str | None) for level in levels)
            for column, levels in schema.levels.items()
        }

    def all_texts(self) -> list[str]:
        return [*self._names, *(str(x) for levels in self.schema.levels.values() for x in levels)]

    def name(self, column: int) -> str:
        name = self._names[column]
        return quote(name, always=bool(_LOOKS_LIKE_A_NUMBER.match(name)))

    def level(self, column: int, level: Level) -> str:
        if level is None:
            return "missing"  # a level that is spelt so gets quotes
        return quote(level, always=self._is_mixed[column]) if isinstance(level, str) else str(level)

    def value(self, column: int, value: float) -> str:
        """A value feature's number as the user would write it."""
        kind = self.schema.kinds[column]
        if kind in DATES:
            return date(value) + (" UTC" if kind == Kind.ZONED_DATETIME else "")
        if kind == Kind.BOOLEAN and value in (0, 1):
            return str(bool(value))
        return duration(value) if kind == Kind.DURATION else number(value)

    def membership(self, column: int, levels: list[Level], *, holds: bool = True) -> list[str]:
        """`colour = red` or `colour in {red, blue}`, in the pieces between which it may wrap."""
        first, *rest = self.level_set(column, levels)
        if len(levels) == 1:
            return [self.name(column), f"{'=' if holds else '!='} {first}"]
        return [self.name(column), f"{'in' if holds else 'not in'} {first}", *rest]

    def level_set(self, column: int, levels: list[Level]) -> list[str]:
        """`red`, `{red, blue}` or `{red, blue, green, ... 40 more}`, in pieces."""
        present = [level for level in levels if level is not None]
        if len(present) <= self.max_levels:
            words = [self.level(column, level) for level in levels]
            return words if len(words) == 1 else in_brackets(with_commas(words), "{}")
        words = [self.level(column, x) for x in present[: min(_FIRST_LEVELS, self.max_levels)]]
        words.append(f"... {len(present) - len(words)} more")
        # Rules are merged by their words, so two sets must never read alike.
        alike = self._sets.setdefault((column, " ".join(words)), [])
        if (members := frozenset(present)) not in alike:
            alike.append(members)
        if index := alike.index(members):
            words[-1] += f" (set {index + 1})"
        return in_brackets(with_commas(words + ["missing"] * (None in levels)), "{}")

    def quantity(self, feature: int, *, as_stored: bool = False) -> Quantity:
        """A value feature in a sum. Times are in a unit that suits their range, or as stored."""
        schema = self.schema
        column = int(schema.column_of[feature])
        kind, name = schema.kinds[column], self.name(column)
        if kind not in TIMES:
            return Quantity(f"rank({name})" if kind == Kind.ORDERED else name)
        size = 1 if as_stored else int(schema.unit[feature])
        unit = TIME_UNITS[size]
        if kind == Kind.DURATION:
            return Quantity(f"{unit}({name})", 0.0, size)
        origin = 0.0 if as_stored else float(schema.minimum[feature] // _DAY * _DAY)
        return Quantity(f"{unit}({name} - {self.value(column, origin)})", origin, size)
