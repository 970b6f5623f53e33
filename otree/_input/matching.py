"""Match bins, tuples and frozensets by value to the levels of a fitted model.

A model stores such a level as its text, and equal values can have different texts: `(0, 5]` and
`(0.0, 5.0]`, or `(np.int64(1), 'm')` and `(1.0, 'm')`. So we write out each text that a value equal
to the new one could have had, and look it up. The stored texts are never interpreted.
"""

import datetime as dt
import numbers
from bisect import bisect_left
from collections.abc import Collection, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from otree._typing import Level

_NUMPY_TYPES = {f"np.{kind.__name__}(" for kind in np.sctypeDict.values()}
_OFFSETS = [dt.timezone(dt.timedelta(minutes=m)) for m in range(-12 * 60, 14 * 60 + 1, 15)]
_ZONES = {str(zone)[3:] or "+00:00": zone for zone in _OFFSETS}


def equal_levels(objects: Iterable[Any], known: Collection[Level]) -> dict[Any, Level]:
    """Map each bin, tuple or frozenset to the known level of equal value, if there is one."""
    compound = [x for x in objects if isinstance(x, tuple | frozenset) or _is_bin(x)]
    if not compound:
        return {}
    speller = _Speller(known)
    return {x: text for x in compound for text in speller.spell([""], x) if text in known}


def _is_bin(value: Any) -> bool:
    return type(value).__name__ == "Interval" and hasattr(value, "closed")


class _Speller:
    """Builds texts piece by piece, and drops each as soon as no known level starts with it."""

    def __init__(self, known: Iterable[Level]) -> None:
        self.texts = sorted(level for level in known if isinstance(level, str))
        self.joined = "".join(self.texts)

    @cached_property
    def numpy_types(self) -> list[str]:
        return [name for name in _NUMPY_TYPES if name in self.joined]

    @cached_property
    def zones(self) -> list[dt.timezone]:
        return [zone for offset, zone in _ZONES.items() if offset in self.joined]

    def spell(self, starts: list[str], value: Any) -> list[str]:
        """Continue each of `starts` with each spelling of `value`."""
        if _is_bin(value):
            text = str(value)
            left = self._add(starts, *(f"{text[0]}{x}, " for x in self._equals(value.left)))
            return self._add(left, *(f"{x}{text[-1]}" for x in self._equals(value.right)))
        if isinstance(value, tuple):
            starts = self._add(starts, "(")
            for index, item in enumerate(value):
                starts = self.spell(self._add(starts, ", ") if index else starts, item)
            return self._add(starts, ",)" if len(value) == 1 else ")")
        if isinstance(value, frozenset) and value:
            return self._in_any_order(self._add(starts, "frozenset({"), value)
        plain = [repr(x) for x in self._equals(value)]
        return self._add(starts, *plain, *(f"{t}{x})" for t in self.numpy_types for x in plain))

    def _in_any_order(self, starts: list[str], items: frozenset[Any]) -> list[str]:
        for item in items:
            if longer := self.spell(starts, item):
                if len(items) == 1:
                    return self._add(longer, "})")
                if found := self._in_any_order(self._add(longer, ", "), items - {item}):
                    return found
        return []

    def _equals(self, value: Any) -> list[Any]:
        """Return a number as each built-in type that holds it, and a time in each zone in use."""
        if isinstance(value, dt.datetime) and value.tzinfo:
            return [value.astimezone(zone) for zone in self.zones]
        if not isinstance(value, numbers.Real | Decimal | np.bool_):
            return [value.item() if isinstance(value, np.str_ | np.bytes_) else value]
        equal: list[Any] = [-0.0, 0.0] if value == 0 else []
        kinds: tuple[Any, ...] = (bool, int, float)
        for kind in kinds:
            with suppress(OverflowError, ValueError):  # an infinity or NaN is no integer
                equal += [kind(value)] if kind(value) == value else []
        return equal

    def _add(self, starts: list[str], *endings: str) -> list[str]:
        longer = dict.fromkeys(start + ending for start in starts for ending in endings)
        return [text for text in longer if self._begins_a_level(text)]

    def _begins_a_level(self, text: str) -> bool:
        index = bisect_left(self.texts, text)
        return index < len(self.texts) and self.texts[index].startswith(text)
