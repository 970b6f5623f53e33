"""The values at which a column's effect may bend."""

from typing import Any, NamedTuple

import numpy as np

import otree._constants as constants
from otree._input.summary import over_sorted_columns
from otree._kernels.common import Monitor, shortest
from otree._kernels.data import Table
from otree._kernels.scorecard import Bins, quantiles_of_runs
from otree._typing import Floats

_N_STEPS = 20  # between the quantiles
_LEVELS = np.sort(
    np.r_[np.linspace(0, 1, _N_STEPS + 1), constants.TAIL_SHARE, 1 - constants.TAIL_SHARE]
)
_EVEN = np.r_[0, 2 : _N_STEPS + 1, _N_STEPS + 2]
_LARGEST = 1e300  # so that the distance between two knots is finite


class Binned(NamedTuple):
    bins: Bins
    quantiles: Floats  # of each numeric feature, at even steps from 0 to 1


def make_bins(
    table: Table,
    numeric: Any,
    weight: Floats,
    unit: Floats | None,
    bulk: Floats,
    fence: float | None,
) -> Binned:
    """Knots are round in their feature's `unit`, unless that is None.

    With a `fence`, the outer knots are those of a straight effect, within each feature's `bulk`.
    """
    found = over_sorted_columns(
        lambda *runs: quantiles_of_runs(_LEVELS, constants.DISTINCT_SHARE, *runs),
        2 * len(_LEVELS),
        numeric,
        None if (weight == 1).all() else weight,
        has_missing=False,
    )
    plain, mixed = np.split(found, 2, axis=1)
    knots = mixed[:, 1:-1].clip(-_LARGEST, _LARGEST)
    if fence is not None:
        knots = _with_fences(
            knots, plain.clip(-_LARGEST, _LARGEST), bulk.clip(-_LARGEST, _LARGEST), fence
        )
    feature, knots = _distinct(np.repeat(np.arange(len(knots)), knots.shape[1]), knots.ravel())
    if unit is not None:
        feature, knots = _distinct(
            feature, _rounded(feature, knots, unit[feature], fence is not None)
        )
    start = np.searchsorted(feature, np.arange(len(plain) + 1)).astype(np.int64)
    return Binned(Bins(table, start, knots, weight, Monitor()), plain[:, _EVEN])


def _with_fences(knots: Floats, plain: Floats, bulk: Floats, fence: float) -> Floats:
    """A straight effect spans the whole range, short of a long tail or of far outliers."""
    lower, upper = plain[:, _EVEN[[_N_STEPS // 4, 3 * _N_STEPS // 4]]].T
    reach = fence * (upper - lower) if fence < np.inf else fence
    low = np.minimum(knots[:, 0], np.maximum(plain[:, 0], lower - reach)).clip(bulk[0], None)
    high = np.maximum(knots[:, -1], np.minimum(plain[:, -1], upper + reach)).clip(None, bulk[1])
    return np.column_stack([low, knots, high]).clip(low[:, None], high[:, None])


def _distinct(feature: Any, knots: Floats) -> tuple[Any, Floats]:
    is_new = (np.diff(feature, prepend=-1) > 0) | (np.diff(knots, prepend=0) > 0)
    return feature[is_new], knots[is_new]


def _rounded(feature: Any, knots: Floats, unit: Floats, keeps_range: bool) -> Floats:
    """Each knot moves by under half the way to its nearer neighbour."""
    is_first = np.diff(feature, prepend=-1) > 0
    is_last = np.roll(is_first, -1)
    knots = knots / unit
    below = np.where(is_first, np.inf, np.diff(knots, prepend=0))
    room = np.where(is_first & is_last, 0, np.minimum(below, np.roll(below, -1)) * 0.45)
    low, high = knots - room * ~(keeps_range & is_last), knots + room * ~(keeps_range & is_first)
    return shortest(low, high, knots) * unit
