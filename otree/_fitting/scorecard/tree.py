"""A tree whose leaves have terms. Linear and additive leaves differ only in their candidates."""

from dataclasses import replace

import numpy as np

import otree._constants as constants
from otree._fitting.config import FitConfig
from otree._fitting.grown import Grown
from otree._fitting.holdout import add_along_paths
from otree._fitting.node_statistics import route, with_statistics
from otree._fitting.refining import refine
from otree._fitting.scorecard.assembling import Draft, Measure, refit_jointly
from otree._fitting.scorecard.budget import best_of_its_size, cut_down
from otree._fitting.scorecard.confirming import with_confirmed_splits
from otree._fitting.scorecard.equations import as_equations
from otree._fitting.scorecard.growing import fit_nodes, grow_scorecard
from otree._fitting.scorecard.hoisting import hoist_bases, hoist_lines
from otree._fitting.scorecard.lines import assemble
from otree._fitting.scorecard.smoothing import smooth
from otree._fitting.scorecard.statistics import distribution
from otree._fitting.scorecard.terms import NodeModel, TermFitter
from otree._fitting.thresholds import with_short_thresholds
from otree._fitting.training_set import TrainingSet
from otree._input.limits import MAX_NODE_VALUES, check_size
from otree._model.skeleton import Skeleton
from otree._model.tree import FlatTree
from otree._parallel.threads import ThreadPool
from otree._typing import Floats, Ints, Mask


class ScorecardTree(Grown):
    """It is grown on `part`, and finished on all of `training`."""

    def __init__(
        self,
        training: TrainingSet,
        config: FitConfig,
        seed: int,
        pool: ThreadPool,
        measure: Measure | None,
        part: TrainingSet,
    ) -> None:
        self.training, self.config, self.seed, self.pool = training, config, seed, pool
        self._measure, self.link = measure, config.loss.link
        self._own = TermFitter(part, config, pool.monitor(spread_blocks=True))
        share = constants.LENIENT_PENALTY if config.holds_rows_out else float(bool(config.prune))
        pool.expect(len(part.rows))
        draft = Draft.of(self._own, *grow_scorecard(self._own, seed, share))
        if draft.n_splits and measure is not None and config.prune:
            draft = with_confirmed_splits(draft, measure)
        if draft.n_splits and draft.size > config.max_effects:  # only its splits are settled here
            draft = cut_down(self._fit_jointly(draft, None), Draft.measure, with_splits=True)
        self.skeleton, self._models = draft.skeleton, draft.models
        pool.advance(len(part.rows))

    def _fit_nodes(self, skeleton: Skeleton, leaf: Ints) -> tuple[TermFitter, list[NodeModel]]:
        fitter = self._own
        if fitter.training is not self.training:
            fitter = TermFitter(self.training, self.config, fitter.monitor)
        return fitter, fit_nodes(fitter, skeleton, leaf)

    def _fit_jointly(self, draft: Draft, measure: Measure | None) -> Draft:
        if not (self.config.has_leaf_equations or self.config.limits_columns):
            draft = hoist_lines(draft)
        return refit_jointly(draft, draft.measure(measure))

    def _settle(self, draft: Draft) -> Draft:
        """From the nodes' first fits to the final weights."""
        draft, measure = self._fit_jointly(draft, self._measure), draft.measure(self._measure)
        draft = cut_down(draft, lambda _: measure, with_splits=False)
        if draft.is_cut_down and self._measure is None:
            draft = best_of_its_size(draft)
        if self.config.is_smoothed:
            draft = smooth(draft, measure)
        return hoist_bases(draft.balanced())

    def finish(self, skeleton: Skeleton, nodes: Ints | None) -> FlatTree:
        training, config = self.training, self.config
        routes = route(skeleton, training, self.pool)
        if nodes is not None and self._own.training is training:
            fitter, models = self._own, [self._models[node] for node in nodes.tolist()]
        else:
            fitter, models = self._fit_nodes(skeleton, routes.leaf)
        skeleton = with_short_thresholds(skeleton, routes.gap, config)
        terms = assemble(self._settle(Draft.of(fitter, skeleton, models)))
        tree = replace(
            with_statistics(skeleton, training, config.loss, routes, self.pool),
            compact_constant=np.zeros((skeleton.node_count, config.loss.n_scores)),
            terms=terms,
            distribution=distribution(fitter, terms),
            constraints=config.constraints,
        )
        return as_equations(tree, fitter, models) if config.has_leaf_equations else tree

    def leaf_risk(self, tree: FlatTree) -> Floats:
        """By each node's model before the joint fit."""
        return _risk(*self._fit_nodes(tree, route(tree, self.training, self.pool).leaf))

    def training_risk(self) -> Floats:
        return _risk(self._own, self._models)

    def held_out_loss(self, is_held_out: Mask) -> Floats:
        held_out, skeleton, loss = self.training.only(is_held_out), self.skeleton, self.config.loss
        terms = assemble(Draft.of(self._own, skeleton, self._models))

        def losses(rows: Ints, nodes: Ints) -> Floats:
            scores = terms.add_up(skeleton.parent, held_out.table.raw, rows, nodes, loss.n_scores)
            if loss.has_classes and self.config.prune_metric == "error":
                return held_out.errors(loss, rows, self.link.inverse(scores).argmax(axis=1))
            return self._losses(rows, scores)

        return add_along_paths(skeleton, held_out, losses)

    def _losses(self, rows: Ints, scores: Floats) -> Floats:
        y, weight = self.training.y[rows], self.training.weights.weight[rows]
        return weight * self.config.loss.deviance(y, self.link.inverse(scores))

    def refine(self, tree: FlatTree) -> FlatTree:
        common = self.training, self.config, self.seed, self.pool
        return refine(tree, *common, lambda each: self.finish(each, None), self._losses_by_leaf)

    def _losses_by_leaf(self, tree: FlatTree) -> Floats:
        """What each row of the table would lose in each leaf."""
        rows, shape = self.training.rows, (tree.node_count, len(self.training.y))
        what, advice = "losses to refine by (nodes times rows)", "Set max_leaf_nodes, or refine=0."
        check_size(what, shape[0] * shape[1], MAX_NODE_VALUES, advice)
        losses = np.zeros(shape)
        for leaf in np.flatnonzero(~tree.is_split).tolist():
            scores = tree.scores(self.training.table.raw, rows, np.full(len(rows), leaf, np.int32))
            losses[leaf, rows] = self._losses(rows, scores)
        return losses


def _risk(fitter: TermFitter, models: list[NodeModel]) -> Floats:
    total = fitter.loss.loss_per_impurity * fitter.training.weights.weight.sum()
    return np.array([model.state.loss / total for model in models])
