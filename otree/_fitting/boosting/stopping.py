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


class HeldOut(NamedTuple):
    """Rows to validate on: a table of their own, or some rows of the training table."""

    rows: Encoded | Ints
    labelled: Labelled

    def loss(self, loss: Loss, scores: Floats) -> float:
        """The weighted sum, for the scores of just these rows."""
        losses = loss.deviance(self.labelled.y, loss.link.inverse(scores))
        return float((self.labelled.weights.weight * losses).sum())


def hold_out(training: TrainingSet, share: float, seed: int) -> Iterator[tuple[TrainingSet, HeldOut]]:
    """Disjoint parts to hold out, each with the rest. A small table needs several.

    Classes and targets are spread evenly. A row that counts several observations is split.
    """
    weights, random = training.weights, np.random.default_rng(seed)
    total, n_parts = training.of_rows(weights.evidence).sum(), int(1 / share + constants.COARSE)
    n_wanted = min(math.ceil(constants.ROWS_TO_JUDGE / (share * total)), n_parts)
    place = (deal(training, seed) * share + random.random()) % 1
    counted = np.flatnonzero(weights.count >= 2)
    n_units = weights.count[counted].clip(0, 2.0**53).astype(np.int64)
    chances = [*[min(share, 1 / n_wanted)] * n_wanted, 0]  # the last gets what is left
    drawn = random.multinomial(n_units, chances) / n_units[:, None]
    for part in range(n_wanted):
        held = (place // share == part).astype(float)
        held[counted] = drawn[:, part]
        rest, rows = training.only(1 - held), np.flatnonzero(held * weights.weight)
        if len(counted):
            count = np.where(held < 1, weights.count * (1 - held), weights.count)
            rest = replace(rest, weights=replace(rest.weights, count=count))
        if len(rows) and len(rest.rows):
            own = weights.take(rows).repeated(held[rows])
            yield rest, HeldOut(rows, Labelled(training.y[rows], training.n_classes, own))


def nat(parts: list[HeldOut], scores: list[Floats], loss: Loss) -> float:
    """How much of the held-out loss is one nat of evidence, given the scores of each part."""
    found = [
        (loss.derivatives(each.labelled.targets(), each.labelled.rows, own), each.labelled.weights)
        for each, own in zip(parts, scores, strict=True)
    ]
    if not loss.is_smooth:  # as if the errors had Laplace's distribution
        return float(np.mean([x.loss / weights.evidence.sum() for x, weights in found]))
    dispersion = float(np.mean([x.dispersion for x, _ in found]))
    return dispersion / loss.loss_per_impurity if loss.link is Link.IDENTITY else dispersion


def likely_rounds(losses: Floats, nat: float) -> float:
    """The mean of the numbers of rounds, each weighted by its held-out likelihood.

    Near its bottom the curve is flat and noisy, so the lowest point itself is mostly chance. The
    prior is even on a logarithmic scale, which keeps a model of pure noise short.
    """
    if not nat > 0:
        return float(losses.argmin())
    rounds = np.arange(len(losses))
    with np.errstate(over="ignore"):
        return float(np.average(rounds, weights=np.exp((losses.min() - losses) / nat) / (1 + rounds)))
