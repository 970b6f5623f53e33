"""Which splits of a grown tree are worth keeping."""

import math
from collections.abc import Callable

import numpy as np

from otree._fitting.growing import Grown
from otree._fitting.leaves import losses
from otree._fitting.problem import Problem
from otree._fitting.recipe import KNOB
from otree._flat_tree import FlatTree, Skeleton
from otree._kernels.pace import Pace
from otree._kernels.prune import ErrorBound, cheapest_subtree, collapse_alphas
from otree._typing import Floats, Ints, Mask

N_FOLDS = 5
N_THIRDS = 3  # reduced-error pruning holds one of these out
_PATH_STEPS = 4_000_000  # held in memory at once


def _cheapest(skeleton: Skeleton, leaf_cost: Floats, split_cost: Floats) -> Mask:
    return cheapest_subtree(skeleton.children_left, skeleton.children_right, leaf_cost, split_cost)


def pessimistic(grown: Grown, confidence: float, has_classes: bool) -> Mask:
    skeleton = grown.skeleton
    row_weight = grown.weight / grown.evidence
    extra_terms = np.maximum(np.diff(skeleton.term_start) - 1, 0)
    if not has_classes:
        n_terms = np.diff(grown.models.term_start)
        variance = grown.error / np.maximum(grown.evidence - 1 - n_terms, 0.5)
        split_cost = variance * (KNOB[41] * math.log(1 / confidence) + KNOB[42] * extra_terms)
        return _cheapest(skeleton, grown.error + KNOB[43] * n_terms * variance, split_cost)
    leaf_cost = ErrorBound(confidence).of_nodes(grown.error, grown.weight, grown.evidence)
    split_cost = (
        np.minimum(KNOB[30] * extra_terms ** KNOB[45] * row_weight, KNOB[44] * grown.error)
        + KNOB[31] * row_weight
    )
    if KNOB[32]:
        keeps = _cheapest(skeleton, leaf_cost, split_cost)
        small, order = skeleton.subtree(keeps)
        noise = (grown.error[order][~small.is_split].sum() + KNOB[33] * small.is_split.sum()) / max(
            grown.error[0], 1e-300
        )
        split_cost += KNOB[32] * noise * row_weight
    return _cheapest(skeleton, leaf_cost, split_cost)


def folds(problem: Problem, n_folds: int, seed: int) -> Ints:
    """A fold for each row, or -1 if it takes no part. Classes and targets are spread evenly."""
    random = np.random.RandomState(seed)
    rows = random.permutation(problem.rows)
    rows = rows[np.argsort(problem.y[rows], kind="stable")]
    hands = np.argsort(random.random_sample((len(rows) // n_folds + 1, n_folds)))
    fold = np.full(len(problem.y), -1)
    fold[rows] = hands.ravel()[: len(rows)]
    return fold


def _held_out_errors(grown: Grown, held_out: Problem) -> Floats:
    """The error of each node as a leaf, on the held-out rows that pass through it."""
    skeleton, leaf = grown.skeleton, np.empty(len(held_out.y), np.int32)
    skeleton.router.route(held_out.table.raw.kernel(), held_out.rows, leaf, Pace())
    errors = np.zeros(skeleton.node_count)
    n_steps = int((skeleton.depth[leaf[held_out.rows]] + 1).sum())
    for rows in np.array_split(held_out.rows, 1 + n_steps // _PATH_STEPS):
        paths = skeleton.paths(leaf[rows])
        nodes = paths.indices.astype(np.int32)
        loss = losses(grown.models, held_out, np.repeat(rows, np.diff(paths.indptr)), nodes)
        errors += np.bincount(nodes, loss, skeleton.node_count)
    return errors


def reduced_error(
    problem: Problem, grow: Callable[[Problem], Grown], seed: int
) -> tuple[Grown, Mask]:
    """Grow on two thirds of the rows, and keep the subtree that does best on the rest."""
    fold = folds(problem, N_THIRDS, seed)
    is_held_out = (fold == 0) & (len(problem.rows) > 1)
    grown = grow(problem.only(~is_held_out))
    errors = _held_out_errors(grown, problem.only(is_held_out))
    return grown, _cheapest(grown.skeleton, errors, np.zeros(len(errors)))


def cross_validated(
    problem: Problem, grow: Callable[[Problem], Grown], seed: int
) -> tuple[Grown, Mask]:
    """Cost-complexity pruning on the error, at the alpha that does best in cross-validation."""

    def error_alphas(grown: Grown) -> Floats:
        return alphas(grown.skeleton, grown.error / grown.weight[0])

    full = grow(problem)
    if full.skeleton.node_count == 1:
        return full, full.skeleton.is_split
    full_alphas = error_alphas(full)
    # Each subtree stands for a range of alphas, and is tried at its geometric middle.
    steps = np.unique(full_alphas.astype(np.float32)).astype(float)
    tried = np.r_[np.sqrt(steps[:-1] * steps[1:]) + 1e-12 * steps[-1], np.finfo(float).max]
    errors, fold = np.zeros(len(tried) + 1), folds(problem, N_FOLDS, seed)
    for k in np.unique(fold[problem.rows]):
        grown = grow(problem.only(fold != k))
        error, own = _held_out_errors(grown, problem.only(fold == k)), error_alphas(grown)
        # A node is a leaf from its own alpha up to its parent's.
        above = np.r_[np.inf, own[grown.skeleton.parent[1:]]]
        errors += np.bincount(np.searchsorted(tried, own), error, len(errors))
        errors -= np.bincount(np.searchsorted(tried, above), error, len(errors))
    errors = np.cumsum(errors)[:-1]
    simplest_best = np.flatnonzero(errors <= errors.min() + 1e-9 * errors.max())[-1]
    return full, full_alphas > tried[simplest_best]


def alphas(skeleton: Skeleton, risk: Floats) -> Floats:
    """For each node, the least charge for a leaf that leaves the node without a split."""
    return collapse_alphas(skeleton.children_left, skeleton.children_right, risk)


def cost_complexity_path(tree: FlatTree) -> tuple[Floats, Floats]:
    """The alphas at which the tree shrinks, from 0, and the total leaf impurity at each."""
    steps, n_splits = np.unique(alphas(tree, tree.risk)[tree.is_split], return_counts=True)
    # Splits that go together save alpha each, on average.
    impurities = tree.risk[~tree.is_split].sum() + np.cumsum(
        np.r_[0, (steps * n_splits)[steps > 0]]
    )
    return np.r_[0, steps[steps > 0]], impurities
