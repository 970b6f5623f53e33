"""The losses, and the table that `criterion` chooses from."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy.special import entr

from otree._constants import PSEUDO_COUNT, ROUNDING
from otree._input.limits import MAX_MAGNITUDE
from otree._kernels import criteria
from otree._kernels.common import Monitor
from otree._kernels.data import Targets
from otree._loss.base import Derivatives, Loss
from otree._model.links import Link
from otree._parameters import check_choice
from otree._typing import Array, Floats, Ints


class SquaredLoss(Loss):
    name, kernel = "squared_error", criteria.SquaredError
    loss_per_impurity = 0.5


class AbsoluteLoss(Loss):
    name, kernel = "absolute_error", criteria.AbsoluteError
    is_smooth = False

    def best_scores(self, y: Array, weight: Floats) -> Floats:
        rows, targets = np.arange(len(y), dtype=np.int32), Targets(weight, weight, weight, value=y)
        whole = rows, rows[:1], rows[-1:] + 1, Monitor()
        return self.criterion().describe_slices(targets, *whole)[0]  # type: ignore[no-any-return]

    def spread(self, impurity: Floats, value: Floats) -> Floats:
        return impurity


class LogLinkLoss(Loss):
    """Half the deviance of a distribution whose mean is above zero."""

    @property
    def link(self) -> Link:
        return Link.LOG

    def best_scores(self, y: Array, weight: Floats) -> Floats:
        return np.log(super().best_scores(y, weight).clip(np.finfo(float).tiny))  # type: ignore[no-any-return]


class PoissonLoss(LogLinkLoss):
    name, kernel = "poisson", criteria.Poisson
    power, least = 1, 0.0


class GammaLoss(LogLinkLoss):
    name, kernel = "gamma", criteria.Gamma
    power, least = 2, 1 / MAX_MAGNITUDE


class LogLoss(Loss):
    """Its impurity is entropy, in bits."""

    name = "entropy"
    kernel: ClassVar[type[criteria.Criterion]] = criteria.Entropy
    has_classes = True
    cost_per_impurity = loss_per_impurity = math.log(2)

    @property
    def link(self) -> Link:
        return Link.LOGIT if self.n_classes == 2 else Link.SOFTMAX

    def deviance(self, y: Array, prediction: Floats) -> Floats:
        return -np.log(prediction[np.arange(len(y)), y].clip(ROUNDING))  # type: ignore[no-any-return]

    def best_scores(self, y: Array, weight: Floats) -> Floats:
        totals = np.bincount(y, weight, self.n_classes)
        scores: Floats = np.log(np.maximum(totals, PSEUDO_COUNT * weight.min()))
        return np.diff(scores) if self.link is Link.LOGIT else scores - scores.max()

    def class_impurity(self, share: Floats) -> Floats:
        return entr(share) / np.log(2)  # type: ignore[no-any-return]


class GiniLoss(LogLoss):
    """Splits lower the Gini impurity. Leaf models are still fitted by log loss."""

    name, kernel = "gini", criteria.Gini
    cost_per_impurity = loss_per_impurity = 1.0

    def derivatives(self, targets: Targets, rows: Ints, scores: Floats) -> Derivatives:
        return LogLoss(self.n_classes).derivatives(targets, rows, scores)

    def class_impurity(self, share: Floats) -> Floats:
        return share * (1 - share)


LOSSES: dict[str, type[Loss]] = {
    "entropy": LogLoss,
    "log_loss": LogLoss,
    "gini": GiniLoss,
    "squared_error": SquaredLoss,
    "friedman_mse": SquaredLoss,  # Friedman's score of a split is its fall in squared error
    "absolute_error": AbsoluteLoss,
    "poisson": PoissonLoss,
    "gamma": GammaLoss,
}


def find_loss(criterion: Any, *, has_classes: bool, n_classes: int = 0) -> Loss:
    choices = [name for name, loss in LOSSES.items() if loss.has_classes == has_classes]
    check_choice("criterion", criterion, choices)
    return LOSSES[criterion](n_classes)
