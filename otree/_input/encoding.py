"""Check a raw table against a schema, and encode it as that schema's features."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np
import scipy.sparse as sp

from otree._input.cells import Cells
from otree._input.feeds import warn_of_broken_columns
from otree._input.matching import equal_levels
from otree._input.reading import RawTable, read_table
from otree._input.texts import as_booleans, parse, read_text
from otree._input.warn import warn, warn_of_near_levels
from otree._kernels.common import Monitor
from otree._kernels.data import is_finite
from otree._model.columns import ColumnBlock, as_columns, is_small
from otree._model.schema import Encoded, Kind, Schema
from otree._typing import Array, Ints, Mask

_HOLDS = {
    Kind.NUMBER: "numbers",
    Kind.BOOLEAN: "numbers",
    Kind.DATETIME: "dates",
    Kind.ZONED_DATETIME: "dates",
    Kind.DURATION: "durations",
}


def encode(
    schema: Schema, X: Any, owner: str, is_used: Callable[[], Mask] | None = None
) -> Encoded:
    """Check X against the training table and encode it. `owner` is named in messages.

    `is_used` gives the model's columns. One of those that has lost its values gets a warning.
    """
    raw = read_table(X)
    check_columns(schema, raw, owner)
    block = value_block(schema, raw)
    n_missing = count_missing(schema, raw, block)
    encoded = finish(schema, raw, block, n_missing)
    if is_used is not None:
        warn_of_broken_columns(schema, raw, encoded, n_missing, is_used)
    return encoded


def encode_training_rows(schema: Schema, raw: RawTable, if_unseen: str) -> Encoded:
    """Encode more rows to fit on. An unseen level is an error, whose message `if_unseen` ends."""
    encoded = finish(schema, raw, value_block(schema, raw))
    if encoded.codes is not None and encoded.codes.max() == schema.n_features:
        column = schema.categorical_columns[encoded.codes.max(axis=0).argmax()]
        raise ValueError(f"Column {schema.column_name(column)!r} has {if_unseen}")
    return encoded


def check_columns(schema: Schema, raw: RawTable, owner: str) -> None:
    known, given = schema.labels, raw.labels
    if known and given and known != given:
        if sorted(known) == sorted(given):
            index = next(j for j, label in enumerate(given) if label != known[j])
            raise ValueError(
                f"The columns of X are in another order than in fit: {given[index]!r} stands "
                f"where {known[index]!r} stood. Put the feature names in their training order."
            )
        is_numbered = given == tuple(map(str, range(len(given))))  # a frame made from an array
        if raw.is_named == schema.is_named and (raw.is_named or not is_numbered):
            changes = (("missing", set(known) - set(given)), ("new", set(given) - set(known)))
            found = [f"{what} columns {sorted(names)[:10]}" for what, names in changes if names]
            raise ValueError(f"The feature names differ from those in fit: {', '.join(found)}.")
    if raw.shape[1] != schema.n_columns:
        raise ValueError(
            f"X has {raw.shape[1]} features, but {owner} is expecting {schema.n_columns} "
            "features as input."
        )
    if schema.is_named and not raw.is_named:
        warn(f"X does not have valid feature names, but {owner} was fitted with feature names.")
    elif raw.is_named and not schema.is_named:
        warn(f"X has feature names, but {owner} was fitted without feature names.")
    elif known and given and known != given:
        warn(f"X has other column labels than in fit, and {owner} reads its columns by position.")


def value_block(schema: Schema, raw: RawTable) -> Any:
    """Return the columns that are not categorical, with NaN for missing.

    The result is a C-ordered float64 array, a CSR matrix or a `ColumnBlock`. It may share memory
    with the user's table.
    """
    block, columns = raw.block, schema.value_columns
    if type(block) is not np.ndarray and block is not None:
        return _sparse_value_block(schema, raw)
    if block is not None and schema.is_plain:
        if block.dtype == np.float64 and block.flags.c_contiguous and block.flags.aligned:
            return block
        if is_small(block.shape):
            with np.errstate(over="ignore"):  # reported later, as an infinity
                return np.array(block, np.float64, order="C")
    return ColumnBlock.of(
        [_values(schema, raw, column) for column in columns.tolist()], raw.shape[0]
    )


def _sparse_value_block(schema: Schema, raw: RawTable) -> Any:
    columns, block = schema.value_columns, raw.block
    if block.dtype != np.float64:
        block = block.astype(np.float64)
    if len(columns) < schema.n_columns:
        block = block[:, columns]
    if schema.is_plain and not raw.cells:
        return block
    is_replaced = (schema.kinds[columns] > Kind.BOOLEAN) | np.isin(columns, list(raw.cells))
    indices = np.flatnonzero(is_replaced)
    if not len(indices):
        return block
    with np.errstate(over="ignore"):
        values = np.array([_values(schema, raw, column) for column in columns[indices]], np.float64)
    which, rows = np.nonzero(values)
    block = block.copy()
    block.data[is_replaced[block.indices]] = 0
    return (
        block + sp.csr_array((values[which, rows], (rows, indices[which])), block.shape)
    ).tocsr()


def _values(schema: Schema, raw: RawTable, column: int) -> Array:
    cells = raw.column(column)
    if cells.kind in _HOLDS and cells.kind == schema.kinds.item(column):
        return cells.values
    kind, name = Kind(schema.kinds[column]), schema.column_name(column)
    if kind == Kind.EMPTY or cells.is_empty:
        return np.where(np.isinf(cells.values), np.inf, np.nan)  # an infinity is still refused
    if kind == Kind.ORDERED:
        codes = _codes(schema, raw, column, 0, -1)
        return np.where(codes < 0, np.nan, codes)
    if cells.has_levels:
        numbers = cells.as_numbers(name) or parse(cells)
        if numbers is None and kind == Kind.BOOLEAN:
            numbers = as_booleans(cells)
        if numbers is None:
            raise ValueError(
                f"Column {name!r} held {_HOLDS[kind]} in fit, but now has "
                f"{_misfit(raw, cells, kind)}. Convert the column, with NaN for missing values."
            )
        if (cells := numbers).kind == Kind.EMPTY:
            return cells.values
    if _HOLDS[cells.kind] != _HOLDS[kind]:
        raise TypeError(
            f"Column {name!r} held {_HOLDS[kind]} in fit, but now holds {_HOLDS[cells.kind]}."
        )
    if _HOLDS[kind] == "dates" and cells.kind != kind:
        warn(
            f"Column {name!r} has a time zone now or had one in fit, but not both. Dates "
            "without one are read as UTC."
        )
    return cells.values


def _misfit(raw: RawTable, cells: Cells, kind: Kind) -> str:
    """The first text that is not of this kind, for a message."""
    wanted = float if _HOLDS[kind] == "numbers" else datetime
    for level in cells.used_levels():
        if isinstance(level, str) and not isinstance(read_text(level), wanted | None):
            row = int(np.argmax(cells.values == cells.levels.index(level)))
            return f"the text {level!r} in row {raw.row_number(row)}"
    return "values of several kinds"


def _codes(schema: Schema, raw: RawTable, column: int, first: int, if_unseen: int) -> Ints:
    """The index of each cell among the column's known levels, counted from `first`."""
    cells, code_of = raw.column(column).as_levels(), schema.code_of[column]
    recode = [code_of.get(level, -1) for level in cells.levels]
    if -1 in recode and cells.originals:
        pairs, matched = (
            list(zip(cells.originals, recode, strict=True)),
            schema.code_of_object[column],
        )
        if unmatched := [x for x, code in pairs if code < 0 and x not in matched]:
            matched.update(
                {x: code_of[level] for x, level in equal_levels(unmatched, code_of).items()}
            )
        recode = [matched.get(x, -1) if code < 0 else code for x, code in pairs]
    new = {level for level, code in zip(cells.levels, recode, strict=True) if code < 0}
    if new and (unseen := [level for level in cells.used_levels() if level in new]):
        check_levels_are_finite(raw, schema.column_name(column), cells, unseen)
        warn_of_near_levels(schema.column_name(column), unseen, schema.spellings(column))
    recode = [if_unseen if code < 0 else first + code for code in (*recode, code_of.get(None, -1))]
    return np.array(recode, np.int32).take(cells.values)


