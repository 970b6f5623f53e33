"""A CSV file as a frame. DuckDB finds the separator, the title, the header and the dates.

What follows it here are the spellings of numbers, and checks on what it could have misread.
"""

import logging
import re
import tempfile
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np

from otree._extras import require

pd = require("pandas", "bench")
log = logging.getLogger(__name__)

MISSING = ["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<null>", "<NA>"]
MAX_NUMERIC_CLASSES = 30
MAX_TITLE_LINES = 10
# With each decimal mark, and the marks for thousands that go with it.
NUMBER = {
    mark: rf"[-+]?(([1-9]\d{{0,2}}([{other} '\xa0]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][-+]?\d+)?"
    for mark, other in (".,", ",.")
}
NUMBER_OR_DATE = r"\W{0,2}\d[\d\W]*[%$€£]?|\d\d?\W[A-Z][a-z]{2,8}\W\d{2,4}"
SUMMARY = r"(grand |sub)?(totals?|sum|mean|average):?"
TITLES = r"\A(#.*\n){2,}|\A#.*\n\n|\A([^,;\t\n]+[,;\t]{2,}\n+)+"
OPEN_END = r"[<>]=? ?\d+|\d+\+|\d+ ?- ?\d+"


def read_csv(path: Path, text: str) -> tuple[Any, dict[str, str]]:
    """Return the cells as text, with NaN for missing, and the format of each column of dates."""
    rows, is_headed, formats = _ask_duckdb(path, unicodedata.normalize("NFC", text))
    rows = rows.apply(lambda column: column.str.strip()).replace("", None)
    rows = rows.dropna(axis=1, how="all")
    if _has_header(path, rows, is_headed):
        names, rows = rows.iloc[0], rows.iloc[1:]
    else:
        log.warning("%s has no header, so its columns are named by their numbers.", path)
        names = pd.Series([str(place + 1) for place in range(rows.shape[1])], rows.columns)
    if names.isna().iloc[0]:
        log.warning("%s: left out the first column, which has no name, as row labels.", path)
        names = names.iloc[1:]
    if names.isna().any() or names.duplicated().any():
        raise ValueError(
            f"{path}: the header must give each column its own name, but it has {names.tolist()}."
        )
    if not len(rows):
        raise ValueError(f"{path} has no rows of data.")
    cells = rows[names.index].set_axis(names.tolist(), axis=1).reset_index(drop=True)
    is_summary = cells.iloc[:, 0].str.fullmatch(SUMMARY, case=False, na=False)
    if is_summary.iloc[-1] and is_summary.sum() == 1:
        raise ValueError(f"{path}: the last row is a summary, not data. Delete it.")
    dates = {name: formats[place] for place, name in names.items() if place in formats}
    return cells.mask(cells.isin(MISSING)), dates


def _ask_duckdb(path: Path, text: str) -> tuple[Any, bool, dict[str, str]]:
    """Return the rows below any title, whether the first seems a header, and the date formats."""
    duckdb = require("duckdb", "bench")
    # Spreadsheets pad blank rows and titles with separators, which would make them rows of data.
    text = re.sub(r"(?m)^[ \t,;|]+$", "", text)
    text = re.sub(TITLES, lambda title: re.sub(r'[,;\t|"]', " ", title[0]), text)
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        (file := Path(folder) / "table.csv").write_text(text, "utf-8")

        def call(function: str, **options: Any) -> Any:
            named = "".join(f", {name} = ${name}" for name in options)
            options["file"] = str(file)
            return database.execute(f"FROM {function}($file{named})", options).df()

        try:
            # For a ragged table, only the second finds the separator that shows where the fault is.
            for is_lenient in (False, True):
                options = {"nullstr": MISSING, "sample_size": -1, "ignore_errors": is_lenient}
                found = call("sniff_csv", **options).iloc[0]
                if len(found.Columns) > 1:
                    break
            else:
                raise ValueError(f"{path} holds no table of columns split by , ; | or tabs.")
            types = {column["name"]: column["type"] for column in found.Columns}
            options = {"delim": found.Delimiter, "skip": int(found.SkipRows), "header": False}
            options |= {"auto_detect": False, "columns": dict.fromkeys(types, "VARCHAR")}
            quote = "'" if found.Quote == "'" else '"'
            options |= {"quote": quote, "escape": "\\" if found.Escape == "\\" else quote}
            rows = call("read_csv", **options).astype(object)
        except duckdb.Error as error:
            cause = " ".join(
                str(error).replace(str(file), path.name).split("\n\n")[0].split("\n")[:4]
            )
            raise ValueError(f"{path}: the rows do not make one table. {cause}") from None
    if titles := [line for line in text.split("\n")[: found.SkipRows] if line]:
        if len(titles) > MAX_TITLE_LINES or (found.Delimiter in titles[-1] and not found.HasHeader):
            raise ValueError(
                f"{path}, line {found.SkipRows}: this is no title, but it lacks the {len(types)} "
                "values of the rows below. A separator inside a value needs quotes."
            )
        log.warning("%s: took %r as a title.", path, " ".join(titles))
    by_type = {"DATE": found.DateFormat, "TIMESTAMP": found.TimestampFormat}
    by_type |= {"TIMESTAMP WITH TIME ZONE": None}
    formats = {name: by_type[kind] for name, kind in types.items() if kind in by_type}
    formats = {name: each if isinstance(each, str) else "ISO8601" for name, each in formats.items()}
    return rows, bool(found.HasHeader), formats


