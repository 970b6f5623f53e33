"""What `sample_weight` and `class_weight` mean to a fit."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from otree._input.limits import MAX_MAGNITUDE
from otree._typing import Array, Floats, Ints

WEIGHT_TYPES = ("auto", "frequency", "relative")
_SMALLEST_SHARE = 1e-60  # lighter rows are raised to this, so that squares cannot underflow


@dataclass(frozen=True)
class Weights:
    """Three numbers for each row. A row of zero `weight` takes no part."""

    weight: Floats  # in impurities and leaf values
    evidence: Floats  # in tests of significance; class weights never add to it
    count: Floats  # in min_samples_leaf and min_samples_split

    def take(self, rows: Array) -> "Weights":
        return Weights(self.weight[rows], self.evidence[rows], self.count[rows])

    def repeated(self, times: Array) -> "Weights":
        """For a resample, or with zeros and ones, for a subset of the rows."""
        return Weights(self.weight * times, self.evidence * times, self.count)

    def by_class(self, class_weight: Any, classes: Array, labels: Ints) -> "Weights":
        if class_weight is None:
            return self
        totals = np.bincount(labels, self.weight, len(classes))
        weight = self.weight * _class_factors(class_weight, classes, totals)[labels]
        if not weight.any():
            raise ValueError("class_weight is zero for every class in y.")
        return replace(self, weight=weight)


def read_weights(sample_weight: Any, n_rows: int, weight_type: str) -> Weights:
    ones = np.ones(n_rows)
    if sample_weight is None:
        return Weights(ones, ones, ones)
    try:
        weight = np.array(np.asarray(sample_weight), np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from None
    if weight.ndim == 0:
        weight = weight * ones
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weight.shape}, but X has {n_rows} rows.")
    for row in np.flatnonzero(~(np.isfinite(weight) & (weight >= 0)))[:1]:
        raise ValueError(
            f"sample_weight is {weight[row]} in row {row}. Weights must be finite and not negative."
        )
    is_used = weight > 0
    if not is_used.any():
        raise ValueError("sample_weight is zero in every row. Give some row a positive weight.")
    if weight_type == "auto":
        are_counts = weight[is_used].min() == 1 and (weight == np.round(weight)).all()
        weight_type = "frequency" if are_counts else "relative"
    if weight_type == "relative":
        weight = np.maximum(weight / weight.max(), _SMALLEST_SHARE) * is_used
        weight /= weight[is_used].mean()
        return Weights(weight, weight, ones)
    if weight.max() > MAX_MAGNITUDE or weight[is_used].min() < _SMALLEST_SHARE:
        raise ValueError(
            f"As frequencies, sample_weight must lie between {_SMALLEST_SHARE} and "
            f"{MAX_MAGNITUDE}. Use weight_type='relative'."
        )
    return Weights(weight, weight, weight)


def _class_factors(class_weight: Any, classes: Array, totals: Floats) -> Floats:
    if isinstance(class_weight, str) and class_weight == "balanced":
        even = totals.sum() / np.count_nonzero(totals)
        factors: Floats = even / np.where(totals > 0, totals, np.inf)
        return factors
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    for label, factor in class_weight.items():
        if not isinstance(factor, numbers.Real) or not (
            factor == 0 or 1e-30 <= float(factor) <= 1e30
        ):
            raise ValueError(
                f"class_weight gives {factor!r} to {label!r}. Use 0, or a positive number "
                "between 1e-30 and 1e30."
            )
    labels = classes.tolist()
    strangers = set(class_weight) - set(labels)
    # A fold may lack a class. A stranger beside a class left out is more likely a misspelling.
    if strangers and not set(labels) <= set(class_weight):
        raise ValueError(f"class_weight names {strangers}, but the classes of y are {labels[:20]}.")
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
