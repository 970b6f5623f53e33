"""A surveyed Dask table, and the passes that add up its rows by leaf."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from otree._fitting.criteria import Loss, check_criterion, check_range
from otree._fitting.node_statistics import narrowest, route_rows
from otree._input.partitions import Part, Partitions
from otree._input.survey import Reading, Rows, Survey, count_piece_rows, survey
from otree._input.weights import WEIGHT_TYPES
from otree._model.tree import Skeleton
from otree._parallel.threads import ThreadPool
from otree._parameters import check_choice, check_verbose, draw_seed
from otree._typing import Floats, Ints

# Each would need all the rows of a node in one place, or many more passes.
_REFUSED: dict[str, tuple[Any, ...]] = {
    "criterion": ("absolute_error",),
    "prune": ("cv", "reduced_error"),
}
_ONLY: dict[str, Any] = {"refine": 0, "oob_score": False, "warm_start": False}


class Spread(NamedTuple):
    """A numeric target in groups of rows."""

    mean: Floats
    squares: Floats  # around that mean
    error: Floats  # the loss of that mean


class Totals(NamedTuple):
    """Sums over the rows of each pair of a leaf and a class. A numeric target is one class."""

    cell: Ints  # leaf * classes + class, ascending
    n_rows: Floats
    evidence: Floats
    n_counted: Floats  # in the limits on sizes
    n_events: Floats  # the evidence of the targets above zero
    spreads: tuple[Spread, ...]  # of a numeric target, and again without its far outliers
    gap: Floats  # by node, as from `route`


@dataclass(frozen=True, eq=False)
class Source:
    partitions: Partitions
    survey: Survey
    loss: Loss
    piece_rows: int
    seed: int

    @property
    def width(self) -> int:
        return max(len(self.survey.classes), 1)

    def totals(self, skeleton: Skeleton) -> Totals:
        count = partial(_count, self.survey, self.loss, skeleton)
        merge = partial(_merge, self.loss)
        totals: Totals = self.partitions.reduce(count, merge, "Counting the rows")
        n_leaves = len(np.unique(totals.cell // self.width))
        if totals.n_rows.sum() != self.survey.totals.n_rows or 2 * n_leaves < skeleton.node_count:
            raise ValueError(
                "X gave other rows when it was read again. Seed any random step that makes it, or "
                "write it to Parquet first."
            )
        return totals


def open_source(X: Any, y: Any, sample_weight: Any, estimator: Any, *, has_classes: bool) -> Source:
    for name, value in estimator.get_params(deep=False).items():
        is_refused = isinstance(value, str) and value in _REFUSED.get(name, ())
        if is_refused or (name in _ONLY and value != _ONLY[name]):
            raise ValueError(
                f"{name}={value!r} needs all the rows in one place, and X is a Dask collection. "
                f"Choose another {name}, or fit on a sample that is in memory."
            )
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    check_choice("weight_type", estimator.weight_type, WEIGHT_TYPES)
    loss = check_criterion(estimator.criterion, has_classes=has_classes)
    partitions = Partitions.of(X, y, sample_weight, check_verbose(estimator.verbose))
    seed, piece_rows = draw_seed(estimator.random_state), count_piece_rows(X.shape[1])
    check = None if has_classes else partial(check_range, estimator.criterion)
    reading = Reading(estimator.categorical_features, estimator.weight_type, check, seed)
    found = Source(partitions, survey(partitions, reading, piece_rows), loss, piece_rows, seed)
    return replace(found, piece_rows=count_piece_rows(X.shape[1] + len(found.survey.schema.gappy)))


def find_cells(found: Survey, skeleton: Skeleton, rows: Rows) -> tuple[Ints, Floats]:
    """Each row's cell, and the gaps that the rows leave."""
    everyone = np.arange(len(rows.y), dtype=np.int32)
    leaf, gap = route_rows(skeleton, rows.table, everyone, ThreadPool())
    n_classes = len(found.classes)
    return leaf.astype(np.int64) * n_classes + rows.y if n_classes else leaf, gap


def _count(found: Survey, loss: Loss, skeleton: Skeleton, part: Part) -> Totals | None:
    if (rows := found.read(part)) is None:
        return None
    cell, gap = find_cells(found, skeleton, rows)
    targets = [] if loss.has_classes else [rows.y]
    targets += [rows.y.clip(*found.bulk)] if found.bulk else []
    ones, zeros, weights = np.ones(len(cell)), np.zeros(len(cell)), rows.weights
    spreads = tuple(Spread(y, zeros, zeros) for y in targets)
    events = weights.evidence * (rows.y > 0)
    return _merge(loss, [Totals(cell, ones, weights.evidence, weights.count, events, spreads, gap)])


def _merge(loss: Loss, parts: Sequence[Totals]) -> Totals:
    cells, *sums, spreads, gaps = zip(*parts, strict=True)
    cell = np.unique(np.concatenate(cells))
    place = cell.searchsorted(np.concatenate(cells))
    n_rows, evidence, count, n_events = (np.bincount(place, np.concatenate(each)) for each in sums)
    weight = np.concatenate([part.evidence for part in parts])
    pooled = tuple(
        _pool(loss, place, weight, Spread(*map(np.concatenate, zip(*each, strict=True))))
        for each in zip(*spreads, strict=True)
    )
    return Totals(cell, n_rows, evidence, count, n_events, pooled, narrowest(gaps))  # type: ignore[arg-type]


def _pool(loss: Loss, group: Ints, weight: Floats, parts: Spread) -> Spread:
    origin = np.zeros(group.max() + 1)
    origin[group] = parts.mean  # measured from one of them, the mean of equal values is exact
    shifts = np.bincount(group, weight * (parts.mean - origin[group]))
    mean = origin + shifts / np.bincount(group, weight)
    squares, error = between(loss, weight, parts.mean, mean[group])
    sums = (np.bincount(group, each) for each in (parts.squares + squares, parts.error + error))
    return Spread(mean, *sums)  # type: ignore[arg-type]


def between(loss: Loss, weight: Floats, own: Floats, common: Floats) -> tuple[Floats, Floats]:
    """What groups add to the squares and to the loss, if they give up their own means.

    Each loss here is a Bregman divergence, so that depends on a group's mean alone.
    """
    losses = loss.kernel(0).losses(np.ascontiguousarray(own), np.ascontiguousarray(common))
    return weight * (own - common) ** 2, weight * np.where(own == common, 0, losses)
