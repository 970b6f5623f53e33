"""Which levels of a column go together, by their shrunk and cross-fitted mean targets.

A tree that may choose among thousands of thin levels fits their noise. So a common level stays as
it is, and the others are pooled. If their means differ by more than chance, each mean is shrunk by
its rows, and levels with like means form a group. In training, a row joins the group that its level
gets from the other folds, so that no row sees its own target.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

import otree._constants as constants
from otree._constants import N_FOLDS
from otree._typing import Floats, Ints, Mask

_MOST_SUMS = 2**23  # levels times folds times scores; beyond that, rare classes are left out
_MOST_GROUPS = 200  # with the common levels, they fit in the byte that a booster has for a cell
_LLOYD_STEPS = 3


class LevelSums(NamedTuple):
    """What the rows of one column show, by level and fold. Those of several partitions add up."""

    weight: Floats
    variance: Floats  # of a sum of the weighted targets, if each observation has a variance of 1
    targets: Floats  # with a last axis for the classes or the outputs
    squares: Floats  # of the targets, by level

    @classmethod
    def of(
        cls, level: Ints, n_levels: int, fold: Ints, targets: Any, weight: Floats, count: Floats
    ) -> Self:
        """`targets` is an array or a CSR matrix of rows by scores."""
        cell, shape = level.astype(np.intp) * N_FOLDS + fold, (n_levels, N_FOLDS)
        targets = targets[:, : max(_MOST_SUMS // (n_levels * N_FOLDS), 1)]
        columns = np.arange(len(cell) + 1)
        sums = sp.csc_array((weight, cell, columns), (n_levels * N_FOLDS, len(cell))) @ targets
        by_cell = (np.bincount(cell, x, n_levels * N_FOLDS) for x in (weight, weight**2 / count))
        squares = np.bincount(level, weight * (targets * targets).sum(axis=1), n_levels)
        sums = sums.toarray() if sp.issparse(sums) else sums
        return cls(*(x.reshape(shape) for x in by_cell), sums.reshape(*shape, -1), squares)  # type: ignore[arg-type, call-arg]


def group_levels(sums: LevelSums, has_missing: bool, multiple: float) -> Ints:
    """The group of each level, without each fold in turn and last with all the rows.

    Group 0 has the ordinary and the unknown levels. A missing value is last, and alone.
    Each row has `multiple` copies whose folds may differ, as happens on a Dask table.
    """
    weight = sums.weight.sum(axis=1)
    is_own = weight >= max(constants.COMMON_SHARE * weight.sum(), constants.MANY_LEVELS)
    is_own[-1] |= has_missing
    groups = np.zeros((N_FOLDS + 1, len(weight)), np.int32)
    if weight[~is_own].any():
        groups[:, ~is_own] = _pool(LevelSums(*(each[~is_own] for each in sums)), multiple)
    groups[:, is_own] = groups.max() + 1 + np.arange(is_own.sum())
    return groups


def _pool(sums: LevelSums, multiple: float) -> Ints | int:
    weight, variance, targets, squares = sums
    mean = targets.sum(axis=(0, 1)) / weight.sum()
    residuals = targets - weight[:, :, None] * mean
    total_variance = squares.sum() / weight.sum() - mean @ mean

    def across_folds(x: Floats) -> float:
        """The sum of the products of different folds of one level, which no row's noise biases."""
        return float((x.sum(axis=1) ** 2).sum() - (x**2).sum())

    # The variance between the levels, by the method of moments, and its test.
    covariance, pairs = across_folds(residuals), across_folds(weight)
    covariance -= total_variance * variance.sum() * (1 - 1 / multiple) * (1 - 1 / N_FOLDS)
    n_scores = max(int(abs(residuals).any(axis=(0, 1)).sum()) - 1, 1)
    error = total_variance * np.sqrt(2 * max(across_folds(variance), 0) / n_scores)
    if not (covariance > constants.CLEAR_Z * error > 0):
        return 0
    between = min(covariance / pairs, total_variance)
    within = max(total_variance - between, constants.COARSE * total_variance)

    def shrunk(is_used: Mask) -> Floats:
        own, noise = weight[:, is_used].sum(axis=1), within * variance[:, is_used].sum(axis=1)
        factor = np.divide(between * own, between * own**2 + noise, where=own > 0, out=0 * own)
        return residuals[:, is_used].sum(axis=1) * factor[:, None]  # type: ignore[no-any-return]

    scores = [shrunk(np.arange(N_FOLDS) != fold) for fold in range(N_FOLDS + 1)]
    nat = 2 * within / n_scores * variance.sum() / weight.sum()
    centres = _centres(
        scores[-1], weight.sum(axis=1), nat * n_scores, min(16 + n_scores, _MOST_GROUPS)
    )
    return np.array([_nearest(each, centres)[0] for each in scores])


def _nearest(points: Floats, centres: Floats) -> tuple[Ints, Floats]:
    """The nearest centre of each point, and the square of its distance."""
    distance = (centres**2).sum(axis=1) - 2 * np.einsum("pd,cd->pc", points, centres)
    nearest = distance.astype(np.float32).argmin(axis=1)  # coarse, so that ties stay ties
    return nearest, ((points - centres[nearest]) ** 2).sum(axis=1)


def _centres(points: Floats, weight: Floats, nat: float, most: int) -> Floats:
    """k-means, with one centre held at zero. Each further one must save what a term must."""
    centres, weighted = np.zeros((1, points.shape[1])), points * weight[:, None]
    squares = _nearest(points, centres)[1] * weight
    least = max(constants.NATS_FOR_AN_EFFECT * nat, constants.TERM_SHARE / most * squares.sum())
    while len(centres) < most:
        trial = np.vstack([centres, points[squares.astype(np.float32).argmax()]])
        for _ in range(_LLOYD_STEPS):
            nearest = _nearest(points, trial)[0]
            sums, totals = np.zeros_like(trial), np.bincount(nearest, weight, len(trial))[:, None]
            np.add.at(sums, nearest, weighted)
            np.divide(sums[1:], totals[1:], out=trial[1:], where=totals[1:] > 0)
        left = _nearest(points, trial)[1] * weight
        if not squares.sum() - left.sum() > least:
            break
        centres, squares = trial, left
    return centres[np.union1d(0, _nearest(points, centres)[0])]
