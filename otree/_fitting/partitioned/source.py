"""A surveyed Dask table, and the passes that add up its rows by leaf."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from otree._fitting.config import FitConfig, TableSize, configure
from otree._fitting.contrasts import squared_weight
from otree._fitting.guards import learn_guard, needs_guard, warn_of_mistyped
from otree._fitting.levels.pooling import bulk_of
from otree._fitting.node_statistics import narrowest, route_rows
from otree._fitting.offsets import mean_factor, with_offset, without_offset
from otree._fitting.partitioned.repeats import weighed
from otree._fitting.signing.tally import OverRows
from otree._fitting.training_set import TrainingSet
from otree._input.partitions import Part, Partitions
from otree._input.survey import Reading, Rows, Survey, count_piece_rows, survey
from otree._input.training import prepare_piece
from otree._input.weights import WEIGHT_TYPES, factors_by_class
from otree._loss.base import Loss
from otree._loss.losses import find_loss
from otree._model.skeleton import Skeleton
from otree._parallel.threads import ThreadPool
from otree._parameters import check_choice, check_verbose, draw_seed
from otree._typing import Floats, Ints

# Each would need all the rows of a node in one place, or many more passes.
_REFUSED: dict[str, tuple[Any, ...]] = {
    "criterion": ("absolute_error", "quantile"),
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
    weight: Floats  # without class weights
    evidence: Floats
    n_counted: Floats  # in the limits on sizes
    n_events: Floats  # the evidence of the targets above zero
    dispersion: Floats  # the sum of weight^2 / evidence, for Kish's size
    squared_weight: Floats
    spread: Spread | None  # of a numeric target
    heavy_spread: Spread | None  # the same, with the rows weighted by `squared_weight`
    gap: Floats  # by node, as from `route`


@dataclass(frozen=True, eq=False)
class Source:
    partitions: Partitions
    survey: Survey
    config: FitConfig  # before any pooling. Its limits on the size of a node are only rough
    piece_rows: int
    seed: int
    bulk: tuple[float, float]  # of a numeric target, as from `bulk_of`

    @property
    def loss(self) -> Loss:
        return self.config.loss

    def over_rows(self, estimator: Any) -> OverRows:
        """With the estimator's class weights."""
        factors, given = None, getattr(estimator, "class_weight", None)
        if given is not None:
            given = "balanced" if isinstance(given, str) else given
            totals = self.totals(Skeleton.leaf()).weight
            factors = factors_by_class(given, self.survey.classes, totals)
        return partial(self.add_up, class_factors=factors, title="Measuring the model")

    def add_up(
        self, job: Callable[[Rows], Sequence[Any]], class_factors: Floats | None, title: str
    ) -> Sequence[Any]:
        """Run a job on each partition, and add up the fields of the results."""
        on_part = partial(_on_part, self.survey, class_factors, job)
        return self.partitions.reduce(on_part, _add_fields, title)

    @property
    def width(self) -> int:
        return max(len(self.survey.classes), 1)

    def totals(self, skeleton: Skeleton) -> Totals:
        count = partial(_count, self.survey, self.loss, skeleton)
        merge = partial(merge_totals, self.loss)
        totals: Totals = self.partitions.reduce(count, merge, "Counting the rows")
        n_leaves = len(np.unique(totals.cell // self.width))
        if totals.n_rows.sum() != self.survey.totals.n_rows or 2 * n_leaves < skeleton.node_count:
            raise ValueError(
                "X gave other rows when it was read again. Seed any random step that makes it, or "
                "write it to Parquet first."
            )
        return totals


def open_source(
    X: Any,
    y: Any,
    sample_weight: Any,
    estimator: Any,
    *,
    has_classes: bool,
    check: Callable[[Any, TableSize], FitConfig] = configure,
) -> Source:
    """`check` reads the estimator's parameters."""
    for name, value in estimator.get_params(deep=False).items():
        is_refused = isinstance(value, str) and value in _REFUSED.get(name, ())
        is_refused &= check is configure  # a booster sees only samples
        if is_refused or (name in _ONLY and value != _ONLY[name]):
            raise ValueError(
                f"{name}={value!r} needs all the rows in one place, and X is a Dask collection. "
                f"Choose another {name}, or fit on a sample that is in memory."
            )
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    check_choice("weight_type", estimator.weight_type, WEIGHT_TYPES)
    loss = find_loss(vars(estimator), has_classes=has_classes)
    partitions = Partitions.of(X, y, sample_weight, check_verbose(estimator.verbose))
    seed, piece_rows = draw_seed(estimator.random_state), count_piece_rows(X.shape[1])
    check_y = None if has_classes else loss.check_targets
    reading = Reading(estimator.categorical_features, estimator.weight_type, check_y, seed)
    found, sample = survey(partitions, reading, piece_rows)
    schema = with_offset(found.schema, getattr(estimator, "offset", None), loss)
    found, n_rows = replace(found, schema=schema), found.totals.n_rows
    size = TableSize(found.schema, has_classes, len(found.classes), 1, n_rows, n_rows)
    config = check(estimator, size)  # report a bad parameter before any further pass
    found, sample = weighed(partitions, found, sample, piece_rows)
    if (feature := schema.offset) is not None:
        net = partial(without_offset, feature, loss, mean_factor(sample, feature, loss))
        found, sample = replace(found, without_offset=net), net(sample)
    if needs_guard(config):
        found = _guarded(found, sample, found.evidence)
    piece_rows = count_piece_rows(X.shape[1] + len(found.schema.with_missing))
    bulk = bulk_of(sample.y, sample.weights.count, found.evidence)
    return Source(partitions, found, config, piece_rows, seed, bulk)


def _on_part(
    found: Survey, factors: Floats | None, job: Callable[[Rows], Sequence[Any]], part: Part
) -> Sequence[Any] | None:
    if (rows := found.read(part)) is None:
        return None
    if factors is not None:
        weight = rows.weights.weight
        rows = rows._replace(
            weights=replace(rows.weights, weight=weight * factors[rows.y], given=weight)
        )
    return job(rows)


def _add_fields(parts: Sequence[Sequence[Any]]) -> list[Any]:
    return [reduce(operator.add, each) for each in zip(*parts, strict=True)]


def _guarded(found: Survey, sample: Rows, evidence: float) -> Survey:
    """The survey's sample holds the most extreme targets of the whole table."""
    y, weights = sample.y, sample.weights
    table = prepare_piece(found.schema, sample.table, weights.weight, y, keep_rows_apart=False)
    if (guard := learn_guard(TrainingSet(y, 0, weights, table), evidence)) is None:
        return found
    warn_of_mistyped("y", [f"{value:g}" for value in y[guard.mistyped(y, weights.evidence)]])
    return replace(found, correct_targets=guard.apply)


def find_cells(found: Survey, skeleton: Skeleton, rows: Rows) -> tuple[Ints, Floats]:
    """Each row's cell, and the gaps that the rows leave around the thresholds."""
    everyone = np.arange(len(rows.y), dtype=np.int32)
    leaf, gap = route_rows(skeleton, rows.table, everyone, ThreadPool())
    n_classes = len(found.classes)
    return leaf.astype(np.int64) * n_classes + rows.y if n_classes else leaf, gap


def _count(found: Survey, loss: Loss, skeleton: Skeleton, part: Part) -> Totals | None:
    if (rows := found.read(part)) is None:
        return None
    return count_rows(found, loss, skeleton, rows)


def count_rows(found: Survey, loss: Loss, skeleton: Skeleton, rows: Rows) -> Totals:
    cell, gap = find_cells(found, skeleton, rows)
    ones, zeros, weights = np.ones(len(cell)), np.zeros(len(cell)), rows.weights
    spread = None if loss.has_classes else Spread(rows.y, zeros, zeros)
    events = weights.evidence * (rows.y > 0)
    weight, evidence = weights.weight, weights.evidence
    squared = squared_weight(weights) * found.verdict.repeats
    sums = ones, weight, evidence, weights.count, events, weight * (weight / evidence), squared
    return merge_totals(loss, [Totals(cell, *sums, spread, spread, gap)])


def merge_totals(loss: Loss, parts: Sequence[Totals]) -> Totals:
    cells, *sums, spreads, heavy_spreads, gaps = zip(*parts, strict=True)
    cell = np.unique(np.concatenate(cells))
    index = cell.searchsorted(np.concatenate(cells))
    merged = (np.bincount(index, np.concatenate(each)) for each in sums)
    pooled = (
        None
        if loss.has_classes
        else _pool(loss, index, np.concatenate(weight), Spread(*np.concatenate(each, axis=1)))
        for weight, each in ((sums[1], spreads), (sums[-1], heavy_spreads))
    )
    return Totals(cell, *merged, *pooled, narrowest(gaps))  # type: ignore[arg-type, call-arg]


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
    losses = loss.deviance(own, common[:, None])
    return weight * (own - common) ** 2, weight * np.where(own == common, 0, losses)
