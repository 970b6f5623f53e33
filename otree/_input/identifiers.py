"""Symbolic columns that do no more than name the rows.

A split on IDs cannot pay for its many levels while each row counts once. Weights, bootstraps and
repeated rows make it look well founded, so such columns are found here, by distinct rows.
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
    """The table with its ID columns made constant, so that no split can use them.

    Equal rows with different targets are separate cases of one level, and count as distinct.
    The columns stay if the others tell too few rows apart, or with `keep_rows_apart`, not all.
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
    for place in np.flatnonzero(is_id):
        is_id[place] = np.bincount(table.codes[distinct, place]).max() <= ID_ROWS_OF_A_LEVEL
    codes = np.where(is_id, table.level_start[:-1], table.codes)
    n_apart = len(np.unique(numeric + _hash_codes(codes)))
    share = 1 if keep_rows_apart else ID_SHARE_TOLD_APART
    return replace(table, codes=codes) if n_apart >= share * len(np.unique(rows)) else table


def _hash_codes(codes: Ints) -> Array:
    """The shift keeps a code from hashing like an ordinary number in the same column."""
    return _hash(codes + np.pi)


def _hash(block: Any) -> Array:
    """64 bits for each row, the same whether it is sparse or dense."""
    if sp.issparse(block):
        sums = np.zeros(len(block.data) + 1, np.uint64)
        np.cumsum(_scramble(block.data, block.indices), out=sums[1:])
        hashes: Array = np.diff(sums[block.indptr])
        return hashes
    columns, step = np.arange(block.shape[1]), 1 + _CHUNK // (1 + block.shape[1])
    parts = (block[first : first + step] for first in range(0, block.shape[0], step))
    return np.concatenate([_scramble(part, columns).sum(axis=1) for part in parts])


def _scramble(values: Array, columns: Ints) -> Array:
    """Zero stays zero, so that it need not be stored."""
    bits: Array = (values + 0.0).view(np.uint64)  # the sum turns -0.0 into 0.0
    odd = np.uint64(0x9E3779B97F4A7C15)
    for factor in ((2 * columns + 1).astype(np.uint64) * odd, odd):
        bits ^= bits >> np.uint64(32)
        bits *= factor
    return bits
