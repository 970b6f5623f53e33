"""How much evidence weighted and repeated rows hold.

A *case* is a distinct pair of X and y. Several rows may repeat it, or a whole weight, and the two
are treated alike. Repeats are independent observations if the table shows that equal rows arise by
chance. Otherwise they are copies, as a join makes them, and a case counts once. Whatever counts
once is weighed by Kish's effective size, sum(w)^2 / sum(w^2).
"""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

import otree._constants as constants
from otree._input.weights import Weights
from otree._kernels.common import Monitor
from otree._kernels.data import hash_pairs, hash_rows
from otree._model.schema import Encoded, Schema
from otree._typing import Array, Floats, Ints, Mask

# Weights that need a finer unit than this share of the greatest are no counts.
_MOST_REPEATS = 10**8


def row_keys(table: Encoded) -> Array:
    """A hash of each row's features."""
    return hash_rows(table.kernel(), Monitor())


def case_keys(x_key: Array, y: Array) -> Array:
    return hash_pairs(x_key, (y + 0.0).view(np.uint64))


class Cases(NamedTuple):
    """The distinct cases of a table, or those of a sample of its distinct X."""

    key: Array
    x_key: Array
    y: Array
    n_rows: Floats
    weight: Floats
    squares: Floats  # of the weights of its rows

    @classmethod
    def of_rows(cls, x_key: Array, y: Array, weight: Floats) -> Self:
        """Not yet merged."""
        return cls(case_keys(x_key, y), x_key, y, np.ones(len(y)), weight, weight**2)

    def take(self, chosen: Array) -> Self:
        return type(self)(*(each[chosen] for each in self))

    def merged(self) -> tuple[Self, Ints]:
        """With one entry for each case, and the case of each present entry."""
        key, first, case = np.unique(self.key, return_index=True, return_inverse=True)
        sums = (np.bincount(case, each) for each in (self.n_rows, self.weight, self.squares))
        return type(self)(key, self.x_key[first], self.y[first], *sums), case  # type: ignore[arg-type]


class Verdict(NamedTuple):
    """How to read a table whose weights average 1."""

    evidence: float = 1.0  # for each unit of weight
    unit: float | None = None  # the weight of one row, if the weights are counts
    multiple: float = 1.0  # every independent row is there so many times
    has_copies: bool = False  # all the rows of a case are one observation

    def apply(self, weight: Floats) -> Weights:
        """For any part of the table. The limits on sizes still count copies."""
        if self.unit is not None:
            counts = weight / self.unit
            counts = np.where(_is_whole(counts), counts.round(), counts)
            return Weights(counts, counts, counts)
        evidence = weight if self.evidence == 1 else weight * self.evidence
        return Weights(weight, evidence, np.ones(len(weight)))


