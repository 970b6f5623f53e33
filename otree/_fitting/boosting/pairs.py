"""Columns that nearly agree. The difference of two timestamps is far finer than their bins."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

import otree._constants as constants
from otree._input.training import TrainingTable
from otree._typing import Floats, Ints

_MOST_ROWS, _MOST_FEATURES = 1000, 256
_REFITS = 3


class Pair(NamedTuple):
    """The difference is `feature + factor * partner`."""

    feature: int
    partner: int
    factor: float
    sign: int  # of the monotone constraint that it takes over


def close_pairs(table: TrainingTable, features: list[int], sign: Ints) -> list[Pair]:
    """Each of these ascending features that an earlier one nearly explains."""
    features = [each for each in features if table.scale[each] == 1][:_MOST_FEATURES]
    if len(features) < 2:
        return []
    rows = np.arange(0, table.raw.n_rows, -(-table.raw.n_rows // _MOST_ROWS))
    sample = table.cleaned.numeric[rows][:, features]
    sample = sample.toarray() if sp.issparse(sample) else sample
    sample = sample - sample.mean(axis=0)
    products = np.einsum("ri,rj->ij", sample, sample)
    norm = np.sqrt(products.diagonal()).clip(1e-150)
    unexplained = 1 - np.tril(products / norm / norm[:, None], -1) ** 2
    pairs = []
    for j, i in enumerate(unexplained.argmin(axis=1).tolist()):
        if constants.ROUNDING < unexplained[j, i] < constants.CLOSE_SHARE:
            factor = -_robust_slope(sample[:, j], sample[:, i])
            own, other = int(sign[features[i]]), int(sign[features[j]] * np.sign(factor))
            if factor and own * other >= 0:
                pairs.append(Pair(features[i], features[j], factor, own or other))
    return pairs


def _robust_slope(x: Floats, y: Floats) -> float:
    """Least squares without the worst rows, since a few late ones would hide all the others."""
    slope = 0.0
    for _ in range(_REFITS):
        x, y = x - x.mean(), y - y.mean()
        if not (squares := (x * x).sum()) > 0:
            break
        slope = float((x * y).sum() / squares)
        errors = abs(y - slope * x)
        is_kept = errors <= constants.FAR_FENCE * errors.mean()
        x, y = x[is_kept], y[is_kept]
    return slope
