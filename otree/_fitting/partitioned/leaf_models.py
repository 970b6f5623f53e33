"""Leaf models on a Dask table: a sample chooses splits and terms, and all rows set weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import otree._constants as constants
from otree._fitting.driver import fit_tree
from otree._fitting.partitioned.growing import Grower
from otree._fitting.partitioned.importance import chances_by_residual
from otree._fitting.partitioned.pieces import Order, fetch_piece
from otree._fitting.partitioned.source import Source, Totals
from otree._fitting.scorecard.assembling import Measured, measure_leaves
from otree._fitting.scorecard.terms import TermFitter
from otree._fitting.training_set import Labelled
from otree._input.knots import Special
from otree._input.survey import Rows
from otree._kernels.common import Monitor
from otree._kernels.scorecard import Design, SpecialValues
from otree._loss.base import Loss
from otree._model.ensemble import Ensemble
from otree._model.skeleton import Skeleton
from otree._parallel.threads import ThreadPool
from otree._typing import Array, Floats, Ints


def fit_leaf_models(source: Source, grower: Grower, totals: Totals) -> Ensemble:
    """The tree's counts are still those of the sample.

    A first model shows which rows to sample. The second is credited with the evidence of the rows
    that its sample stands for, so it takes up the weak terms that only the whole table can confirm.
    The fit on all the rows then drops those that were chance.
    """
    piece = fetch_piece(source, totals, Order(0, source.seed))
    training = grower.training_set(piece)
    with ThreadPool(grower.n_threads, verbose=source.partitions.verbose) as pool:
        first = fit_tree(training, grower.config_for(piece, training), source.seed, pool)
        if piece.rate == 1:
            return first
        del piece, training
        chances = chances_by_residual(source, first, grower.class_factors)
        piece = fetch_piece(source, totals, Order(0, source.seed + 1, chances=chances))
        training = grower.training_set(piece)
        evidence = training.weights.evidence * min(1 / piece.rate, constants.MOST_PIECES)
        training = replace(training, weights=replace(training.weights, evidence=evidence))
        measure = partial(_measure_all_rows, source, grower)
        return fit_tree(training, grower.config_for(piece, training), source.seed, pool, measure)


@dataclass(frozen=True, eq=False)
class _Card:
    """A scorecard in the making, as a task needs it."""

    skeleton: Skeleton
    start: Floats
    special: Special
    flags: Array
    conditions: Array
    terms: Array
    node: Ints  # of each term


def _measure_all_rows(
    source: Source, grower: Grower, fitter: TermFitter, skeleton: Skeleton, terms: Array, node: Ints
) -> Measured:
    basis = fitter.basis
    design = basis.binned.special, np.array(basis.design.flags), basis.conditions.copy()
    model = _Card(skeleton, fitter.start, *design, terms.copy(), node)
    job = partial(_measure_part, grower.config.loss, model)
    loss, gradient, hessian = source.add_up(job, grower.class_factors, "Refitting the scorecard")
    return Measured(loss, lambda: (gradient, hessian))


def _measure_part(loss: Loss, model: _Card, rows: Rows) -> Sequence[Any]:
    labelled = Labelled(rows.y, loss.n_classes, rows.weights)
    parts = SpecialValues(*model.special), model.flags.copy(), model.conditions.copy()
    design = Design(rows.table.kernel(), Monitor(), *parts)
    leaf = labelled.of_rows(model.skeleton.apply(rows.table))
    by_leaf = {each: labelled.rows[leaf == each] for each in np.unique(leaf).tolist()}
    found = measure_leaves(
        design,
        loss,
        labelled.targets(),
        model.start,
        model.skeleton,
        by_leaf,
        model.terms,
        model.node,
    )
    return found.loss, *found.derivatives()
