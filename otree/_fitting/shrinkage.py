"""Constant leaves move towards their parents, the more so the less their split is to be trusted."""

from dataclasses import replace

import numpy as np

import otree._constants as constants
from otree._fitting.grown import Grown
from otree._fitting.penalty import Penalty
from otree._fitting.pruning import noise_share
from otree._kernels.predict import shrink_means
from otree._model.links import Link
from otree._model.tree import FlatTree, Shrinkage
from otree._typing import Floats, Ints


def shrink(tree: FlatTree, grown: Grown, nodes: Ints | None) -> FlatTree:
    """`nodes` is as in `Grown.finish`."""
    shrink_constants = _shrink_classes if grown.config.loss.has_classes else _shrink_numbers
    return replace(tree, compact_constant=shrink_constants(tree, grown, nodes))


def with_parent_rows(parent_rows: Floats | float, evidence: Floats) -> Shrinkage:
    """A parent's probabilities count as so many rows beside each node's own."""
    pseudo_count = np.full(len(evidence), constants.PSEUDO_COUNT)
    return Shrinkage(parent_rows / (parent_rows + evidence), pseudo_count)


def _shrink_classes(tree: FlatTree, grown: Grown, nodes: Ints | None) -> Shrinkage:
    """A parent counts as a few rows, and as more if chance could explain much of its gain."""
    config, (loss, n_classes) = grown.config, grown.class_costs(tree)
    penalty = Penalty.of(config, tree.evidence[0]).of_splits(
        tree.n_terms, n_classes, tree.evidence, grown.is_inherited(tree, nodes)
    )
    by_chance = noise_share(grown) * penalty
    gain = loss - loss[tree.children_left] - loss[tree.children_right]
    share = np.divide(by_chance, gain, out=np.ones(len(gain)), where=gain > by_chance)
    share *= constants.SHRINKAGE_IN_A_FOREST if config.is_in_forest else 1
    rows = np.minimum(constants.SHRINKAGE_ROWS, tree.evidence / 2)
    rows += tree.evidence * share[tree.parent]
    rows[0] = 0
    return with_parent_rows(rows, tree.evidence)


def _shrink_numbers(tree: FlatTree, grown: Grown, nodes: Ints | None) -> Floats:
    """Each value moves towards its parent's by an amount that follows its standard error."""
    loss = grown.config.loss
    if loss.link is Link.LOG:  # the parent's, since a node of zeros has none and is still uncertain
        spread = np.sqrt(grown.variance(tree, nodes)[tree.parent])
    else:
        impurity = tree.output_impurity if tree.n_outputs > 1 else tree.impurity[:, None]
        spread = loss.spread(impurity, tree.value)
    errors = spread / np.sqrt(np.maximum(tree.evidence - 1, 0.5))[:, None]
    pairs = zip(tree.value.T, constants.STANDARD_ERRORS_FOR_HALF * errors.T, strict=True)
    return np.column_stack([shrink_means(tree.parent, mean, error) for mean, error in pairs])
