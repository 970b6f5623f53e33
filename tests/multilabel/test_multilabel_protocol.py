"""The wrappers as scikit-learn estimators, and the faults that such wrappers are known for."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from multilabel_cases import METHODS, SMALL_X, SMALL_Y, Prior, build, every_method, sample
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import (
    average_precision_score,
    coverage_error,
    label_ranking_loss,
    make_scorer,
    roc_auc_score,
)
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from otree import ObliqueForestClassifier, ObliqueTreeClassifier
from otree._input import encoding, training
from otree.multilabel import BinaryRelevance, OutputCodes, PairwiseRanking, RandomLabelsets

RANDOM_BASES = [
    ObliqueTreeClassifier(max_features=2),
    ObliqueForestClassifier(2),
    make_pipeline(StandardScaler(), ExtraTreeClassifier()),
]


@pytest.mark.parametrize("model", [*METHODS.values(), BinaryRelevance(GaussianNB())], ids=str)
def test_estimator_checks(model):
    results = check_estimator(model, on_skip=None, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@every_method
@pytest.mark.parametrize("base", [None, GaussianNB(), RidgeClassifier()])
def test_labels_that_are_always_or_never_present(method, base):
    X, Y = sample()
    Y = np.column_stack([np.ones(120, int), Y, np.zeros(120, int)])
    model = build(method, base).fit(X, Y)
    assert np.isfinite(model.decision_function(X)).all()
    assert model.predict(X)[:, 0].all()
    assert not model.predict(X)[:, -1].any()


@every_method
@pytest.mark.parametrize("row", [[0, 0, 0], [1, 0, 1], [1, 1, 1]])
def test_a_single_label_set_is_always_predicted(method, row):
    model = build(method, LogisticRegression()).fit(SMALL_X, [row] * 6)
    assert model.predict([[9]]).tolist() == [row]


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"ternary codes"}))
def test_a_single_label_is_binary_classification(method):
    X, Y = np.arange(40)[:, None], np.arange(40)[:, None] >= 15
    assert_array_equal(build(method).fit(X, Y).predict(X), Y)


@every_method
@pytest.mark.parametrize("base", RANDOM_BASES)
def test_the_callers_estimator_is_left_alone(method, base):
    before = joblib.hash(base)
    model = build(method, base).fit(*sample())
    assert model.estimator is base
    assert joblib.hash(base) == before
    assert all(member is not base for member in model.estimators_)


@every_method
def test_scores_are_dense_and_suit_the_metrics(method):
    X, Y = sample(200)
    model = build(method).fit(sp.csr_matrix(X), sp.csr_matrix(Y))
    scores = model.decision_function(sp.csr_matrix(X))
    assert type(scores) is type(model.predict(X)) is np.ndarray
    assert label_ranking_loss(Y, scores) < 0.2
    assert coverage_error(Y, scores) < 3
    assert roc_auc_score(Y, scores) > 0.7


@every_method
def test_scoring_asks_each_member_about_all_rows_at_once(method):
    model = build(method, Prior()).fit(*sample())
    model.decision_function(np.zeros((5000, 8)))
    assert all(member.asked_ in ([5000], [5000, 5000]) for member in model.estimators_ if member)


@every_method
@pytest.mark.parametrize("base", RANDOM_BASES)
def test_the_seed_alone_fixes_the_result(method, base):
    X, Y = sample(300)

    def scores(**options):
        with joblib.parallel_config("threading"):
            return build(method, base, **options).fit(X[:60], Y[:60]).decision_function(X)

    assert_array_equal(scores(), scores(n_jobs=2))
    assert (scores() != scores(random_state=1)).any()


@pytest.mark.parametrize("base", [None, ExtraTreeClassifier()])
def test_worker_processes_give_the_same_model(base):
    X, Y = sample()
    model = PairwiseRanking(base, threshold="tuned", cv=2, random_state=0)
    expected = model.fit(X, Y).decision_function(X)
    with joblib.parallel_config("loky"):
        model.set_params(n_jobs=2).fit(X, Y)
    assert_array_equal(model.decision_function(X), expected)
    assert base is not None or all(each._schema is model._schema for each in model.estimators_)


@every_method
@pytest.mark.parametrize("base", [None, ObliqueForestClassifier(2)])
def test_x_is_encoded_once(method, base, monkeypatch):
    calls = []

    def spy(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: calls.append(name) or function(*args))

    spy(training, "learn_schema")
    spy(encoding, "read_table")
    X, Y = sample(40)
    model = build(method, base, threshold="tuned", cv=2).fit(X, Y)
    assert calls == ["learn_schema"]
    model.decision_function(X)
    assert calls == ["learn_schema", "read_table"]


@pytest.mark.parametrize(
    "base", [ObliqueTreeClassifier(), ObliqueForestClassifier(30, oob_score=True, random_state=0)]
)
def test_a_duel_is_the_base_learner_fitted_on_its_rows(base):
    X, Y = sample(n_labels=2)
    X, is_kept = pd.DataFrame(X).add_prefix("word"), Y[:, 0] != Y[:, 1]
    member = PairwiseRanking(base, calibrated=False).fit(X, Y).estimators_[0]
    base.fit(X[is_kept], Y[is_kept, 0])
    assert_allclose(member.predict_proba(X), base.predict_proba(X))
    assert getattr(member, "oob_score_", None) == getattr(base, "oob_score_", None)


@every_method
def test_a_class_vector_gives_classes(method):
    X, y = load_iris(return_X_y=True)
    y = np.array(["setosa", "versicolor", "virginica"])[y]
    model = build(method).fit(X[::2], y[::2])
    predicted = model.predict(X[1::2])
    assert (predicted == y[1::2]).mean() == model.score(X[1::2], y[1::2]) > 0.9
    assert model.predict_label_sets(X[1::2]) == [{name} for name in predicted]
    assert_array_equal(model.classes_[model.predict_ranking(X[1::2])[:, 0]], predicted)


@every_method
def test_probabilities_exist_only_where_there_are_some(method):
    assert hasattr(build(method), "predict_proba") == (method != "pairwise")
    assert not hasattr(build(method, RidgeClassifier()), "predict_proba")


@every_method
def test_pickle_keeps_the_model(method):
    X, Y = sample()
    model = build(method).fit(X, Y)
    scores = model.decision_function(X)
    assert_array_equal(pickle.loads(pickle.dumps(model)).decision_function(X), scores)


def test_grid_search_reaches_the_default_tree():
    X, Y = sample()
    search = GridSearchCV(BinaryRelevance(), {"estimator__max_depth": [1, 2]}, scoring="roc_auc")
    best = search.fit(X, Y).best_estimator_
    assert max(m.get_depth() for m in best.estimators_) == best.estimator.max_depth


@pytest.mark.parametrize("names", [[0, 1], [1, 2], [7, 3], [1.0, 2.0], [True, False], [1]])
@pytest.mark.parametrize("response", ["decision_function", "predict_proba"])
def test_scorers_do_not_take_two_numbered_labels_for_two_classes(names, response):
    X, Y = sample(n_labels=2)
    Y, fold = pd.DataFrame(Y[:, : len(names)], columns=names), (np.arange(80), np.arange(80, 120))
    model = BinaryRelevance(random_state=0).fit(X[:80], Y[:80])
    assert model.classes_.tolist() == names
    expected = average_precision_score(Y[80:], getattr(model, response)(X[80:]))
    scorer = make_scorer(average_precision_score, response_method=response)
    search = GridSearchCV(make_pipeline(model), {}, scoring=scorer, cv=2)
    for each in (model, search):
        assert cross_val_score(each, X, Y, scoring=scorer, cv=[fold]) == pytest.approx([expected])


def test_a_failed_fit_changes_nothing():
    model = BinaryRelevance(ObliqueTreeClassifier(max_depth=0))
    with pytest.raises(ValueError, match="max_depth"):
        model.fit(SMALL_X, SMALL_Y)
    with pytest.raises(NotFittedError):
        model.predict(SMALL_X)
    X, Y = sample()
    expected = model.set_params(estimator=GaussianNB()).fit(X, Y).predict(X)
    with pytest.raises(ValueError, match="member 0, whose smallest class has 2 row"):
        model.fit(SMALL_X * np.nan, SMALL_Y)
    assert_array_equal(model.predict(X), expected)


def test_a_new_fit_keeps_nothing_of_the_last():
    model = BinaryRelevance().fit(pd.DataFrame({"x": SMALL_X[:, 0]}), SMALL_Y)
    model.set_params(estimator=Prior()).fit(np.zeros((6, 2)), SMALL_Y)
    assert not hasattr(model, "feature_names_in_")
    assert model.predict([[0, 0]]).tolist() == [[1, 0, 0]]


def test_verbose_shows_a_progress_bar(capsys):
    PairwiseRanking().fit(SMALL_X, SMALL_Y)
    assert capsys.readouterr().err == ""
    PairwiseRanking(verbose=1).fit(SMALL_X, SMALL_Y)
    assert "6/6" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (BinaryRelevance, "estimator", LinearRegression()),
        (BinaryRelevance, "estimator", GaussianNB),
        (BinaryRelevance, "estimator", "tree"),
        (BinaryRelevance, "n_jobs", 0),
        (BinaryRelevance, "random_state", "seed"),
        (BinaryRelevance, "verbose", -1),
        (RandomLabelsets, "labelset_size", 0),
        (RandomLabelsets, "n_labelsets", 2.5),
        (RandomLabelsets, "voting", "soft"),
        (OutputCodes, "code_size", 0.5),
        (PairwiseRanking, "voting", "soft"),
        (PairwiseRanking, "calibrated", "no"),
        (PairwiseRanking, "tri_class", None),
        (PairwiseRanking, "qweighted", "yes"),
    ],
)
def test_a_bad_parameter_is_named(kind, name, value):
    with pytest.raises((TypeError, ValueError), match=f"parameter {name} must be"):
        kind(**{name: value}).fit(SMALL_X, SMALL_Y)


FIT_PARAMETERS = {
    "estimator": RidgeClassifier(),
    "cv": 3,
    "random_state": 1,
    "labelset_size": 2,
    "n_labelsets": 5,
    "code": np.eye(4),
    "code_size": 3,
    "calibrated": False,
    "tri_class": True,
}


@every_method
@pytest.mark.parametrize("base", [None, GaussianNB()], ids=["ours", "foreign"])
def test_a_fit_does_not_follow_later_parameters(method, base):
    X, Y = sample(60)
    model = build(method, base and clone(base), threshold="tuned", cv=2).fit(X, Y)

    def fitted():
        names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
        attributes = {name: getattr(model, name) for name in names}
        return joblib.hash((attributes, model.decision_function(X))), hasattr(
            model, "predict_proba"
        )

    before = fitted()
    model.set_params(
        **{"estimator__max_features": 1} if base is None else {"estimator__priors": [1]}
    )
    assert fitted() == before
    model.set_params(**{k: v for k, v in FIT_PARAMETERS.items() if k in model.get_params()})
    assert fitted() == before
