"""The rows of an ARFF file, gathered into columns."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from otree._typing import Ints
from otree.datasets._header import Attribute, Header
from otree.datasets._text import error_at
from otree.datasets._tokens import QUOTED, is_quoted, split_fields, strip_comment, unquote

_WORD = re.compile(rf"{QUOTED}|[^\s,]+")
_ENTRY = re.compile(rf"(?:\s*\d+\s+(?:{QUOTED}))?[^,]*")
_WEIGHT = re.compile(r"\{\s*([\d.eE+-]+)\s*\}")


@dataclass(frozen=True)
class TextColumn:
    """The text that a column has in `rows`, with None for missing. Sparse rows omit the rest."""

    rows: Ints
    values: Sequence[str | None]


@dataclass(frozen=True)
class DataSection:
    """The cells of each attribute, and the line of each row."""

    columns: dict[str, TextColumn]
    lines: list[int]
    is_sparse: bool
    weights: dict[int, float]  # of the rows that have one, by line


def read_rows(path: Path, lines: list[str], header: Header) -> DataSection:
    """Split the lines after @data into values."""
    numbered = enumerate(map(strip_comment, lines[header.data_line :]), header.data_line + 1)
    rows = [(number, line) for number, line in numbered if line]
    if not rows:
        raise error_at(path, header.data_line, "there are no rows after @data.")
    attributes, weights = list(header.attributes.values()), {}
    is_sparse = any(line.startswith("{") for _, line in rows)

    def read_all() -> Iterator[dict[int, str | None] | list[str | None]]:
        for number, line in rows:
            try:
                line, weight = _without_weight(_without_comment(line, attributes))
                read = _sparse_values if line.startswith("{") else _dense_values
                yield read(line, len(attributes))
            except ValueError as error:
                raise error_at(path, number, str(error)) from None
            if weight is not None:
                weights[number] = weight

    if is_sparse:
        entries: list[dict[int, str | None]] = [{} for _ in attributes]
        for i, row in enumerate(read_all()):
            for j, value in row.items() if isinstance(row, dict) else enumerate(row):
                entries[j][i] = value
        cells = [TextColumn(np.array(list(e), dtype=np.intp), list(e.values())) for e in entries]
    else:
        every_row = np.arange(len(rows))
        cells = [TextColumn(every_row, column) for column in zip(*read_all(), strict=True)]
    columns = dict(zip(header.attributes, cells, strict=True))
    return DataSection(columns, [number for number, _ in rows], is_sparse, weights)


def _without_comment(line: str, attributes: list[Attribute]) -> str:
    """A % that touches the last value begins a comment, unless it belongs to that value."""
    if "%" not in line or (short := strip_comment(line, even_in_a_word=True)) == line:
        return line
    fields, last = split_fields(line), attributes[-1]
    is_value = fields[-1] in last.levels or (last.kind == "string" and fields[-1].endswith("%"))
    if is_value and len(fields) == len(attributes):
        return line
    is_whole = len(_WORD.findall(short)) >= len(attributes) > len(split_fields(short)) == 1
    return short if is_whole or len(split_fields(short)) >= len(attributes) else line


def _without_weight(line: str) -> tuple[str, float | None]:
    start = line.rfind("{") if line.endswith("}") else 0
    if (
        start <= 0
        or line[start - 1] not in ", \t}"
        or not (match := _WEIGHT.fullmatch(line, start))
    ):
        return line, None
    if not 0 <= (weight := float(match[1])) < math.inf:
        raise ValueError(f"the row's weight is {match[1]}, but must be finite and not negative.")
    return line[:start].rstrip().removesuffix(",").rstrip(), weight


def _dense_values(line: str, width: int) -> list[str | None]:
    fields = split_fields(line)
    if len(fields) == width + 1 and not fields[-1]:
        fields.pop()
    if len(fields) == 1:  # spaces or tabs part them
        fields = _WORD.findall(line)
    if len(fields) != width:
        raise ValueError(
            f"expected {width} values, one for each attribute, but found {len(fields)}."
        )
    return list(map(_value, fields))


def _sparse_values(line: str, width: int) -> dict[int, str | None]:
    if not line.endswith("}"):
        raise ValueError("the sparse row has no closing brace.")
    values: dict[int, str | None] = {}
    for entry in filter(None, map(str.strip, _ENTRY.findall(line[1:-1]))):
        digits, *rest = entry.split(maxsplit=1)
        if not (digits.isdecimal() and rest):
            raise ValueError(f"expected an index and a value, but found {entry!r}.")
        if (index := int(digits)) >= width:
            raise ValueError(f"index {index} is out of range: the last one is {width - 1}.")
        if index in values:
            raise ValueError(f"index {index} occurs twice.")
        values[index] = _value(rest[0])
    return values


def _value(field: str) -> str | None:
    if field in ("", "?"):
        return None
    if field[0] not in "'\"":
        return field
    if not is_quoted(field):
        raise ValueError(f"the quotes around {field[:40]!r} do not match.")
    return unquote(field)
