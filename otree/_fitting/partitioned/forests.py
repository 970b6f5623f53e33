"""A forest on a Dask table: each tree is drawn from a bounded sample of its own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from otree._fitting.partitioned.pieces import Order, Piece, piece_tasks
from otree._fitting.partitioned.source import Source
from otree._fitting.training_set import TrainingSet
from otree._input.partitions import task_maker
from otree._input.survey import Survey
from otree._model.skeleton import Skeleton

Member = TypeVar("Member")
FitMember = Callable[[TrainingSet, int], Member]


def fit_partitioned_members(
    source: Source, fit: FitMember[Member], seeds: Sequence[int], *, keep_rows_apart: bool
) -> list[Member]:
    """One pass draws for as many trees as make up the table's size, which bounds the shuffle."""
    root, found = Skeleton.leaf(), source.survey
    totals, prepare = source.totals(root), partial(_training_set, found, keep_rows_apart)
    n_at_once = found.totals.n_rows // (source.piece_rows + 1)
    if not n_at_once:  # the table is one piece, which all the trees share
        (whole,) = piece_tasks(source, root, totals, [Order(0, 0)], prepare)
        make = task_maker(partial(_fit_on_whole, fit), "grow")
        return source.partitions.compute([make(whole, seed) for seed in seeds], "Growing the trees")
    trees: list[Member] = []
    for first in range(0, len(seeds), n_at_once):
        orders = [Order(0, seed) for seed in seeds[first : first + n_at_once]]
        tasks = piece_tasks(source, root, totals, orders, partial(_fit_on_piece, fit, prepare))
        title = f"Growing trees {first + 1} to {first + len(orders)} of {len(seeds)}"
        trees += chain.from_iterable(source.partitions.compute(tasks, title))
    return trees


def _training_set(found: Survey, keep_rows_apart: bool, piece: Piece) -> TrainingSet:
    """A member's counts are those of its own rows."""
    training = piece.training_set(found, keep_rows_apart=keep_rows_apart)
    weights, factor = piece.weights, piece.stands_for * piece.rate
    if not found.has_counts:  # a sample may have fewer copies than the table
        weights = replace(weights, weight=weights.weight / weights.weight.mean())
        weights = replace(training, weights=weights).weighed("relative").weights
    return replace(training, weights=weights.repeated(factor))


def _fit_on_whole(fit: FitMember[Member], whole: list[TrainingSet], seed: int) -> Member:
    return fit(whole[0], seed)


def _fit_on_piece(fit: FitMember[Member], prepare: Callable[[Piece], Any], piece: Piece) -> Member:
    return fit(prepare(piece), piece.order.seed)
