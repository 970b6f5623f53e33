"""A linear scorecard under squared error, rewritten as one equation in each leaf."""

from dataclasses import replace

import numpy as np

from otree._fitting.scorecard.outliers import overshoot
from otree._fitting.scorecard.terms import NodeModel, TermFitter
from otree._fitting.training_set import TrainingSet
from otree._model.terms import Term, TermKind, Terms
from otree._model.tree import FlatTree
from otree._typing import Ints


def as_equations(tree: FlatTree, fitter: TermFitter, models: list[NodeModel]) -> FlatTree:
    """A ramp across a column's whole range becomes a slope, and limits replace its flat ends.

    The limits span the leaf's targets and fitted values, so they hold back only rows that lie
    beyond the training data.
    """
    training, constant = fitter.training, tree.value.copy()
    limits = np.hstack([constant, constant])
    by_node: list[list[Term]] = [[] for _ in models]
    for leaf in np.flatnonzero(~tree.is_split).tolist():
        rows = models[leaf].rows
        y, weight = training.y[rows], training.weights.weight[rows]
        fitted = tree.scores(training.table.raw, rows, np.full(len(rows), leaf))[:, 0]
        flat = _flat_effects(tree, leaf, training, rows)
        span = training.of_rows(training.y) if flat else y  # a few outliers show no range
        limits[leaf] = min(span.min(), fitted.min()), max(span.max(), fitted.max())
        constant[leaf], slopes = _merge(tree, leaf, flat)
        saved = tree.impurity[leaf] * weight.sum() - weight @ (y - fitted) ** 2
        by_node[leaf] = _with_statistics(slopes, fitter, models[leaf], max(saved, 0))
    return replace(tree, compact_constant=constant, terms=Terms.from_lists(by_node), limits=limits)


def _flat_effects(tree: FlatTree, leaf: int, training: TrainingSet, rows: Ints) -> dict[int, float]:
    """The mean effect of each feature whose outliers would lose more by a slope than it gains."""
    assert tree.terms is not None
    if not (outliers := training.table.outliers):
        return {}
    flat, weight, added = {}, training.weights.weight[rows], overshoot(training, rows)
    terms, present = tree.terms, outliers.features[outliers.totals(rows, np.ones(len(rows))) > 0]
    own = np.flatnonzero(np.isin(terms.node, tree.path(leaf)))
    for feature in np.intersect1d(present, terms.feature[own]).tolist():
        effect = np.zeros(len(rows))
        for index in own[terms.feature[own] == feature]:
            effect += terms.weight[index] * terms.values(
                training.table.raw, np.full(len(rows), index), rows
            )
        mean = effect[0] + np.average(effect - effect[0], weights=weight)
        if added[feature] >= (weight * (effect - mean) ** 2).sum() / 2:
            flat[feature] = mean
    return flat


def _merge(tree: FlatTree, leaf: int, flat: dict[int, float]) -> tuple[float, dict[int, float]]:
    """The intercept of a leaf's whole path, and its weight for each feature."""
    assert tree.terms is not None
    intercept, weights = sum(flat.values(), 0.0), dict[int, float]()
    for term in tree.terms.of(tree.path(leaf)):
        if term.kind == TermKind.INTERCEPT:
            intercept += term.weight
        elif term.feature not in flat:
            slope = term.weight / (term.high - term.low)
            weights[term.feature] = weights.get(term.feature, 0.0) + slope
            intercept -= slope * term.low
    return intercept, weights


def _with_statistics(
    weights: dict[int, float], fitter: TermFitter, model: NodeModel, saved: float
) -> list[Term]:
    """The terms share what the leaf saves over a constant, by the spread of their effects."""
    table, n_values = fitter.training.table.raw, len(fitter.config.schema.fill)
    terms = [
        Term(TermKind.SLOPE if feature < n_values else TermKind.INDICATOR, weight, feature)
        for feature, weight in sorted(weights.items())
    ]
    arrays, rows = Terms.from_lists([terms]), model.rows
    share = fitter.training.weights.weight[rows] / fitter.training.weights.weight[rows].sum()
    means, sizes, reach = [], [], np.ptp(fitter.training.y[rows])
    for index, term in enumerate(terms):
        values = arrays.values(table, np.full(len(rows), index), rows)
        means.append(share @ values)
        with np.errstate(over="ignore"):  # far outliers move a row only as far as the limits
            sizes.append(share @ abs(term.weight * (values - means[-1])).clip(0, reach))
    gains = np.array(sizes) / (sum(sizes) or 1) * saved
    return [
        term._replace(mean=mean, gain=gain)
        for term, mean, gain in zip(terms, means, gains.tolist(), strict=True)
    ]
