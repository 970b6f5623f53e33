"""PostgreSQL."""

from otree._deploy.dialects.base import Expressions, Steps, references, spell
from otree._deploy.dialects.typed import TypedDialect

# The planner decides on compiling before the query starts, so the query cannot switch it off.
_JIT_NOTE = ' /* Run "SET jit = off" first, or compiling this query may take minutes. */'
# The planner may cache a step under a key that has an entry for every mention of an outer column,
# and a key of more than 1,664 entries is an error. So a long step fetches its columns once.
_MOST_MENTIONS = 200
_RANGES = "'^(int4|int8|num|ts|tstz|date)(multi)?range$'"


class PostgreSQL(TypedDialect):
    """The readers use CONCAT to get a cell's text as a driver would see it.

    The planner never evaluates CONCAT ahead of time. So on a constant column, a cast in a branch
    that is not taken cannot fail.
    """

    title, double, try_cast = "PostgreSQL", "FLOAT8", "CAST"
    date_types = ("date", "timestamp without time zone", "timestamp with time zone")
    fence = " OFFSET 0"
    max_columns = 1664

    def identity(self, name: str) -> bytes:
        self._check(name)
        return name.encode()[:63]

    def text(self, text: str) -> str:
        """An E string means the same under any setting of standard_conforming_strings."""
        plain = super().text(text)
        return "E" + plain.replace("\\", "\\\\") if "\\" in text else plain

    def number(self, value: float) -> str:
        return f"{value!r}::FLOAT8"

    def query(
        self,
        table: tuple[str, ...],
        keys: Expressions,
        cells: Expressions,
        steps: Steps,
        final: list[str],
    ) -> str:
        """The steps are joined to each row, so a filter on a kept column can still use an index."""
        aliases = {alias for columns in (cells, *steps.values()) for alias in columns}

        def join(name: str, columns: Expressions) -> str:
            select, mentions = self._select(spell(columns), "  "), references(columns.values())
            mentions = [x for x in mentions if x in aliases or x.startswith("t.")]
            if len(mentions) > _MOST_MENTIONS:
                fetched = self._select(list(dict.fromkeys(mentions)), "    ")
                select += f"\n  FROM (\n    {fetched}\n   {self.fence}\n  ) AS t"
            return f"\nCROSS JOIN LATERAL (\n  {select}\n {self.fence}\n) AS {name}"

        # The table's own columns stay inside, where they cannot be taken for those of a step.
        first = self._select([*spell(keys), *(f"readings.{alias}" for alias in cells)], "  ")
        source = f"{'.'.join(map(self.name, table))} AS t{join('readings', cells) if cells else ''}"
        later = "".join(join(name, columns) for name, columns in steps.items() if columns)
        result = self._select(final, note=_JIT_NOTE)
        return f"{result}\nFROM (\n  {first}\n  FROM {source}\n) AS cells{later}"

    def _fail(self, message: str, cell: str) -> str:
        """Only a procedure may RAISE, but the error for a bad number quotes it."""
        return f"CAST(CONCAT({message}, ' Found: ', {cell}) AS FLOAT8)"

    def _type(self, cell: str) -> str:
        """COALESCE turns a domain into the type that it is made from."""
        return f"PG_TYPEOF(COALESCE({cell}, NULL))"

    def _epoch(self, time: str) -> str:
        return f"CAST(EXTRACT(EPOCH FROM {time}) AS FLOAT8)"

    def _iso_text(self, cell: str) -> str:
        """A cast to text would follow the DateStyle setting."""
        return f"RTRIM(TO_JSON({cell}) #>> '{{}}')"

    def read_boolean(self, name: str) -> str:
        """A boolean casts only to an integer, which would round any other number."""
        cell = self.cell(name)
        number = f"NULLIF(CAST(NULLIF(CONCAT({cell}), '') AS FLOAT8), 'NaN')"
        return f"CASE CONCAT({cell}) WHEN 't' THEN 1 WHEN 'f' THEN 0 ELSE {number} END"

    def read_date(self, name: str) -> str:
        return self._if_date(name, self._epoch(self.cell(name)))

    def read_duration(self, name: str) -> str:
        interval = f"CAST({self.cell(name)} AS INTERVAL)"
        return (
            f"CASE WHEN EXTRACT(YEAR FROM {interval}) <> 0 THEN {self._refuse_years(name)} "
            f"ELSE {self._seconds(interval)} END"
        )

    def read_text(self, name: str, levels: list[str]) -> str:
        """A cast to text adds a mask to an address, and takes the padding from CHAR(n)."""
        cell = self.cell(name)
        kind, text = self._type(cell), f"CAST({cell} AS TEXT)"
        shown = f'(CONCAT({cell}) COLLATE "C")'
        blob = f"CAST({shown} AS BYTEA)"
        decoded = self._decode(name, f"ENCODE({blob}, 'hex')", f"CONVERT_FROM({blob}, 'UTF8')")
        refusal = self._refuse_text(name, "must hold one level in each cell, not JSON or arrays.")
        keeps_form = f"{kind} = 'inet'::REGTYPE"
        if padded := [level for level in levels if level.endswith(" ")]:
            keeps_form += f" OR {shown} IN ({self.constants(padded)})"
        ranges = ""
        if any(", " in level for level in levels):  # a driver's "[1, 3)" is "[1,3)" here
            mismatch = self._refuse_text(name, "holds ranges. Fit on them cast to text.")
            ranges = f"WHEN CAST({kind} AS TEXT) ~ {_RANGES} THEN {mismatch} "
        return self._exact(
            f"CASE WHEN {kind} IN ('text', 'varchar') THEN {text} WHEN {keeps_form} THEN {shown} "
            f"{ranges}"
            f"WHEN {kind} = 'bytea'::REGTYPE THEN {decoded} "
            f"WHEN {kind} IN ('json', 'jsonb') OR RIGHT(CAST({kind} AS TEXT), 1) = ']' "
            f"THEN {refusal} ELSE {text} END"
        )
