"""Early stopping: the rows that are held out, their loss, and the number of rounds."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import otree._constants as constants
from otree._fitting.holdout import deal
from otree._fitting.training_set import Labelled, TrainingSet
from otree._loss.base import Loss
from otree._model.links import Link
from otree._model.schema import Encoded
from otree._typing import Floats, Ints

_MOST_PARTS = 6


class HeldOut(NamedTuple):
    """Rows to validate on: a table of their own, or some rows of the training table."""

    rows: Encoded | Ints
    labelled: Labelled

    def loss(self, loss: Loss, scores: Floats) -> float:
        """The weighted sum, for the scores of just these rows."""
        losses = loss.deviance(self.labelled.y, loss.link.inverse(scores))
        return float((self.labelled.weights.weight * losses).sum())


def hold_out(
    training: TrainingSet, share: float, seed: int
) -> Iterator[tuple[TrainingSet, HeldOut]]:
    """Disjoint parts to hold out, each with the rest. A small table needs several.

    Classes and targets are spread evenly. A row that counts several observations is split.
    """
    weights, random = training.weights, np.random.default_rng(seed)
    place, total = deal(training, seed), training.of_rows(weights.evidence).sum()
    least = 1 / max(place.max() + 1, 2)
    share = min(max(share, least), 1 - least)
    n_parts = min(int(1 / share + constants.COARSE), _MOST_PARTS)
    n_wanted = max(round(min(constants.ROWS_TO_JUDGE / (share * total), n_parts)), 1)
    place = (place * share + random.random()) % 1
    counted = _counted_rows(training)
    n_units = weights.count[counted].clip(0, 2.0**53).astype(np.int64)
    chances = [*[min(share, 1 / n_wanted)] * n_wanted, 0]  # the last gets what is left
    drawn = random.multinomial(n_units, chances) / n_units[:, None]
    for part in range(n_wanted):
        held = (place // share == part).astype(float)
        held[counted] = drawn[:, part]
        rest, rows = training.only(1 - held), np.flatnonzero(held * weights.weight)
        if len(counted):  # the rest of a row counts for less
            count = np.where(held < 1, weights.count * (1 - held), weights.count)
            rest = replace(rest, weights=replace(rest.weights, count=count))
        if len(rows) and len(rest.rows):
            own = weights.take(rows).repeated(held[rows])
            yield rest, HeldOut(rows, Labelled(training.y[rows], training.n_classes, own))


def _counted_rows(training: TrainingSet) -> Ints:
    """The rows to split. Small counts of rows that share no X would only reward memorising."""
    counted, n_rows = np.flatnonzero(training.weights.count >= 2), len(training.y)
    if not len(counted) or training.weights.count.mean() >= constants.FEW_CASES:
        return counted
    share = 1 - len(np.unique(training.table.row_keys)) / n_rows
    return counted if share > constants.NEGLIGIBLE_DESIGN_EFFECT else counted[:0]


def without_far_targets(held_out: HeldOut) -> HeldOut:
    """For absolute error. A far target adds a constant to it, which could drown all its digits."""
    y = held_out.labelled.y
    centre = np.median(y)
    distance = abs(y - centre)
    reach = np.median(distance[distance > 0]) / constants.COARSE if distance.any() else 0
    return held_out._replace(
        labelled=replace(held_out.labelled, y=y.clip(centre - reach, centre + reach))
    )


def nat(parts: list[HeldOut], scores: list[Floats], loss: Loss) -> float:
    """How much of the held-out loss is one nat of evidence, given the scores of each part."""
    sizes = []
    for (_, rows), own in zip(parts, scores, strict=True):
        if loss.is_smooth:
            size = loss.derivatives(rows.targets(), rows.rows, own[rows.rows]).dispersion
            sizes.append(size / loss.loss_per_impurity if loss.link is Link.IDENTITY else size)
        else:  # the scale of Laplace's distribution, by a median that one far target cannot move
            size = float(np.median(abs(rows.y - own[:, 0]))) / math.log(2)
            sizes.append(size * rows.weights.weight.sum() / rows.weights.evidence.sum())
    return float(np.mean(sizes))


def likely_rounds(losses: Floats, nat: float) -> float:
    """The mean of the numbers of rounds, each weighted by its held-out likelihood.

    Near its bottom the curve is flat and noisy, so the lowest point itself is mostly chance. Half
    of the prior is on no rounds at all, which keeps a model of pure noise short. The other half is
    even on a logarithmic scale.
    """
    if not nat > 0:
        return float(losses.argmin())
    rounds = np.arange(len(losses))
    prior = np.r_[(1 / rounds[1:]).sum(), 1 / rounds[1:]]
    with np.errstate(over="ignore"):
        return float(np.average(rounds, weights=prior * np.exp((losses.min() - losses) / nat)))
