"""The statistics of each node, from the training rows that reach it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import xlogy

from otree._fitting.penalty import count_classes
from otree._fitting.training_set import Labelled, TrainingSet
from otree._input.limits import MAX_NODE_VALUES, check_size
from otree._kernels.predict import add_up_sparse
from otree._loss.base import Loss
from otree._loss.losses import SquaredLoss
from otree._model.links import Link
from otree._model.schema import Encoded
from otree._model.skeleton import Skeleton, nonzeros
from otree._model.tree import FlatTree, Shrinkage
from otree._parallel.threads import ThreadPool
from otree._typing import Array, Floats, Ints

_LARGEST = float(np.finfo(np.float64).max)
_MOST_DENSE_CLASSES = 32
_MOST_DENSE_CELLS = 2**17


class Routes(NamedTuple):
    leaf: Ints  # of each row that takes part
    gap: Floats  # by node, the nearest sums of its rows below and above its threshold


def route(skeleton: Skeleton, training: TrainingSet, pool: ThreadPool) -> Routes:
    return route_rows(skeleton, training.table.raw, training.rows, pool)


def route_rows(skeleton: Skeleton, table: Encoded, all_rows: Ints, pool: ThreadPool) -> Routes:
    router, leaf = skeleton.router, np.empty(table.n_rows, np.int32)

    def route_part(rows: Ints) -> Floats:
        gap = np.tile([-_LARGEST, _LARGEST], (skeleton.node_count, 1))
        router.route(table.kernel(), rows, leaf, pool.monitor(), gap)
        return gap

    gaps = pool.map(route_part, np.array_split(all_rows, pool.n_threads))
    return Routes(leaf[all_rows], narrowest(gaps))


def narrowest(gaps: Sequence[Floats]) -> Floats:
    """Combine the gaps around the thresholds that several parts of the rows leave."""
    each = np.array(gaps)
    return np.column_stack([each[..., 0].max(0), each[..., 1].min(0)])


def class_weights(skeleton: Skeleton, training: Labelled, leaf: Ints) -> Any:
    """The weight of each class in each node. A large tree of many classes gets a CSR matrix."""
    shape, y = (skeleton.node_count, training.n_classes), training.of_rows(training.y)
    weight = training.of_rows(training.weights.weight)
    if shape[1] <= _MOST_DENSE_CLASSES or shape[0] * shape[1] <= _MOST_DENSE_CELLS:
        return _add_up_dense(skeleton, (leaf, y), weight, shape)
    return add_up_cells(skeleton, (leaf, y), weight, shape)


def _add_up_dense(
    skeleton: Skeleton, cells: tuple[Ints, Ints], weight: Floats, shape: tuple[int, int]
) -> Floats:
    counts = np.bincount(cells[0].astype(np.intp) * shape[1] + cells[1], weight, math.prod(shape))
    return skeleton.add_up(counts.astype(float, copy=False).reshape(shape))  # no rows give integers


def add_up_cells(
    skeleton: Skeleton, cells: tuple[Ints, Ints], weight: Floats, shape: tuple[int, int]
) -> Any:
    """A CSR matrix of nodes by classes, from the leaf and the class of each weight."""
    if shape[0] * shape[1] <= _MOST_DENSE_CELLS:
        node, label, counts = nonzeros(_add_up_dense(skeleton, cells, weight, shape))
        return sp.csr_array((counts, label, node.searchsorted(np.arange(shape[0] + 1))), shape)
    own = sp.coo_array((weight, cells), shape).tocsr()
    most = int(skeleton.add_up(np.diff(own.indptr).astype(float)).clip(0, shape[1]).sum())
    advice = "Set max_depth or min_samples_leaf, or merge classes."
    check_size("class counts in the tree's nodes", most, MAX_NODE_VALUES, advice)
    entries = own.indptr.astype(np.int64), own.indices.astype(np.int32), own.data
    children = skeleton.children_left, skeleton.children_right
    return sp.csr_array(add_up_sparse(*children, *entries, most)[::-1], shape)


def class_costs(tree: FlatTree, evidence: Floats) -> tuple[Floats, Floats]:
    """Each node's log loss and effective number of classes, given the evidence of each class.

    The tree holds the classes' weights, from which class weights are first taken out.
    """
    node, label, weight = nonzeros(tree.compact_value)
    at_root = np.bincount(label[node == 0], weight[node == 0], len(evidence))
    counts = weight * (evidence[label] / at_root[label])
    parts = -xlogy(counts, counts / np.bincount(node, counts)[node])
    loss = np.bincount(node, parts, tree.node_count).astype(float)
    return loss, count_classes(tree, tree.evidence, node, counts)


def moments(skeleton: Skeleton, training: Labelled, leaf: Ints) -> tuple[Floats, Floats, Floats]:
    """The weight, the mean target and the sum of squares around it in each node."""
    n, y, w = (
        skeleton.node_count,
        training.of_rows(training.y),
        training.of_rows(training.weights.weight),
    )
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


def _described(
    skeleton: Skeleton, training: Labelled, loss: Loss, leaf: Ints, pool: ThreadPool
) -> tuple[Floats, Floats]:
    """Each node's prediction and error, by any criterion for numbers. Nodes are in preorder."""
    sizes = np.bincount(leaf, minlength=skeleton.node_count)
    start = (np.cumsum(sizes) - sizes).astype(np.int32)
    end = start + skeleton.add_up(sizes.astype(float)).astype(np.int32)
    rows = training.rows[np.argsort(leaf, kind="stable")]
    described = loss.criterion().describe_slices(
        training.targets(), rows, start, end, pool.monitor()
    )
    return described[0], described[1]


