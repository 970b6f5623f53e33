"""How well a model predicts some rows."""

import numpy as np
from sklearn import metrics

from otree._describe.models import class_labels, loss_of, read_target
from otree._describe.new_rows import as_rates
from otree._input.encoding import encode
from otree._input.partitions import Part
from otree._input.weights import given_weights
from otree._model.fitted import FittedModel
from otree._typing import Array, Floats


def measure(fitted: FittedModel, given: Part) -> dict[str, float]:
    """Each figure by its name."""
    table = encode(fitted.schema, given.X, fitted.name)
    y, weight = (
        read_target(fitted, given.y, table.n_rows),
        given_weights(given.sample_weight, table.n_rows),
    )
    is_used = weight > 0
    rows = y[is_used], fitted.predict(table)[is_used], weight[is_used] / weight.max()
    if fitted.has_classes:
        found = _of_classes(fitted, *rows)
    else:
        offset = np.zeros(len(y)) if fitted.offset is None else fitted.offset.values(table)
        found = _of_numbers(fitted, *rows, offset[is_used])
    return {"Rows": float(is_used.sum())} | {name: float(each) for name, each in found.items()}


def _of_classes(
    fitted: FittedModel, y: Array, predicted: Floats, weight: Floats
) -> dict[str, float]:
    found = {"Accuracy": np.average(fitted.choose_classes(predicted) == y, weights=weight)}
    if predicted.shape[1] == 1:
        return found
    rates, loss = as_rates(fitted, predicted), loss_of(fitted)
    found["Log loss"] = np.average(loss.deviance(y, rates), weights=weight)
    if predicted.shape[1] == 2:
        found["Brier score"] = np.average((rates[:, 1] - y) ** 2, weights=weight)
        if np.ptp(y):
            false, true, _ = metrics.roc_curve(y, predicted[:, 1], sample_weight=weight)
            area = metrics.auc(false, true)
            found |= {"AUC": area, "Gini": 2 * area - 1, "Kolmogorov-Smirnov": (true - false).max()}
        means = (np.average(each, weights=weight) for each in (rates[:, 1], y))
        names = (
            f"{kind} rate of {class_labels(fitted, None)[1]}" for kind in ("Expected", "Observed")
        )
        found |= dict(zip(names, means, strict=True))
    return found


def _of_numbers(
    fitted: FittedModel, y: Array, predicted: Floats, weight: Floats, offset: Floats
) -> dict[str, float]:
    """The loss that is explained is that of the offset and the best constant."""
    loss, miss = loss_of(fitted), y - predicted[:, 0]
    found = {
        "Mean prediction": np.average(predicted[:, 0], weights=weight),
        "Mean target": np.average(y, weights=weight),
        "Root mean squared error": np.average(miss**2, weights=weight) ** 0.5,
        "Mean absolute error": np.average(abs(miss), weights=weight),
    }
    if not loss.is_smooth:
        found["Share at or below the prediction"] = np.average(miss <= 0, weights=weight)
    loss.check_targets(np.r_[y, 1], np.ones(len(y) + 1, bool))  # a period may have no event
    best = loss.best_scores(loss.without_offset(y, offset), weight * loss.offset_factor(offset))
    constant = loss.link.inverse(best + offset[:, None])
    own, plain = (np.average(loss.deviance(y, x), weights=weight) for x in (predicted, constant))
    if loss.power:
        found["Mean deviance"] = 2 * own
    return found | ({"Share of the loss explained": 1 - own / plain} if plain > 0 else {})