def _has_header(path: Path, rows: Any, is_sniffed: bool) -> bool:
    """Types cannot tell names from categories. But a name does not come back in its column."""
    first, body = rows.iloc[0], rows.iloc[1:]
    if first.tolist() == list(map(str, range(len(first)))):  # as pandas numbers its columns
        return True
    recurs = body == first
    if not is_sniffed or first.str.fullmatch("|".join(NUMBER.values()), na=False).all():
        return False
    if recurs.all(axis=1).any() and (recurs.all(axis=1) == recurs.any(axis=1)).all():
        raise ValueError(f"{path}: the header is repeated among the rows. Delete the repeat.")
    if recurs.any().mean() >= 0.5:
        return False
    are_categories = len(body) > 0 and (2 * body.nunique() < len(body)).all()
    if are_categories and not (body.iloc[1:] == body.iloc[0]).any(axis=None):
        raise ValueError(f"{path}: either of the first two rows could be the header. Keep one.")
    return True


def to_frame(
    path: Path, cells: Any, dates: dict[str, str], decimal: str | None, as_text: list[str]
) -> Any:
    """Type each column, but those in `as_text`. None tells the decimal mark from the numbers."""
    values = {name: cells[name].dropna() for name in cells if name not in as_text}
    fitting = {
        name: [
            mark for mark in NUMBER if column.drop_duplicates().str.fullmatch(NUMBER[mark]).all()
        ]
        for name, column in values.items()
    }
    # A column such as 1,234 can be read both ways, so the columns that cannot must decide.
    sure = {decimal} if decimal else {marks[0] for marks in fitting.values() if len(marks) == 1}
    frame = cells.astype("category")
    for name, column in values.items():
        culprit = f"{path}: column {name!r}"
        if marks := [mark for mark in fitting[name] if mark in sure] or fitting[name] * (
            not decimal
        ):
            frame[name] = _numbers(culprit, column, marks)
        elif name in dates:
            frame[name] = _dates(culprit, column, dates[name])
        else:
            _check_categories(culprit, column)
    return frame


def _numbers(culprit: str, column: Any, marks: list[str]) -> Any:
    if len(marks) > 1 and (doubtful := column[column.str.contains(",")]).size:
        raise ValueError(
            f"{culprit} has {doubtful.iloc[0]!r}, which could be thousands or a fraction. Name the "
            "mark with --decimal."
        )
    plain = column.str.replace(rf"[^-+\deE{marks[0]}]", "", regex=True).str.replace(",", ".")
    return plain.astype(object).astype(np.float64)


def _dates(culprit: str, column: Any, form: str) -> Any:
    dates = pd.to_datetime(column, format=form, errors="coerce", utc=True).dt.tz_localize(None)
    if dates.isna().any():
        raise ValueError(f"{culprit} has {column[dates.isna()].iloc[0]!r}, which is not a date.")
    if form.startswith(("%d", "%m")) and dates.dt.day.max() <= 12:
        raise ValueError(f"{culprit} has no clear order of day and month. Write 2024-12-31.")
    return dates


def _check_categories(culprit: str, column: Any) -> None:
    """Tell codes such as 2, 4, more from measurements with a slip, a unit or two decimal marks."""
    is_plain = column.str.fullmatch("|".join(NUMBER.values()))
    odd = column[~is_plain]
    if len(odd) and odd.drop_duplicates().str.fullmatch(OPEN_END).mean() > 0.5:  # bands
        return
    are_rare = is_plain.any() and len(odd) < max(2, 0.1 * len(column))
    are_few = column[is_plain].nunique() > 12 and odd.nunique() <= 3
    if are_rare or are_few or odd.str.fullmatch(NUMBER_OR_DATE).all():
        example = odd.iloc[0] if len(odd) else column[column.str.contains("[.,]")].iloc[0]
        raise ValueError(
            f"{culprit} holds numbers or dates, but {example!r} cannot be read as one. Use one "
            "decimal mark, no unit, ? for missing and dates as 2024-12-31, with no second header."
        )
    if is_plain.any():
        log.warning(
            "%s mixes numbers with text such as %r, so all are categories.", culprit, odd.iloc[0]
        )
    levels = column.drop_duplicates()
    loose = levels.str.normalize("NFKC").str.casefold().str.rstrip(".")
    if (twins := levels[loose.duplicated(keep=False)]).size:
        log.warning(
            "%s has levels that look alike, but stay apart: %s.", culprit, twins.tolist()[:6]
        )
