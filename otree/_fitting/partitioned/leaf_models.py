"""Leaf models on a Dask table: a sample chooses splits and terms, and all rows set weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import otree._constants as constants
from otree._fitting.partitioned.growing import Grower
from otree._fitting.partitioned.pieces import Order, Piece, piece_tasks
from otree._fitting.partitioned.source import Source, Totals
from otree._fitting.scorecard.assembling import Measured, measure_leaves
from otree._fitting.scorecard.steps import fit_scorecard_tree
from otree._fitting.scorecard.terms import TermFitter
from otree._fitting.steps import fit_tree
from otree._fitting.training_set import Labelled
from otree._input.partitions import Part
from otree._kernels.monitor import Monitor
from otree._kernels.predict.router import Planes, evaluate
from otree._kernels.scorecard.design import Design
from otree._kernels.scorecard.likelihood import Likelihood
from otree._model.tree import FlatTree, LinearLeaves, Skeleton
from otree._parallel.threads import ThreadPool
from otree._typing import Array, Floats, Ints


def fit_leaf_models(source: Source, grower: Grower, totals: Totals) -> FlatTree:
    """The tree's counts are still those of the sample."""
    orders = [Order(0, source.seed)]
    tasks = piece_tasks(source, Skeleton.leaf(), totals, orders, _itself)
    ((piece,),) = source.partitions.compute(tasks, "Drawing a sample")
    training = grower.training_set(piece)
    config = grower.config_for(piece, training)
    with ThreadPool(grower.n_threads, verbose=source.partitions.verbose) as pool:
        if piece.rate == 1:
            return fit_tree(training, config, source.seed, pool)
        if config.has_scorecard:
            measure = partial(_measure_all_rows, source, grower)
            return fit_scorecard_tree(training, config, source.seed, pool, measure)
        tree = fit_tree(training, config, source.seed, pool)
    return replace(tree, linear_leaves=_refit_slopes(source, grower, tree))


def _itself(piece: Piece) -> Piece:
    return piece


def _add(parts: Sequence[Sequence[Any]]) -> list[Any]:
    return [sum(each) for each in zip(*parts, strict=True)]


@dataclass(frozen=True, eq=False)
class _Terms:
    """A scorecard in the making, as a task needs it."""

    skeleton: Skeleton
    link: int
    start: Floats
    flags: Array
    terms: Array
    node: Ints  # of each term


def _measure_all_rows(
    source: Source, grower: Grower, fitter: TermFitter, skeleton: Skeleton, terms: Array, node: Ints
) -> Measured:
    model = _Terms(skeleton, fitter.link, fitter.start, np.array(fitter.design.flags), terms, node)
    loss, gradient, hessian = source.partitions.reduce(
        partial(_measure_part, grower, model), _add, "Refitting the scorecard"
    )
    return Measured(loss, lambda: (gradient, hessian))


def _measure_part(grower: Grower, model: _Terms, part: Part) -> Sequence[Any] | None:
    if (rows := grower.survey.read(part)) is None:
        return None
    weights, loss = rows.weights, grower.config.loss
    if grower.class_factors is not None:
        weights = replace(weights, weight=weights.weight * grower.class_factors[rows.y])
    labelled = Labelled(rows.y, len(grower.survey.classes), weights)
    design = Design(rows.table.kernel(), Monitor(), model.flags.copy())
    criterion = loss.kernel(labelled.n_classes)
    likelihood = Likelihood(criterion, labelled.targets(), model.link, loss.power)
    leaf = labelled.of_rows(model.skeleton.apply(rows.table))
    by_leaf = {each: labelled.rows[leaf == each] for each in np.unique(leaf).tolist()}
    found = measure_leaves(
        design, likelihood, model.start, model.skeleton, by_leaf, model.terms, model.node
    )
    return found.loss, *found.derivatives()


def _refit_slopes(source: Source, grower: Grower, tree: FlatTree) -> LinearLeaves:
    """One step of least squares on all the rows, in which the sample's model is a weak prior."""
    models = tree.linear_leaves
    assert models is not None
    sums = source.partitions.reduce(
        partial(_normal_sums, grower, tree), _add, "Refitting the leaves"
    )
    weight, intercept = models.term_weight.copy(), models.intercept.copy()
    for leaf, both in zip(np.flatnonzero(~tree.is_split).tolist(), sums, strict=True):
        gram, products = both[:-1, :-1], both[:-1, -1]
        if not (np.isfinite(both).all() and gram.diagonal().all()):
            continue
        size = np.sqrt(gram.diagonal())
        ridge = max(constants.PARENT_ROWS / gram[0, 0], constants.TIE) * np.eye(len(size))
        step = np.linalg.solve(gram / size / size[:, None] + ridge, products / size) / size
        terms = slice(*models.term_start[leaf : leaf + 2])
        weight[terms] += step[1:]
        intercept[leaf] += step[0] - (step[1:] * models.term_mean[terms]).sum()
    return replace(models, term_weight=weight, intercept=intercept)


def _normal_sums(grower: Grower, tree: FlatTree, part: Part) -> Sequence[Floats] | None:
    """For each leaf, the products of 1, its centred terms and the residuals."""
    if (rows := grower.survey.read(part)) is None:
        return None
    models, table, reached = tree.linear_leaves, rows.table.kernel(), tree.apply(rows.table)
    assert models is not None
    n_terms = len(models.term_feature)
    alone = Planes(np.arange(n_terms + 1), models.term_feature, np.ones(n_terms), np.zeros(n_terms))
    by_leaf = reached.argsort(kind="stable").astype(np.int32)
    predicted = models.predict(rows.table, by_leaf, reached[by_leaf])
    edges, sums = reached[by_leaf].searchsorted(np.arange(tree.node_count + 1)), []
    for leaf in np.flatnonzero(~tree.is_split).tolist():
        own, fitted = (each[edges[leaf] : edges[leaf + 1]] for each in (by_leaf, predicted))
        is_free = (models.low[leaf] < fitted) & (fitted < models.high[leaf])  # not clipped
        own, fitted = own[is_free], fitted[is_free]
        terms = [
            evaluate(alone, table, own, np.full(len(own), term, np.int32)) - models.term_mean[term]
            for term in range(*models.term_start[leaf : leaf + 2])
        ]
        columns = np.array([np.ones(len(own)), *terms, rows.y[own] - fitted])
        with np.errstate(over="ignore", invalid="ignore"):
            sums.append(np.einsum("ir,jr->ij", columns * rows.weights.weight[own], columns))
    return sums
