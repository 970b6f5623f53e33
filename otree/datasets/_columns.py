"""Give the cells of an ARFF file their declared types, in a frame or in a sparse matrix."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from otree._extras import require
from otree._input.cells import seconds
from otree._typing import Floats, Ints
from otree.datasets._header import Attribute
from otree.datasets._rows import DataSection
from otree.datasets._text import error_at

# KEEL writes <null>.
_MISSING = (None, "<null>")
_TRUTH = {"0": 0.0, "1": 1.0, "false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}


class ColumnConverter:
    """Converts the columns of one file."""

    def __init__(self, path: Path, rows: DataSection) -> None:
        self._pd = require("pandas", "arff")
        self._path = path
        self._rows = rows
        self._n_rows = len(rows.lines)

    def series(self, attribute: Attribute) -> Any:
        """Return the whole column. What a sparse row omits is 0, or the first declared value."""
        pd, cells = self._pd, self._rows.columns[attribute.name]
        if attribute.kind == "string":
            text = np.full(self._n_rows, None)
            text[cells.rows] = [None if value in _MISSING else value for value in cells.values]
            return pd.Series(text, name=attribute.name)
        if attribute.kind == "date":
            dates = np.zeros(self._n_rows, "datetime64[us]")
            dates[cells.rows] = self._dates(attribute)
            return pd.Series(dates, name=attribute.name)
        values = np.zeros(self._n_rows)
        if attribute.kind == "numeric":
            values[cells.rows] = self._numbers(attribute)
            return pd.Series(values, name=attribute.name)
        values[cells.rows] = self._codes(attribute)
        column = pd.Categorical.from_codes(values.astype(np.intp), attribute.levels)
        return pd.Series(column, name=attribute.name)

    def label(self, attribute: Attribute) -> Any:
        """Return a yes-or-no column as 0 and 1, and any other as `series` does."""
        column = self.series(attribute)
        meanings = _level_numbers(attribute.levels)
        if meanings is not None and set(meanings) <= {0, 1}:
            values = np.append(meanings, np.nan)[column.cat.codes]
            column = self._pd.Series(values, name=attribute.name)
        is_binary = column.dtype == np.float64 and column.isin([0, 1]).all()
        return column.astype(np.int64) if is_binary else column

    def matrix(self, attributes: list[Attribute]) -> Any:
        """Return the columns as a CSR matrix, without ever making it dense."""
        columns = [column for attribute in attributes for column in self._sparse(attribute)]
        rows, values = (np.concatenate(part) for part in zip(*columns, strict=True))
        starts = np.cumsum([0, *(len(column_rows) for column_rows, _ in columns)])
        matrix = sparse.csc_matrix((values, rows, starts), shape=(self._n_rows, len(columns)))
        matrix.eliminate_zeros()
        return matrix.tocsr()

    def _sparse(self, attribute: Attribute) -> Iterator[tuple[Ints, Floats]]:
        """Yield the rows and values of each column of the matrix that stands for `attribute`."""
        rows = self._rows.columns[attribute.name].rows
        if attribute.kind == "numeric":
            yield rows, self._numbers(attribute)
        elif attribute.kind == "date":
            yield rows, seconds(self._dates(attribute))
        elif attribute.kind == "string":
            codes, levels = self._pd.factorize(self.series(attribute), sort=True)
            yield from _indicators(rows, codes[rows], range(max(len(levels), 1)))
        elif (meanings := _level_numbers(attribute.levels)) is None:
            wanted = range(1, max(len(attribute.levels), 2))
            yield from _indicators(rows, self._codes(attribute), wanted)
        elif meanings[0] == 0:
            yield rows, np.append(meanings, np.nan)[self._codes(attribute)]
        else:
            codes = self.series(attribute).cat.codes
            yield np.arange(self._n_rows), np.append(meanings, np.nan)[codes]

    def _numbers(self, attribute: Attribute) -> Floats:
        numbers = []
        for i, value in enumerate(self._rows.columns[attribute.name].values):
            number = math.nan if value is None or value in ("<null>", "?") else _to_float(value)
            if number is None:
                raise self._error(attribute, i, "is not a number. A missing value is written ?")
            numbers.append(number)
        return np.array(numbers, dtype=np.float64)

    def _codes(self, attribute: Attribute) -> Ints:
        """Return the position of each value among the declared ones, and -1 if it is missing."""
        values = self._rows.columns[attribute.name].values
        code: dict[str | None, int] = dict.fromkeys(_MISSING, -1)
        code.update((level, i) for i, level in enumerate(attribute.levels))
        for value in dict.fromkeys(values):
            if value not in code:
                # Some writers declare {0, 1} and then write 1.0.
                number, declared = _to_float(str(value)), [*map(_to_float, attribute.levels)]
                if number is None or declared.count(number) != 1:
                    problem = f"is not among the values declared on line {attribute.line}"
                    raise self._error(attribute, values.index(value), problem)
                code[value] = declared.index(number)
        return np.array([code[value] for value in values], dtype=np.intp)

    def _dates(self, attribute: Attribute) -> Any:
        """Return the dates, in UTC if the file gives time zones."""
        assert attribute.date_format is not None
        values = self._rows.columns[attribute.name].values
        dates: dict[str | None, Any] = dict.fromkeys(_MISSING)
        for text in dict.fromkeys(values).keys() - dates.keys():
            dates[text] = attribute.date_format.parse(str(text))
        for i, text in enumerate(values):
            if dates[text] is None and text not in _MISSING:
                problem = f"does not match the date format declared on line {attribute.line}"
                raise self._error(attribute, i, problem)
        # Microseconds reach every year, and nanoseconds only those from 1677 to 2262.
        return np.array([dates[text] for text in values], "datetime64[us]")

    def _error(self, attribute: Attribute, cell: int, problem: str) -> ValueError:
        cells = self._rows.columns[attribute.name]
        message = f"{str(cells.values[cell])[:60]!r} in attribute {attribute.name!r} {problem}."
        return error_at(self._path, self._rows.lines[cells.rows[cell]], message)


def _to_float(text: str) -> float | None:
    try:
        # Python would read 1_2 as twelve.
        return None if "_" in text else float(text)
    except ValueError:
        return None


def _level_numbers(levels: tuple[str, ...]) -> list[float] | None:
    """Return the number that each declared value spells, if they all spell different ones."""
    spelt = (_TRUTH.get(level.lower(), _to_float(level)) for level in levels)
    numbers = [number for number in spelt if number is not None and math.isfinite(number)]
    return numbers if levels and len(set(numbers)) == len(levels) else None


def _indicators(rows: Ints, codes: Ints, wanted: range) -> Iterator[tuple[Ints, Floats]]:
    order = np.argsort(codes, kind="stable")
    # Missing values, coded -1, sort first.
    missing, *groups = np.split(rows[order], np.searchsorted(codes[order], range(wanted.stop)))
    for group in groups[wanted.start :]:
        yield np.append(missing, group), np.repeat([np.nan, 1.0], [len(missing), len(group)])
