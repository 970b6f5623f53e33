"""What every dialect does: spell names and constants, and join the steps of a query."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, TypeAlias

Expressions: TypeAlias = dict[str, str]  # expressions by their aliases
Steps: TypeAlias = dict[str, Expressions]  # by name, in order. Each may read those before it.

NO_DATE = "0.5"  # equals no level that is a date, since those are whole microseconds
_REFERENCE = re.compile(r"""'[^']*'|"[^"]*"|\b(t\.(?:"[^"]*")+|[a-z]\w*)""")
_MAX_ARGUMENTS = 100  # of a function; SQLite allows 127


class Dialect(ABC):
    """The readers take a column's name, and return an expression that is NULL for a missing cell.

    The export cannot see the table. So where a cell might be misread without an error, the query
    looks at its type, and either reads it well or stops with a message that names the column.
    """

    title: str
    double: str
    least, greatest = "LEAST", "GREATEST"
    fence = ""  # ends a step, so that the planner does not copy its expressions into the next
    # With default settings, and with room to spare for the reading of a column inside a sum.
    max_terms = 900
    max_nesting = 30
    max_columns: float = math.inf

    def _check(self, text: str) -> None:
        if "\0" in text or any("\ud800" <= char <= "\udfff" for char in text):
            raise ValueError(f"{text!r} has a character that {self.title} cannot take in a query.")

    def name(self, name: str) -> str:
        self._check(name)
        if not name:
            raise ValueError("A table or a column has an empty name, which SQL does not allow.")
        return '"' + name.replace('"', '""') + '"'

    def cell(self, name: str) -> str:
        """Qualified, because SQLite reads an unknown name that stands alone in quotes as text."""
        return f"t.{self.name(name)}"

    def identity(self, name: str) -> bytes:
        """Names with the same identity are one name to the database."""
        self._check(name)
        return name.encode().lower()

    def text(self, text: str) -> str:
        self._check(text)
        return "'" + text.replace("'", "''") + "'"

    def constant(self, value: Any) -> str:
        if isinstance(value, str):
            return self.text(value)
        return self.number(value) if isinstance(value, float) else str(value).upper()

    def constants(self, values: Iterable[Any]) -> str:
        return ", ".join(map(self.constant, values))

    def clip(self, value: str, low: float, high: float) -> str:
        return f"{self.greatest}({self.least}({value}, {self.number(high)}), {self.number(low)})"

    def largest(self, values: list[str]) -> str:
        while len(values) > 1:  # of one argument, SQLite's MAX would be the largest of all rows
            some, rest = values[:_MAX_ARGUMENTS], values[_MAX_ARGUMENTS:]
            values = [*rest, f"{self.greatest}({', '.join(some)})"]
        return values[0]

    def refuse(self, name: str, complaint: str) -> str:
        """An expression that stops the query when it is reached."""
        return self._fail(self.text(f"Column {self.name(name)} {complaint}"), self.cell(name))

    def query(
        self,
        table: tuple[str, ...],
        keys: Expressions,
        cells: Expressions,
        steps: Steps,
        final: list[str],
    ) -> str:
        """`keys` and `cells` read the table as `t`, and `final` has the columns of the result."""
        source = ".".join(map(self.name, table))
        steps = {name: columns for name, columns in steps.items() if columns}
        if not steps:
            if keys or cells:
                first = self._select(spell(keys | cells), "  ")
                source = f"(\n  {first}\n  FROM {source} AS t\n) AS cells"
            return f"{self._select(final)}\nFROM {source}"
        # A step that had the name of the table would hide it.
        prefix = "_" if table[-1].lower() in ("cells", *steps) else ""
        parts, source = [], f"{source} AS t"
        first_step = {"cells": keys | cells} if keys or cells else {}
        for name, columns in _carry_through(first_step | steps, final).items():
            select = self._select(columns, "  ")
            parts.append(f"{prefix}{name} AS (\n  {select}\n  FROM {source}{self.fence}\n)")
            source = prefix + name
        return f"WITH {', '.join(parts)}\n{self._select(final)}\nFROM {source}"

    def _select(self, columns: list[str], indent: str = "", note: str = "") -> str:
        if len(columns) > self.max_columns:
            raise ValueError(
                f"The query needs {len(columns):,} columns, and {self.title} allows "
                f"{self.max_columns:,}. Fit fewer or smaller trees, export one output at a time, "
                "or use export_onnx."
            )
        return f"SELECT{note}" + ",".join(f"\n{indent}  {column}" for column in columns)

    @abstractmethod
    def number(self, value: float) -> str:
        """A constant that is read as exactly this double."""

    @abstractmethod
    def _fail(self, message: str, cell: str) -> str:
        """An error with this message. It counts as a number, and no planner raises it early."""

    @abstractmethod
    def read_number(self, name: str) -> str: ...

    def read_boolean(self, name: str) -> str:
        return self.read_number(name)

    @abstractmethod
    def read_date(self, name: str) -> str:
        """Seconds since 1970 in UTC."""

    @abstractmethod
    def read_duration(self, name: str) -> str:
        """Seconds. A time of day counts from midnight."""

    @abstractmethod
    def read_text(self, name: str, levels: list[str]) -> str:
        """Text that equals only the same characters, whatever the column's collation is."""

    @abstractmethod
    def read_code(self, name: str, levels: list[Any]) -> str:
        """A number that is a level. A long ID keeps its type, because a double would merge some."""

    @abstractmethod
    def read_date_level(self, name: str) -> str:
        """A date or its ISO text as microseconds since 1970, and NO_DATE for any other text."""


def spell(columns: Expressions) -> list[str]:
    return [f"{expression} AS {alias}" for alias, expression in columns.items()]


def _carry_through(steps: Steps, final: list[str]) -> dict[str, list[str]]:
    """The columns of each step: its own, after the earlier ones that a later step reads."""
    earlier = [alias for columns in steps.values() for alias in columns]
    needed, selected = set(references(final)), {}
    for name, columns in reversed(steps.items()):
        del earlier[-len(columns) :]
        selected[name] = [alias for alias in earlier if alias in needed] + spell(columns)
        needed.update(references(columns.values()))
    return dict(reversed(selected.items()))


def references(expressions: Iterable[str]) -> list[str]:
    """Each mention of an alias, or of a cell of the table, outside quotes."""
    return [found for each in expressions for found in _REFERENCE.findall(each) if found]
