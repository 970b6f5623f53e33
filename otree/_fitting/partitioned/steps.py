"""The steps of a tree's fit on a Dask table. Pruning and all counts rest on every row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from otree._fitting import automatic, pruning
from otree._fitting.config import FitConfig, Outline, configure
from otree._fitting.growing import Grown
from otree._fitting.monotone import constrain_leaves, without_level_splits
from otree._fitting.node_statistics import with_half_events, with_sizes, with_statistics
from otree._fitting.partitioned.growing import Grower, Growth, grow_in_rounds
from otree._fitting.partitioned.leaf_models import fit_leaf_models
from otree._fitting.partitioned.source import Source, Spread, Totals, between
from otree._fitting.thresholds import with_short_thresholds
from otree._fitting.training_set import Labelled
from otree._input.weights import Weights, factors_by_class
from otree._kernels.common import LOG
from otree._model.tree import FlatTree, LinearLeaves, Skeleton, nonzeros
from otree._parallel.threads import ThreadPool, count_threads
from otree._typing import Array, Floats, Mask


def fit_partitioned_tree(source: Source, estimator: Any) -> FlatTree:
    found, totals = source.survey, source.totals(Skeleton.leaf())
    factors = None
    if (class_weight := getattr(estimator, "class_weight", None)) is not None:
        factors = factors_by_class(class_weight, found.classes, totals.evidence)
    root = _Counted(source, factors, Skeleton.leaf(), totals).cells
    sums = root.of_rows(root.weights.count).sum(), root.weights.weight.sum()
    outline = Outline(found.schema, source.loss.has_classes, len(found.classes), 1, *sums)
    config, evidence = configure(estimator, outline), root.of_rows(root.weights.evidence).sum()
    n_threads = count_threads(estimator.n_jobs)
    grower = Grower(found, config, factors, evidence, source.piece_rows, n_threads)
    with np.errstate(under="ignore"):
        if config.leaf_model != "constant":
            tree = fit_leaf_models(source, grower, totals)
            counted = _Counted(source, factors, tree, source.totals(tree)).tree()
            return replace(counted, scorecard=tree.scorecard, linear_leaves=tree.linear_leaves)
        growth, totals = grow_in_rounds(source, grower, totals)
        return _finish(_Counted(source, factors, growth.skeleton, totals), growth, config)


@dataclass(frozen=True, eq=False)
class _Counted:
    """A skeleton with the totals of all the rows."""

    source: Source
    class_factors: Floats | None
    skeleton: Skeleton
    totals: Totals

    @property
    def cells(self) -> Labelled:
        """Each cell as one heavy row, which is all that the statistics of classes need."""
        totals, label = self.totals, self.totals.cell % self.source.width
        weights = Weights(totals.evidence, totals.evidence, totals.n_counted)
        if self.class_factors is not None:
            weights = weights.times(self.class_factors[label])
        return Labelled(label, len(self.source.survey.classes), weights)

    def by_node(self, of_cell: Floats) -> Floats:
        """For a numeric target, whose cells are its leaves."""
        return np.bincount(self.totals.cell, of_cell, self.skeleton.node_count).astype(float)

    def spread(self, of_leaves: Spread) -> Spread:
        skeleton, (mean, squares, error) = self.skeleton, map(self.by_node, of_leaves)
        weight = skeleton.add_up(self.by_node(self.totals.evidence))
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
        leaf = cells.of_rows(totals.cell // self.source.width)
        if loss.has_classes:
            return with_statistics(skeleton, cells, loss, leaf, totals.gap, ThreadPool())
        mean, _, error = self.spread(totals.spreads[0])
        weight = skeleton.add_up(self.by_node(totals.evidence))
        if loss.link == LOG:
            mean = with_half_events(skeleton, mean, weight, totals.n_events.sum())
        of_targets = {"kept_value": mean[:, None], "impurity": error / weight}
        return with_sizes(skeleton, cells, leaf, totals.gap, weight, **of_targets)


def _finish(counted: _Counted, growth: Growth, config: FitConfig) -> FlatTree:
    """As in `_fitting/steps.py`: prune, `ccp_alpha`, shrink, constrain."""
    if config.options["weight_digits"]:
        schema, gap = counted.source.survey.schema, counted.totals.gap
        counted = replace(counted, skeleton=with_short_thresholds(counted.skeleton, gap, schema))
    whole, cells = counted.tree(), counted.cells
    class_evidence: Array = np.bincount(cells.y, cells.weights.evidence, counted.source.width)
    views = _views(counted, whole, growth.is_inherited, class_evidence)
    charge = automatic.charges(
        whole, whole.evidence, views[0].n_classes, growth.is_inherited, config
    )
    noise = automatic.noise(views[0], charge)
    keeps_split = np.any([_worthy(view, charge, noise, config) for view in views], axis=0)
    keeps_split &= _is_within_limits(whole, config)
    if config.ccp_alpha:
        tree, old = whole.pruned(keeps_split), whole.subtree(keeps_split)[1]
        keeps_split[old] = tree.is_split & (pruning.alphas(tree, tree.risk) > config.ccp_alpha)
    tree, old = whole.pruned(keeps_split), whole.subtree(keeps_split)[1]
    if config.shrinks and config.loss.has_classes:
        is_inherited = growth.is_inherited[old]
        tree = automatic.shrink_classes(tree, class_evidence, is_inherited, noise, config)
    elif config.shrinks:
        squares = counted.spread(counted.totals.spreads[0]).squares[old]
        variance = squares / tree.weighted_n_node_samples
        tree = automatic.shrink_by_variance(tree, config.loss, variance)
    if not config.sign.any():
        return tree
    tree = constrain_leaves(tree, config.sign, has_classes=config.loss.has_classes)
    return without_level_splits(tree)


def _views(
    counted: _Counted, tree: FlatTree, is_inherited: Mask, class_evidence: Floats
) -> list[Grown]:
    """The tree as pruning reads it. A target with far outliers is also seen without them."""
    weight, zeros, loss = tree.weighted_n_node_samples, 0 * tree.evidence, counted.source.loss
    constant, none = LinearLeaves.constant(zeros), np.empty(0, np.int32)
    by_node = weight, tree.evidence, zeros, zeros, constant, counted.totals.gap, is_inherited
    view = Grown(tree, *by_node, log_loss=zeros, n_classes=zeros, first_row=none, rows=none)
    if loss.has_classes:
        node, _, counts = nonzeros(tree.kept_value)
        largest = np.maximum.reduceat(counts, node.searchsorted(np.arange(tree.node_count)))
        log_loss, n_classes = automatic.judge_classes(tree, class_evidence)
        return [view._replace(error=weight - largest, log_loss=log_loss, n_classes=n_classes)]
    views = []
    for mean, squares, error in map(counted.spread, counted.totals.spreads[: 1 + (not loss.power)]):
        variance = mean.clip(np.finfo(float).tiny) ** loss.power if loss.power else 0.5
        views.append(view._replace(error=error, nat=squares / variance / tree.evidence))
    return views


def _worthy(grown: Grown, charge: Floats, noise: float, config: FitConfig) -> Mask:
    if config.prune is None:
        return grown.skeleton.is_split
    if config.prune == "pessimistic":
        return pruning.pessimistic(grown, config)
    if config.loss.has_classes:
        return automatic.prune_classes(grown, charge, noise, config)
    return automatic.prune_values(grown, charge)


def _is_within_limits(tree: FlatTree, config: FitConfig) -> Mask:
    """A split that was found on a sample may break a limit on all the rows, though seldom."""
    options, count = config.options, tree.n_node_samples
    is_large = count >= options["min_count_leaf"]
    is_large &= tree.weighted_n_node_samples >= options["min_weight_leaf"]
    fits: Mask = count >= options["min_count_split"]
    fits &= is_large[tree.children_left] & is_large[tree.children_right]
    return fits
