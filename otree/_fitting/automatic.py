"""`prune="auto"`: a split must gain more than chance would, and is trusted by how much more.

Gains are in nats of log likelihood: of the classes, or of normal errors with the node's variance.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import xlogy

import otree._constants as constants
from otree._fitting.config import FitConfig
from otree._fitting.criteria import Loss
from otree._fitting.growing import Grown
from otree._fitting.node_statistics import moments, route
from otree._fitting.pruning import cheapest, expected_errors
from otree._fitting.training_set import TrainingSet
from otree._kernels.common import IDENTITY, LOG
from otree._kernels.growing.prune import error_bounds
from otree._kernels.predict.smoothing import shrink_means
from otree._model.tree import FlatTree, Skeleton, nonzeros
from otree._parallel.threads import ThreadPool
from otree._typing import Array, Floats, Ints, Mask


def chance(evidence: float, config: FitConfig) -> float:
    """The nats that one cut could gain by chance, in a tree on so many rows.

    A tree tries about as many cuts as it has rows, and the best of so many gains their logarithm.
    """
    doubt = math.log(constants.USUAL_CONFIDENCE / config.prune_confidence)
    return max(constants.NATS_FOR_LOG_ROWS * math.log(max(evidence, 1)) + doubt, 0)


def _for_width(config: FitConfig) -> tuple[float, float]:
    """The best of very many columns gains more by chance, and so does each further pick among them.

    Returns what a split pays for that, and the whole charge for a further term.
    """
    for_width = math.log(max(config.options["max_features"] / constants.FREE_FEATURES, 1))
    for_a_pick = constants.NATS_FOR_A_PICK * for_width if config.selects_features else 0
    return for_width, constants.NATS_FOR_A_TERM + for_a_pick


def stopping_early(config: FitConfig, evidence: float) -> FitConfig:
    """With the options by which growth ends where pruning would keep nothing more."""
    options = {"chance": chance(evidence, config), "term_nats": _for_width(config)[1]}
    return replace(config, options=config.options | options | {"root_evidence": evidence})


def charges(
    skeleton: Skeleton, evidence: Floats, n_classes: Array, is_inherited: Mask, config: FitConfig
) -> Floats:
    """The nats that each split could gain by chance."""
    charge, (for_width, for_a_term) = chance(evidence[0], config), _for_width(config)
    for_terms = for_a_term * np.maximum(skeleton.n_terms - 1, 0)
    fresh = charge + for_width + np.minimum(for_terms, constants.MOST_NATS_FOR_A_ROW * evidence)
    for_classes: Floats = constants.NATS_FOR_A_CLASS * np.maximum(n_classes - 2, 0)
    return np.where(is_inherited, constants.INHERITED_CHARGE * charge, fresh) + for_classes


def class_chances(skeleton: Skeleton, total: Floats, node: Ints, count: Floats) -> Floats:
    """How many classes could gain by chance at each split, if `node[i]` has `count[i]` rows of one.

    A class counts for less if the smaller child is unlikely to get it. The root of the expected
    number of rows bounds the mean gain of such a Poisson count.
    """
    share = np.minimum(total[skeleton.children_left], total[skeleton.children_right]) / total
    chances = np.sqrt((share[node] * count / constants.ROWS_OF_A_FULL_CLASS).clip(0, 1))
    return np.bincount(node, chances, skeleton.node_count).astype(float)


def noise(grown: Grown, charge: Floats) -> float:
    """The share of the root's log loss that the splits which pay their charge leave."""
    is_leaf = cheapest(grown.skeleton, grown.log_loss, charge)[1]
    left = math.fsum(grown.log_loss[is_leaf])  # exact, as the order of nodes depends on the threads
    return left / float(grown.log_loss[0]) if grown.log_loss[0] else 0


def prune_classes(
    grown: Grown, charge: Floats, noise: float, config: FitConfig, n_outputs: int = 1
) -> Mask:
    """Keep the splits that improve the probabilities, and those that improve the labels."""
    is_tiny = grown.evidence < constants.ROWS_IN_A_NOISY_LEAF * noise
    barred = np.where(is_tiny, np.inf, 0)
    for_probabilities = cheapest(grown.skeleton, grown.log_loss + barred, charge)[0]
    # Where the data are all noise, any split turns some errors by chance, so none may count.
    doubt = noise**2 / max(1 - noise**2, constants.ROUNDING)
    chances = grown.weight * n_outputs, grown.evidence * n_outputs
    leaf_cost = error_bounds(grown.error, *chances, config.prune_confidence)
    split_cost = doubt * charge * grown.weight / grown.evidence
    return for_probabilities | cheapest(grown.skeleton, leaf_cost + barred, split_cost)[0]


def prune_values(grown: Grown, charge: Floats) -> Mask:
    leaf_cost, variance = expected_errors(grown)
    return cheapest(grown.skeleton, leaf_cost, 2 * variance * charge)[0]


def judge_classes(tree: FlatTree, evidence: Floats) -> tuple[Floats, Floats]:
    """Each node's log loss and `class_chances`, by the classes' evidence, not their weights."""
    node, label, weight = nonzeros(tree.kept_value)
    at_root = np.bincount(label[node == 0], weight[node == 0], len(evidence))
    counts = weight * (evidence[label] / at_root[label])
    parts = -xlogy(counts, counts / np.bincount(node, counts)[node])
    loss = np.bincount(node, parts, tree.node_count).astype(float)
    return loss, class_chances(tree, tree.evidence, node, counts)


def shrink_classes(
    tree: FlatTree, evidence: Floats, is_inherited: Mask, noise: float, config: FitConfig
) -> FlatTree:
    """`evidence` is that of each class."""
    loss, n_classes = judge_classes(tree, evidence)
    charge = charges(tree, tree.evidence, n_classes, is_inherited, config)
    return lean_on_parents(tree, loss, noise * charge, config)


def lean_on_parents(tree: FlatTree, loss: Floats, chance: Floats, config: FitConfig) -> FlatTree:
    """Children lean on their parent by a few rows, and by the part of the gain that is `chance`."""
    gain = loss - loss[tree.children_left] - loss[tree.children_right]
    distrust = constants.SHRINKAGE_IN_A_FOREST if config.is_in_forest else 1
    luck = distrust * np.divide(chance, gain, out=np.ones(len(gain)), where=gain > chance)
    lent = (
        np.minimum(constants.SHRINKAGE_ROWS, tree.evidence / 2) + tree.evidence * luck[tree.parent]
    )
    shrinkage = lent / (lent + tree.evidence)
    shrinkage[0] = 0
    return replace(tree, shrinkage=shrinkage)


def shrink_values(tree: FlatTree, training: TrainingSet, loss: Loss, pool: ThreadPool) -> FlatTree:
    if loss.link != LOG:
        return shrink_by_variance(tree, loss, tree.impurity)
    weight, _, squares = moments(tree, training, route(tree, training, pool)[0])
    return shrink_by_variance(tree, loss, squares / weight)


def shrink_by_variance(tree: FlatTree, loss: Loss, variance: Floats) -> FlatTree:
    """Each value leans on its parent's by its standard error."""
    if loss.link == LOG:  # the parent's, since a node of zeros has none and is still uncertain
        variance = variance[tree.parent]
    elif loss.link != IDENTITY:
        variance = tree.impurity**2
    variance = variance / np.maximum(tree.evidence - 1, 0.5)
    doubt = constants.STANDARD_ERRORS_OF_DOUBT * np.sqrt(variance)
    return replace(tree, kept_value=shrink_means(tree.parent, tree.value[:, 0], doubt)[:, None])
