"""How much evidence weighted and repeated rows hold.

A *case* is a distinct pair of X and y. Several rows may repeat it, or a whole weight, and the two
are treated alike. Repeats are independent observations if the table shows that equal rows arise by
chance. Otherwise they are copies, as a join makes them, and a case is one observation.

An observation's evidence follows its weight, up to 1, or a thinly sampled region would have its
noise fitted. Tests of classes count that evidence itself, so it is 1 at the usual weight of the
class. Tests of numbers use the weights, so it is scaled to Kish's size, sum(w)^2 / sum(w^2).
"""

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np

import otree._constants as constants
from otree._input.coarseness import fills_a_grid, neighbours_agree
from otree._input.weights import Weights
from otree._kernels.common import Monitor
from otree._kernels.data import hash_pairs, hash_rows, number_keys
from otree._model.schema import Encoded
from otree._typing import Array, Floats, Ints, Mask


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
        key, case = number_keys(self.key)
        entry = np.empty(len(key), np.intp)
        entry[case] = np.arange(len(case))  # any entry of a case will do
        sums = (np.bincount(case, each) for each in (self.n_rows, self.weight, self.squares))
        return type(self)(key, self.x_key[entry], self.y[entry], *sums), case  # type: ignore[arg-type]


class Verdict(NamedTuple):
    """How to read a table whose weights average 1."""

    evidence: Floats | None = None  # by class, for each unit of weight; None if that is 1
    unit: float | None = None  # the weight of one row, if the weights are counts
    multiple: float = 1.0  # every independent row is there so many times
    has_copies: bool = False  # all the rows of a case are one observation
    repeats: float = 1.0  # of a row, on average, that add no evidence

    def apply(self, weight: Floats, y: Array, size: Floats | None = None) -> Weights:
        """For any part of the table. `size` is the weight of each row with its copies."""
        if self.unit is not None:
            counts = weight / self.unit
            counts = np.where(_is_whole(counts), counts.round(), counts)
            return Weights(counts, counts, counts)
        if self.evidence is None:
            return Weights(weight, weight, np.ones(len(weight)))
        factor = self.evidence[y if len(self.evidence) > 1 else 0]
        most = 1 / (weight * self.multiple if size is None else size)
        return Weights(weight, weight * np.minimum(factor, most), np.ones(len(weight)))


