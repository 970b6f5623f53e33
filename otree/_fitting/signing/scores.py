"""The distribution of the training scores."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import otree._constants as constants
from otree._fitting.signing.tally import OverRows
from otree._input.survey import Rows
from otree._kernels.common import shortest
from otree._model.fitted import FittedModel
from otree._model.score_bands import N_CELLS, ScoreCells, ranking_score, without_class_weights
from otree._typing import Floats

_MOST_CLASSES = 100
# More rows are sampled.
_NUMBERS_FOR_A_TREE, _ROWS_FOR_A_BOOSTER, _ROWS_FOR_A_FOREST = 2_000_000, 10_000, 4000


def count_scores(fitted: FittedModel, over_rows: OverRows, n_rows: int) -> ScoreCells | None:
    """None if the model's leaves tell the same, or if it has no one score."""
    width, tree = fitted.ensembles[0].width, fitted.ensembles[0].members[:1]
    if fitted.outputs or width > _MOST_CLASSES or (fitted.is_single_tree and not tree[0].terms):
        return None
    most = _ROWS_FOR_A_FOREST if fitted.is_forest else _ROWS_FOR_A_BOOSTER
    most = _NUMBERS_FOR_A_TREE // (width + 3) if fitted.is_single_tree else most
    parts, by_class = over_rows(partial(_sample, fitted, min(most / n_rows, 1)))
    predicted, y, rows, weight, evidence = map(np.concatenate, zip(*parts, strict=True))
    factors = np.divide(by_class[0], by_class[1], np.ones(by_class.shape[1]), where=by_class[1] > 0)
    score = ranking_score(predicted)
    edges = _edges(score, weight)
    cell = edges.searchsorted(score)

    def total(by_row: Floats) -> Floats:
        return np.bincount(cell, by_row, len(edges) + 1).astype(float)

    targets = [y == k for k in range(width)] if fitted.has_classes else [y]
    observed, sizes = np.column_stack([total(weight * x) for x in targets]), total(weight)
    rates = without_class_weights(predicted, factors)
    squares = total(weight * (y - (observed[:, 0] / sizes)[cell]) ** 2) * (not fitted.has_classes)
    kish = sizes * (sizes / total(weight * (weight / evidence)))
    predicted = np.nan_to_num(np.column_stack([total(weight * x) for x in rates.T]))
    return ScoreCells(edges, total(rows), sizes, kish, predicted, observed, squares, factors)


def _sample(fitted: FittedModel, share: float, rows: Rows) -> Sequence[Any]:
    """Also adds up each class's weight, with and without class weights."""
    weights, given = rows.weights, rows.weights.sample_weight
    used = np.flatnonzero(given > 0)
    size = int(np.ceil(share * len(used)))
    some = np.sort(np.random.default_rng(0).choice(used, size, replace=False))
    label = rows.y if fitted.has_classes else np.zeros(len(given), int)
    width = fitted.ensembles[0].width
    by_class = np.array([np.bincount(label, x, width) for x in (weights.weight, given)])
    table = rows.table if size == len(given) else rows.table.take(some)
    scaled = (x[some] * (len(used) / size) for x in (weights.n_rows, given, weights.evidence))
    return [(fitted.predict_without_offset(table), rows.y[some], *scaled)], by_class


def _edges(score: Floats, weight: Floats) -> Floats:
    """Short numbers, each very near a percentile, with some row above and below each."""
    distinct, index = np.unique(score, return_inverse=True)
    below = np.bincount(index, weight).cumsum() / weight.sum() + constants.TIE
    shares = np.arange(1, N_CELLS) / N_CELLS
    low, near, high = (below.searchsorted(shares + x / N_CELLS) for x in (-0.1, 0, 0.1))
    above = np.append(distinct, distinct[-1])[np.minimum(high, len(distinct) - 1) + 1]
    edges = shortest(distinct[low], np.nextafter(above, -np.inf), distinct[near])
    is_heap = np.diff(below, prepend=0)[near] * N_CELLS > 1  # it gets a cell of its own
    before, heap = distinct[(near[is_heap] - 1).clip(0)], distinct[near[is_heap]]
    below_heap = np.maximum(np.nextafter(heap, -np.inf), before)
    edges = np.union1d(edges, shortest(before, below_heap, before / 2 + heap / 2))
    n_below = distinct.searchsorted(edges, "right")
    return edges[(np.diff(n_below, prepend=0) > 0) & (n_below < len(distinct))]
