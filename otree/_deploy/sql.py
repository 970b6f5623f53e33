"""A tree, a forest or a booster as one SQL query."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from otree._deploy.dialects import DIALECTS
from otree._deploy.dialects.base import Dialect
from otree._deploy.plan import Plan, make_plan
from otree._deploy.sql_cards import CardOptions
from otree._deploy.sql_inputs import CellReader
from otree._deploy.sql_reasons import N_REASONS
from otree._deploy.sql_scoring import Scoring
from otree._describe.models import tree_or_forest
from otree._parameters import check_choice, is_whole

_OUTPUTS = ("prediction", "probabilities", "leaf", "points", "reasons")
_MOST_LOOKED_UP = 10**7  # at some 50 bytes each, more would near the 1 GB that a query may have


def export_sql(
    model: Any,
    *,
    table: str | tuple[str, ...],
    dialect: str,
    outputs: str | Sequence[str] = ("prediction",),
    keep_columns: Any = (),
    feature_names: Any = None,
    output: str | int | None = None,
    points: dict[str, Any] | None = None,
    toward: Any = None,
) -> str:
    """Return one query that scores the raw columns of a table with a fitted model.

    NULL, NaN and the empty string are missing. Dates are read from the dialect's timestamp or date
    type, and durations from its interval type or else as seconds. SQLite needs ISO 8601 text for
    dates. A cell that would be misread stops the query, with an error that names its column.

    Parameters
    ----------
    model : tree, forest or booster
        A fitted model from otree, or scikit-learn's `FixedThresholdClassifier` or
        `TunedThresholdClassifierCV` around one, whose threshold then decides `prediction`.
    table : str or tuple of str
        The name of the table or view, without quotes, or its parts, as in ``("shop", "orders")``.
    dialect : str
        "sqlite", "duckdb" or "postgresql"; or with the `sql` extra "spark", "mysql", "bigquery",
        "snowflake" or "tsql".
    outputs : list of str, default=("prediction",)
        What to return, in this order. "probabilities" gives a column `probability_<class>` for
        each class. "leaf" is numbered as in `apply`, and a forest has `leaf_0`, `leaf_1`, ...
        A scorecard also has "points", and "reasons" for the columns `reason_1` to `reason_4`.
        A model fitted on several outputs has `prediction_<output>` and
        `probability_<output>_<class>`.
    keep_columns : list of str, default=()
        Columns of the table to return before the outputs, such as its key.
    feature_names : list of str or None, default=None
        The table's name for each input column. None takes those of training, or x0, x1, ...
    output : str, int or None, default=None
        One of several fitted outputs, by name or index, to export as if it were the only one.
    points : dict or None, default=None
        For the output "points": the scale, as in `export_text`. The total is that of the printed
        card, while the other outputs keep the unrounded model.
    toward : class, "up", "down" or None, default=None
        For the output "reasons": what they are reasons for, as in `explain`.

    Returns
    -------
    str

    Raises
    ------
    ValueError
        If the database could not run the query, or could not tell two columns apart.

    Notes
    -----
    **Column types.** Numbers may have any numeric type, or be text, and a boolean may be 0 or 1.
    Dates may be ISO 8601 text, with an offset except in MySQL. A date without a zone is in UTC, but
    Spark and MySQL show a TIMESTAMP in the session's zone. Durations are seconds, or an interval or
    a time where the database has those. Levels match letter for letter under any collation, and
    other types match text levels by the database's own text. A single-precision 0.1 is read as the
    database's driver gives it, unless the training range shows its longer digits.

    **These stop the query.** Only DuckDB, Spark and BigQuery can raise an error of their own. The
    others report the message inside one about a bad JSON path, a bad number or an overflow.

    - Other text or an infinity among numbers; a missing offset; a time in place of a date; a
      timestamp in place of a number or a duration; a time of day with a zone.
    - A number, a boolean or a time where training had text, unless it spells a level. SQL Server
      cannot ask for types, so there any unseen level that looks like a number or a time stops it.
    - A duration that is over 500 times the longest of training, as nanoseconds are; and among
      number levels, a huge multiple of a million.
    - In SQLite, a date that is a number or is not ISO 8601.
    - In DuckDB and PostgreSQL, an interval with years, bytes that are not UTF-8, an array or
      another nested type as a level, and a type that has no cast to a double as a number.
    - A session that is not in UTC: in MySQL for dates that had a zone, and in Spark for a TIMESTAMP
      as a level.

    **Limits.** Depth is no limit, because only the less branched side of a split is nested. Each
    tree of a forest takes a column, and so does each output.

    - Terms in a sum: 900 in SQLite, DuckDB and PostgreSQL, and 200 elsewhere.
    - Nested CASE: 12 in SQLite, or 8,191 leaves at least; 7 in SQL Server, or 255 leaves.
    - Columns in a SELECT: 2,000 in SQLite, 1,664 in PostgreSQL, 1,000 in MySQL, 10,000 in BigQuery
      and 4,096 in SQL Server.
    - Size: 16 MB and 60 steps in MySQL, 1 MB in BigQuery, and 10 million values in the leaves of
      several outputs.
    - Names that the database cannot have or tell apart, a NUL character, and levels that mix text
      with fractions or booleans, or have both 1 and "1".

    Snowflake keeps unquoted names in capitals, so give those. MySQL scores all rows before it
    applies a filter around the query, so put the filter in a view. Class labels that are not
    numbers or booleans become text.

    Examples
    --------
    >>> import sqlite3
    >>> from otree import ObliqueTreeClassifier, export_sql
    >>> tree = ObliqueTreeClassifier().fit([[20], [70]] * 9, ["young", "old"] * 9)
    >>> query = export_sql(tree, table="people", dialect="sqlite", feature_names=["age"])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE people AS SELECT 81 AS age")
    >>> database.execute(query).fetchall()
    [('old',)]
    >>> database.close()
    """
    _check_not_confused(model, output, outputs)
    plan = make_plan(model, "export_sql", feature_names, output)
    check_choice("dialect", dialect, DIALECTS)
    sql = DIALECTS[dialect]
    parts = (table,) if isinstance(table, str) else table
    if not (isinstance(parts, tuple | list) and parts and all(isinstance(x, str) for x in parts)):
        raise TypeError(f"table must be a name or a tuple of names, not {table!r}.")
    kept, outputs = _list_of_names("keep_columns", keep_columns), _check_outputs(outputs, plan)
    options = CardOptions(points, toward)
    options.check(plan, outputs)
    names = [name for kind in outputs for name in _result_names(kind, plan)]
    if len(plan.targets) > 1 and outputs != ["leaf"]:
        _check_size(sql, plan, len(kept) + len(names))
    _check_distinct(sql, names, kept)

    cells = CellReader(plan, sql)
    steps, results = Scoring(plan, sql, cells).write(outputs, options)
    keys = {f"k{i}": sql.cell(name) for i, name in enumerate(kept)}
    final = dict(zip(map(sql.column, [*kept, *names]), [*keys, *results], strict=True))
    query = sql.query(tuple(parts), keys, cells.readings(), steps, final)
    if (size := len(query.encode())) > sql.max_bytes:
        raise sql.too_large(f"{size:,} bytes", sql.max_bytes)
    return query


def _check_not_confused(model: Any, output: Any, outputs: Any) -> None:
    own = [each.name for each in tree_or_forest(model, "export_sql", thresholds=True).outputs]

    def items(given: Any) -> list[Any]:
        return list(given) if isinstance(given, list | tuple) else [given]

    if any(isinstance(x, str) and x in _OUTPUTS and x not in own for x in items(output)):
        raise ValueError(
            f"output={output!r} would choose one of several fitted targets. To choose the columns "
            f"of the result, write outputs={items(output)!r}."
        )
    for item in items(outputs):
        if is_whole(item) or (isinstance(item, str) and item in own and item not in _OUTPUTS):
            raise ValueError(
                f"outputs chooses the columns of the result, among {list(_OUTPUTS)}. To choose one "
                f"of several fitted targets, write output={item!r}."
            )


def _list_of_names(parameter: str, given: Any) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not hasattr(names, "__len__") or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{parameter} must be a list of names, not {given!r}.")
    return list(names)


def _check_outputs(given: Any, plan: Plan) -> list[str]:
    if isinstance(given, set | frozenset):
        raise TypeError("outputs must be a list, not a set, because it orders the columns.")
    outputs = _list_of_names("outputs", given)
    for output in outputs:
        check_choice("outputs", output, _OUTPUTS)
    if not outputs or len(set(outputs)) < len(outputs):
        raise ValueError(f"outputs must name at least one output, and none twice, not {given!r}.")
    if "probabilities" in outputs and not plan.fitted.has_classes:
        raise ValueError(f"outputs has 'probabilities', which {plan.fitted.name} does not predict.")
    if "leaf" in outputs and plan.fitted.is_booster:
        raise ValueError(
            f"outputs has 'leaf', which is for trees and forests, not {plan.fitted.name}."
        )
    return outputs


def _result_names(kind: str, plan: Plan) -> list[str]:
    if kind == "prediction":
        return [f"prediction{each.suffix}" for each in plan.targets]
    if kind == "probabilities":
        return [f"probability{each.suffix}_{x}" for each in plan.targets for x in each.labels]
    if kind in ("points", "reasons"):
        return ["points"] if kind == "points" else [f"reason_{i + 1}" for i in range(N_REASONS)]
    fitted = plan.fitted
    return (
        ["leaf"]
        if len(fitted.trees) == 1 and not fitted.is_forest
        else [f"leaf_{i}" for i in range(len(fitted.trees))]
    )


def _check_size(sql: Dialect, plan: Plan, n_results: int) -> None:
    """Several outputs can ask for too much, which is known before any of the query is written."""
    advice = "Choose one with the parameter output, or use export_onnx."
    start = f"For these {len(plan.targets):,} outputs the query"
    if n_results > sql.max_columns:
        raise ValueError(
            f"{start} returns {n_results:,} columns, and {sql.title} allows {sql.max_columns:,}. "
            + advice
        )
    size = plan.width * sum(np.count_nonzero(~tree.is_split) for tree in plan.fitted.trees)
    if size > _MOST_LOOKED_UP:
        raise ValueError(
            f"{start} holds {size:,} numbers, and the limit is {_MOST_LOOKED_UP:,}. {advice}"
        )


def _check_distinct(sql: Dialect, results: list[str], kept: list[str]) -> None:
    taken: dict[bytes, str] = {}
    for name in results:
        if (identity := sql.identity(name)) in taken:
            raise ValueError(
                f"{sql.title} cannot tell the outputs {taken[identity]!r} and {name!r} apart. "
                "Give those classes or outputs other names, and fit again."
            )
        taken[identity] = name
    if len(set(map(sql.identity, kept))) < len(kept):
        raise ValueError(f"keep_columns names a column twice: {kept!r}.")
    for name in kept:
        if sql.identity(name) in taken:
            raise ValueError(f"keep_columns names {name!r}, which is the name of an output.")
