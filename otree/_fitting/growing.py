"""The full tree, grown on one thread or several."""

import queue
from typing import NamedTuple

import numpy as np

from otree._fitting.config import FitConfig
from otree._fitting.grown import NodeCosts
from otree._fitting.node_statistics import Routes
from otree._fitting.training_set import TrainingSet
from otree._kernels.common import LEAF, Monitor
from otree._kernels.growing import TERM, Builder, leaves_of_runs
from otree._model.skeleton import Skeleton, ranges
from otree._parallel.threads import ThreadPool
from otree._parallel.turns import out_of_turn
from otree._typing import Array, Floats, Ints

_ROWS_FOR_THREADS = 2000  # a smaller tree is grown before threads could start
_SUBTREES_FOR_A_THREAD = 8
_ROWS_FOR_A_TASK = 5000  # a smaller node is split sooner than it is handed to a thread


class Built(NamedTuple):
    """What the builder leaves. Its nodes are numbered as the threads made them."""

    skeleton: Skeleton
    costs: NodeCosts
    prediction: Floats  # of each node as a leaf; a class is given by its index
    gap: Floats  # by node, the nearest sums of its rows below and above the threshold
    first_row: Ints  # where each node's rows begin in `rows`
    rows: Ints

    @staticmethod
    def leaf(training: TrainingSet) -> "Built":
        """For a target that has nothing to learn."""
        zero, weights = np.zeros(1), training.weights
        weight, evidence = (x.sum(keepdims=True) for x in (weights.weight, weights.evidence))
        costs = NodeCosts(weight, evidence, zero, zero, zero, zero, zero > 0)
        return Built(
            Skeleton.leaf(), costs, zero, np.zeros((1, 2)), np.zeros(1, int), training.rows
        )

    def in_preorder(self) -> "Built":
        skeleton, old = self.skeleton.subtree(self.skeleton.is_split)
        by_node = self.costs.take(old), self.prediction[old], self.gap[old], self.first_row[old]
        return Built(skeleton, *by_node, self.rows)

    def routes(self, subtree: Skeleton, nodes: Ints) -> Routes:
        """What `route` would give for a subtree, read off the partition that growing left."""
        leaves = np.flatnonzero(~subtree.is_split).astype(np.int32)  # in preorder, as the rows are
        first = self.first_row[nodes[leaves]].astype(np.int32, copy=False)
        return Routes(leaves_of_runs(self.rows, first, leaves), self.gap[nodes])


class _Task(NamedTuple):
    """A node that another call is to grow."""

    stub: Array  # a view of it
    inherited: Array  # the terms of the last sum that an ancestor fitted
    moments: Array | None  # from the cache


class _Subtree(NamedTuple):
    """A part of the tree that one call grew, with its own numbers for nodes and terms."""

    stub: Array  # a view of the one node, in the subtree above, that this one replaces
    nodes: Array
    terms: Array


def root_stub(seed: int) -> dict[str, int]:
    """What `Builder.grow` needs to know of a node that has no parent."""
    return {"depth": 0, "parent_order": -1, "seed": seed, "clear_rows": 0}


def grow(training: TrainingSet, config: FitConfig, seed: int, pool: ThreadPool) -> Built:
    """Grow the whole tree.

    The largest nodes share their blocks of rows among the threads. Below them each node is a task
    for one thread, and further down each whole subtree is.
    """
    rows, targets = training.by_class(training.rows), training.targets()

    def new_builder(capacity: int, monitor: Monitor) -> Builder:
        return Builder(config.context(training, capacity, monitor), targets, config.make_direction)

    is_shared = pool.n_threads > 1 and len(rows) >= _ROWS_FOR_THREADS
    share = len(rows) // pool.n_threads if is_shared else 0
    root = root_stub(seed)
    first = new_builder(len(rows), monitor := pool.monitor(spread_blocks=True))
    with out_of_turn():
        nodes, terms, cached = first.grow(rows, root, np.empty(0, TERM), None, share * 3 // 2)

    stubs = _stubs(nodes, terms, cached) if is_shared else []
    capacity = max((_size(stub) for stub, *_ in stubs), default=0)
    most_in_a_subtree = max(share // _SUBTREES_FOR_A_THREAD, _ROWS_FOR_A_TASK)
    idle: queue.SimpleQueue[Builder] = queue.SimpleQueue()
    monitor.leave_pool()  # so that a thread of the pool can go on with the warm buffers
    idle.put(first)
    subtrees: list[_Subtree] = []

    def grow_subtree(task: _Task) -> list[_Task]:
        try:
            builder = idle.get_nowait()
        except queue.Empty:
            builder = new_builder(capacity, pool.monitor())
        stub, inherited, moments = task
        start, size = int(stub["start"][0]), _size(stub)
        defer_below = size if size > most_in_a_subtree else 0
        nodes, terms, cached = builder.grow(
            rows[start : start + size], stub[0], inherited, moments, defer_below
        )
        idle.put(builder)
        nodes["start"] += start
        nodes["end"] += start
        subtrees.append(_Subtree(stub, nodes, terms))
        return _stubs(nodes, terms, cached)

    if stubs:
        pool.unfold(grow_subtree, stubs)
        nodes, terms = _graft(nodes, terms, subtrees)

    order, start = ranges(nodes["first_term"], nodes["n_terms"])
    skeleton = Skeleton(
        nodes["left"].copy(),
        nodes["right"].copy(),
        nodes["threshold"].copy(),
        start,
        terms["feature"][order].astype(np.int32),
        terms["weight"][order],
        terms["mean"][order],
        terms["spread"][order],
    )
    costs = NodeCosts(
        nodes["weight"],
        nodes["evidence"],
        nodes["error"],
        nodes["nat"],
        nodes["log_loss"].clip(0),
        nodes["n_classes"],
        nodes["is_inherited"] > 0,
    )
    gap = np.column_stack([nodes["below"], nodes["above"]])
    return Built(skeleton, costs, nodes["prediction"], gap, nodes["start"], rows)


def _size(stub: Array) -> int:
    return int(stub["end"][0] - stub["start"][0])


def _stubs(nodes: Array, terms: Array, cached: dict[int, Array]) -> list[_Task]:
    """The nodes that are still to be grown, largest first."""
    stubs = []
    for node in np.flatnonzero(nodes["is_deferred"]).tolist():
        inherited = terms[nodes["first_inherited"][node] :][: nodes["n_inherited"][node]]
        stubs.append(_Task(nodes[node : node + 1], inherited, cached.get(node)))
    return sorted(stubs, key=lambda task: -_size(task.stub))


def _graft(nodes: Array, terms: Array, subtrees: list[_Subtree]) -> tuple[Array, Array]:
    """Put each subtree's root in place of its stub, and append the rest, parents first."""
    all_nodes, all_terms, n_nodes, n_terms = [nodes], [terms], len(nodes), len(terms)
    for stub, new_nodes, new_terms in sorted(
        subtrees, key=lambda subtree: (subtree.stub["start"][0], -_size(subtree.stub))
    ):
        for side in ("left", "right"):
            new_nodes[side][new_nodes[side] != LEAF] += n_nodes - 1
        new_nodes["first_term"] += n_terms
        stub[0] = new_nodes[0]
        all_nodes.append(new_nodes[1:])
        all_terms.append(new_terms)
        n_nodes, n_terms = n_nodes + len(new_nodes) - 1, n_terms + len(new_terms)
    return _join(all_nodes), _join(all_terms)


def _join(parts: list[Array]) -> Array:
    """NumPy copies records field by field, and bytes many times faster."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)
