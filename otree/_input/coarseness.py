"""Signs that equal rows arise by chance, in a table whose targets cannot show it."""

import numpy as np
import scipy.sparse as sp

import otree._constants as constants
from otree._kernels.common import Monitor
from otree._kernels.data import hash_pairs, hash_rows
from otree._model.schema import Encoded
from otree._typing import Array

_MOST_CELLS = 10**5  # a larger table has enough evidence without its repeats


def _distinct(table: Encoded) -> Array:
    return np.unique(hash_rows(table.kernel(), Monitor()), return_index=True)[1]


def fills_a_grid(table: Encoded, n_distinct: int, n_rows: float) -> bool:
    """Whether the rows repeat often, and cover much of all that the columns' values allow."""
    room = n_distinct / constants.SHARE_OF_CHANCE / np.diff(table.level_start).prod(dtype=float)
    if n_rows < constants.FEW_CASES * n_distinct or room < 1:
        return False
    numeric = table.numeric[_distinct(table)]
    numeric = numeric.tocsc() if sp.issparse(numeric) else numeric
    for feature in range(numeric.shape[1]):
        values = numeric[:, [feature]]
        room /= len(np.unique(values.toarray() if sp.issparse(values) else values))
        if room < 1:
            return False
    return True


def neighbours_agree(table: Encoded, y: Array, n_distinct: int) -> bool:
    """Whether many rows differ in only one column, and seldom in their class.

    The columns are then coarse, and the classes have too little noise for copies to make a pattern.
    """
    if n_distinct * (table.numeric.shape[1] + len(table.level_start)) > _MOST_CELLS:
        return False
    rows = _distinct(table)
    table, y = table.take(rows), y[rows]
    numeric = table.numeric.toarray() if sp.issparse(table.numeric) else table.numeric
    cells = (numeric if table.codes is None else np.hstack([numeric, table.codes])) + 0.0
    column = np.tile(np.arange(cells.shape[1], dtype=np.uint64), len(rows))
    hashes = hash_pairs(column, np.ravel(cells).view(np.uint64)).reshape(cells.shape)
    others = hashes.sum(axis=1, keepdims=True) - hashes
    order = others.argsort(axis=0, kind="stable")
    is_pair = np.diff(np.take_along_axis(others, order, axis=0), axis=0) == 0
    n_differ = np.count_nonzero(np.diff(y[order], axis=0)[is_pair])
    by_chance = is_pair.sum() * (1 - ((np.bincount(y) / len(y)) ** 2).sum())
    share = constants.SHARE_OF_CHANCE
    is_clear = by_chance > constants.FEW_CASES and is_pair.sum() > share * len(rows)
    return bool(is_clear and n_differ < share * by_chance)
