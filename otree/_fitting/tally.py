"""The statistics of each node, from the training rows that reach it."""

import numpy as np
from scipy.special import entr

from otree._fitting.problem import Problem
from otree._flat_tree import FlatTree, Skeleton
from otree._input.limits import MAX_NODE_VALUES, check_size
from otree._threads import Crew
from otree._typing import Array, Floats, Ints


def route(skeleton: Skeleton, problem: Problem, crew: Crew) -> tuple[Ints, Floats]:
    """The leaf of each of the problem's rows, and each node's margin."""
    table, router = problem.table.raw.kernel(), skeleton.router
    leaf = np.empty(problem.table.raw.n_rows, np.int32)

    def route_part(rows: Ints) -> Floats:
        margin = np.full(skeleton.node_count, np.finfo(np.float64).max)
        router.route(table, rows, leaf, crew.pace(), margin)
        return margin

    margins = crew.map(route_part, np.array_split(problem.rows, crew.n_threads))
    return leaf[problem.rows], np.where(skeleton.is_split, np.min(margins, axis=0), 0.0)


def class_weights(skeleton: Skeleton, problem: Problem, leaf: Ints) -> Floats:
    """The weight of each class in each node."""
    size = skeleton.node_count * problem.n_classes
    advice = "Set max_leaf_nodes or min_samples_leaf, or merge classes."
    check_size("class counts (nodes times classes)", size, MAX_NODE_VALUES, advice)
    cell = leaf.astype(np.intp) * problem.n_classes + problem.y[problem.rows]
    counts = np.bincount(cell, problem.weights.weight[problem.rows], size)
    return skeleton.add_up(counts.reshape(-1, problem.n_classes))


def moments(skeleton: Skeleton, problem: Problem, leaf: Ints) -> tuple[Floats, Floats, Floats]:
    """The weight, the mean target and the sum of squares around it in each node."""
    n, y, w = skeleton.node_count, problem.y[problem.rows], problem.weights.weight[problem.rows]
    weight = skeleton.add_up(np.bincount(leaf, w, n))
    divisor = np.where(weight > 0, weight, 1)
    # Measured from one of a leaf's own rows, the mean of equal values is exact.
    origin = np.zeros(n)
    origin[leaf] = y
    mean = origin + np.bincount(leaf, w * (y - origin[leaf]), n) / divisor
    squares = np.bincount(leaf, w * (y - mean[leaf]) ** 2, n)
    splits = np.flatnonzero(skeleton.is_split)
    mean[splits] = (skeleton.add_up(mean * weight) / divisor)[splits]
    left, right = skeleton.children_left[splits], skeleton.children_right[splits]
    squares[splits] = (
        weight[left] / divisor[splits] * weight[right] * (mean[left] - mean[right]) ** 2
    )
    return weight, mean, skeleton.add_up(squares)


def tally(
    skeleton: Skeleton, problem: Problem, criterion: str, leaf: Ints, margin: Floats
) -> FlatTree:
    """`leaf` and `margin` are as from `route`. Every node must be reached by some row."""
    if problem.n_classes:
        value = class_weights(skeleton, problem, leaf)
        weight = value.sum(axis=1)
        node, label = np.nonzero(value)
        share = value[node, label] / weight[node]
        parts = share * (1 - share) if criterion == "gini" else entr(share) / np.log(2)
        impurity: Array = np.bincount(node, parts, skeleton.node_count)
    else:
        weight, mean, squares = moments(skeleton, problem, leaf)
        value, impurity = mean[:, None], squares / weight

    def by_node(of_row: Floats) -> Floats:
        return skeleton.add_up(np.bincount(leaf, of_row[problem.rows], skeleton.node_count))

    return FlatTree.of(
        skeleton,
        value=value,
        impurity=impurity,
        weighted_n_node_samples=weight,
        n_node_samples=by_node(problem.weights.count),
        evidence=by_node(problem.weights.evidence),
        margin=margin,
    )
