"""A tree's node statistics, from the totals of all the rows of a Dask table."""

import heapq
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from otree._fitting.config import FitConfig
from otree._fitting.contrasts import Moments
from otree._fitting.grown import Grown, NodeCosts
from otree._fitting.node_statistics import (
    Routes,
    class_costs,
    class_weights,
    moments,
    with_half_events,
    with_sizes,
    with_statistics,
)
from otree._fitting.partitioned.source import Source, Spread, Totals, between
from otree._fitting.training_set import Labelled
from otree._input.weights import Weights
from otree._model.links import Link
from otree._model.skeleton import Skeleton, nonzeros
from otree._model.tree import FlatTree
from otree._parallel.threads import ThreadPool
from otree._typing import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Counted:
    """A skeleton with the totals of all the rows."""

    source: Source
    class_factors: Floats | None
    skeleton: Skeleton
    totals: Totals

    @property
    def cells(self) -> Labelled:
        """Each cell as one heavy row, which is all that the statistics of classes need."""
        totals, label = self.totals, self.totals.cell % self.source.width
        weights = Weights(totals.weight, totals.evidence, totals.n_counted)
        if self.class_factors is not None:
            weights = weights.times(self.class_factors[label])
        return Labelled(label, len(self.source.survey.classes), weights)

    def by_node(self, of_cell: Floats) -> Floats:
        """For a numeric target, whose cells are its leaves."""
        return np.bincount(self.totals.cell, of_cell, self.skeleton.node_count).astype(float)

    @cached_property
    def spread(self) -> Spread:
        """Of a numeric target, by node."""
        assert self.totals.spread is not None
        skeleton, (mean, squares, error) = self.skeleton, map(self.by_node, self.totals.spread)
        weight = skeleton.add_up(self.by_node(self.totals.weight))
        mean = np.where(skeleton.is_split, skeleton.add_up(mean * weight) / weight, mean)
        parent = skeleton.parent[1:]
        added = between(self.source.loss, weight[1:], mean[1:], mean[parent])
        sums = (
            skeleton.add_up(own + np.bincount(parent, more, len(own)))
            for own, more in zip((squares, error), added, strict=True)
        )
        return Spread(mean, *sums)

    def tree(self) -> FlatTree:
        skeleton, totals, loss, cells = self.skeleton, self.totals, self.source.loss, self.cells
        kish = totals.weight * (totals.weight / totals.dispersion)
        cells = replace(cells, weights=replace(cells.weights, evidence=kish))
        routes = Routes(cells.of_rows(totals.cell // self.source.width), totals.gap)
        if loss.has_classes:
            return with_statistics(skeleton, cells, loss, routes, ThreadPool())
        mean, _, error = self.spread
        weight = skeleton.add_up(self.by_node(totals.weight))
        if loss.link is Link.LOG:
            mean = with_half_events(skeleton, mean, weight, totals.n_events.sum())
        value = mean[:, None]
        return with_sizes(skeleton, cells, routes, weight, value, error / weight, value)


def within_leaf_limit(tree: FlatTree, n_leaves: int) -> Mask:
    """The splits that growing best first would make. A limit of 0 is none."""
    if not n_leaves:
        return tree.is_split
    left, right, is_made = tree.children_left, tree.children_right, np.zeros(tree.node_count, bool)
    rise, waiting = tree.risk[left] + tree.risk[right] - tree.risk, [(0.0, 0)]
    for _ in range(min(n_leaves - 1, tree.node_count // 2)):
        is_made[node := heapq.heappop(waiting)[1]] = True
        for child in (left.item(node), right.item(node)):
            if tree.is_split[child]:
                heapq.heappush(waiting, (rise.item(child), child))
    return is_made


class PartitionedTree(Grown):
    """Every subtree is read off the statistics of the whole tree, with no further pass."""

    def __init__(self, counted: Counted, config: FitConfig, is_inherited: Mask) -> None:
        self.config, self._counted = config, counted
        self.skeleton = self._whole = tree = counted.tree()
        weight, zeros, loss = tree.weighted_n_node_samples, 0 * tree.evidence, config.loss
        leaf, cells = counted.totals.cell // counted.source.width, counted.cells
        evidence = tree.add_up(np.bincount(leaf, cells.weights.evidence, tree.node_count))
        if loss.has_classes:
            node, _, counts = nonzeros(tree.compact_value)
            largest = np.maximum.reduceat(counts, node.searchsorted(np.arange(tree.node_count)))
            cells = replace(cells, weights=Weights(*[cells.weights.evidence] * 3))
            counts = class_weights(tree, cells, leaf)
            by_evidence = replace(tree, compact_value=counts, evidence=evidence)
            losses = weight - largest, zeros, *self.class_costs(by_evidence)
        else:
            mean, squares, error = counted.spread
            variance = mean.clip(np.finfo(float).tiny) ** loss.power * loss.loss_per_impurity
            losses = error, squares / variance / evidence, zeros, zeros
        self.costs = NodeCosts(weight, evidence, *losses, is_inherited)

    def finish(self, skeleton: Skeleton, nodes: Ints | None) -> FlatTree:
        keeps_split = np.zeros(self.skeleton.node_count, bool)
        keeps_split[nodes] = skeleton.is_split
        return self._whole.pruned(keeps_split)

    def allowed_splits(self) -> Mask:
        """A split that was found on a sample may break a limit on all the rows, though seldom."""
        tree, options = self._whole, self.config.options
        is_large = tree.n_node_samples >= options["min_count_leaf"]
        is_large &= tree.weighted_n_node_samples >= options["min_weight_leaf"]
        fits: Mask = tree.n_node_samples >= options["min_count_split"]
        fits &= is_large[tree.children_left] & is_large[tree.children_right]
        return fits & within_leaf_limit(tree, options["max_leaf_nodes"])

    def class_costs(self, tree: FlatTree) -> tuple[Floats, Floats]:
        cells = self._counted.cells
        evidence = np.bincount(cells.y, cells.weights.evidence, cells.n_classes)
        return class_costs(tree, evidence.astype(float))

    def moments(self, skeleton: Skeleton, nodes: Ints | None) -> list[Moments]:
        whole, counted, totals = self._whole, self._counted, self._counted.totals
        assert totals.heavy_spread is not None
        cells = Labelled(totals.heavy_spread.mean, 0, Weights(*[totals.squared_weight] * 3))
        weight, mean, squares = moments(whole, cells, totals.cell)
        squares += whole.add_up(counted.by_node(totals.heavy_spread.squares))
        by_node = whole.weighted_n_node_samples, *counted.spread[:2], weight, mean, squares
        return [Moments(*(each[nodes] for each in by_node))]
