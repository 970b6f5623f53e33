"""The steps of a fit whose leaves are scorecards: grow, prune, refine, `ccp_alpha`, joint fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

import otree._constants as constants
from otree._fitting import holdout, pruning
from otree._fitting.config import FitConfig
from otree._fitting.node_statistics import route, with_statistics
from otree._fitting.refining import Leaves, refine
from otree._fitting.scorecard.assembling import Measure, assemble, refit_jointly
from otree._fitting.scorecard.growing import fit_nodes, grow_scorecard
from otree._fitting.scorecard.terms import NodeModel, TermFitter
from otree._fitting.thresholds import with_short_thresholds
from otree._fitting.training_set import TrainingSet
from otree._input.limits import MAX_NODE_VALUES, check_size
from otree._model.scorecard import Scorecard
from otree._model.tree import FlatTree, Skeleton
from otree._parallel.threads import ThreadPool
from otree._typing import Floats, Ints, Mask


class _Candidate(NamedTuple):
    """A grown tree that `holdout` can judge."""

    skeleton: Skeleton
    risk: Floats
    fitter: TermFitter
    models: list[NodeModel]

    def held_out_errors(self, training: TrainingSet, is_out: Mask) -> Floats:
        fitter, held_out = self.fitter, training.only(is_out)
        card = assemble(fitter, self.models, [each.terms for each in self.models])
        by_error = fitter.config.prune_metric == "error"
        return holdout.add_along_paths(
            self.skeleton,
            held_out,
            lambda rows, nodes: _losses(
                card, self.skeleton, held_out, fitter.config, rows, nodes, by_error=by_error
            ),
        )


def fit_scorecard_tree(
    training: TrainingSet,
    config: FitConfig,
    seed: int,
    pool: ThreadPool,
    measure: Measure | None = None,
) -> FlatTree:
    """`measure` gives the joint fit other rows, of which the training set is a sample."""
    fitter = TermFitter(training, config, pool.monitor(spread_blocks=True))

    def grow(part: TrainingSet, share_charged: float = constants.LENIENT_CHARGE) -> _Candidate:
        pool.expect(len(part.rows))
        own = fitter if part is training else TermFitter(part, config, fitter.monitor)
        skeleton, models = grow_scorecard(own, seed, share_charged)
        pool.advance(len(part.rows))
        return _Candidate(skeleton, _risk(own, models), own, models)

    def finish(skeleton: Skeleton, models: list[NodeModel] | None = None) -> FlatTree:
        leaf, gap = route(skeleton, training, pool)
        models = models or fit_nodes(fitter, skeleton, leaf)
        if config.options["weight_digits"]:
            skeleton = with_short_thresholds(skeleton, gap, training.table.schema)
        card = assemble(fitter, models, refit_jointly(fitter, skeleton, models, measure))
        tree = with_statistics(skeleton, training, config.loss, leaf, gap, pool)
        return replace(tree, scorecard=card)

    if config.prune in ("cv", "reduced_error"):
        grown, keeps_split = holdout.prune(training, config, grow, seed)
        tree = finish(grown.skeleton.subtree(keeps_split)[0])
    else:
        grown = grow(training, 1 if config.prune else 0)
        tree = finish(grown.skeleton, grown.models)
    if config.refine:
        leaves = Leaves(finish, lambda tree: _losses_by_leaf(tree, training, config))
        tree = refine(tree, training, config, seed, pool, leaves)
    if config.ccp_alpha:
        alphas = pruning.alphas(tree, scorecard_risk(tree, training, config, pool))
        tree = finish(tree.subtree(alphas > config.ccp_alpha)[0])
    return tree


def scorecard_risk(
    tree: Skeleton, training: TrainingSet, config: FitConfig, pool: ThreadPool
) -> Floats:
    """The loss of each node's model before the joint fit, over the total weight."""
    fitter = TermFitter(training, config, pool.monitor())
    return _risk(fitter, fit_nodes(fitter, tree, route(tree, training, pool)[0]))


def _risk(fitter: TermFitter, models: list[NodeModel]) -> Floats:
    factor = fitter.impurity_of_loss / fitter.training.weights.weight.sum()
    return np.array([model.loss * factor for model in models])


def _losses(
    card: Scorecard,
    skeleton: Skeleton,
    training: TrainingSet,
    config: FitConfig,
    rows: Ints,
    nodes: Ints,
    *,
    by_error: bool,
) -> Floats:
    """The weighted loss of `nodes[i]` on `rows[i]`. Classes count errors, or have the log loss."""
    outputs = card.invert_link(card.scores(skeleton.parent, training.table.raw, rows, nodes))
    y, weight = training.y[rows], training.weights.weight[rows]
    if not training.n_classes:
        loss = config.loss.kernel(0).losses(y, outputs[:, 0].copy())
    elif by_error:
        loss = outputs.argmax(axis=1) != y
    else:
        loss = -np.log(outputs[np.arange(len(rows)), y].clip(constants.ROUNDING))
    return weight * loss


def _losses_by_leaf(tree: FlatTree, training: TrainingSet, config: FitConfig) -> Floats:
    """What each row of the table would lose in each leaf."""
    assert tree.scorecard is not None
    rows, shape = training.rows, (tree.node_count, len(training.y))
    advice = "Set max_leaf_nodes, or refine=0."
    check_size(
        "losses to refine by (nodes times rows)", shape[0] * shape[1], MAX_NODE_VALUES, advice
    )
    losses = np.zeros(shape)
    for leaf in np.flatnonzero(~tree.is_split).tolist():
        nodes = np.full(len(rows), leaf, np.int32)
        losses[leaf, rows] = _losses(
            tree.scorecard, tree, training, config, rows, nodes, by_error=False
        )
    return losses
