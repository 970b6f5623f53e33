"""Which splits of a grown tree are worth keeping."""

import numpy as np

from otree._fitting.growing import Grown
from otree._fitting.recipe import KNOB
from otree._flat_tree import FlatTree
from otree._kernels.prune import ErrorBound, cheapest_subtree, collapse_alphas
from otree._typing import Floats, Mask


def pessimistic(grown: Grown, confidence: float, has_classes: bool) -> Mask:
    skeleton = grown.skeleton
    row_weight = grown.weight / grown.evidence
    extra_terms = np.maximum(np.diff(skeleton.term_start) - 1, 0)
    leaf_cost = ErrorBound(confidence).of_nodes(grown.error, grown.weight, grown.evidence)
    split_cost = (KNOB[30] * extra_terms + KNOB[31]) * row_weight
    return cheapest_subtree(skeleton.children_left, skeleton.children_right, leaf_cost, split_cost)


def alphas(tree: FlatTree) -> Floats:
    """For each node, the least `ccp_alpha` that leaves it without a split."""
    return collapse_alphas(tree.children_left, tree.children_right, tree.risk)


def cost_complexity_path(tree: FlatTree) -> tuple[Floats, Floats]:
    """The alphas at which the tree shrinks, from 0, and the total leaf impurity at each."""
    steps, n_splits = np.unique(alphas(tree)[tree.is_split], return_counts=True)
    # Splits that go together save alpha each, on average.
    impurities = tree.risk[~tree.is_split].sum() + np.cumsum(
        np.r_[0, (steps * n_splits)[steps > 0]]
    )
    return np.r_[0, steps[steps > 0]], impurities
