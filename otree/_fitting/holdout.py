"""Pruning by rows that the tree was not grown on."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

import otree._constants as constants
from otree._fitting.config import FitConfig
from otree._fitting.growing import Grown
from otree._fitting.leaves import losses
from otree._fitting.node_statistics import class_weights, route
from otree._fitting.pruning import alphas, cheapest
from otree._fitting.training_set import TrainingSet
from otree._kernels.predict.smoothing import shrink_shares
from otree._model.tree import Skeleton, nonzeros
from otree._parallel.threads import ThreadPool
from otree._typing import Floats, Ints, Mask

_PATH_STEPS = 4_000_000  # held in memory at once


class Judged(Protocol):
    """A grown tree, whose nodes can each be judged as a leaf."""

    @property
    def skeleton(self) -> Skeleton: ...

    @property
    def risk(self) -> Floats:
        """Each node's loss on the rows that it was grown on, over their total weight."""

    def held_out_errors(self, training: TrainingSet, is_out: Mask) -> Floats:
        """Each node's loss on the held-out rows that pass through it."""


Tree = TypeVar("Tree", bound=Judged)


class JudgedGrown(NamedTuple):
    """For constant and linear leaves."""

    grown: Grown
    config: FitConfig

    @property
    def skeleton(self) -> Skeleton:
        return self.grown.skeleton

    @property
    def risk(self) -> Floats:
        grown, by_log_loss = self.grown, self.config.prune_metric == "log_loss"
        loss, total = (
            (grown.log_loss, grown.evidence) if by_log_loss else (grown.error, grown.weight)
        )
        return loss / float(total[0])

    def held_out_errors(self, training: TrainingSet, is_out: Mask) -> Floats:
        grown, config, held_out = self.grown, self.config, training.only(is_out)
        if config.prune_metric == "error":
            return add_along_paths(
                self.skeleton, held_out, lambda *at: losses(grown.models, held_out, config, *at)
            )
        seen, unseen = (
            class_weights(self.skeleton, part, route(self.skeleton, part, ThreadPool())[0])
            for part in (training.only(~is_out), held_out)
        )
        lent = constants.SHRINKAGE_ROWS / (constants.SHRINKAGE_ROWS + grown.evidence)

        def losses_of(parent: Ints, counts: Floats, nodes: Ints) -> Floats:
            counts[0] += constants.ROUNDING * grown.weight[0]  # a class may be held out whole
            probability = shrink_shares(parent, counts, grown.evidence[nodes], lent[nodes])
            row, label, weight = nonzeros(unseen[nodes])
            logarithm = np.log(probability[row, label].clip(constants.ROUNDING))
            return np.bincount(row, -weight * logarithm, len(nodes)).astype(float)

        nodes = np.arange(self.skeleton.node_count)
        return np.concatenate(list(self.skeleton.from_the_root(seen, nodes, losses_of)))


def add_along_paths(
    skeleton: Skeleton, part: TrainingSet, loss: Callable[[Ints, Ints], Floats]
) -> Floats:
    """For each node, the sum of `loss(rows, nodes)` over the rows that pass through it."""
    leaf, errors = route(skeleton, part, ThreadPool())[0], np.zeros(skeleton.node_count)
    n_steps = int((skeleton.depth[leaf] + 1).sum())
    for places in np.array_split(np.arange(len(leaf)), 1 + n_steps // _PATH_STEPS):
        paths = skeleton.paths(leaf[places])
        rows, nodes = (
            part.rows[places].repeat(np.diff(paths.indptr)),
            paths.indices.astype(np.int32),
        )
        errors += np.bincount(nodes, loss(rows, nodes), skeleton.node_count)
    return errors


def folds(training: TrainingSet, n_folds: int, seed: int) -> Ints:
    """A fold for each row, or -1 if it takes no part. Classes and targets are spread evenly."""
    random = np.random.RandomState(seed)
    rows = random.permutation(training.rows)
    rows = rows[np.argsort(training.y[rows], kind="stable")]
    hands = np.argsort(random.random_sample((len(rows) // n_folds + 1, n_folds)))
    fold = np.full(len(training.y), -1)
    fold[rows] = hands.ravel()[: len(rows)]
    return fold


def prune(
    training: TrainingSet, config: FitConfig, grow: Callable[[TrainingSet], Tree], seed: int
) -> tuple[Tree, Mask]:
    """The tree that `prune="cv"` or `"reduced_error"` grows, and which of its splits to keep."""
    return (_cross_validated if config.prune == "cv" else _reduced_error)(training, grow, seed)


def _reduced_error(
    training: TrainingSet, grow: Callable[[TrainingSet], Tree], seed: int
) -> tuple[Tree, Mask]:
    """Grow on two thirds of the rows, and keep the subtree that does best on the rest."""
    fold = folds(training, constants.N_HOLDOUT_PARTS, seed)
    is_held_out = (fold == 0) & (len(training.rows) > 1)
    grown = grow(training.only(~is_held_out))
    errors = grown.held_out_errors(training, is_held_out)
    return grown, cheapest(grown.skeleton, errors, np.zeros(len(errors)))[0]


def _cross_validated(
    training: TrainingSet, grow: Callable[[TrainingSet], Tree], seed: int
) -> tuple[Tree, Mask]:
    """Cost-complexity pruning, at the alpha that does best in cross-validation."""
    full = grow(training)
    if full.skeleton.node_count == 1:
        return full, full.skeleton.is_split
    full_alphas = alphas(full.skeleton, full.risk)
    # Each subtree stands for a range of alphas, and is tried at its geometric middle.
    steps = np.unique(full_alphas.astype(np.float32)).astype(float)
    tried = np.r_[
        np.sqrt(steps[:-1] * steps[1:]) + constants.ROUNDING * steps[-1], np.finfo(float).max
    ]
    errors, fold = np.zeros(len(tried) + 1), folds(training, constants.N_FOLDS, seed)
    for k in np.unique(fold[training.rows]):
        grown = grow(training.only(fold != k))
        error, own = grown.held_out_errors(training, fold == k), alphas(grown.skeleton, grown.risk)
        # A node is a leaf from its own alpha up to its parent's.
        above = np.r_[np.inf, own[grown.skeleton.parent[1:]]]
        errors += np.bincount(np.searchsorted(tried, own), error, len(errors))
        errors -= np.bincount(np.searchsorted(tried, above), error, len(errors))
    errors = np.cumsum(errors)[:-1]
    simplest_best = np.flatnonzero(errors <= errors.min() + constants.TIE * errors.max())[-1]
    return full, full_alphas > tried[simplest_best]
