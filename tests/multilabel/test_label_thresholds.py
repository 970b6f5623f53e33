import numpy as np
import pandas as pd
import pytest
from multilabel_cases import SMALL_X, SMALL_Y, build, dictate, every_method, sample
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from otree import ObliqueTreeClassifier
from otree.multilabel import BinaryRelevance

SCORES = [[0.25, 0.5, 0.75], [0.5, 0.5, 0.5]]
FOLDS = KFold(3)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"threshold": 0.5}, [[0, 0, 1], [0, 0, 0]]),
        ({"threshold": 0.25}, [[0, 1, 1], [1, 1, 1]]),
        ({"threshold": [0.125, 0.5, 0.625]}, [[1, 0, 1], [1, 0, 0]]),
        ({"threshold": {2: 0.625, 0: 0.125, 1: 0.5}}, [[1, 0, 1], [1, 0, 0]]),
        ({"threshold": pd.Series({2: 0.625, 0: 0.125, 1: 0.5})}, [[1, 0, 1], [1, 0, 0]]),
        ({"top_k": 1}, [[0, 0, 1], [0, 0, 1]]),
        ({"top_k": 2}, [[0, 1, 1], [0, 1, 1]]),
        ({"top_k": 3}, [[1, 1, 1], [1, 1, 1]]),
    ],
)
def test_rules_hand_worked(rule, expected):
    Y = SMALL_Y[:, ::-1]  # the last label is the commonest
    for model in (
        dictate(BinaryRelevance(**rule), Y),
        dictate(BinaryRelevance(), Y).set_params(**rule),
    ):
        assert model.predict(SCORES).tolist() == expected
        assert (model.decision_function(SCORES) > 0).tolist() == expected
        assert model.predict_proba(SCORES).tolist() == SCORES


@every_method
@pytest.mark.parametrize("base", [None, RidgeClassifier()])
@pytest.mark.parametrize(
    "rule",
    [{}, {"threshold": 0.3}, {"threshold": "tuned"}, {"threshold": "cardinality"}, {"top_k": 2}],
    ids=str,
)
def test_all_outputs_tell_one_story(method, base, rule):
    X, Y = sample()
    model = build(method, base, cv=2, **rule).fit(X[:70], pd.DataFrame(Y[:70], columns=[*"wxyz"]))
    predicted, margins = model.predict(X), model.decision_function(X)
    assert_array_equal(predicted, margins > 0)
    assert model.predict_label_sets(X) == [set(np.array([*"wxyz"])[row > 0]) for row in predicted]
    frequency = Y[:70].sum(axis=0)
    ranking = [sorted(range(4), key=lambda j, row=row: (-row[j], -frequency[j])) for row in margins]
    assert model.predict_ranking(X).tolist() == ranking
    assert "top_k" not in rule or (predicted.sum(axis=1) == 2).all()


def out_of_fold(base, X, Y, weight):
    params = {"sample_weight": weight}
    model = BinaryRelevance(base)
    return cross_val_predict(model, X, Y, cv=FOLDS, method="predict_proba", params=params)


@pytest.mark.parametrize("base", [GaussianNB(), ObliqueTreeClassifier()])
def test_tuned_thresholds_have_the_best_out_of_fold_f1(base):
    (X, Y), weight = sample(60), np.arange(60) % 4
    model = BinaryRelevance(base, threshold="tuned", cv=FOLDS).fit(X, Y, weight)
    scores = out_of_fold(base, X, Y, weight)
    for truth, score, found in zip(Y.T, scores.T, model.thresholds_, strict=True):
        cuts = [found, *np.unique(score[weight > 0])]
        f1 = [f1_score(truth, score > cut, sample_weight=weight) for cut in cuts]
        assert f1[0] == pytest.approx(max(f1))


def test_cardinality_is_matched_out_of_fold():
    (X, Y), weight = sample(), np.arange(120) % 4
    model = BinaryRelevance(GaussianNB(), threshold="cardinality", cv=FOLDS).fit(X, Y, weight)
    assert len(set(model.thresholds_)) == 1
    predicted = out_of_fold(GaussianNB(), X, Y, weight) > model.thresholds_
    assert_allclose(weight @ predicted.sum(axis=1), weight @ Y.sum(axis=1), atol=1.5)


def test_tuning_does_not_flood_with_labels_that_cannot_be_learnt():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(400, 3)), np.zeros((400, 4), int)
    Y[:2, 0] = Y[0, 1] = Y[:, 2] = 1
    model = BinaryRelevance(KNeighborsClassifier(40), threshold="tuned", random_state=0).fit(X, Y)
    assert model.thresholds_.tolist() == [0.5] * 4


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"threshold": "best"}, "threshold must be None, 'tuned'"),
        ({"threshold": 1.5}, "from 0 to 1"),
        ({"threshold": np.nan}, "from 0 to 1"),
        ({"threshold": True}, "from 0 to 1"),
        ({"threshold": [0.5, 0.5]}, "Y has 3 labels"),
        ({"threshold": {0: 0.5, 1: 0.5, "c": 0.5}}, "must name the same labels"),
        ({"threshold": 0.5, "top_k": 1}, "not both"),
        ({"threshold": [[0.5], [0.5, 0.5]]}, "from 0 to 1"),
        ({"threshold": "tuned", "cv": [([0], [9])]}, "Fold 1 of cv does not fit"),
        ({"top_k": 0}, "top_k must be"),
        ({"top_k": 4}, "Y has 3 labels"),
        ({"cv": 1}, "cv must be"),
        ({"cv": "five"}, "cv must be"),
        ({"threshold": "tuned", "cv": 7}, "only 6 rows"),
        ({"threshold": "tuned", "cv": []}, "no folds"),
        ({"threshold": "tuned", "cv": [([], [0])]}, "no training rows"),
    ],
)
def test_a_bad_rule_is_refused(rule, message):
    with pytest.raises(ValueError, match=message):
        BinaryRelevance(**rule).fit(SMALL_X, SMALL_Y)


def test_a_rule_that_cannot_apply_is_not_ignored():
    with pytest.raises(ValueError, match="threshold and top_k must be None"):
        BinaryRelevance(top_k=2).fit(SMALL_X, [0, 1, 2] * 2)
    with pytest.raises(ValueError, match="Call fit again"):
        BinaryRelevance().fit(SMALL_X, SMALL_Y).set_params(threshold="tuned").predict(SMALL_X)


@pytest.mark.parametrize("steps", [["cardinality"], [0.3, "cardinality"]])
def test_thresholds_learnt_by_one_rule_do_not_serve_another(steps):
    model = BinaryRelevance(threshold="tuned", cv=2).fit(SMALL_X, SMALL_Y)
    expected = model.predict(SMALL_X)
    assert (model.set_params(threshold="tuned").predict(SMALL_X) == expected).all()
    for threshold in steps:
        model.set_params(threshold=threshold)
    with pytest.raises(ValueError, match="Call fit again"):
        model.predict(SMALL_X)
