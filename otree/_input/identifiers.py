"""Find categorical columns that are row IDs, so that no split uses them.

The penalty for many levels normally keeps a tree from splitting on an ID. Weights, bootstraps and
repeated rows inflate the gain past that penalty, so IDs are recognised here from distinct rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from otree._constants import ID_LEVELS, ID_LEVELS_PER_ROW, ID_ROWS_OF_A_LEVEL, ID_SHARE_TOLD_APART
from otree._model.schema import Encoded
from otree._typing import Array, Ints

_CHUNK = 500_000  # numbers hashed at once


def without_identifiers(table: Encoded, target: Array | None, *, keep_rows_apart: bool) -> Encoded:
    """Return the table with its ID columns made constant.

    Rows count as distinct if their features or their targets differ. The ID columns are kept if the
    other columns distinguish too few of the rows, or with `keep_rows_apart`, not all of them.
    """
    n_levels = np.diff(table.level_start)
    if table.codes is None or n_levels.max() < ID_LEVELS:
        return table
    # The first rows usually prove that there are too few levels for IDs.
    head = slice(2 * int(n_levels.max()))
    n_distinct = len(np.unique(_hash(table.numeric[head]) + _hash_codes(table.codes[head])))
    if n_levels.max() < ID_LEVELS_PER_ROW * n_distinct:
        return table

    numeric = _hash(table.numeric)
    rows = numeric + _hash_codes(table.codes)
    cases = rows if target is None else rows + _scramble(target, np.array([table.level_start[-1]]))
    distinct = np.unique(cases, return_index=True)[1]
    is_id = n_levels >= max(ID_LEVELS, ID_LEVELS_PER_ROW * len(distinct))
    for index in np.flatnonzero(is_id):
        is_id[index] = np.bincount(table.codes[distinct, index]).max() <= ID_ROWS_OF_A_LEVEL
    codes = np.where(is_id, table.level_start[:-1], table.codes)
    n_apart = len(np.unique(numeric + _hash_codes(codes)))
    share = 1 if keep_rows_apart else ID_SHARE_TOLD_APART
    return replace(table, codes=codes) if n_apart >= share * len(np.unique(rows)) else table


def _hash_codes(codes: Ints) -> Array:
    """The shift keeps a code from hashing like an ordinary number in the same column."""
    return _hash(codes + np.pi)


def _hash(block: Any) -> Array:
    """Return a 64-bit hash of each row, the same for a sparse and a dense block."""
    if sp.issparse(block):
        sums = np.zeros(len(block.data) + 1, np.uint64)
        np.cumsum(_scramble(block.data, block.indices), out=sums[1:])
        hashes: Array = np.diff(sums[block.indptr])
        return hashes
    columns, step = np.arange(block.shape[1]), 1 + _CHUNK // (1 + block.shape[1])
    parts = (block[first : first + step] for first in range(0, block.shape[0], step))
    return np.concatenate([_scramble(part, columns).sum(axis=1) for part in parts])


def _scramble(values: Array, columns: Ints) -> Array:
    """Hash each value with its column. Zero hashes to zero, so sparse blocks can skip it."""
    bits: Array = (values + 0.0).view(np.uint64)  # the sum turns -0.0 into 0.0
    odd = np.uint64(0x9E3779B97F4A7C15)
    for factor in ((2 * columns + 1).astype(np.uint64) * odd, odd):
        bits ^= bits >> np.uint64(32)
        bits *= factor
    return bits
