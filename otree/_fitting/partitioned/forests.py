"""A forest on a Dask table.

A few trees at a time share their top splits. One shuffle then gives each task the rows of a leaf,
on which it grows a subtree for each of those trees. Where a tree cannot be put together from such
parts, it is drawn from a sample of one piece.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import clone

import otree._constants as constants
from otree._fitting.levels.naming import name_levels
from otree._fitting.levels.pooling import many_level_columns
from otree._fitting.partitioned.growing import (
    Grower,
    Growth,
    finish,
    graft,
    make_grower,
)
from otree._fitting.partitioned.levels import pool_if_needed
from otree._fitting.partitioned.pieces import Order, Piece, piece_tasks
from otree._fitting.partitioned.source import Source, Totals, count_rows, merge_totals
from otree._fitting.resampling import plan_resampling
from otree._fitting.training_set import TrainingSet
from otree._input.partitions import task_maker
from otree._input.survey import Rows
from otree._model.ensemble import Ensemble
from otree._model.skeleton import Skeleton
from otree._parameters import check_choice
from otree._typing import Floats

FitMember = Callable[[TrainingSet, int], Ensemble]
_Subtree = tuple[Growth, Totals]

_MOST_NAMED_LEVELS = 250  # a split that is grafted names all the levels of its groups


@np.errstate(under="ignore")
def fit_partitioned_members(
    source: Source, forest: Any, tree: Any, fit: FitMember, seeds: Sequence[int]
) -> list[Ensemble]:
    """`tree` has the parameters of a member, and `fit` fits one on rows in memory."""
    schema = source.survey.schema
    if (
        source.survey.totals.n_rows <= source.piece_rows
        or forest.max_samples is not None
        or not source.config.has_constant_leaves
        or np.diff(schema.level_start)[many_level_columns(schema)].sum() > _MOST_NAMED_LEVELS
    ):
        return _fit_on_samples(source, fit, seeds, keep_rows_apart=forest.prune is None)
    source, pooling = pool_if_needed(source)
    totals, given = source.totals(Skeleton.leaf()), getattr(forest, "class_weight", None)
    if isinstance(given, str):
        check_choice("class_weight", given, ("balanced", "balanced_subsample"))
        given = "balanced"
    grower = make_grower(source, tree, given, totals, pooling, is_in_forest=True)
    drawing = clone(forest)
    drawing.class_weight = None  # it is in the grower's weights
    # Fewer tops would make the trees alike, and each top costs three passes.
    groups = np.array_split(seeds, math.ceil(math.sqrt(len(seeds))))
    trees = (
        x for each in groups for x in _fit_group(source, grower, drawing, totals, each.tolist())
    )
    return [each if pooling is None else name_levels(each, pooling, None) for each in trees]


def _fit_group(
    source: Source, grower: Grower, forest: Any, totals: Totals, seeds: list[int]
) -> list[Ensemble]:
    n_rows, root = source.survey.totals.n_rows, Skeleton.leaf()
    share = min(constants.MOST_PIECES * source.piece_rows / n_rows, 1)
    of_top = replace(grower, depth=root.depth, piece_rows=round(source.piece_rows / share))
    tasks = piece_tasks(source, root, totals, [Order(0, seeds[0])], partial(_top, of_top, forest))
    ((top,),) = source.partitions.compute(tasks, f"Growing the top of {len(seeds)} trees")
    skeleton, totals = top.skeleton, source.totals(top.skeleton)
    leaves = np.flatnonzero(~skeleton.is_split).tolist()
    sizes = np.ceil(share * np.bincount(totals.cell // source.width, totals.n_rows))
    orders = [Order(x, seeds[0] + x, min(int(sizes[x]), source.piece_rows)) for x in leaves]
    grow = partial(_subtrees, replace(grower, depth=skeleton.depth), forest, seeds)
    tasks = piece_tasks(source, skeleton, totals, orders, grow)
    by_leaf = chain.from_iterable(source.partitions.compute(tasks, "Growing their subtrees"))
    joined = (_joined(source, top, totals.gap, leaves, x) for x in zip(*by_leaf, strict=True))
    return [finish(source, grower, *each) for each in joined]


def _resampler(grower: Grower, forest: Any, piece: Piece) -> Callable[[int], TrainingSet]:
    found, training = grower.survey, grower.training_set(piece)
    _, resampling = plan_resampling(forest, piece.as_table(found), found.classes)

    def resample(seed: int) -> TrainingSet:
        drawn = training.only(resampling.times(seed))
        return drawn if len(drawn.rows) else training  # class weights may leave none

    return resample


def _top(grower: Grower, forest: Any, piece: Piece) -> Growth:
    seed = piece.order.seed
    return grower.grow(piece, _resampler(grower, forest, piece)(seed), seed, False)


def _subtrees(grower: Grower, forest: Any, seeds: list[int], piece: Piece) -> list[_Subtree]:
    """Each is counted on the rows that it drew. With all rows, the trees would be more alike."""
    resample, found = _resampler(grower, forest, piece), []
    for of_tree in seeds:
        seed = np.random.SeedSequence([of_tree, piece.order.leaf]).generate_state(1).item()
        drawn = resample(seed)
        growth, used = grower.grow(piece, drawn, seed, True), drawn.rows
        weights = drawn.weights.take(used)
        weights = replace(weights, weight=weights.sample_weight, given=None)
        rows = Rows(piece.table.take(used), piece.y[used], weights)
        found.append((growth, count_rows(grower.survey, grower.config.loss, growth.skeleton, rows)))
    return found


def _joined(
    source: Source, top: Growth, gap: Floats, leaves: list[int], subtrees: Sequence[_Subtree]
) -> _Subtree:
    """`gap` is that of the top, as in `Totals`."""
    growths, totals = zip(*subtrees, strict=True)
    whole, old = graft(top, leaves, list(growths))
    first = np.cumsum([each.skeleton.node_count for each in (top, *growths)])
    new, parts = np.zeros(first[-1], np.int64), []
    new[old] = np.arange(len(old))
    for start, own in zip(first, totals, strict=False):
        leaf, label = np.divmod(own.cell, source.width)
        parts.append(own._replace(cell=new[start + leaf] * source.width + label, gap=gap))
    gaps = np.concatenate([gap, *(each.gap for each in totals)])
    return whole, merge_totals(source.loss, parts)._replace(gap=gaps[old])


def _fit_on_samples(
    source: Source, fit: FitMember, seeds: Sequence[int], *, keep_rows_apart: bool
) -> list[Ensemble]:
    """One pass draws for as many trees as make up the table's size, which bounds the shuffle."""
    root, found = Skeleton.leaf(), source.survey
    totals = source.totals(root)
    prepare = partial(Piece.as_table, found=found, keep_rows_apart=keep_rows_apart)
    n_at_once = found.totals.n_rows // (source.piece_rows + 1)
    if not n_at_once:  # the table is one piece, which all the trees share
        (whole,) = piece_tasks(source, root, totals, [Order(0, 0)], prepare)
        make = task_maker(partial(_fit_on_whole, fit), "grow")
        return source.partitions.compute([make(whole, seed) for seed in seeds], "Growing the trees")
    trees: list[Ensemble] = []
    for first in range(0, len(seeds), n_at_once):
        orders = [Order(0, seed) for seed in seeds[first : first + n_at_once]]
        tasks = piece_tasks(source, root, totals, orders, partial(_fit_on_piece, fit, prepare))
        title = f"Growing trees {first + 1} to {first + len(orders)} of {len(seeds)}"
        trees += chain.from_iterable(source.partitions.compute(tasks, title))
    return trees


def _fit_on_whole(fit: FitMember, whole: list[TrainingSet], seed: int) -> Ensemble:
    return fit(whole[0], seed)


def _fit_on_piece(fit: FitMember, prepare: Callable[[Piece], Any], piece: Piece) -> Ensemble:
    return fit(prepare(piece), piece.order.seed)
