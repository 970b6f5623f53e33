"""Which splits of a grown tree are worth keeping, judged by its own training rows.

Gains are in nats of log likelihood: of the classes, or of normal errors with the node's variance.
"""

import math

import numpy as np

import otree._constants as constants
from otree._fitting.contrasts import contrast
from otree._fitting.grown import Grown, NodeCosts
from otree._fitting.penalty import Penalty
from otree._kernels.pruning import cheapest_subtree, collapse_alphas, error_bounds
from otree._model.skeleton import Skeleton
from otree._typing import Floats, Mask


def worthwhile_splits(grown: Grown) -> Mask:
    """By `prune="auto"`, `"pessimistic"` or None."""
    config, costs = grown.config, grown.costs
    if costs is None or not config.is_pruned:
        return grown.skeleton.is_split
    if config.prune == "pessimistic":
        return _pessimistic(grown, costs)
    penalty = _penalties(grown, costs)
    if config.loss.has_classes:
        return _automatic_for_classes(grown, costs, penalty)
    keeps_split = cheapest(grown.skeleton, costs.error, 2 * _variance(costs) * penalty)[0]
    return _without_unclear_branches(grown, keeps_split) if config.loss.is_smooth else keeps_split


def _without_unclear_branches(grown: Grown, keeps_split: Mask) -> Mask:
    """Drop the branches in which every gain rests on a few large targets or heavy rows."""
    skeleton, nodes = grown.skeleton.subtree(keeps_split)
    each = (contrast(skeleton, x, grown.config.loss).robust for x in grown.moments(skeleton, nodes))
    is_clear = skeleton.is_split & (sum(each) > constants.STANDARD_ERRORS_FOR_HALF**2)
    keeps_split[nodes] = skeleton.add_up(is_clear.astype(float)) > 0
    return keeps_split


def cheapest(skeleton: Skeleton, leaf_cost: Floats, split_cost: Floats) -> tuple[Mask, Mask]:
    """The splits and the leaves of the subtree with the least total cost."""
    return cheapest_subtree(skeleton.children_left, skeleton.children_right, leaf_cost, split_cost)


def _penalties(grown: Grown, costs: NodeCosts) -> Floats:
    return Penalty.of(grown.config, costs.evidence[0]).of_splits(
        grown.skeleton.n_terms, costs.n_classes, costs.evidence, costs.is_inherited
    )


def _share_left(loss: Floats, is_leaf: Mask, at_root: float) -> float:
    left = math.fsum(loss[is_leaf])  # exact, as the order of the nodes depends on the threads
    return min(left / float(at_root), 1) if at_root else 0


def noise_share(grown: Grown) -> float:
    """The share of the root's log loss that is left by the splits which pay their penalty."""
    costs = grown.costs
    assert costs is not None
    is_leaf = cheapest(grown.skeleton, costs.log_loss, _penalties(grown, costs))[1]
    return _share_left(costs.log_loss, is_leaf, costs.log_loss[0])


def _variance(costs: NodeCosts) -> Floats:
    """Of each node's targets, unbiased. Under other losses, half the error that is worth a nat."""
    return costs.nat / 2 * costs.evidence / np.maximum(costs.evidence - 1, 0.5)


def _error_bounds(grown: Grown, costs: NodeCosts) -> Floats:
    """Each output of a row is a chance to err."""
    size, confidence = grown.config.n_outputs, grown.config.prune_confidence
    return error_bounds(costs.error, costs.weight * size, costs.evidence * size, confidence)


def _automatic_for_classes(grown: Grown, costs: NodeCosts, penalty: Floats) -> Mask:
    """Keep the splits that improve the probabilities, and those that improve the labels."""
    skeleton, noise = grown.skeleton, noise_share(grown)
    too_small = np.where(costs.evidence < constants.ROWS_IN_A_NOISY_LEAF * noise, np.inf, 0)
    for_probabilities = cheapest(skeleton, costs.log_loss + too_small, penalty)[0]
    # Where the data are all noise, any split corrects some labels by chance, so none may count.
    noise_odds = noise**2 / max(1 - noise**2, constants.ROUNDING)
    split_cost = noise_odds * penalty * costs.weight / costs.evidence
    for_labels = cheapest(skeleton, _error_bounds(grown, costs) + too_small, split_cost)[0]
    return for_probabilities | for_labels


def _pessimistic(grown: Grown, costs: NodeCosts) -> Mask:
    """Prune twice. The first result shows how noisy the data are, which sets the final cost."""
    skeleton, config = grown.skeleton, grown.config
    extra_terms = np.maximum(skeleton.n_terms - 1, 0)

    def noise(error: Floats) -> float:
        return _share_left(error, cheapest(skeleton, leaf_cost, split_cost)[1], costs.error[0])

    if config.loss.has_classes:
        leaf_cost, weight = _error_bounds(grown, costs), costs.weight * config.n_outputs
        errors_for_a_term = constants.ERRORS_FOR_AN_UNSELECTED_TERM
        if config.selects_features:
            errors_for_a_term = constants.ERRORS_FOR_A_TERM
        # Where even the largest class is rare, few rows can be turned from wrong to right.
        right, row_weight = weight - costs.error, costs.weight / costs.evidence
        term_cost = errors_for_a_term * row_weight * np.minimum(2 * right / weight, 1)
        split_cost = np.minimum(term_cost * extra_terms, costs.error / 2)
        error = np.where(right < constants.ROWS_TO_BE_RIGHT * row_weight, weight, costs.error)
        split_cost += constants.ERRORS_FOR_NOISE * noise(error) * row_weight
    else:
        # A split must save more squared error than the best of its many thresholds would by chance.
        leaf_cost, freedom = costs.error, np.log(np.maximum(costs.evidence, 1)) + extra_terms
        split_cost = _variance(costs) * (
            constants.VARIANCES_FOR_FREEDOM * freedom - math.log(config.prune_confidence)
        )
        split_cost *= constants.CLEAN_PENALTY + constants.NOISE_PENALTY * noise(costs.error)
    return cheapest(skeleton, leaf_cost, split_cost)[0]


def alphas(skeleton: Skeleton, risk: Floats) -> Floats:
    """For each node, the least `ccp_alpha` at which it has no split."""
    return collapse_alphas(skeleton.children_left, skeleton.children_right, risk)


def cost_complexity_path(tree: Skeleton, risk: Floats) -> tuple[Floats, Floats]:
    """The alphas at which the tree shrinks, from 0, and the total risk of its leaves at each."""
    steps, step_of = np.unique(alphas(tree, risk)[tree.is_split], return_inverse=True)
    saving = (risk - risk[tree.children_left] - risk[tree.children_right])[tree.is_split]
    totals = risk[~tree.is_split].sum() + np.cumsum(np.r_[0, np.bincount(step_of, saving)])
    is_shown = np.r_[True, steps > 0]
    return np.r_[0, steps][is_shown], totals[is_shown]
