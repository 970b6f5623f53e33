"""Passes of tree alternating optimisation: the splits in a kernel, then the leaves."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from otree._constants import TIE
from otree._fitting.config import FitConfig
from otree._fitting.node_statistics import route
from otree._fitting.splitters import SPLITTERS
from otree._fitting.training_set import TrainingSet
from otree._kernels.common import ALIGNED, LEAF, UPHILL
from otree._kernels.growing import Refiner
from otree._loss.losses import LogLoss
from otree._model.skeleton import Skeleton, ranges
from otree._model.tree import FlatTree
from otree._parallel.threads import ThreadPool
from otree._typing import Floats


def refine(
    tree: FlatTree,
    training: TrainingSet,
    config: FitConfig,
    seed: int,
    pool: ThreadPool,
    finish: Callable[[Skeleton], FlatTree],
    losses_by_leaf: Callable[[FlatTree], Floats] | None = None,
) -> FlatTree:
    """Refit the splits and then the leaves, as long as the training error does not rise.

    `finish` fits the leaves. Those with terms need `losses_by_leaf`, as nodes by rows of the table.
    """
    # Whatever grew the tree, a node's own problem is to misplace few rows: a soft split suits it.
    splitter = "axis" if config.splitter == "axis" else "gradient"
    sides = replace(
        config,
        loss=LogLoss(2),
        splitter=splitter,
        settings=dict(SPLITTERS[splitter].defaults),
    )
    context = sides.context(
        replace(training, n_classes=2),
        len(training.rows),
        pool.monitor(spread_blocks=True),
        handicap=0,
        # The classes of a node's own problem say nothing of the way in which the target rises.
        monotone=ALIGNED if config.options["monotone"] == UPHILL else config.options["monotone"],
        min_count_leaf=0,
        min_weight_leaf=0,
    )
    refiner = Refiner(
        context,
        sides.make_direction,
        config.loss.criterion(),
        training.targets(with_values=True),
        training.rows.copy(),
        config.options["min_count_leaf"],
        config.options["min_weight_leaf"],
    )

    def judge(tree: FlatTree) -> tuple[float, Floats | None]:
        leaf, rows = route(tree, training, pool)[0], training.rows
        if losses_by_leaf is None:
            predicted = _predictions(tree, training)[leaf]
            return training.errors(config.loss, rows, predicted).sum(), None
        known = losses_by_leaf(tree)
        return known[leaf, rows].sum(), known

    def impurity_of(tree: FlatTree) -> float:
        return float(tree.risk[~tree.is_split].sum())

    error, known = judge(tree)
    counts_errors = training.n_classes > 0 and known is None
    # Errors do not show what a split between a low and a high risk is worth.
    ranks_risk = counts_errors and config.shrinks
    for number in range(config.refine):
        pass_seed = (number + 1) << 32 | seed
        room = context.max_candidates
        skeleton, n_moved = _refit_splits(tree, training, refiner, room, known, pass_seed)
        refined = finish(_without_dead_branches(skeleton, training, pool))
        if counts_errors and not ranks_risk:
            keeps_split = refined.splits_that_part(refined.majority)
            if (keeps_split != refined.is_split).any():
                refined = finish(refined.subtree(keeps_split)[0])
        # Leaves are fitted with penalties, so fitting them anew can lose what the splits won.
        new_error, known = judge(refined)
        if new_error > error * (1 + TIE):
            break
        # A pass may not raise the impurity by a greater factor than it lowers the error.
        if ranks_risk and new_error * impurity_of(refined) > error * impurity_of(tree) * (1 + TIE):
            break
        tree, error = refined, new_error
        if not n_moved:
            break
    return tree


def _predictions(tree: FlatTree, training: TrainingSet) -> Floats:
    """Of each node as a constant leaf. A class is given by its index."""
    return np.array(tree.majority if training.n_classes else tree.constant[:, 0], float)


def _refit_splits(
    tree: FlatTree,
    training: TrainingSet,
    refiner: Refiner,
    room: int,
    known: Floats | None,
    seed: int,
) -> tuple[Skeleton, int]:
    n_terms = np.diff(tree.term_start)
    first = np.r_[0, np.cumsum(np.maximum(n_terms, room) * tree.is_split)]
    old = tree.term_feature, tree.term_weight, tree.term_mean, tree.term_spread
    terms = [np.empty(first[-1], array.dtype) for array in old]
    used = ranges(first[:-1], n_terms)[0]
    for roomy, array in zip(terms, old, strict=True):
        roomy[used] = array
    splits = tree.children_left.copy(), tree.children_right.copy(), tree.threshold.copy()
    n_moved = refiner.refine(
        (*splits, first, n_terms), terms, _predictions(tree, training), known, seed
    )
    used, start = ranges(first[:-1], n_terms)
    return Skeleton(*splits, start, *(roomy[used] for roomy in terms)), n_moved


def _without_dead_branches(skeleton: Skeleton, training: TrainingSet, pool: ThreadPool) -> Skeleton:
    """A split that sends all its rows one way is replaced by that child."""
    leaf = route(skeleton, training, pool)[0]
    is_alive = skeleton.add_up(np.bincount(leaf, minlength=skeleton.node_count).astype(float)) > 0
    left, right = skeleton.children_left, skeleton.children_right
    heir = np.arange(skeleton.node_count, dtype=np.int32)
    for node in np.flatnonzero(skeleton.is_split & (is_alive[left] != is_alive[right]))[::-1]:
        heir[node] = heir[left[node] if is_alive[left[node]] else right[node]]
    spliced = replace(
        skeleton,
        children_left=np.where(skeleton.is_split, heir[left], LEAF).astype(np.int32),
        children_right=np.where(skeleton.is_split, heir[right], LEAF).astype(np.int32),
    )
    return spliced.subtree(skeleton.is_split, root=heir[0])[0]
