"""Data and transparent base learners for the multilabel tests."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import make_multilabel_classification

from otree.multilabel import (
    BinaryRelevance,
    LabelPowerset,
    OutputCodes,
    PairwiseRanking,
    RandomLabelsets,
)

METHODS = {
    "relevance": BinaryRelevance(),
    "powerset": LabelPowerset(),
    "labelsets": RandomLabelsets(),
    "binary codes": OutputCodes(code_size=2),
    "ternary codes": OutputCodes(code="ternary", code_size=2),
    "pairwise": PairwiseRanking(),
}
every_method = pytest.mark.parametrize("method", METHODS)

# Six rows that are numbered in X, and the labels a, b and c, whose frequencies are 4, 3 and 2.
SMALL_X = np.arange(6.0)[:, None]
SMALL_Y = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 1], [1, 0, 0], [0, 0, 0], [1, 1, 1]])


def build(method, estimator=None, **options):
    return clone(METHODS[method]).set_params(estimator=estimator, **{"random_state": 0} | options)


def sample(n_rows=120, n_labels=4):
    return make_multilabel_classification(n_rows, 8, n_classes=n_labels, random_state=0)


class Prior(ClassifierMixin, BaseEstimator):
    """Remembers what it was fitted on, and gives every row the shares of the classes."""

    def fit(self, X, y, sample_weight=None):
        self.rows_, self.y_, self.weight_ = np.asarray(X)[:, 0].astype(int), y, sample_weight
        self.classes_ = np.unique(y)
        self.shares_ = np.bincount(y, sample_weight) / np.bincount(y, sample_weight).sum()
        self.asked_ = []
        return self

    def predict_proba(self, X):
        self.asked_.append(len(X))
        return np.tile(self.shares_, (len(X), 1))

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


class Column(ClassifierMixin, BaseEstimator):
    """A binary member that reads its probability from a column of X."""

    def __init__(self, column=0):
        self.column = column

    def predict_proba(self, X):
        p = np.asarray(X, float)[:, self.column]
        return np.column_stack([1 - p, p])

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def dictate(model, y):
    """Fit the model, and then let column i of X be the answer of its member i."""
    model.set_params(estimator=Prior())
    n_members = len(model.fit(np.zeros((len(y), 1)), y).estimators_)
    model.fit(np.zeros((len(y), n_members)), y)
    model.estimators_ = [member and Column(i) for i, member in enumerate(model.estimators_)]
    return model


def subproblems(model):
    """The outcome of each row that each `Prior` member was given."""
    return [
        dict(zip(member.rows_.tolist(), outcomes[member.y_].tolist(), strict=True))
        for member, outcomes in zip(model.estimators_, model.outcomes_, strict=True)
    ]
