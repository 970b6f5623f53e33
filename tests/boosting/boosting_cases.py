"""What the tests of the boosters share."""

import numpy as np
from made_up import draw

from otree import ObliqueBoostingClassifier, ObliqueBoostingRegressor

CRITERIA = ["log_loss", "squared_error", "absolute_error", "poisson", "gamma"]
# No sampling, no held-out rows and no scorecard.
PLAIN = {"subsample": 1.0, "max_features": None, "early_stopping": False, "init": "constant"}


def booster(criterion, n_estimators=1000, **options):
    kind = ObliqueBoostingClassifier if criterion == "log_loss" else ObliqueBoostingRegressor
    return kind(n_estimators, criterion=criterion, **{"random_state": 0} | options)


def wavy(criterion, n=1500, seed=0):
    """Five columns, a target that follows a wave across two of them, and its true score."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 5))
    score = 1.5 * np.sin(1.5 * (X[:, 0] - X[:, 1])) + 0.5 * X[:, 2]
    return X, draw(criterion, score, random), score


def output(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)
