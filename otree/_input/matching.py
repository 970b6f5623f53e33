"""Levels that are stored as their text, such as bins and tuples, matched by their value."""

import ast
import re
from collections.abc import Iterable
from typing import Any

from otree._typing import Level

_BIN = re.compile(r"([(\[])(.+), (.+)([)\]])")
_CLOSED = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")


def equal_levels(objects: Iterable[Any], known: Iterable[Level]) -> dict[Any, Level]:
    """For each object, the known level that spells an equal one, as (0, 5] does (0.0, 5.0]."""
    compound = [x for x in objects if isinstance(x, tuple | frozenset) or _is_bin(x)]
    examples = {(type(x), type(getattr(x, "left", None))): x for x in compound}
    texts = [level for level in known if isinstance(level, str)] if compound else []
    by_value = {_read_like(example, text): text for example in examples.values() for text in texts}
    return {x: by_value[x] for x in compound if x in by_value}


def _is_bin(value: Any) -> bool:
    return type(value).__name__ == "Interval" and hasattr(value, "closed")


def _read_like(example: Any, text: str) -> Any:
    """None if the text does not spell such an object."""
    try:
        if not _is_bin(example):
            plain = _NUMPY_SCALAR.sub(r"\1", text).removeprefix("frozenset")
            value = ast.literal_eval(plain)
            hash(value := frozenset(value) if isinstance(value, set) else value)
            return value
        if match := _BIN.fullmatch(text):
            edge = type(example.left) if hasattr(example.left, "asm8") else _number
            return type(example)(edge(match[2]), edge(match[3]), _CLOSED[match[1] + match[4]])
    except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        pass
    return None


def _number(text: str) -> float:
    return int(text) if text.lstrip("-").isdecimal() else float(text)
