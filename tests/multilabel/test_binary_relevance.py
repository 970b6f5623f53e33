import numpy as np
import pytest
from multilabel_cases import SMALL_X, SMALL_Y, Prior, dictate, sample, subproblems
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.tree import DecisionTreeClassifier

from otree import ObliqueForestClassifier, ObliqueTreeClassifier
from otree.multilabel import BinaryRelevance


def test_hand_worked_case():
    model = BinaryRelevance(Prior()).fit(SMALL_X, SMALL_Y)
    assert subproblems(model) == [dict(enumerate(column)) for column in SMALL_Y.T]
    assert_allclose(model.predict_proba([[0]]), [[4 / 6, 3 / 6, 2 / 6]])
    assert_allclose(model.decision_function([[0]]), [[1 / 6, 0, -1 / 6]], atol=1e-9)
    assert model.predict([[0]]).tolist() == [[1, 0, 0]]
    assert model.predict_ranking([[0]]).tolist() == [[0, 1, 2]]


@pytest.mark.parametrize(
    "base",
    [
        ObliqueTreeClassifier(),
        ObliqueTreeClassifier(class_weight="balanced", max_features=3, random_state=1),
        ObliqueForestClassifier(5, random_state=1),
        DecisionTreeClassifier(max_features=2, max_depth=4, random_state=1),
        LogisticRegression(solver="newton-cholesky"),
    ],
)
@pytest.mark.parametrize("weight", [None, np.arange(120) % 3 + 1, np.linspace(0.1, 0.7, 120)])
def test_equals_multi_output_classifier(base, weight):
    X, Y = sample(200)
    X, Y, X_new = X[:120], Y[:120], X[120:]
    ours = BinaryRelevance(base, random_state=5).fit(X, Y, weight)
    theirs = MultiOutputClassifier(base).fit(X, Y, weight)
    assert_array_equal(ours.predict(X_new), theirs.predict(X_new))
    assert_allclose(ours.predict_proba(X_new), np.array(theirs.predict_proba(X_new))[:, :, 1].T)


def test_classifier_chain_works_over_our_tree():
    X = np.random.default_rng(0).normal(size=(600, 3))
    first = X[:, 0] + X[:, 1] > 0
    Y = np.column_stack([first, first & (X[:, 2] > 0)]).astype(int)
    chain = ClassifierChain(ObliqueTreeClassifier()).fit(X[:400], Y[:400])
    assert chain.score(X[400:], Y[400:]) > 0.9
    assert chain.predict_proba(X[400:]).shape == (200, 2)


@pytest.mark.parametrize(
    "base",
    [
        FixedThresholdClassifier(LogisticRegression(solver="newton-cholesky"), threshold=0.15),
        FixedThresholdClassifier(LogisticRegression(solver="newton-cholesky"), threshold=0.85),
        TunedThresholdClassifierCV(
            LogisticRegression(solver="newton-cholesky"), cv=2, thresholds=10
        ),
    ],
)
def test_a_members_own_threshold_is_followed(base):
    X, Y = sample()
    model = BinaryRelevance(base).fit(X, Y)
    expected = np.column_stack([member.predict(X) for member in model.estimators_])
    probability, margin = model.predict_proba(X), model.decision_function(X)
    assert (expected != (probability > 0.5)).any()
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(margin > 0, expected)
    rising = np.take_along_axis(margin, probability.argsort(axis=0), axis=0)
    assert (np.diff(rising, axis=0) >= 0).all()
    assert_array_equal(model.set_params(threshold=0.5).predict(X), probability > 0.5)


def test_two_classes_have_one_member_whose_threshold_is_followed():
    X, Y = sample()
    y = np.where(Y[:, 0], "yes", "no")
    base = FixedThresholdClassifier(LogisticRegression(solver="newton-cholesky"), threshold=0.15)
    model = BinaryRelevance(base).fit(X, y)
    assert len(model.estimators_) == 1
    assert_array_equal(model.predict(X), base.fit(X, y).predict(X))


@pytest.mark.parametrize("base", [LogisticRegression(solver="newton-cholesky"), RidgeClassifier()])
def test_a_class_vector_is_one_against_all(base):
    X, y = load_iris(return_X_y=True)
    ours, theirs = BinaryRelevance(base).fit(X, y), OneVsRestClassifier(base).fit(X, y)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert hasattr(ours, "predict_proba") == hasattr(base, "predict_proba")
    if hasattr(base, "predict_proba"):
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


def test_probabilities_sum_to_one_when_every_member_says_no():
    model = dictate(BinaryRelevance(), ["a", "b", "b", "c"])
    answers = [[0, 0, 0], [1e-30, 1e-40, 3e-30], [0.25, 0.25, 0]]
    expected = [[0.25, 0.5, 0.25], [0.25, 0, 0.75], [0.5, 0.5, 0]]
    assert_allclose(model.predict_proba(answers), expected, atol=1e-9)
    assert model.predict(answers).tolist() == ["b", "c", "b"]
    assert model.predict_proba(answers).argmax(axis=1).tolist() == [1, 2, 1]
