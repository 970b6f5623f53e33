"""Find the table in a CSV file: its separator, its header and its rows."""

import csv
import io
import logging
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from csv_values import is_missing, is_number

from otree.datasets._text import error_at, read_text

log = logging.getLogger(__name__)

# A comma can be part of a number, so the others win a tie.
SEPARATORS = "\t;|,"
SUMMARY_ROW = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """The text of each column by name, and the line of each row."""

    columns: dict[str, list[str]]
    lines: list[int]
    separator: str


def read_layout(path: Path) -> Layout:
    """Split a file into named columns, or raise a ValueError that names the line at fault."""
    text = read_text(path)
    if hint := re.match(r'"?sep=(.)"?[,;\t]*\n', text):
        text, separator = text[hint.end() - 1 :], hint[1]
    else:
        separator = _find_separator(path, text)
    rows = _split(path, text, separator, strict=True)
    if len(rows) < 2:
        raise ValueError(f"{path} has no rows of data.")

    width = _usual_width(rows)[0]
    # Exports often end each row with separators, for columns that hold nothing.
    used = [j for j in range(width) if any(row.cells[j] for row in rows if len(row.cells) > j)]
    start = _table_start(path, rows, used)
    first, *body = (
        _used_cells(path, row, used)
        for i, row in enumerate(rows[start:])
        if not (i and _is_comment(row) and len(row.cells) < used[-1] + 1)
    )
    if not body:
        raise error_at(path, first.line, "there are no rows of data below the header.")

    if _is_header(first, body):
        names = [" ".join(cell.split()) for cell in first.cells]
        names[0] = names[0].removeprefix("# ")
    else:
        if start and not _is_comment(above := rows[start - 1]):
            problem = f"the header must name all {len(used)} columns, since data follow it."
            raise error_at(path, above.line, problem)
        log.warning("%s has no header, so its columns are named by their numbers.", path)
        names, body = [str(j + 1) for j in range(len(used))], [first, *body]
    for name, count in Counter(names).items():
        if count > 1:
            raise error_at(path, first.line, f"{count} columns are named {name!r}.")
    _check_body(path, first, body)

    columns = {name: [row.cells[j] for row in body] for j, name in enumerate(names)}
    if columns.pop("", None):
        log.warning("%s: left out the first column, which has no name, as row labels.", path)
    return Layout(columns, [row.line for row in body], separator)


