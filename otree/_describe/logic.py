"""A split on levels, booleans and missing values as a short, exactly equivalent condition.

Each such column has a few cases, so the split has a truth table. A column's cases can be ranked by
how much they favour one side. The minimal combinations of ranks on that side then give its shortest
disjunctive normal form.
"""

import math
from typing import NamedTuple

import numpy as np

from otree._model.schema import Kind, Schema
from otree._typing import Floats, Ints, Level, Mask

_MOST_COLUMNS = 16
_MOST_COMBINATIONS = 2**16
_MOST_TESTS_WITH_REPEATS = 5  # a longer condition that names a column twice reads worse than a sum


class LevelTest(NamedTuple):
    """A column has one of these levels, or if not `holds` none of them. None means missing."""

    column: int
    levels: list[Level]
    holds: bool


class Condition(NamedTuple):
    """A row goes to one side if it passes all the tests of some group."""

    groups: list[list[LevelTest]]
    is_left: bool


class _ColumnCases(NamedTuple):
    """A column's values, grouped into the cases that one split can tell apart."""

    column: int
    levels: list[list[Level]]  # of each case. One more case follows, for every other cell.
    terms: dict[int, Floats]  # what each case adds, by the feature at which the model adds it


def find_condition(
    schema: Schema, features: Ints, weights: Floats, sizes: Floats, threshold: float
) -> Condition | None:
    """The condition, with the columns of the largest terms first. None if there is no short one."""
    column_of = schema.column_of[features]
    columns = list(dict.fromkeys(column_of[np.argsort(-sizes, kind="stable")].tolist()))
    value_kinds = schema.kinds[column_of[features < len(schema.fill)]]
    is_finite = np.isin(value_kinds, (Kind.BOOLEAN, Kind.ORDERED, Kind.EMPTY)).all()
    if not (is_finite and 0 < len(columns) <= _MOST_COLUMNS):
        return None
    cases = [_cases(schema, j, features[column_of == j], weights[column_of == j]) for j in columns]
    if math.prod(len(each.levels) + 1 for each in cases) > _MOST_COMBINATIONS:
        return None
    goes_left = _sums(cases) <= threshold
    if goes_left.all() or not goes_left.any():
        return None
    # The sum would print levels that share a weight as one term.
    n_terms = len(set(zip(column_of, features < len(schema.fill), weights, strict=True)))
    most = min(n_terms + 1, max(_MOST_TESTS_WITH_REPEATS, len(columns)))
    found = [
        Condition(groups, is_left)
        for is_left in (True, False)
        if (groups := _disjunction(schema, cases, goes_left == is_left, most))
    ]
    return min(found, key=_length, default=None)


def _length(condition: Condition) -> tuple[int, int]:
    """The number of tests, and of the negated ones."""
    tests = [test for group in condition.groups for test in group]
    return len(tests), sum(not test.holds for test in tests)


def _cases(schema: Schema, column: int, features: Ints, weights: Floats) -> _ColumnCases:
    kind, terms = schema.kinds[column], list(zip(features.tolist(), weights.tolist(), strict=True))
    if kind == Kind.CATEGORICAL:
        levels_of: dict[float, list[Level]] = {}
        for feature, weight in terms:
            levels_of.setdefault(weight, []).append(schema.feature(feature).level)
        return _ColumnCases(
            column, list(levels_of.values()), {terms[0][0]: np.array([*levels_of, 0.0])}
        )
    if kind not in (Kind.BOOLEAN, Kind.ORDERED, Kind.EMPTY):  # only its missing indicator is read
        return _ColumnCases(column, [[None]], {terms[0][0]: np.array([terms[0][1], 0.0])})
    # Each level's value is its rank, and every other cell is missing.
    levels = (False, True) if kind == Kind.BOOLEAN else schema.levels.get(column, ())
    ranks = np.arange(len(levels))
    added = {
        f: w * (np.r_[ranks, schema.fill[f]] if f < len(schema.fill) else np.r_[0 * ranks, 1])
        for f, w in terms
    }
    return _ColumnCases(column, [[level] for level in levels], added)


def _along(axis: int, cases: list[_ColumnCases]) -> list[int]:
    """The shape that lays one column's cases along its axis of the truth table."""
    return [-1 if other == axis else 1 for other in range(len(cases))]


def _sums(cases: list[_ColumnCases]) -> Floats:
    """The sum for each combination of cases. Rounding can decide, so the model's order is kept."""
    terms = {
        feature: added.reshape(_along(axis, cases))
        for axis, each in enumerate(cases)
        for feature, added in each.terms.items()
    }
    total: Floats = np.zeros(1)
    with np.errstate(over="ignore", invalid="ignore"):
        for feature in sorted(terms):
            total = total + terms[feature]
    return total


def _disjunction(
    schema: Schema, cases: list[_ColumnCases], truth: Mask, most_tests: int
) -> list[list[LevelTest]] | None:
    axes = range(truth.ndim)
    ranks, by_rank = [], truth
    for axis in axes:
        n_true = truth.sum(axis=tuple(other for other in axes if other != axis))
        _, first, rank = np.unique(n_true, return_index=True, return_inverse=True)
        ranks.append(rank)
        by_rank = by_rank.take(first, axis)
    is_lowest = by_rank.copy()
    for axis in axes:
        is_lowest.swapaxes(0, axis)[1:] &= ~by_rank.swapaxes(0, axis)[:-1]
    lowest = np.argwhere(is_lowest)
    if not 0 < np.count_nonzero(lowest) <= most_tests:
        return None
    groups, covered = [], np.zeros_like(truth)
    for point in sorted(lowest.tolist(), key=lambda p: (np.count_nonzero(p), [-x for x in p])):
        passes = {axis: ranks[axis] >= point[axis] for axis in axes if point[axis]}
        groups.append([_test(schema, cases[axis], mask) for axis, mask in passes.items()])
        in_group = np.ones_like(truth)
        for axis, mask in passes.items():
            in_group &= mask.reshape(_along(axis, cases))
        covered |= in_group
    # Rounding can rank two cases one way in one part of the table, and the other way in another.
    return groups if np.array_equal(covered, truth) else None


def _test(schema: Schema, cases: _ColumnCases, passes: Mask) -> LevelTest:
    """The last case is "any other value", so the test lists the cases on the other side from it."""
    named = np.flatnonzero(passes != passes[-1])
    levels = [level for case in named for level in cases.levels[case]]
    if cases.column in schema.levels:
        levels.sort(key=schema.code_of[cases.column].__getitem__)
    return LevelTest(cases.column, levels, not passes[-1])