def infinite_error(name: str, row: int) -> ValueError:
    return ValueError(
        f"Column {name!r} has an infinite value in row {row}. Replace it with a number, or with "
        "NaN to mark it missing."
    )


def check_levels_are_finite(raw: RawTable, name: str, cells: Cells, levels: list[Any]) -> None:
    for level in (np.inf, -np.inf):
        if level in levels:
            row = int(np.argmax(cells.values == cells.levels.index(level)))
            raise infinite_error(name, raw.row_number(row))


def count_missing(schema: Schema, raw: RawTable, block: Any) -> Ints:
    """The number of missing cells in each column of a value block. Refuses infinities."""
    if not isinstance(block, ColumnBlock) and is_finite(
        block.reshape(-1) if type(block) is np.ndarray else block.data
    ):
        return np.zeros(block.shape[1], np.int64)
    n_missing: Ints
    if sp.issparse(block):
        n_missing = np.bincount(block.indices[np.isnan(block.data)], minlength=block.shape[1])
        rows, indices = _cells_of(block, np.isinf(block.data))
        infinite = (rows[0], indices[0]) if len(rows) else None
    else:
        n_missing, infinite = as_columns(block).kernel().count_missing(Monitor())
    if infinite is not None:
        name = schema.column_name(schema.value_columns[infinite[1]])
        raise infinite_error(name, raw.row_number(infinite[0]))
    return n_missing