def _split(path: Path, text: str, separator: str, strict: bool) -> list[Row]:
    """Return the rows that hold more than blanks and dashes."""
    if strict:
        # The csv module allows no padding after a closing quote.
        text = re.sub(rf'(?m)(?<=[^"])" +(?={re.escape(separator)}|$)', '"', text)
    # A quote in a comment above the table would swallow the lines after it.
    text = re.sub(r"\A(?:#.*\n)+(?=.)", lambda match: _mend_quotes(match[0]), text)
    source = io.StringIO(text)
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=strict)
    rows, line = [], 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cell.strip("-") for cell in cells):
                rows.append(Row(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise error_at(path, line, f"the quotes do not match ({error}).") from None
    return rows


def _mend_quotes(comments: str) -> str:
    return "\n".join(c.replace('"', "") if c.count('"') % 2 else c for c in comments.split("\n"))


def _usual_width(rows: list[Row]) -> tuple[int, float]:
    """Return the commonest number of cells in a row, and the share of rows that have it."""
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda n: (widths[n], n), default=0)
    return width, widths[width] / max(len(rows), 1)


def _find_separator(path: Path, text: str) -> str:
    sample = "\n".join(text.split("\n", 500)[:500])
    shares = {}
    for separator in SEPARATORS + " ":
        rows = _split(path, sample, separator, strict=False)
        width, share = _usual_width([row for row in rows if not _is_comment(row)])
        if width > 1:
            shares[separator] = share
    if not shares:
        raise ValueError(f"{path} holds no table of columns split by , ; | tabs or spaces.")
    # Spaces are also in text, so they count only if the one rival could be a decimal comma.
    if set(shares) - {" ", ","} or ("," in shares and re.search(r"\D,|,\D", sample)):
        shares.pop(" ", None)
    return max(shares, key=shares.__getitem__)


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("#")


def _table_start(path: Path, rows: list[Row], used: list[int]) -> int:
    """Pass over titles and comments, to the first row that fills the table's columns."""

    def fills(row: Row) -> bool:
        # A column of row labels has no name.
        named = used[1:] if len(used) > 2 else used
        return len(row.cells) > used[-1] and all(row.cells[j] for j in named)

    for i, row in enumerate(rows):
        if fills(row) and not _is_title(
            path, row, list(filter(fills, rows[i + 1 : i + 200])), used
        ):
            return i
    raise error_at(path, rows[0].line, f"the header must name all {len(used)} columns.")


def _is_title(path: Path, row: Row, below: list[Row], used: list[int]) -> bool:
    """Tell a title with as many separators as the header from the header, or refuse to guess."""
    if len(below) < 2:
        return False
    second, *body = below
    is_marked = _is_comment(row) or any(row.cells[used[-1] + 1 :])
    gap = second.line - row.line
    if (is_marked or gap > 1) and _has_text_above_numbers(second, body):
        return True
    if any(other.cells == second.cells for other in body):
        return False
    # Over categories the evidence is weaker, and a blank line after every row is none.
    is_marked |= gap > body[0].line - second.line
    is_likely = _has_names_above_categories(second, body)
    if is_marked and is_likely:
        log.warning(
            "%s: took line %d as a title, and %d as the header.", path, row.line, second.line
        )
        return True
    if is_likely or (is_marked and _is_header(second, body)):
        raise error_at(
            path,
            row.line,
            f"either this or line {second.line} could be the header. If this is a title, delete "
            f"it. If line {second.line} holds data, move it to the end.",
        )
    return False


def _used_cells(path: Path, row: Row, used: list[int]) -> Row:
    cells = [row.cells[j] for j in used if j < len(row.cells)]
    if len(cells) < len(used) or sum(map(bool, cells)) < sum(map(bool, row.cells)):
        raise error_at(
            path,
            row.line,
            f"expected {used[-1] + 1} values like the other rows, but found {len(row.cells)}. "
            "A value that holds the separator needs quotes.",
        )
    return Row(row.line, cells)


def _columns_below(first: Row, body: list[Row]) -> list[tuple[str, list[str]]]:
    """Pair each cell of `first` with a sample of the values below it."""
    rows = [row.cells for row in body[:: len(body) // 2000 + 1] if row.cells != first.cells]
    return [
        (cell, [row[j] for row in rows if j < len(row) and not is_missing(row[j])])
        for j, cell in enumerate(first.cells)
    ]


def _is_numeric(values: list[str]) -> bool:
    return sum(map(is_number, values)) > 0.9 * len(values)


def _has_text_above_numbers(first: Row, body: list[Row]) -> bool:
    return any(
        _is_numeric(values) and not (is_number(cell) or is_missing(cell) or cell in values)
        for cell, values in _columns_below(first, body)
    )


def _has_names_above_categories(first: Row, body: list[Row]) -> bool:
    """Whether there are only categories below `first`, and none of its cells is among them."""
    columns = [(cell, values) for cell, values in _columns_below(first, body) if cell and values]
    return (
        not any(cell in values or is_missing(cell) for cell, values in columns)
        and not any(_is_numeric(values) for _, values in columns)
        and any(2 * len(set(values)) <= len(values) for _, values in columns)
    )


def _is_header(first: Row, body: list[Row]) -> bool:
    if _has_text_above_numbers(first, body):
        return True
    columns = _columns_below(first, body)
    # A name does not come back among the values of its column, but a category does.
    recurs = [
        cell in values
        for cell, values in columns
        if not (_is_numeric(values) or is_missing(cell)) and len({cell, *values}) <= len(values)
    ]
    if recurs:
        return sum(recurs) < len(recurs) / 2
    cells = [cell for cell in first.cells if cell]
    if all(cell.isdecimal() for cell in cells):
        # pandas numbers the columns of a frame that has no names.
        return [int(cell) - int(cells[0]) for cell in cells] == list(range(len(cells)))
    return not any(map(is_number, cells))


def _check_body(path: Path, first: Row, body: list[Row]) -> None:
    if first is not body[0]:
        for row in body:
            if row.cells == first.cells:
                raise error_at(path, row.line, "the header is repeated. Delete this row.")
    label = body[-1].cells[0]
    if SUMMARY_ROW.fullmatch(label) and all(row.cells[0] != label for row in body[:-1]):
        raise error_at(path, body[-1].line, f"{label!r} is a summary, not data. Delete this row.")
