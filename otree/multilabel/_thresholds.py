"""From scores between 0 and 1 to rankings and label sets."""

from typing import Any

import numpy as np

from otree._input.labels import match_names
from otree._typing import Floats, Ints, Mask

MIDDLE = 0.5
LEARNT = ("tuned", "cardinality")
_TINY_MARGIN = 1e-12
# A label that cannot be learnt has its best F1 when it is predicted nearly everywhere.
_LEAST_USEFUL_F1 = 0.1


def read_threshold(threshold: Any, names: list[Any]) -> Floats | None:
    """A threshold for each label, or None if the parameter gives no numbers."""
    if threshold is None or (isinstance(threshold, str) and threshold in LEARNT):
        return None
    if hasattr(threshold, "keys"):
        given = dict(threshold)
        cuts = list(given.values())
        threshold = [cuts[index] for index in match_names("threshold", list(given), names)]
    try:
        values = np.asarray(threshold)
    except ValueError:  # ragged, and refused below
        values = np.array(None)
    if values.dtype.kind not in "iuf" or not ((values >= 0) & (values <= 1)).all():
        raise ValueError(
            "The parameter threshold must be None, 'tuned', 'cardinality', a number from 0 to 1, "
            f"or one such number for each label, not {threshold!r}."
        )
    if values.shape not in ((), (len(names),)):
        raise ValueError(f"threshold has shape {values.shape}, but Y has {len(names)} labels.")
    return np.full(len(names), values, np.float64)


def rank(scores: Floats, frequency: Floats) -> Ints:
    """Each row's labels by falling score, then by falling frequency, then in their order."""
    by_frequency = np.argsort(-frequency, kind="stable")
    return by_frequency[np.argsort(-scores[:, by_frequency], axis=1, kind="stable")]


def agree(margin: Floats, is_chosen: Mask) -> Floats:
    """Move each margin that is on the wrong side of zero just across it, keeping their order."""
    half = margin / 2  # within (-1, 1)
    return np.where(
        is_chosen,
        np.maximum(margin, _TINY_MARGIN * (1 + half)),
        np.minimum(margin, _TINY_MARGIN * (half - 1)),
    )


def top_margins(scores: Floats, k: int, frequency: Floats) -> Floats:
    """Shift each row so that exactly its k best labels are above zero."""
    order = rank(scores, frequency)
    is_chosen = np.zeros(scores.shape, bool)
    np.put_along_axis(is_chosen, order[:, :k], True, axis=1)
    cut = np.take_along_axis(scores, order[:, k - 1 : k + 1], axis=1).mean(axis=1, keepdims=True)
    return agree(scores - cut, is_chosen)


def _cuts(scores: Floats, *amounts: Floats) -> tuple[Floats, ...]:
    """Return a threshold between each two distinct scores, and each amount's sum above it."""
    order = np.argsort(-scores, kind="stable")
    falling = scores[order]
    last = np.flatnonzero(falling[:-1] > falling[1:])
    high, low = falling[last], falling[last + 1]
    cuts = np.minimum((high + low) / 2, np.nextafter(high, 0))
    return cuts, *(np.cumsum(amount[order])[last] for amount in amounts)


def _best_cut(cuts: Floats, score: Floats) -> float:
    """Among equally good thresholds, the one nearest the middle."""
    best = cuts[score >= score.max() - 1e-12]
    return float(best[np.argmin(abs(best - MIDDLE))])


def best_f1(scores: Floats, truth: Mask, weight: Floats) -> Floats:
    """For each label, the threshold with the best F1."""
    thresholds = np.full(truth.shape[1], MIDDLE)
    for label, (score, is_relevant) in enumerate(zip(scores.T, truth.T, strict=True)):
        relevant = weight * is_relevant
        cuts, predicted, hits = _cuts(score, weight, relevant)
        f1 = 2 * hits / (predicted + relevant.sum())
        if len(cuts) and f1.max() >= _LEAST_USEFUL_F1 and not is_relevant.all():
            thresholds[label] = _best_cut(cuts, f1)
    return thresholds


def same_cardinality(scores: Floats, truth: Mask, weight: Floats) -> Floats:
    """The one threshold that comes closest to the true number of labels in a row."""
    share, n_labels = weight / weight.sum(), truth.shape[1]
    cuts, cardinality = _cuts(scores.ravel(), np.repeat(share, n_labels))
    cuts, cardinality = np.r_[cuts, MIDDLE], np.r_[cardinality, share @ (scores > MIDDLE).sum(1)]
    return np.full(n_labels, _best_cut(cuts, -abs(cardinality - share @ truth.sum(axis=1))))
