"""Dates by the patterns of Java's SimpleDateFormat, which ARFF uses."""

import datetime as dt
import re

from otree._extras import require

_USUAL = "yyyy-MM-dd'T'HH:mm:ss"
_PIECE = re.compile(r"'((?:[^']|'')+)'|''|([A-Za-z])\2*|.", re.DOTALL)
_NUMBERS = "yMLdDuHkKhmsS"
_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
# Hours east of Greenwich. Where two zones share a name, this is the one that Java takes.
_ZONES = {
    0: "Z, UT, UTC, GMT, WET, Coordinated Universal Time, Greenwich Mean Time",
    1: "BST, CET, MET, WEST, WAT, British Summer Time, Central European Time, "
    "Central European Standard Time",
    2: "CEST, MEST, EET, SAST, CAT, Central European Summer Time, Eastern European Time",
    3: "EEST, MSK, EAT, Eastern European Summer Time",
    5.5: "India Standard Time",
    8: "AWST, HKT, SGT, China Standard Time",
    9: "JST, KST, Japan Standard Time",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
    -3: "ADT, BRT",
    -4: "AST, EDT, Eastern Daylight Time",
    -5: "EST, CDT, Eastern Standard Time, Central Daylight Time",
    -6: "CST, MDT, Central Standard Time, Mountain Daylight Time",
    -7: "MST, PDT, Mountain Standard Time, Pacific Daylight Time",
    -8: "PST, AKDT, Pacific Standard Time",
    -9: "AKST",
    -10: "HST",
}
_HOURS_OF = {name.upper(): hours for hours, names in _ZONES.items() for name in names.split(", ")}
_ZONE = "|".join([r"(?:GMT|UTC)?[-+]\d\d?(?::?\d\d)?", *_HOURS_OF])


def _names(names: str) -> str:
    return "|".join(f"{name[:3]}(?:{name[3:]})?" for name in names.split())


class DateFormat:
    """Reads dates as UTC. What a pattern leaves out is that of 1970-01-01 00:00."""

    def __init__(self, pattern: str) -> None:
        self._is_usual = not pattern
        pieces = list(_PIECE.finditer(pattern or _USUAL))
        self._fields = [piece[0] for piece in pieces if piece[2]]
        following = [piece[0] if piece[2] else "" for piece in pieces[1:]]
        parts = map(_expression, pieces, [*following, ""])
        self._expression = re.compile("".join(parts), re.IGNORECASE | re.ASCII)

    def parse(self, text: str) -> dt.datetime | None:
        """None if the text is no such date. Without a pattern, all of ISO 8601 is taken."""
        try:
            if match := self._expression.fullmatch(text):
                return _assemble(dict(zip(self._fields, match.groups(), strict=True)))
            if not self._is_usual:
                return None
            date: dt.datetime = require("dateutil.parser", "arff").isoparse(text)
            return date.replace(tzinfo=None) - (date.utcoffset() or dt.timedelta())
        except (OverflowError, ValueError):
            return None


def _is_number(field: str) -> bool:
    return bool(field) and field[0] in _NUMBERS and not field.startswith(("MMM", "LLL"))


def _expression(piece: re.Match[str], following: str) -> str:
    field, letter = piece[0], piece[2]
    if not letter:
        return re.escape((piece[1] or field).replace("''", "'"))
    if _is_number(field):  # its count of letters matters only if a number follows at once
        return rf" *(\d{{{len(field)}}})" if _is_number(following) else r" *(\d+)"
    choices = dict.fromkeys("ML", _names(_MONTHS)) | dict.fromkeys("zZX", _ZONE)
    choices |= {"E": _names(_DAYS), "a": "am|pm", "G": "ad"}
    if letter not in choices:
        raise ValueError(f"{field!r} in the date format {piece.string!r} is not supported.")
    return f"({choices[letter]})"


def _assemble(texts: dict[str, str]) -> dt.datetime:
    found: dict[str, int] = {}
    has_short_year, hours_east = False, 0.0
    for field, text in texts.items():
        letter = {"L": "M"}.get(field[0], field[0])
        if letter == "S":  # milliseconds, unless the pattern has room for finer digits
            found["S"] = int(text.ljust(6, "0")[:6]) if len(field) > 3 else 1000 * int(text)
        elif _is_number(field):
            found[letter] = int(text)
            has_short_year |= letter == "y" and len(field) <= 2 and len(text) == 2
        elif letter in "ME":
            names = (_MONTHS if letter == "M" else _DAYS).split()
            found[letter] = 1 + [name[:3] for name in names].index(text[:3].lower())
        elif letter == "a":
            found["a"] = 12 * (text.lower() == "pm")
        elif letter in "zZX":
            hours_east = _hours_east(text)
    if not has_short_year:
        return _at(found, 0) - dt.timedelta(hours=hours_east)
    # A year of two digits lies within 80 years before today and 20 years after.
    today = dt.date.today()
    century = (today.year - 80) // 100 * 100
    written = century + found["y"], found.get("M", 1), found.get("d", 1)
    is_early = written < (today.year - 80, today.month, today.day)
    return _at(found, century + 100 * is_early) - dt.timedelta(hours=hours_east)


def _at(found: dict[str, int], century: int) -> dt.datetime:
    year = century + found.get("y", 1970)
    day = dt.date(year, found.get("M", 1), found.get("d", 1))
    if "D" in found:
        day = dt.datetime.strptime(f"{year:04} {found['D']}", "%Y %j").date()
    if day.year != year or found.get("h", 1) not in range(1, 13) or found.get("K", 0) > 11:
        raise ValueError("A field is out of its range.")
    if found.get("k", 1) not in range(1, 25):
        raise ValueError("The hour is out of its range.")
    hour = found.get("h", found.get("K", 0)) % 12 + found.get("a", 0)
    hour = found["k"] % 24 if "k" in found else found.get("H", hour)
    minute, second, microsecond = (found.get(letter, 0) for letter in "msS")
    return dt.datetime.combine(day, dt.time(hour, minute, second, microsecond))


def _hours_east(zone: str) -> float:
    if match := re.search(r"([-+])(\d\d?):?(\d\d)?$", zone):
        return (int(match[2]) + int(match[3] or 0) / 60) * (-1 if match[1] == "-" else 1)
    return _HOURS_OF[zone.upper()]
