"""A tree of constant leaves, grown on rows that are in memory."""

import numpy as np

from otree._fitting.config import FitConfig
from otree._fitting.contrasts import Moments
from otree._fitting.growing import Built, grow
from otree._fitting.grown import Grown, NodeCosts
from otree._fitting.holdout import add_along_paths
from otree._fitting.monotone import constrain_leaves
from otree._fitting.node_statistics import (
    Routes,
    above_zero,
    class_costs,
    class_weights,
    route,
    with_statistics,
)
from otree._fitting.penalty import stopping_early
from otree._fitting.refining import refine
from otree._fitting.shrinkage import for_held_out_rows
from otree._fitting.thresholds import with_short_thresholds
from otree._fitting.training_set import TrainingSet
from otree._kernels.predict import shrink_shares
from otree._model.skeleton import Skeleton, nonzeros
from otree._model.tree import FlatTree
from otree._parallel.threads import ThreadPool
from otree._typing import Floats, Ints, Mask


class ConstantTree(Grown):
    """It is grown on `part`, and finished on all of `training`."""

    costs: NodeCosts

    def __init__(
        self,
        training: TrainingSet,
        config: FitConfig,
        seed: int,
        pool: ThreadPool,
        part: TrainingSet,
    ) -> None:
        self.training, self.config, self.seed, self.pool = training, config, seed, pool
        self.part = part
        pool.expect(len(part.rows))
        self.built = self._build()
        self.skeleton, self.costs = self.built.skeleton, self.built.costs

    def _build(self) -> Built:
        evidence = self.part.of_rows(self.part.weights.evidence).sum()
        return grow(self.part, stopping_early(self.config, evidence), self.seed, self.pool)

    def _routes(self, skeleton: Skeleton, nodes: Ints | None) -> Routes:
        if nodes is None or len(self.part.rows) < len(self.training.rows):
            return route(skeleton, self.training, self.pool)
        return self.built.routes(skeleton, nodes)

    def finish(self, skeleton: Skeleton, nodes: Ints | None) -> FlatTree:
        routes = self._routes(skeleton, nodes)
        skeleton = with_short_thresholds(skeleton, routes.gap, self.config)
        return self._with_statistics(skeleton, self.training, routes)

    def _with_statistics(self, skeleton: Skeleton, rows: TrainingSet, routes: Routes) -> FlatTree:
        return with_statistics(skeleton, rows, self.config.loss, routes, self.pool)

    def class_costs(self, tree: FlatTree) -> tuple[Floats, Floats]:
        training = self.training
        evidence = np.bincount(training.y, training.weights.evidence, training.n_classes)
        return class_costs(tree, evidence.astype(float))

    def moments(self, skeleton: Skeleton, nodes: Ints | None) -> list[Moments]:
        leaf = self._routes(skeleton, nodes).leaf
        return [Moments.of(skeleton, each, leaf) for each in self.training.each_output()]

    def training_risk(self) -> Floats:
        costs = self.costs
        if self.config.prune_metric == "log_loss":
            return costs.log_loss / float(costs.evidence[0])
        return costs.error / float(costs.weight[0])

    def held_out_loss(self, is_held_out: Mask) -> Floats:
        held_out, loss, skeleton = self.training.only(is_held_out), self.config.loss, self.skeleton
        if self.config.prune_metric == "log_loss":
            return self._held_out_log_loss(held_out)
        predicted = above_zero(skeleton, self.built.prediction, self.costs.weight, self.part, loss)
        return add_along_paths(
            skeleton, held_out, lambda rows, nodes: held_out.errors(loss, rows, predicted[nodes])
        )

    def _held_out_log_loss(self, held_out: TrainingSet) -> Floats:
        skeleton, evidence = self.skeleton, self.costs.evidence
        seen, unseen = (
            class_weights(skeleton, rows, route(skeleton, rows, self.pool).leaf)
            for rows in (self.part, held_out)
        )
        even = np.full(seen.shape[1], 1 / seen.shape[1])
        shrinkage = for_held_out_rows(evidence, even)

        def losses_of(parent: Ints, counts: Floats, nodes: Ints) -> Floats:
            probability = shrink_shares(parent, counts, evidence[nodes], shrinkage.take(nodes))
            node, label, weight = nonzeros(unseen[nodes])
            losses = self.config.loss.deviance(0 * label, probability[node, label, None])
            return np.bincount(node, weight * losses, len(nodes)).astype(float)

        nodes = np.arange(skeleton.node_count)
        return np.concatenate(list(skeleton.from_the_root(seen, nodes, losses_of)))

    def refine(self, tree: FlatTree) -> FlatTree:
        config, common = self.config, (self.training, self.config, self.seed, self.pool)
        if not config.sign.any():
            return refine(tree, *common, lambda skeleton: self.finish(skeleton, None))
        # The splits are fitted to the leaves as the constraints will leave them.
        tree = refine(
            constrain_leaves(tree, config),
            *common,
            lambda skeleton: constrain_leaves(self.finish(skeleton, None), config),
        )
        return self.finish(tree, None)
