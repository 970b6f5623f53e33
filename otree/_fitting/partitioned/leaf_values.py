"""The leaf values of boosted trees, from the rows of all the pieces and not only of their own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from otree._fitting.boosting.config import BoostingConfig
from otree._fitting.boosting.rounds import newton_steps
from otree._fitting.training_set import TrainingSet
from otree._kernels import predict
from otree._loss.base import Loss
from otree._model.stack import Stack
from otree._typing import Floats


class LeafSums(NamedTuple):
    """Over a piece's rows in each node of a stack. They are zero for a split."""

    gradient: Floats  # by node and score
    hessian: Floats
    weight: Floats  # in one column


def takes_newton_steps(config: BoostingConfig) -> bool:
    """Other leaves hold quantiles or keep an order, and stay as their own piece made them."""
    return config.loss.is_smooth and not config.scorecard.sign.any()


def add_up_leaves(
    block: Stack, n_rounds: int, training: TrainingSet, scores: Floats, loss: Loss
) -> LeafSums:
    """Each round is measured after those before it. `scores` are those before the first."""
    rows, targets, n_scores = training.rows, training.targets(), loss.n_scores
    scores, sums = scores[rows], np.zeros((block.node_count, 2 * n_scores + 1))
    for trees in np.arange(len(block.root)).reshape(n_rounds, -1, 1):
        found = loss.derivatives(targets, rows, scores)
        by_row = np.vstack([found.gradient.T, found.hessian.T, training.weights.weight[rows]])
        for number in trees:
            tree, first = block.take(number), block.root[number].item()
            leaf = training.of_rows(tree.apply(training.table.raw)).astype(np.intp)
            by_leaf = [np.bincount(leaf, each, tree.node_count) for each in by_row]
            sums[first : first + tree.node_count] = np.transpose(by_leaf)
            scores += tree.constant.take(leaf, axis=0)
    return LeafSums(sums[:, :n_scores], sums[:, n_scores:-1], sums[:, -1:])


def with_pooled_values(
    block: Stack, by_piece: Sequence[LeafSums], l2: float, config: BoostingConfig
) -> Stack:
    """A round has a tree of each piece, and these share one step."""
    gradient, hessian, weight = (np.sum(each, axis=0) for each in zip(*by_piece, strict=True))
    value = newton_steps(gradient, hessian, l2, config) / len(by_piece)
    is_leaf, weight = ~block.is_split[:, None], weight.clip(1e-100)
    sums = np.hstack([value * weight, weight]) * is_leaf
    predict.add_up(block.children_left, block.children_right, sums)
    return replace(block, constant=np.where(is_leaf, value, sums[:, :-1] / sums[:, -1:]))
