"""The inverse link functions, which turn a model's scores into its predictions."""

from enum import StrEnum

import numpy as np
from scipy.special import expit, softmax

from otree._typing import Floats

LARGEST_LOG = 700.0  # the exponential of a score within this is finite and above zero


class Link(StrEnum):
    """Stored models keep these names."""

    IDENTITY = "identity"  # the scores are the predictions or the probabilities
    LOG = "log"
    LOGIT = "logit"  # one score: the log odds of the second class
    SOFTMAX = "softmax"  # a score for each class

    def inverse(self, scores: Floats) -> Floats:
        """From rows by scores, a probability for each class or a value for each numeric output."""
        predictions: Floats = scores
        if self is Link.LOGIT:
            predictions = expit(scores * [-1, 1])
        elif self is Link.SOFTMAX:
            predictions = softmax(scores, axis=1)
        elif self is Link.LOG:
            predictions = np.exp(scores.clip(-LARGEST_LOG, LARGEST_LOG))
        return predictions
