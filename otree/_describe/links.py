"""Contributions to scores, carried over to other scales so that they still add up."""

import numpy as np
from scipy.special import exprel, log_softmax

from otree._model.links import Link
from otree._typing import Floats


def _logarithmic_mean(a: Floats, b: Floats) -> Floats:
    """(exp(a) - exp(b)) / (a - b), also where the two are equal."""
    mean: Floats = np.exp(np.maximum(a, b)) * exprel(-np.abs(a - b))
    return mean


def _change_of_normaliser(baseline: Floats, parts: Floats) -> tuple[Floats, Floats]:
    """Each column's part of the change in log(sum(exp(scores))), and each probability's slope.

    A probability changes by its slope times the change of its logarithm, which is that of its
    score less that of the normaliser. These changes add up to 0, so the normaliser's is exactly
    the mean of the scores' changes, weighted by the slopes.
    """
    slope = _logarithmic_mean(
        log_softmax(baseline + parts.sum(axis=1), axis=1), log_softmax(baseline)
    )
    return np.einsum("rck,rk->rc", parts, slope / slope.sum(axis=1, keepdims=True)), slope


def on_prediction_scale(link: Link, baseline: Floats, parts: Floats) -> Floats:
    """From rows by columns by scores, contributions to the probabilities or to the prediction."""
    if link is Link.LOG:
        return parts * _logarithmic_mean(baseline + parts.sum(axis=1), baseline)[:, None]
    if link is Link.LOGIT:
        baseline, parts = baseline * [0, 1], parts * [0, 1]
    common, slope = _change_of_normaliser(baseline, parts)
    return (parts - common[:, :, None]) * slope[:, None]


def on_log_odds_scale(baseline: Floats, parts: Floats, index: int) -> Floats:
    """From contributions to softmax scores, those to one class's log odds against all others."""
    others = np.arange(len(baseline)) != index
    return parts[:, :, index] - _change_of_normaliser(baseline[others], parts[:, :, others])[0]
