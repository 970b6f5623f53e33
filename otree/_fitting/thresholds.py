"""Thresholds that are short to read, and part the training rows as the exact ones do."""

from dataclasses import replace

import numpy as np

from otree._constants import ROUNDING
from otree._fitting.config import FitConfig
from otree._kernels.common import shortest
from otree._model.skeleton import Skeleton
from otree._typing import Floats


def with_short_thresholds(skeleton: Skeleton, gap: Floats, config: FitConfig) -> Skeleton:
    """`gap` has the nearest sums on either side of each threshold.

    A split on a time keeps its threshold, since round seconds are no round date.
    """
    if not config.options["weight_digits"]:
        return skeleton
    schema = config.schema
    n, sizes = skeleton.node_count, skeleton.n_terms
    node, below, above = np.repeat(np.arange(n), sizes), gap[:, 0], gap[:, 1]
    is_time = schema.is_time[schema.column_of[skeleton.term_feature]]
    with np.errstate(all="ignore"):
        # A sum that is the threshold on paper could round to either side, so keep clear of it.
        size = abs(skeleton.term_weight) * (abs(skeleton.term_mean) + skeleton.term_spread)
        clearance = np.bincount(node, size, n) * ROUNDING * (sizes > 1)
        low, high = below + clearance, above - clearance
        # One column's threshold may be a value of it, if single precision holds that value too.
        is_exact = (sizes == 1) & (below.astype(np.float32) == below)
        low = np.where(is_exact, below, np.nextafter(low, np.inf))
        is_kept = ~skeleton.is_split | (np.bincount(node, is_time, n) > 0)
        high = np.where(is_kept, -np.inf, np.nextafter(high, -np.inf))
    return replace(skeleton, threshold=shortest(low, high, skeleton.threshold))
