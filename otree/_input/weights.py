"""What `sample_weight` and `class_weight` mean to a fit."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from otree._input.cells import from_array
from otree._input.frames import to_vector
from otree._input.limits import MAX_MAGNITUDE
from otree._input.warn import describe
from otree._model.schema import Kind
from otree._typing import Array, Floats, Ints

WEIGHT_TYPES = ("auto", "frequency", "relative")
_SMALLEST_SHARE = 1e-60  # lighter rows are raised to this, so that squares cannot underflow


@dataclass(frozen=True)
class Weights:
    """Numbers for each row. A row of zero `weight` takes no part."""

    weight: Floats  # in impurities and leaf values
    evidence: Floats  # in tests of significance; class weights never add to it
    count: Floats  # its share of an independent row, in min_samples_leaf and min_samples_split
    shown: Floats | None = None  # the rows that it stands for in a printout, if not `count`
    key: Array | None = None  # if there are copies: a hash that those of one observation share

    def take(self, rows: Array) -> "Weights":
        return Weights(*(None if each is None else each[rows] for each in vars(self).values()))  # type: ignore[arg-type]

    def repeated(self, times: Array) -> "Weights":
        """Count each row so many times, for a resample. Zeros and ones select a subset."""
        return replace(self, weight=self.weight * times, evidence=self.evidence * times)

    @property
    def n_rows(self) -> Floats:
        return self.count if self.shown is None else self.shown

    def times(self, class_factors: Floats) -> "Weights":
        weight = self.weight * class_factors
        if not weight.any():
            raise ValueError("class_weight is zero for every class in y.")
        return replace(self, weight=weight)


def _as_numbers(sample_weight: Any, n_rows: int) -> Floats:
    """A new array, with NaN for a missing weight. One number stands for every row."""
    given = to_vector(sample_weight)
    if given.ndim == 0 and given.dtype == object:
        name = type(sample_weight).__name__
        raise ValueError(f"sample_weight must be an array or a list of numbers, not a {name}.")
    if given.shape not in ((), (n_rows,)):
        raise ValueError(f"sample_weight has shape {given.shape}, but X has {n_rows} rows.")
    cells = from_array(np.broadcast_to(given, n_rows), "sample_weight")
    if cells.kind not in (Kind.NUMBER, Kind.BOOLEAN, Kind.EMPTY):
        raise ValueError(f"sample_weight must hold numbers, but it has {describe(cells)}.")
    with np.errstate(over="ignore"):
        return cells.values.astype(np.float64)


class WeightTotals(NamedTuple):
    """Statistics of the positive weights, which can be merged over the partitions of a table."""

    n_rows: int
    least: float
    greatest: float
    mean: float  # as a share of the greatest, which cannot overflow

    @classmethod
    def of(cls, weight: Floats) -> Self:
        used = weight[weight > 0]
        if not len(used):
            raise ValueError("sample_weight is zero in every row. Give some row a positive weight.")
        mean = np.maximum(used / used.max(), _SMALLEST_SHARE).mean()
        return cls(len(used), used.min(), used.max(), mean)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        sizes, least, greatest, means = map(np.array, zip(*parts, strict=True))
        mean = np.average(means * (greatest / greatest.max()), weights=sizes)
        return cls(int(sizes.sum()), least.min(), greatest.max(), mean)

    def scaled(self, weight: Floats, weight_type: str) -> Weights:
        """Scale the weights of any part of the table, as frequencies or to an overall mean of 1.

        Unless they are frequencies, their evidence is still to be judged, by `repeats.py`.
        """
        if weight_type != "frequency":
            weight = np.maximum(weight / self.greatest, _SMALLEST_SHARE) * (weight > 0) / self.mean
            return Weights(weight, weight, np.ones(len(weight)))
        if self.greatest > MAX_MAGNITUDE or self.least < _SMALLEST_SHARE:
            raise ValueError(
                f"As frequencies, sample_weight must lie between {_SMALLEST_SHARE} and "
                f"{MAX_MAGNITUDE}. Use weight_type='relative'."
            )
        return Weights(weight, weight, weight)


def given_weights(sample_weight: Any, n_rows: int) -> Floats:
    """Return `sample_weight` as a checked array, not yet scaled."""
    if sample_weight is None:
        return np.ones(n_rows)
    weight = _as_numbers(sample_weight, n_rows)
    for row in np.flatnonzero(~(np.isfinite(weight) & (weight >= 0)))[:1]:
        raise ValueError(
            f"sample_weight is {weight[row]} in row {row}. Weights must be finite and not negative."
        )
    return weight


def read_weights(sample_weight: Any, n_rows: int, weight_type: str) -> Weights:
    weight = given_weights(sample_weight, n_rows)
    if sample_weight is None:
        return Weights(weight, weight, weight)
    return WeightTotals.of(weight).scaled(weight, weight_type)


def _is_moderate(factor: Any) -> bool:
    return bool(1e-30 <= (factor if isinstance(factor, int) else float(factor)) <= 1e30)


def class_factors(class_weight: Any, classes: Array, labels: Ints, weight: Floats) -> Floats:
    """What `class_weight` gives each row."""
    totals = np.bincount(labels, weight, len(classes)).astype(np.float64)
    return factors_by_class(class_weight, classes, totals)[labels]


def factors_by_class(class_weight: Any, classes: Array, totals: Floats) -> Floats:
    if isinstance(class_weight, str) and class_weight == "balanced":
        even = totals.sum() / np.count_nonzero(totals)
        factors: Floats = even / np.where(totals > 0, totals, np.inf)
        return factors
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    for label, factor in class_weight.items():
        if not (isinstance(factor, numbers.Real) and (factor == 0 or _is_moderate(factor))):
            raise ValueError(
                f"class_weight gives {factor!r} to {label!r}. Use 0, or a positive number "
                "between 1e-30 and 1e30."
            )
    labels = list(classes) if classes.dtype.kind in "mM" else classes.tolist()
    unknown = set(class_weight) - set(labels)
    # A fold may lack a class. But if another class has no entry, a misspelling is more likely.
    if unknown and not set(labels) <= set(class_weight):
        raise ValueError(f"class_weight names {unknown}, but the classes of y are {labels[:20]}.")
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
