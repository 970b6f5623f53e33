"""The header of an ARFF file, in Weka's dialect or in KEEL's.

liac-arff reads the rows, but not the header: it refuses dates, ranges and tabs, and can take
part of a quoted list of values for the attribute's name.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from otree._extras import require
from otree.datasets._text import error_at

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_COMMENT = re.compile(rf"((?<![^\s,{{])(?:{QUOTED}))|(?<=[\s}}])%.*")
_FIELD = re.compile(rf"\s*({QUOTED}|[^,]*?)\s*(?:,|$)")
_ATTRIBUTE = re.compile(rf"({QUOTED}|[^\s{{]+)\s*(.+)")
_NUMERIC = re.compile(r"(numeric|real|integer)\s*([\[(].*[\])])?", re.IGNORECASE)


@dataclass(frozen=True)
class Attribute:
    """One declared column."""

    name: str
    kind: Literal["numeric", "nominal", "string", "date"]
    line: int
    levels: tuple[str, ...] = ()
    date_format: str = ""


@dataclass
class Header:
    """All that stands before the rows. `inputs` and `outputs` are KEEL's, and may be empty."""

    relation: str = ""
    relation_line: int = 1
    attributes: dict[str, Attribute] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    data_line: int = 0


def strip_comment(line: str) -> str:
    """Remove a comment and the white space around what is left."""
    line = line.strip()
    if line.startswith("%"):
        return ""
    return _COMMENT.sub(r"\1", line).rstrip() if "%" in line else line


def split_fields(text: str) -> list[str]:
    """Split at the commas outside quotes. The fields keep their quotes."""
    fields: list[str] = _FIELD.findall(text)
    # The pattern also matches at the very end, where only a final comma makes a field.
    return fields if text.endswith(",") else fields[:-1]


def read_header(path: Path, lines: list[str]) -> Header:
    """Parse `lines` up to @data."""
    header = Header()
    pending, start = "", 0
    for number, line in enumerate(lines, start=1):
        line = strip_comment(line)
        if pending and line.startswith("@"):
            raise error_at(path, start, "the list of values has no closing brace.")
        # A long list of values may run over several lines.
        line, start = (f"{pending} {line}", start) if pending else (line, number)
        is_open = line.lower().startswith("@attribute") and "{" in re.sub(QUOTED, "", line)
        pending = line if is_open and "}" not in line else ""
        if pending or not line:
            continue
        try:
            if _read_declaration(header, line, start):
                header.data_line = number
                return header
        except ValueError as error:
            raise error_at(path, start, str(error)) from None
    raise error_at(path, len(lines), "the file ends without a @data line.")


def _read_declaration(header: Header, line: str, number: int) -> bool:
    """Add one line to `header`, and return whether it was the last."""
    word, *others = line.split(maxsplit=1)
    keyword, rest = word.lower(), "".join(others)
    if keyword == "@relation":
        header.relation, header.relation_line = rest.strip("'\""), number
    elif keyword == "@attribute":
        attribute = _read_attribute(rest, number)
        if earlier := header.attributes.get(attribute.name):
            raise ValueError(f"{attribute.name!r} is already declared on line {earlier.line}.")
        header.attributes[attribute.name] = attribute
    elif keyword in ("@inputs", "@input", "@outputs", "@output"):
        names = header.inputs if keyword.startswith("@in") else header.outputs
        for name in map(_unquote, filter(None, split_fields(rest))):
            if name not in header.attributes:
                raise ValueError(f"{word} names {name!r}, which is not a declared attribute.")
            names.append(name)
    elif keyword != "@data":
        raise ValueError(f"expected @relation, @attribute or @data, but found {line[:40]!r}.")
    elif rest:
        raise ValueError("the rows must start on the line after @data.")
    elif len(header.attributes) < 2:
        raise ValueError("a feature and a target must be declared before @data.")
    return keyword == "@data"


def _read_attribute(text: str, line: int) -> Attribute:
    match = _ATTRIBUTE.fullmatch(text)
    if match is None or not re.search(r"[\s{]", text):
        raise ValueError("@attribute needs a name and a type.")
    name, kind = _unquote(match[1]), match[2]
    if kind.startswith("{") and kind.endswith("}"):
        fields = [value for value in split_fields(kind[1:-1].strip()) if value not in ("", "?")]
        if not fields:
            raise ValueError(f"attribute {name!r} declares no values.")
        return Attribute(name, "nominal", line, tuple(dict.fromkeys(map(_unquote, fields))))
    if _NUMERIC.fullmatch(kind):
        return Attribute(name, "numeric", line)
    if kind.lower() == "string":
        return Attribute(name, "string", line)
    if date := re.fullmatch(r"date(?:\s+(.+))?", kind, re.IGNORECASE):
        return Attribute(name, "date", line, date_format=_date_format(_unquote(date[1] or "")))
    raise ValueError(
        f"attribute {name!r} has the type {kind[:40]!r}. Supported are numeric, real, integer, "
        "string, date and {a, list, of, values}. A name with spaces needs quotes."
    )


def _unquote(text: str) -> str:
    if not re.fullmatch(QUOTED, text):
        return text
    if "\\" not in text:
        return text[1:-1]
    # Escapes must mean here what they mean in the rows.
    arff = require("arff", "arff")
    return str(arff.loads(f"@relation r\n@attribute a string\n@data\n{text}")["data"][0][0])


_JAVA_DATE_FIELDS = {
    "yy": "%y",
    "y": "%Y",
    "MMMM": "%B",
    "MMM": "%b",
    "M": "%m",
    "d": "%d",
    "D": "%j",
    "EEEE": "%A",
    "E": "%a",
    "H": "%H",
    "h": "%I",
    "a": "%p",
    "m": "%M",
    "s": "%S",
    "S": "%f",
    "X": "%z",
    "Z": "%z",
    "z": "%Z",
}


def _date_format(pattern: str) -> str:
    """Translate a pattern of Java's SimpleDateFormat for pandas."""

    def translate(match: re.Match[str]) -> str:
        if match[1] is not None:
            return match[1].replace("%", "%%") or "'"
        code = _JAVA_DATE_FIELDS.get(match[0]) or _JAVA_DATE_FIELDS.get(match[2])
        if code is None:
            raise ValueError(f"{match[0]!r} in the date format {pattern!r} is not supported.")
        return code

    return re.sub(r"'([^']*)'|([A-Za-z])\2*", translate, pattern) or "ISO8601"