def above_zero(
    skeleton: Skeleton, mean: Floats, weight: Floats, training: Labelled, loss: Loss
) -> Floats:
    if loss.link is not Link.LOG or mean.all():
        return mean
    return with_half_events(skeleton, mean, weight, training.weights.evidence[training.y > 0].sum())


def with_half_events(skeleton: Skeleton, mean: Floats, weight: Floats, n_events: float) -> Floats:
    """Under a log link, a node that saw only zeros gets half an event at its parent's rate."""
    if not n_events:  # a resample may miss them all
        return mean + np.finfo(float).tiny
    half, above = mean[0] * weight[0] / n_events / 2, mean[skeleton.parent]
    return np.where(mean > 0, mean, above * (half / (half + weight * above)))


def with_statistics(
    skeleton: Skeleton, training: Labelled, loss: Loss, routes: Routes, pool: ThreadPool
) -> FlatTree:
    """A tree of constant leaves, not yet shrunk. Every node must be reached by some row."""
    leaf, n = routes.leaf, skeleton.node_count
    if loss.has_classes:
        value = class_weights(skeleton, training, leaf)
        weight = value.sum(axis=1)
        node, _, counts = nonzeros(value)
        impurity: Array = np.bincount(node, loss.class_impurity(counts / weight[node]), n)
        shares = Shrinkage.none(*value.shape)
        return with_sizes(skeleton, training, routes, weight, value, impurity, shares)
    if isinstance(loss, SquaredLoss):  # this takes one pass, where the others take one a level
        weight, mean, error = moments(skeleton, training, leaf)
    else:
        weight = skeleton.add_up(np.bincount(leaf, training.of_rows(training.weights.weight), n))
        mean, error = _described(skeleton, training, loss, leaf, pool)
        mean = above_zero(skeleton, mean, weight, training, loss)
    value = mean[:, None]
    return with_sizes(skeleton, training, routes, weight, value, error / weight, value)


def with_sizes(
    skeleton: Skeleton,
    training: Labelled,
    routes: Routes,
    weight: Floats,
    value: Any,
    impurity: Floats,
    constant: Floats | Shrinkage,
) -> FlatTree:
    """Add to what the targets show the statistics that do not depend on them."""
    (leaf, gap), weights = routes, training.weights

    def by_node(of_row: Floats) -> Floats:
        return skeleton.add_up(np.bincount(leaf, training.of_rows(of_row), skeleton.node_count))

    count, given = by_node(weights.n_rows), weights.sample_weight
    total = evidence = weight.copy() if weights.given is None else by_node(given)
    if not np.array_equal(given, weights.evidence):  # Kish's size
        squares = given * (given / np.where(given > 0, weights.evidence, 1))
        evidence = total * (total / by_node(squares).clip(np.finfo(float).tiny))
    with np.errstate(over="ignore"):
        margin = np.minimum(skeleton.threshold - gap[:, 0], gap[:, 1] - skeleton.threshold)
    return FlatTree.of(
        skeleton,
        compact_value=value,
        impurity=impurity,
        weighted_n_node_samples=weight,
        n_node_samples=count,
        sample_weight=total,
        evidence=evidence.copy(),
        margin=np.where(skeleton.is_split, margin.clip(0, _LARGEST), 0.0),
        compact_constant=constant,
    )
