"""Read a text file, however it was saved."""

import codecs
import gzip
import zlib
from pathlib import Path

# UTF-32 comes first, because its little-endian mark begins like that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def error_at(path: Path, line: int, problem: str) -> ValueError:
    """Make the error for a problem on one line of a file."""
    return ValueError(f"{path}, line {line}: {problem}")


def read_text(path: Path) -> str:
    """Return the text of a plain or gzipped file, with every line ending as a newline."""
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"{path}: the gzip file is damaged or cut short ({error}).") from None
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError(f"{path} is a zip archive or a workbook. Unpack it, or save it as text.")
    text = _decode(data, path).replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise error_at(path, line, "there is a NUL character, so this is not a plain text file.")
    # Old Windows programs end a file with Ctrl-Z.
    return text.removesuffix("\x1a")


def _decode(data: bytes, path: Path) -> str:
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    head = data[:400]
    if encoding is None and head.count(0) > len(head) // 4:
        encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding is not None:
            raise ValueError(f"{path} is not valid {encoding} text ({error.reason}).") from None
    # Both keep distinct bytes distinct, so another code page garbles letters but merges no values.
    try:
        return data.decode("cp1252")
    except UnicodeDecodeError:
        return data.decode("latin-1")
