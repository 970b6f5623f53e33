"""Pruning by rows that the tree was not grown on."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import check_random_state

import otree._constants as constants
from otree._fitting.config import FitConfig
from otree._fitting.grown import Grown
from otree._fitting.node_statistics import route
from otree._fitting.pruning import alphas, cheapest
from otree._fitting.training_set import TrainingSet
from otree._model.skeleton import Skeleton
from otree._parallel.threads import ThreadPool
from otree._typing import Floats, Ints, Mask

_PATH_STEPS = 4_000_000  # held in memory at once

Grow: TypeAlias = Callable[[TrainingSet], Grown]  # takes the part of the rows to grow on


def add_along_paths(
    skeleton: Skeleton, part: TrainingSet, loss: Callable[[Ints, Ints], Floats]
) -> Floats:
    """For each node, the sum of `loss(rows, nodes)` over the rows that pass through it."""
    leaf, errors = route(skeleton, part, ThreadPool())[0], np.zeros(skeleton.node_count)
    n_steps = int((skeleton.depth[leaf] + 1).sum())
    for indices in np.array_split(np.arange(len(leaf)), 1 + n_steps // _PATH_STEPS):
        paths = skeleton.paths(leaf[indices])
        rows, nodes = (
            part.rows[indices].repeat(np.diff(paths.indptr)),
            paths.indices.astype(np.int32),
        )
        errors += np.bincount(nodes, loss(rows, nodes), skeleton.node_count)
    return errors


def deal(training: TrainingSet, seed: Any) -> Ints:
    """Each row's place in the order of the targets, with ties at random. -1 if it takes no part.

    Copies have the place of the first of them, or one held out would be judged by the others.
    """
    rows, key = training.rows, training.weights.key
    if key is not None:
        _, first, copy_of = np.unique(key[rows], return_index=True, return_inverse=True)
        originals = rows = rows[first]
    rows = check_random_state(seed).permutation(rows)
    place = np.full(len(training.y), -1)
    place[rows[np.argsort(training.y[rows], kind="stable")]] = np.arange(len(rows))
    if key is not None:
        place[training.rows] = place[originals[copy_of]]
    return place


def folds(training: TrainingSet, n_folds: int, seed: int) -> Ints:
    """A fold for each row, or -1 if it takes no part. Classes and targets are spread evenly."""
    random = np.random.RandomState(seed)
    place = deal(training, random)
    hands = np.argsort(random.random_sample(((place.max() + 1) // n_folds + 1, n_folds)))
    return np.where(place < 0, -1, hands.ravel()[place])


def prune(training: TrainingSet, config: FitConfig, grow: Grow, seed: int) -> tuple[Grown, Mask]:
    """The tree that `prune="cv"` or `"reduced_error"` grows, and which of its splits to keep."""
    return (_cross_validated if config.prune == "cv" else _reduced_error)(training, grow, seed)


def _reduced_error(training: TrainingSet, grow: Grow, seed: int) -> tuple[Grown, Mask]:
    """Grow on two thirds of the rows, and keep the subtree that does best on the rest."""
    fold = folds(training, constants.N_HOLDOUT_PARTS, seed)
    is_held_out = (fold == 0) & (fold > 0).any()
    grown = grow(training.only(~is_held_out))
    errors = grown.held_out_loss(is_held_out)
    return grown, cheapest(grown.skeleton, errors, np.zeros(len(errors)))[0]


def _cross_validated(training: TrainingSet, grow: Grow, seed: int) -> tuple[Grown, Mask]:
    """Cost-complexity pruning, at the alpha that does best in cross-validation."""
    full = grow(training)
    if full.skeleton.node_count == 1:
        return full, full.skeleton.is_split
    full_alphas = alphas(full.skeleton, full.training_risk())
    # Each subtree stands for a range of alphas, and is tried at its geometric middle.
    steps = np.unique(full_alphas.astype(np.float32)).astype(float)
    tried = np.r_[
        np.sqrt(steps[:-1] * steps[1:]) + constants.ROUNDING * steps[-1], np.finfo(float).max
    ]
    errors, fold = np.zeros(len(tried) + 1), folds(training, constants.N_FOLDS, seed)
    for k in np.unique(fold[training.rows]):
        grown = grow(training.only(fold != k))
        error, own = grown.held_out_loss(fold == k), alphas(grown.skeleton, grown.training_risk())
        # A node is a leaf from its own alpha up to its parent's.
        above = np.r_[np.inf, own[grown.skeleton.parent[1:]]]
        errors += np.bincount(np.searchsorted(tried, own), error, len(errors))
        errors -= np.bincount(np.searchsorted(tried, above), error, len(errors))
    errors = np.cumsum(errors)[:-1]
    simplest_best = np.flatnonzero(errors <= errors.min() + constants.TIE * errors.max())[-1]
    return full, full_alphas > tried[simplest_best]
