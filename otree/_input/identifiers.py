"""Categorical columns that do no more than name the rows, which an unpruned tree would split on.

Every other fit pools rare levels instead, which leaves nothing of such a column.
"""

from dataclasses import replace

import numpy as np

from otree._constants import ID_LEVELS, ID_LEVELS_PER_ROW, ID_ROWS_OF_A_LEVEL
from otree._input.repeats import case_keys, row_keys
from otree._model.schema import Encoded
from otree._typing import Array


def without_identifiers(table: Encoded, target: Array | None) -> Encoded:
    """Return the table with its ID columns made constant, if the others tell all rows apart.

    Rows count as distinct if their features or their targets differ.
    """
    n_levels = np.diff(table.level_start)
    if table.codes is None or n_levels.max() < ID_LEVELS:
        return table
    rows = row_keys(table)
    cases = rows if target is None else case_keys(rows, target)
    distinct = np.unique(cases, return_index=True)[1]
    is_id = n_levels >= max(ID_LEVELS, ID_LEVELS_PER_ROW * len(distinct))
    for index in np.flatnonzero(is_id):
        is_id[index] = np.bincount(table.codes[distinct, index]).max() <= ID_ROWS_OF_A_LEVEL
    others = replace(table, codes=np.where(is_id, table.level_start[:-1], table.codes))
    return others if len(np.unique(row_keys(others))) == len(np.unique(rows)) else table
