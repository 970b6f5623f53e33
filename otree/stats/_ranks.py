"""Ranks, and the tests that are computed straight from them."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy import stats

from otree._typing import Floats, Mask
from otree.stats._scores import ScoreTable

# What is left of scores near 1 when they should cancel, as in 0.1 + 0.2 - 0.3.
_RESIDUE = 1e-15


@dataclass(frozen=True)
class Significance:
    """The outcome of a test.

    Attributes
    ----------
    statistic : float
        The test statistic.
    pvalue : float
        The probability of a statistic at least as extreme if the classifiers are equivalent.
    """

    statistic: float
    pvalue: float


def rank_rows(table: ScoreTable, higher_is_better: bool) -> Floats:
    """Rank the classifiers on each data set: 1 is best, and ties share their average rank."""
    losses = -table.values if higher_is_better else table.values
    # No relative tolerance reaches zero, so residues beside an exact zero need their own rule.
    is_residue = np.abs(losses) <= _RESIDUE * min(1.0, np.abs(losses).max())
    losses = np.where(is_residue & (losses == 0).any(axis=1, keepdims=True), 0.0, losses)
    return np.array([_rank(row, table.noise * np.abs(row)) for row in losses])


def _rank(values: Floats, tolerance: Floats) -> Floats:
    """Rank `values` in ascending order, tying neighbours within the tolerance of either."""
    distinct, position = np.unique(values, return_inverse=True)
    widest = np.zeros(len(distinct))
    np.maximum.at(widest, position, tolerance)
    is_step = np.diff(distinct) > np.maximum(widest[:-1], widest[1:])
    level = np.concatenate([[0], np.cumsum(is_step)])
    return np.asarray(stats.rankdata(level[position]), dtype=np.float64)


def omnibus_tests(ranks: Floats, tie_correction: bool) -> tuple[Significance, Significance]:
    """Return the Friedman test and the Iman-Davenport test."""
    n, k = ranks.shape
    # Doubled ranks are integers, so full ties and unanimity are recognised exactly.
    centred = np.rint(2 * ranks - (k + 1)).astype(np.int64)
    between = sum(int(total) ** 2 for total in centred.sum(axis=0))
    if between == 0:
        return Significance(0.0, 1.0), Significance(0.0, 1.0)
    spread = int((centred**2).sum()) if tie_correction else n * k * (k * k - 1) // 3
    chi2 = Fraction((k - 1) * between, spread)
    friedman = Significance(float(chi2), float(stats.chi2.sf(float(chi2), k - 1)))

    if n == 1:
        return friedman, Significance(0.0, 1.0)
    if chi2 == n * (k - 1):
        # F has no denominator, but the chance that all rows repeat the first is known exactly.
        orders = math.factorial(k)
        for n_tied in np.unique(centred[0], return_counts=True)[1]:
            orders //= math.factorial(n_tied)
        return friedman, Significance(math.inf, math.exp(-(n - 1) * math.log(orders)))
    f = float((n - 1) * chi2 / (n * (k - 1) - chi2))
    return friedman, Significance(f, float(stats.f.sf(f, k - 1, (k - 1) * (n - 1))))


def signed_rank_test(pair: Floats, is_tie: Mask, noise: float) -> Significance:
    """Run Wilcoxon's test on the two columns of `pair`."""
    differences = np.where(is_tie, 0.0, pair[:, 0] - pair[:, 1])
    if is_tie.all():
        return Significance(len(pair) * (len(pair) + 1) / 4, 1.0)
    # SciPy compares exactly, and would not see that 0.3 - 0.2 ties with 0.2 - 0.1.
    tolerance = np.where(is_tie, 0.0, noise * np.abs(pair).max(axis=1))
    signed_ranks = np.sign(differences) * _rank(np.abs(differences), tolerance)
    result = stats.wilcoxon(signed_ranks, zero_method="zsplit")
    return Significance(float(result.statistic), float(result.pvalue))
