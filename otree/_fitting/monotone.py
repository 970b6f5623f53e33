"""The values of constant leaves under monotone constraints."""

from dataclasses import replace

import numpy as np

from otree._fitting.config import FitConfig
from otree._kernels.pruning import order_leaves
from otree._model.tree import FlatTree


def constrain_leaves(tree: FlatTree, config: FitConfig) -> FlatTree:
    """Put every leaf on the high side of a constrained split above every leaf on its low side.

    All constrained features of a split agree on which side is high, so that is enough.
    """
    node = np.repeat(np.arange(tree.node_count), tree.n_terms)
    signs = config.sign[tree.term_feature] * np.sign(tree.term_weight)
    way = np.sign(np.bincount(node, signs, tree.node_count)).astype(np.int8)
    children, weight = (tree.children_left, tree.children_right), tree.weighted_n_node_samples
    values = order_leaves(*children, way, tree.constant[:, -1], weight)
    columns = [1 - values, values] if config.loss.has_classes else [values]
    return replace(tree, compact_constant=np.column_stack(columns))


def without_idle_splits(tree: FlatTree) -> FlatTree:
    """Drop the splits below which the constraints have left every leaf with the same value."""
    return tree.pruned(tree.splits_that_part(tree.constant[:, -1]))