def weigh(
    table: Encoded, x_key: Array, y: Array, n_classes: int, weight: Floats, *, may_count: bool
) -> Weights:
    """`weight` averages 1, and `y` has a number for each row. `may_count` allows for counts."""
    is_even = weight.min() == weight.max()
    if is_even:  # most tables have few equal rows or none, which one sort shows
        key = case_keys(x_key, y)
        in_order = np.sort(key)
        extra = np.unique(in_order[1:][in_order[1:] == in_order[:-1]], return_counts=True)[1]
        if _is_negligible(len(y) / (len(y) + int(extra @ (extra + 1))), 1 + extra.max(initial=0)):
            return Weights(weight, weight, weight, key=key if len(extra) else None)
    cases, case = Cases.of_rows(x_key, y, weight).merged()
    verdict = judge(cases, cases, (table, y), n_classes, may_count=may_count, is_even=is_even)
    weights = verdict.apply(weight, y, cases.weight[case] if verdict.has_copies else None)
    if len(cases.key) == len(y) or not (verdict.has_copies or verdict.multiple > 1):
        return weights
    # A row's share of an observation, and a key that the rows of one observation have in common.
    repeats, key = cases.n_rows[case], cases.key[case]
    if not verdict.has_copies:
        repeats, order = np.full(len(y), verdict.multiple), np.argsort(case, kind="stable")
        occurrence = np.arange(len(y)) - (cases.n_rows.cumsum() - cases.n_rows)[case[order]]
        key[order] += (occurrence // verdict.multiple).astype(np.uint64)
    if verdict.evidence is None:
        return replace(weights, key=key)
    return replace(weights, key=key, count=1 / repeats, shown=weights.count)


def judge(
    cases: Cases,
    groups: Cases,
    rows: tuple[Encoded, Array],
    n_classes: int,
    *,
    may_count: bool,
    is_even: bool,
) -> Verdict:
    """`cases` and `rows` may be samples, and `groups` has all the cases of a sample of the X."""
    unit, n_cases = None, len(cases.key)
    if may_count and not is_even and cases.n_rows.max() == 1:
        unit = _common_unit(cases.weight)
    times = groups.n_rows if unit is None else (groups.weight / unit).round()
    group = number_keys(groups.x_key)[1]
    n_groups, n_rows = group.max() + 1, times.sum()
    # Where y follows from X no repeats differ, but coarse columns still explain them.
    may_follow = is_even and len(group) < 2 * n_groups
    by_chance = n_cases > constants.FEW_CASES and _repeats_differ(group, groups.y, times)
    is_designed = not by_chance and (
        n_cases <= constants.FEW_CASES or (may_follow and fills_a_grid(rows[0], n_groups, n_rows))
    )
    if may_follow and n_classes and not (by_chance or is_designed):
        has_repeats = n_rows > (1 + constants.NEGLIGIBLE_DESIGN_EFFECT) * n_groups
        by_chance = has_repeats and neighbours_agree(*rows, n_groups)
    if not (by_chance or is_designed):
        merged = cases._replace(n_rows=np.ones(n_cases), squares=cases.weight**2)
        repeats = float(cases.n_rows.mean())
        return Verdict(_evidence_factors(merged, n_classes), has_copies=True, repeats=repeats)
    if unit is not None:
        return Verdict(unit=unit)
    multiple = int(np.gcd.reduce(cases.n_rows.astype(int))) if by_chance else 1
    merged = cases._replace(n_rows=cases.n_rows / multiple, squares=cases.squares * multiple)
    return Verdict(_evidence_factors(merged, n_classes), multiple=multiple, repeats=multiple)


def _is_whole(values: Floats) -> Mask:
    return abs(values - values.round()) <= constants.ROUNDING * values


def _common_unit(weight: Floats) -> float | None:
    """The greatest weight of which all are whole multiples, if there is one."""
    ratios, parts = np.unique(weight) / weight.min(), 1
    most = 100 ** min(len(ratios), 4)  # a finer unit would fit any few numbers
    while ratios[-1] * parts < most:
        scaled = ratios * parts
        if not (is_fraction := ~_is_whole(scaled)).any():
            return float(weight.min() / parts)
        fraction = Fraction(scaled[is_fraction][0]).limit_denominator(most)
        parts *= max(fraction.denominator, 2)
    return None


def _repeats_differ(group: Ints, y: Array, times: Floats) -> bool:
    """Whether rows with the same X differ in y about as often as independent rows would."""
    values, value = np.unique(y, return_inverse=True)
    # A target that no other X has is too rare to repeat by chance, unless the targets are counts.
    is_rare, steps = np.bincount(value)[value] == 1, np.diff(values, append=np.inf)
    if is_rare.mean() > constants.SHARE_OF_CHANCE and np.median(steps) > 1.5 * steps.min():
        least = np.gcd.reduce(times.astype(int))
        if times[is_rare].mean() > (1 + constants.SHARE_OF_CHANCE) * least:
            return False
    share, size = np.bincount(value, times) / times.sum(), np.bincount(group, times)
    all_alike = (share @ share) * share.max() ** (size[size > 1] - 2)
    n_mixed = np.count_nonzero(np.bincount(group) > 1)
    return bool(n_mixed > constants.SHARE_OF_CHANCE * (1 - all_alike).sum())


def _is_negligible(kish_share: float, greatest_weight: float) -> bool:
    is_even = abs(kish_share - 1) < constants.NEGLIGIBLE_DESIGN_EFFECT
    return is_even and greatest_weight < constants.FEW_CASES


def _evidence_factors(cases: Cases, n_classes: int) -> Floats | None:
    """By class, the evidence of a unit of weight, if the cases' rows are independent.

    A few huge rows, such as one record that a log repeats endlessly, would hide the evidence of
    all the others, so they are trimmed.
    """
    size, few = cases.squares / cases.weight, constants.FEW_CASES
    order = np.argsort(-size)
    usual = size[order.take(cases.n_rows[order].cumsum().searchsorted(few), mode="clip")]
    kept = (few * usual / size).clip(None, 1)
    kish = (kept @ cases.weight) / (kept**2 @ cases.squares)
    if _is_negligible(kish, size.max()):
        return None
    if not n_classes:
        return np.array([kish])
    n_rows, weight = (
        np.bincount(cases.y, x, n_classes) for x in (cases.n_rows, kept * cases.weight)
    )
    factors: Floats = np.divide(n_rows, weight, out=np.full(n_classes, kish), where=weight > 0)
    return factors / min(np.median(size * factors[cases.y]), 1)