def _cells_of(block: Any, is_chosen: Mask) -> tuple[Ints, Ints]:
    """The rows and columns of some entries of a CSR matrix."""
    entries = np.flatnonzero(is_chosen)
    return np.searchsorted(block.indptr, entries, "right") - 1, block.indices[entries]


def finish(schema: Schema, raw: RawTable, block: Any, n_missing: Ints | None = None) -> Encoded:
    """Impute a value block, add its missing indicators, and encode the categorical columns."""
    n_missing = count_missing(schema, raw, block) if n_missing is None else n_missing
    if (offset := schema.offset_column) is not None and n_missing[schema.offset]:
        row = raw.row_number(int(raw.column(offset).missing().argmax()))
        raise ValueError(
            f"Column {schema.column_name(offset)!r} is the offset, and is missing in row {row}."
        )
    if len(schema.with_missing) or n_missing.any():
        if sp.issparse(block):
            block = _impute_sparse(schema, block)
        else:
            block = as_columns(block).filled(schema.fill, schema.with_missing)
    if isinstance(block, ColumnBlock):
        block = block.copied_if_small()
    columns, first = schema.categorical_columns.tolist(), schema.level_start
    unseen = schema.n_features
    codes = np.empty((raw.shape[0], len(columns)), np.int32)
    for index, column in enumerate(columns):
        codes[:, index] = _codes(schema, raw, column, first.item(index), unseen)
    return Encoded(block, codes if columns else None, first)


def _impute_sparse(schema: Schema, block: Any) -> Any:
    is_missing, filled = np.isnan(block.data), block.copy()
    rows, indices = _cells_of(block, is_missing)
    filled.data[is_missing] = schema.fill[indices]
    flags = sp.csr_array((np.ones(len(rows)), (rows, indices)), block.shape)
    return sp.hstack([filled, flags[:, schema.with_missing]], format="csr").sorted_indices()