def weigh(
    schema: Schema, table: Encoded, x_key: Array, y: Array, weight: Floats, *, may_count: bool
) -> Weights:
    """`weight` averages 1, and `y` has a number for each row. `may_count` allows for counts."""
    is_even = weight.min() == weight.max()
    if is_even and np.diff(np.sort(case_keys(x_key, y))).all():
        return Weights(weight, weight, weight)
    cases, case = Cases.of_rows(x_key, y, weight).merged()
    is_grid = partial(fills_a_grid, schema, table)
    verdict = judge(cases, cases, is_grid, may_count=may_count, is_even=is_even)
    weights = verdict.apply(weight)
    if len(cases.key) == len(y) or not (verdict.has_copies or verdict.multiple > 1):
        return weights
    # A row's share of an observation, and a key that the rows of one observation have in common.
    repeats = cases.n_rows[case] if verdict.has_copies else np.full(len(y), verdict.multiple)
    order = np.argsort(case, kind="stable")
    occurrence = np.empty(len(y))
    occurrence[order] = np.arange(len(y)) - (cases.n_rows.cumsum() - cases.n_rows)[case[order]]
    weights = replace(
        weights, key=hash_pairs(cases.key[case], (occurrence // repeats).astype(np.uint64))
    )
    return (
        weights
        if verdict.evidence == 1
        else replace(weights, count=1 / repeats, shown=weights.count)
    )


def judge(
    cases: Cases,
    groups: Cases,
    is_grid: Callable[[int, float], bool],
    *,
    may_count: bool,
    is_even: bool,
) -> Verdict:
    """`cases` may be a sample of the cases, and `groups` has all those of a sample of the X.

    `is_grid(distinct X, rows)` says whether the columns are too coarse to keep rows apart.
    """
    unit, n_cases = None, len(cases.key)
    if may_count and not is_even and cases.n_rows.max() == 1:
        unit = _common_unit(cases.weight)
    times = groups.n_rows if unit is None else (groups.weight / unit).round()
    group = np.unique(groups.x_key, return_inverse=True)[1]
    is_few = n_cases <= constants.FEW_CASES
    differ = not is_few and _repeats_differ(group, groups.y, times)
    # Where y follows from X no repeats differ, but coarse columns still explain them.
    if not (is_few or differ or (is_even and is_grid(group.max() + 1, times.sum()))):
        factor = _kish_factor(cases.weight, np.ones(n_cases), cases.weight**2)
        return Verdict(factor, has_copies=True)
    if unit is not None:
        return Verdict(unit=unit)
    multiple = int(np.gcd.reduce(cases.n_rows.astype(int))) if differ else 1
    factor = _kish_factor(cases.weight, cases.n_rows / multiple, cases.squares * multiple)
    return Verdict(factor, multiple=multiple)


def _is_whole(values: Floats) -> Mask:
    return abs(values - values.round()) <= constants.ROUNDING * values


def _common_unit(weight: Floats) -> float | None:
    """The greatest weight of which all are whole multiples, if there is one."""
    ratios, parts = np.unique(weight) / weight.min(), 1
    while ratios[-1] * parts < _MOST_REPEATS:
        scaled = ratios * parts
        if not (is_fraction := ~_is_whole(scaled)).any():
            return float(weight.min() / parts)
        fraction = Fraction(scaled[is_fraction][0]).limit_denominator(_MOST_REPEATS)
        parts *= max(fraction.denominator, 2)
    return None


def _repeats_differ(group: Ints, y: Array, times: Floats) -> bool:
    """Whether rows with the same X differ in y about as often as independent rows would."""
    values, value = np.unique(y, return_inverse=True)
    if 2 * len(values) > len(y):  # equal targets are too rare to repeat by chance
        return False
    share, size = np.bincount(value, times) / times.sum(), np.bincount(group, times)
    all_alike = (share @ share) * share.max() ** (size[size > 1] - 2)
    n_mixed = np.count_nonzero(np.bincount(group) > 1)
    return bool(n_mixed > constants.SHARE_OF_CHANCE * (1 - all_alike).sum())


def fills_a_grid(schema: Schema, table: Encoded, n_distinct: int, n_rows: float) -> bool:
    """Whether the rows repeat often, and cover much of all that the columns' values allow."""
    room = n_distinct / constants.SHARE_OF_CHANCE / np.diff(schema.level_start).prod(dtype=float)
    if n_rows < constants.FEW_CASES * n_distinct or room < 1:
        return False
    numeric = table.numeric[np.unique(row_keys(table), return_index=True)[1]]
    numeric = numeric.tocsc() if sp.issparse(numeric) else numeric
    for feature in range(len(schema.fill)):
        values = numeric[:, [feature]]
        room /= len(np.unique(values.toarray() if sp.issparse(values) else values))
        if room < 1:
            return False
    return True


def _kish_factor(weight: Floats, n_units: Floats, squares: Floats) -> float:
    """The effective size for each unit of weight, if each case has so many independent units.

    A few huge units, such as one record that a log repeats endlessly, would hide the evidence of
    all the others. So none counts as more than the cube root of their number times the mean.
    """
    size, total = squares / weight, n_units.sum()
    kept = np.ones(len(weight))
    for _ in range(4):
        kept = (total ** (1 / 3) * (kept @ weight) / total / size).clip(None, 1)
    factor = float((kept @ weight) ** 2 / (kept**2 @ squares) / weight.sum())
    return 1.0 if abs(factor - 1) < constants.NEGLIGIBLE_DESIGN_EFFECT else factor
