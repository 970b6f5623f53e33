"""The statistics of each node, from the training rows that reach it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from otree._fitting.criteria import Loss
from otree._fitting.training_set import Labelled, TrainingSet
from otree._input.limits import MAX_NODE_VALUES, check_size
from otree._kernels.common import IDENTITY, LOG
from otree._kernels.predict.traversal import add_up_sparse
from otree._model.schema import Encoded
from otree._model.tree import FlatTree, Skeleton, nonzeros
from otree._parallel.threads import ThreadPool
from otree._typing import Array, Floats, Ints

_LARGEST = float(np.finfo(np.float64).max)
_MOST_DENSE_CLASSES = 32
_MOST_DENSE_CELLS = 2**17


def route(skeleton: Skeleton, training: TrainingSet, pool: ThreadPool) -> tuple[Ints, Floats]:
    """The leaf of each of the training set's rows, and the nearest sums on either side of each
    node's threshold.
    """
    return route_rows(skeleton, training.table.raw, training.rows, pool)


def route_rows(
    skeleton: Skeleton, table: Encoded, all_rows: Ints, pool: ThreadPool
) -> tuple[Ints, Floats]:
    router, leaf = skeleton.router, np.empty(table.n_rows, np.int32)

    def route_part(rows: Ints) -> Floats:
        gap = np.tile([-_LARGEST, _LARGEST], (skeleton.node_count, 1))
        router.route(table.kernel(), rows, leaf, pool.monitor(), gap)
        return gap

    gaps = pool.map(route_part, np.array_split(all_rows, pool.n_threads))
    return leaf[all_rows], narrowest(gaps)


def narrowest(gaps: Sequence[Floats]) -> Floats:
    """Of the gaps that several parts of the rows leave."""
    each = np.array(gaps)
    return np.column_stack([each[..., 0].max(0), each[..., 1].min(0)])


def class_weights(skeleton: Skeleton, training: Labelled, leaf: Ints) -> Any:
    """The weight of each class in each node. A large tree of many classes gets a CSR matrix."""
    shape, y = (skeleton.node_count, training.n_classes), training.of_rows(training.y)
    weight = training.of_rows(training.weights.weight)
    if shape[1] <= _MOST_DENSE_CLASSES or shape[0] * shape[1] <= _MOST_DENSE_CELLS:
        counts = np.bincount(leaf.astype(np.intp) * shape[1] + y, weight, shape[0] * shape[1])
        counts = counts.astype(float, copy=False)  # no rows give whole numbers
        return skeleton.add_up(counts.reshape(shape))
    own = sp.coo_array((weight, (leaf, y)), shape).tocsr()
    most = int(skeleton.add_up(np.diff(own.indptr).astype(float)).clip(0, shape[1]).sum())
    advice = "Set max_depth or min_samples_leaf, or merge classes."
    check_size("class counts in the tree's nodes", most, MAX_NODE_VALUES, advice)
    entries = own.indptr.astype(np.int64), own.indices.astype(np.int32), own.data
    children = skeleton.children_left, skeleton.children_right
    return sp.csr_array(add_up_sparse(*children, *entries, most)[::-1], shape)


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
    described = loss.kernel(0).describe_slices(training.targets(), rows, start, end, pool.monitor())
    return described[0], described[1]


def above_zero(
    skeleton: Skeleton, mean: Floats, weight: Floats, training: Labelled, loss: Loss
) -> Floats:
    if loss.link != LOG or mean.all():
        return mean
    return with_half_events(skeleton, mean, weight, training.weights.evidence[training.y > 0].sum())


def with_half_events(skeleton: Skeleton, mean: Floats, weight: Floats, n_events: float) -> Floats:
    """Under a log link, a node that saw only zeros gets half an event at its parent's rate."""
    if not n_events:  # a resample may miss them all
        return mean + np.finfo(float).tiny
    half, above = mean[0] * weight[0] / n_events / 2, mean[skeleton.parent]
    return np.where(mean > 0, mean, above * (half / (half + weight * above)))


def with_statistics(
    skeleton: Skeleton, training: Labelled, loss: Loss, leaf: Ints, gap: Floats, pool: ThreadPool
) -> FlatTree:
    """`leaf` and `gap` are as from `route`. Every node must be reached by some row."""
    if loss.class_impurity is not None:
        value = class_weights(skeleton, training, leaf)
        weight = value.sum(axis=1)
        node, _, counts = nonzeros(value)
        share = counts / weight[node]
        impurity: Array = np.bincount(node, loss.class_impurity(share), skeleton.node_count)
    elif loss.link != IDENTITY:
        weight = skeleton.add_up(
            np.bincount(leaf, training.of_rows(training.weights.weight), skeleton.node_count)
        )
        predicted, error = _described(skeleton, training, loss, leaf, pool)
        value, impurity = (
            above_zero(skeleton, predicted, weight, training, loss)[:, None],
            error / weight,
        )
    else:
        weight, mean, squares = moments(skeleton, training, leaf)
        value, impurity = mean[:, None], squares / weight
    return with_sizes(skeleton, training, leaf, gap, weight, kept_value=value, impurity=impurity)


def with_sizes(
    skeleton: Skeleton,
    training: Labelled,
    leaf: Ints,
    gap: Floats,
    weight: Floats,
    **of_targets: Any,
) -> FlatTree:
    """Add to what the targets show the statistics that do not depend on them."""

    def by_node(of_row: Floats) -> Floats:
        return skeleton.add_up(np.bincount(leaf, training.of_rows(of_row), skeleton.node_count))

    weights = training.weights
    count = by_node(weights.count)
    with np.errstate(over="ignore"):
        margin = np.minimum(skeleton.threshold - gap[:, 0], gap[:, 1] - skeleton.threshold)
    return FlatTree.of(
        skeleton,
        **of_targets,
        weighted_n_node_samples=weight,
        n_node_samples=count,
        evidence=count.copy() if weights.evidence is weights.count else by_node(weights.evidence),
        margin=np.where(skeleton.is_split, margin.clip(0, _LARGEST), 0.0),
    )
