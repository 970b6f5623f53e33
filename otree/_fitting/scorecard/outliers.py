"""Far outliers, such as a sentinel of -999, in leaves that are equations.

A ramp is flat out there, but an equation has only limits on its sum, and a slope sends such rows to
them. So a split parts the outliers from the rest, and their leaf's equation leaves the column out.
"""

import numpy as np

from otree._fitting.config import FitConfig
from otree._fitting.training_set import TrainingSet
from otree._typing import Floats, Ints


def overshoot(training: TrainingSet, rows: Ints) -> Floats:
    """By feature, the loss that a slope would add by sending its outliers to a leaf's limits.

    The last entry is for the intercept's feature of -1.
    """
    added = np.zeros(training.table.schema.n_features + 1)
    if outliers := training.table.outliers:
        y, weight = training.y[rows], training.weights.weight[rows]
        at_limits = ((y - y.min()) ** 2 + (y - y.max()) ** 2) / 2
        added[outliers.features] = outliers.totals(rows, weight * at_limits) / 2
    return added


def may_split_off_outliers(config: FitConfig) -> bool:
    """Whether no limit on the tree's size stands in the way, and no pruning would undo it."""
    limits = "max_leaf_nodes", "min_weight_leaf", "min_count_split", "min_gain"
    is_limited = any(config.options[name] for name in limits) or config.ccp_alpha > 0
    is_deep = config.options["max_depth"] >= 2 * len(config.schema.fill)
    return config.has_leaf_equations and is_deep and not (is_limited or config.holds_rows_out)


def outlier_threshold(values: Floats, count: Floats, bulk: Floats, least: float) -> float | None:
    """One that parts the values beyond an end of `bulk` from the rest, with `least` rows a side."""
    distinct, index = np.unique(values, return_inverse=True)
    left = np.bincount(index, count).cumsum()
    allowed = np.flatnonzero(np.minimum(left, left[-1] - left)[:-1] >= least)
    if distinct[0] < bulk[0]:
        found = allowed[distinct[allowed + 1] >= bulk[0]][:1]
    else:
        found = allowed[(distinct[allowed] <= bulk[1]) & (distinct[-1] > bulk[1])][-1:]
    for below, above in zip(distinct[found], distinct[found + 1], strict=True):
        return float(min(below / 2 + above / 2, np.nextafter(above, below)))
    return None
