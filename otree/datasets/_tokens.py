"""The words of an ARFF file, in its header and its rows alike, as Weka's reader splits them."""

import re

QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN_IN_QUOTES = rf"((?<![^\s,{{])(?:{QUOTED}))"
_SET_OFF_COMMENT = re.compile(rf"""{_TOKEN_IN_QUOTES}|(?<=[\s}}])%.*""")
_ANY_COMMENT = re.compile(rf"{_TOKEN_IN_QUOTES}|%.*")
_FIELD = re.compile(rf"\s*+({QUOTED}|(?:\s*+[^,\s])*+)\s*(?:,|$)")
_IN_QUOTES = re.compile(QUOTED)
_ESCAPE = re.compile(r"\\(?:([0-3][0-7]{2}|[0-7]{1,2})|u([0-9a-fA-F]{4})|(.))")
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


def strip_comment(line: str, *, even_in_a_word: bool = False) -> str:
    """Remove a comment and the white space around what is left.

    To Weka a % ends a word too. But other programs write values such as 5% without quotes.
    """
    line = line.strip()
    if line.startswith("%"):
        return ""
    comment = _ANY_COMMENT if even_in_a_word else _SET_OFF_COMMENT
    return comment.sub(r"\1", line).rstrip() if "%" in line else line


def split_fields(text: str) -> list[str]:
    """Split at the commas outside quotes. The fields keep their quotes."""
    if "'" not in text and '"' not in text:
        return [field.strip() for field in text.split(",")] if text else []
    fields: list[str] = _FIELD.findall(text)
    # The pattern also matches at the very end, where only a final comma makes a field.
    return fields if text.endswith(",") else fields[:-1]


def is_quoted(text: str) -> bool:
    return _IN_QUOTES.fullmatch(text) is not None


def unquote(text: str) -> str:
    """Remove the quotes and resolve Weka's escapes. An unknown escape loses its backslash."""
    return _ESCAPE.sub(_unescape, text[1:-1]) if is_quoted(text) else text


def _unescape(match: re.Match[str]) -> str:
    octal, hexadecimal, other = match.groups()
    if other:
        return _CONTROLS.get(other, other)
    return chr(int(octal, 8) if octal else int(hexadecimal, 16))
