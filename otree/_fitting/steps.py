"""The steps of a fit, in their order: grow, prune, refine, `ccp_alpha`, shrink, constrain."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from otree._fitting import automatic, holdout, pruning
from otree._fitting.config import FitConfig
from otree._fitting.growing import Grown, grow
from otree._fitting.leaves import linear_models, with_linear_leaves
from otree._fitting.monotone import constrain_leaves, without_level_splits
from otree._fitting.node_statistics import above_zero, moments, route, with_statistics
from otree._fitting.outputs.steps import fit_outputs_tree
from otree._fitting.refining import Leaves, refine
from otree._fitting.scorecard.steps import fit_scorecard_tree, scorecard_risk
from otree._fitting.thresholds import with_short_thresholds
from otree._fitting.training_set import TrainingSet
from otree._kernels.common import IDENTITY, LOG
from otree._model.tree import FlatTree, LinearLeaves, Skeleton
from otree._parallel.threads import ThreadPool
from otree._typing import Array, Floats, Ints, Mask


def fit_tree(training: TrainingSet, config: FitConfig, seed: int, pool: ThreadPool) -> FlatTree:
    with np.errstate(under="ignore"):
        if config.has_scorecard:
            return fit_scorecard_tree(training, config, seed, pool)
        if training.outputs is not None:
            return fit_outputs_tree(training, config, seed, pool)
        return _fit_plain_tree(training, config, seed, pool)


def _fit_plain_tree(
    training: TrainingSet, config: FitConfig, seed: int, pool: ThreadPool
) -> FlatTree:
    fit = _Fit(training, config, seed, pool)
    grown, keeps_split = fit.grow_and_prune()
    skeleton, old_number = grown.skeleton.subtree(keeps_split)
    saw_all_rows = len(grown.rows) == len(training.rows)
    tree = fit.finish(skeleton, grown.routes(skeleton, old_number) if saw_all_rows else None)
    is_inherited = grown.is_inherited[old_number]
    if config.refine:
        leaves = Leaves(lambda skeleton: fit.constrain(fit.finish(skeleton)))
        tree = refine(fit.constrain(tree), training, config, seed, pool, leaves)
        tree = fit.finish(tree) if config.sign.any() else tree
        is_inherited = np.zeros(tree.node_count, bool)
    if config.ccp_alpha:
        alphas = pruning.alphas(tree, leaf_risk(tree, training, config, pool))
        skeleton, old_number = tree.subtree(alphas > config.ccp_alpha)
        tree, is_inherited = fit.finish(skeleton), is_inherited[old_number]
    if config.shrinks:
        tree = fit.shrink(tree, is_inherited, grown)
    return without_level_splits(fit.constrain(tree)) if config.sign.any() else tree


def leaf_risk(tree: FlatTree, training: TrainingSet, config: FitConfig, pool: ThreadPool) -> Floats:
    """The impurity that each node would leave as a leaf, times its share of the weight."""
    if config.has_scorecard:
        return scorecard_risk(tree, training, config, pool)
    if config.has_linear_leaves:
        error = linear_models(tree, training, config, pool)[1]
        return error / float(tree.weighted_n_node_samples[0])
    return tree.risk


@dataclass(frozen=True)
class _Fit:
    training: TrainingSet
    config: FitConfig
    seed: int
    pool: ThreadPool

    def grow_and_prune(self) -> tuple[Grown, Mask]:
        """The whole tree, and which of its splits to keep."""
        config = self.config
        if config.prune in ("cv", "reduced_error"):
            judged, keeps_split = holdout.prune(
                self.training,
                config,
                lambda part: holdout.JudgedGrown(self._grow(part), config),
                self.seed,
            )
            return judged.grown, keeps_split
        grown = self._grow(self.training)
        if config.prune == "pessimistic":
            return grown, self._keeps(grown, lambda each: pruning.pessimistic(each, config))
        if not config.is_pruned:
            return grown, grown.skeleton.is_split
        charge = self._charges(grown)
        if config.loss.has_classes:
            noise = automatic.noise(grown, charge)
            return grown, automatic.prune_classes(grown, charge, noise, config)
        return grown, self._keeps(grown, lambda each: automatic.prune_values(each, charge))

    def finish(self, skeleton: Skeleton, routes: tuple[Ints, Floats] | None = None) -> FlatTree:
        """Give a skeleton its final thresholds, its statistics and its leaves."""
        training, config = self.training, self.config
        leaf, gap = routes or route(skeleton, training, self.pool)
        if config.options["weight_digits"]:
            skeleton = with_short_thresholds(skeleton, gap, training.table.schema)
        tree = with_statistics(skeleton, training, config.loss, leaf, gap, self.pool)
        if config.has_linear_leaves:
            return with_linear_leaves(tree, training, config, self.pool)
        return tree

    def shrink(self, tree: FlatTree, is_inherited: Mask, grown: Grown) -> FlatTree:
        if not self.config.loss.has_classes:
            return automatic.shrink_values(tree, self.training, self.config.loss, self.pool)
        noise = automatic.noise(grown, self._charges(grown))
        training = self.training
        evidence: Array = np.bincount(training.y, training.weights.evidence, training.n_classes)
        return automatic.shrink_classes(tree, evidence, is_inherited, noise, self.config)

    def constrain(self, tree: FlatTree) -> FlatTree:
        if not self.config.sign.any():
            return tree
        return constrain_leaves(tree, self.config.sign, has_classes=self.config.loss.has_classes)

    def _charges(self, grown: Grown) -> Floats:
        return automatic.charges(
            grown.skeleton, grown.evidence, grown.n_classes, grown.is_inherited, self.config
        )

    @cached_property
    def _without_far_targets(self) -> TrainingSet | None:
        """Beside one mistyped target, all that the other rows show would pass for noise."""
        return self.training.without_far_targets() if self.config.loss.link == IDENTITY else None

    def _keeps(self, grown: Grown, prune: Callable[[Grown], Mask]) -> Mask:
        cleaned = self._without_far_targets
        return prune(grown) | (cleaned is not None and prune(self._refit_nodes(grown, cleaned)))

    def _grow(self, part: TrainingSet) -> Grown:
        self.pool.expect(len(part.rows))
        config = self.config
        if config.prune == "auto" and config.is_pruned and self._without_far_targets is None:
            config = automatic.stopping_early(config, part.of_rows(part.weights.evidence).sum())
        grown = grow(part, config, self.seed, self.pool)
        if self.config.loss.link == LOG:
            mean = above_zero(
                grown.skeleton, grown.models.intercept, grown.weight, part, self.config.loss
            )
            return grown._replace(models=LinearLeaves.constant(mean))
        is_pruned_by_models = self.config.has_linear_leaves and self.config.is_pruned
        return self._refit_nodes(grown, part) if is_pruned_by_models else grown

    def _refit_nodes(self, grown: Grown, part: TrainingSet) -> Grown:
        """The same splits, with each node's model and error on these numeric targets."""
        if self.config.has_linear_leaves:
            models, error = linear_models(grown.skeleton, part, self.config, self.pool)
        else:
            leaf = route(grown.skeleton, part, self.pool)[0]
            _, mean, error = moments(grown.skeleton, part, leaf)
            models = LinearLeaves.constant(mean)
        return grown._replace(models=models, error=error, nat=2 * error / grown.evidence)
