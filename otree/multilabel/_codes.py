"""Code matrices: a row for each label and a column for each binary subproblem.

A binary column marks some labels with 1, and its bit says whether a row has any of them. A
ternary column has sides of 1 and -1, and is defined for the rows that touch exactly one side.
"""

import math
from typing import Any

import numpy as np

from otree._input.frames import is_pandas
from otree._input.labels import match_names
from otree._typing import Array, Ints, Mask
from otree.multilabel._base import LEFT_OUT

_PATIENCE = 200  # draws in a row that bring no new column; a few labels have only a few columns


def encode(Y: Mask, column: Ints) -> Ints:
    """Each label set's bit, or LEFT_OUT."""
    touches = Y[:, column > 0].any(axis=1)
    bit = np.array(touches, np.int8)
    if (column < 0).any():
        bit[touches == Y[:, column < 0].any(axis=1)] = LEFT_OUT
    return bit


def _key(column: Ints, *, is_ternary: bool) -> bytes:
    """Return a key that a column shares with its complement, which makes the same split."""
    sides = column if is_ternary else 2 * column - 1
    return bytes((sides * sides[np.flatnonzero(sides)[0]]).astype(np.int8))


def generate(
    n_labels: int, n_columns: int, rng: np.random.RandomState, *, is_ternary: bool, side: int
) -> Ints:
    """Columns that tell all labels apart, then random ones with up to `side` labels on a side."""
    if is_ternary:
        # The binary digits of shuffled label numbers put any two labels on opposite sides.
        digits = rng.permutation(n_labels) >> np.arange(math.ceil(math.log2(n_labels)))[:, None]
        columns = list(2 * (digits & 1) - 1)
    else:
        columns = list(np.eye(n_labels, dtype=np.int8))
    seen = {_key(column, is_ternary=is_ternary) for column in columns}
    uses, n_failures = np.zeros(n_labels), 0
    while len(columns) < n_columns and n_failures < _PATIENCE and n_labels > 2:
        # The least used labels go first, but after repeats the order and the size vary more.
        order = np.argsort(uses + rng.random_sample(n_labels) * (1 + n_failures))
        most = min(side + n_failures // 20, n_labels // 2 if not is_ternary else n_labels)
        column = np.zeros(n_labels, np.int8)
        if is_ternary:
            n_first = rng.randint(1, min(most, n_labels - 1) + 1)
            n_second = rng.randint(1, min(most, n_labels - n_first) + 1)
            chosen = rng.permutation(order[: n_first + n_second])
            column[chosen[:n_first]], column[chosen[n_first:]] = 1, -1
        else:
            column[order[: rng.randint(min(2, most), most + 1)]] = 1
        key = _key(column, is_ternary=is_ternary)
        n_failures = n_failures + 1 if key in seen else 0
        if key not in seen:
            seen.add(key)
            columns.append(column)
            uses += column != 0
    return np.array(columns, np.int8).reshape(-1, n_labels).T.copy()


def _first_repeat(keys: list[bytes]) -> tuple[int, int] | None:
    first: dict[bytes, int] = {}
    for index, key in enumerate(keys):
        if first.setdefault(key, index) != index:
            return first[key], index
    return None


def check_code(code: Any, names: list[Any], *, multilabel: bool) -> Ints:
    """A checked copy of the user's own code."""
    try:
        matrix: Array = np.asarray(code.toarray() if hasattr(code, "toarray") else code, np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.ndim != 2 or not np.isin(matrix, (-1, 0, 1)).all():
        raise ValueError(
            "The parameter code must be 'binary', 'ternary', or a matrix of 0 and 1 or of -1, 0 "
            f"and 1, not {code!r}."
        )
    if len(matrix) != len(names) or not matrix.shape[1]:
        raise ValueError(
            f"code has shape {matrix.shape}, but needs a row for each of the {len(names)} labels "
            "and at least one column."
        )
    if is_pandas(code):
        matrix = matrix[match_names("The index of code", code.index.tolist(), names)]
    matrix = matrix.astype(np.int8)
    is_ternary = bool((matrix < 0).any())
    other = -1 if is_ternary else 0
    # For label sets, a ternary code may have binary columns too.
    has_other = (matrix != 1 if multilabel else matrix == other).any(axis=0)
    for column in np.flatnonzero(~((matrix == 1).any(axis=0) & has_other))[:1]:
        raise ValueError(f"Column {column} of code is constant: it needs both 1 and {other}.")
    # The mirror image of an OR is another question, unless each row has one label.
    is_mirrored = is_ternary or not multilabel
    keys = [_key(c, is_ternary=is_ternary) if is_mirrored else c.tobytes() for c in matrix.T]
    if pair := _first_repeat(keys):
        raise ValueError(f"Columns {pair[0]} and {pair[1]} of code are duplicates. Drop one.")
    if pair := _first_repeat([row.tobytes() for row in matrix]):
        raise ValueError(
            f"code cannot tell the labels {names[pair[0]]!r} and {names[pair[1]]!r} apart: their "
            "rows are equal."
        )
    if is_ternary or multilabel:
        for label in np.flatnonzero(~matrix.any(axis=1))[:1]:
            raise ValueError(f"Label {names[label]!r} is in no column of code: its row is all 0.")
    return matrix
