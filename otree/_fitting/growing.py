"""The full tree, grown on one thread or several."""

import queue
from typing import NamedTuple

import numpy as np

from otree._fitting.leaves import constant_models
from otree._fitting.problem import Problem
from otree._fitting.recipe import Recipe
from otree._flat_tree import LEAF, LinearLeaves, Skeleton, ranges
from otree._kernels.builder import Builder
from otree._threads import Crew
from otree._typing import Array, Floats, Ints

_ROWS_FOR_THREADS = 2000  # a smaller tree is grown before threads could start
_SUBTREES_FOR_A_THREAD = 4


class Grown(NamedTuple):
    skeleton: Skeleton
    weight: Floats  # by node
    evidence: Floats
    error: Floats  # were the node a leaf: the weight of its errors, or their sum of squares
    models: LinearLeaves  # what it would predict
    margin: Floats
    first_row: Ints  # where its rows begin in `rows`
    rows: Ints

    def routes(self, subtree: Skeleton, old_number: Ints) -> tuple[Ints, Floats]:
        """What `route` would give for a subtree, read off the partition that growing left."""
        leaves = np.flatnonzero(~subtree.is_split).astype(np.int32)  # in preorder, as the rows are
        sizes = np.diff(self.first_row[old_number[leaves]], append=len(self.rows))
        leaf = np.full(self.rows.max() + 1, LEAF, np.int32)
        leaf[self.rows] = np.repeat(leaves, sizes)
        return leaf[leaf != LEAF], np.where(subtree.is_split, self.margin[old_number], 0.0)


def grow(problem: Problem, recipe: Recipe, seed: int, crew: Crew) -> Grown:
    """Large nodes share their row blocks among the threads, and each subtree below gets one."""
    rows, targets = problem.rows_by_class(), problem.targets()

    def new_builder(capacity: int, spread_blocks: bool) -> Builder:
        pace = crew.pace(spread_blocks=spread_blocks)
        workspace = recipe.workspace(problem, targets, capacity, pace)
        return Builder(workspace, recipe.direction(workspace))

    is_shared = crew.n_threads > 1 and len(rows) >= _ROWS_FOR_THREADS
    cutoff = len(rows) // (_SUBTREES_FOR_A_THREAD * crew.n_threads) if is_shared else 0
    root = {"depth": 0, "parent_order": -1, "seed": seed}
    nodes, terms, pages = new_builder(len(rows), True).grow(rows, root, None, cutoff)

    idle: queue.SimpleQueue[Builder] = queue.SimpleQueue()

    def grow_subtree(node: int) -> tuple[Array, Array]:
        try:
            builder = idle.get_nowait()
        except queue.Empty:
            builder = new_builder(cutoff, False)
        stub = nodes[node]
        subtree = builder.grow(rows[stub["start"] : stub["end"]], stub, pages.pop(node, None))[:2]
        idle.put(builder)
        return subtree

    stubs = np.flatnonzero(nodes["is_deferred"])
    if len(stubs):
        stubs = stubs[np.argsort(nodes["start"][stubs] - nodes["end"][stubs])]  # largest first
        nodes, terms = _graft(nodes, terms, stubs, crew.map(grow_subtree, stubs))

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
    statistics = nodes["weight"], nodes["evidence"], nodes["error"]
    models = constant_models(nodes["prediction"])
    return Grown(skeleton, *statistics, models, nodes["margin"], nodes["start"], rows)


def _graft(
    nodes: Array, terms: Array, stubs: Array, subtrees: list[tuple[Array, Array]]
) -> tuple[Array, Array]:
    """Put each subtree's root in place of its stub, and append the rest."""
    all_nodes, all_terms, n_nodes, n_terms = [nodes], [terms], len(nodes), len(terms)
    for stub, (new_nodes, new_terms) in zip(stubs, subtrees, strict=True):
        for side in ("left", "right"):
            new_nodes[side][new_nodes[side] != LEAF] += n_nodes - 1
        new_nodes["first_term"] += n_terms
        new_nodes["start"] += nodes["start"][stub]
        nodes[stub] = new_nodes[0]
        all_nodes.append(new_nodes[1:])
        all_terms.append(new_terms)
        n_nodes, n_terms = n_nodes + len(new_nodes) - 1, n_terms + len(new_terms)
    return np.concatenate(all_nodes), np.concatenate(all_terms)
