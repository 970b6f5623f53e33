"""The forests' parameters and attributes, against their own trees and naive computations."""

import copy
from types import MappingProxyType
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from made_up import EXACT, mixed, mostly_zeros, plane
from naive import assert_identical, root_weights
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score, mean_absolute_error, r2_score

from otree import (
    ObliqueForestClassifier,
    ObliqueForestRegressor,
    ObliqueTreeClassifier,
    ObliqueTreeRegressor,
)
from otree._estimators import forest as forest_base
from otree._model.ensemble import Ensemble

X, y, score = mixed(300)
names = np.array(["low", "mid", "top"])[y]
both = pytest.mark.parametrize(
    ("kind", "target"),
    [(ObliqueForestClassifier, names), (ObliqueForestRegressor, score)],
    ids=["classifier", "regressor"],
)


def output(model, table=X):
    return getattr(model, "predict_proba", model.predict)(table)


def assert_same(a, b):
    for first, second in zip(a.estimators_, b.estimators_, strict=True):
        assert_identical(first, second)


def roots(forest, name):
    return np.array([getattr(tree.tree_, name)[0] for tree in forest.estimators_])


def draws(n_rows, **options):
    """How often each tree draws each row: with a class for each row, the root counts them."""
    forest = ObliqueForestClassifier(max_depth=1, **options)
    rows = np.arange(n_rows)
    blocks = []
    for start in range(0, n_rows, 50):
        is_inside = (start <= rows) & (rows < start + 50)
        forest.fit(np.zeros((n_rows, 1)), np.where(is_inside, rows, n_rows))
        blocks.append(roots(forest, "value")[:, :50])
    return np.hstack(blocks)


@both
def test_the_prediction_is_the_mean_of_the_trees_on_the_raw_frame(kind, target):
    forest = kind(7, random_state=0).fit(X, target)
    new = mixed(100, seed=1)[0].replace({"teal": "pink"})
    assert len(forest.estimators_) == 7
    mean = np.mean([output(tree, new) for tree in forest.estimators_], axis=0)
    np.testing.assert_allclose(output(forest, new), mean, atol=1e-12)
    assert list(forest.feature_names_in_) == list(X)
    assert forest.n_features_in_ == 6


def test_linear_leaves_do_not_decay_in_unpruned_trees():
    features, target = make_friedman1(2000, noise=1, random_state=0)
    constant, linear = (
        ObliqueForestRegressor(10, leaf_model=leaf_model, random_state=0)
        .fit(features[:1000], target[:1000])
        .score(features[1000:], target[1000:])
        for leaf_model in ("constant", "linear")
    )
    assert linear > constant


def test_linear_leaves_are_averaged_too():
    forest = ObliqueForestRegressor(4, leaf_model="linear", max_depth=2).fit(X, score)
    each = [tree.predict(X) for tree in forest.estimators_]
    assert len(np.unique(each[0])) > 4
    np.testing.assert_allclose(forest.predict(X), np.mean(each, axis=0), atol=1e-12)


def test_labels_and_logarithms_follow_the_probabilities():
    forest = ObliqueForestClassifier(5, random_state=0).fit(X, names)
    probability = forest.predict_proba(X)
    assert (list(forest.classes_), forest.n_classes_) == (["low", "mid", "top"], 3)
    np.testing.assert_allclose(probability.sum(axis=1), 1)
    np.testing.assert_array_equal(forest.predict(X), forest.classes_[probability.argmax(axis=1)])
    np.testing.assert_allclose(np.exp(forest.predict_log_proba(X)), probability)


def test_a_class_that_a_tree_never_drew_keeps_its_column():
    rare = np.r_[["aardvark"], names[1:]]
    forest = ObliqueForestClassifier(15, random_state=0).fit(X, rare)
    assert set(roots(forest, "value")[:, 0] > 0) == {True, False}
    assert {output(tree).shape for tree in forest.estimators_} == {(300, 4)}


@both
def test_a_forest_beats_its_trees_on_new_rows(kind, target):
    new, new_y, new_score = mixed(1000, seed=1)
    truth = new_score if target is score else np.unique(names)[new_y]
    forest = kind(30, random_state=0).fit(X, target)
    assert forest.score(new, truth) > np.quantile([tree.score(new, truth) for tree in forest], 0.9)


@both
def test_each_tree_is_fitted_to_its_draws(kind, target):
    forest = kind(3, random_state=4).fit(X[["a", "b", "d"]], target)
    for tree, times in zip(
        forest.estimators_, draws(300, n_estimators=3, random_state=4), strict=True
    ):
        alone = (
            clone(tree).set_params(weight_type="frequency").fit(X[["a", "b", "d"]], target, times)
        )
        np.testing.assert_allclose(tree.tree_.value[0], alone.tree_.value[0])
        np.testing.assert_allclose(root_weights(tree), root_weights(alone))


TREE_OPTIONS = [
    {"splitter": "oc1"},
    {"splitter": "axis"},
    {"splitter_params": {"f_to_enter": 30}},
    {"feature_selection": None},
    {"max_terms": 2},
    {"prune": "pessimistic"},
    {"prune": "pessimistic", "prune_confidence": 0.0001},
    {"ccp_alpha": 0.02},
    {"max_depth": 3},
    {"max_depth": 3, "refine": 3},
    {"max_leaf_nodes": 5},
    {"min_samples_split": 40},
    {"min_samples_leaf": 15},
    {"min_weight_fraction_leaf": 0.1},
    {"min_impurity_decrease": 0.02},
    {"max_features": 1},
    {"categorical_features": ["colour", "shape", "grade"]},
]


@pytest.mark.parametrize("options", [*TREE_OPTIONS, {"criterion": "gini"}], ids=str)
def test_tree_parameters_reach_the_classification_trees(options):
    assert_passed_on(ObliqueForestClassifier, ObliqueTreeClassifier, y, options)


@pytest.mark.parametrize("options", [*TREE_OPTIONS, {"leaf_model": "linear"}], ids=str)
def test_tree_parameters_reach_the_regression_trees(options):
    assert_passed_on(ObliqueForestRegressor, ObliqueTreeRegressor, score, options)


def assert_passed_on(kind, tree_kind, target, options):
    """Without resampling or shortcuts a member is a plain tree. The last option changes it."""
    table = X.assign(grade=np.arange(300) % 4)

    def member(options):
        forest = kind(1, bootstrap=False, random_state=0, **{"prune": None} | options)
        return forest.fit(table, target).estimators_[0]

    defaults = {"prune": None, "max_features": "2sqrt", **EXACT}
    if options.get("splitter") != "axis":
        defaults["splitter_params"] = {"f_to_enter": 2}
    with mock.patch("otree._constants.SAMPLED_ROWS", 0):
        tree = member(options)
    plain = tree_kind(random_state=tree.random_state, **defaults | options)
    assert_identical(tree, plain.fit(table, target))
    assert member(options).get_splits() != member(dict(list(options.items())[:-1])).get_splits()


def test_any_mapping_of_splitter_params_keeps_the_forests_default():
    forest = ObliqueForestClassifier(1, splitter="oc1", splitter_params=MappingProxyType({}))
    assert forest.fit(X, y).estimators_[0].splitter_params == {"f_to_enter": 2}


@pytest.mark.parametrize(("max_features", "most"), [("2sqrt", 8), ("sqrt", 4), (0.125, 2), (5, 5)])
def test_max_features_bounds_the_columns_of_a_split(max_features, most):
    table, side = plane(weights=[1] * 16)
    forest = ObliqueForestClassifier(5, max_features=max_features, feature_selection=None)
    trees = forest.set_params(max_depth=2, random_state=0).fit(table, side).estimators_
    assert max(len(split.columns) for tree in trees for split in tree.get_splits()) == most
    assert len({tree.get_splits()[0].columns for tree in trees}) > 1


@pytest.mark.parametrize(("max_samples", "total"), [(None, 100), (30, 30), (0.5, 50), (1e-9, 1)])
def test_max_samples_is_the_number_of_draws(max_samples, total):
    times = draws(100, n_estimators=5, max_samples=max_samples, random_state=0)
    assert set(times.sum(axis=1)) == {total}
    assert len(np.unique(times, axis=0)) > 1


def test_the_bootstrap_leaves_out_a_share_of_one_over_e():
    times = draws(100, n_estimators=100, random_state=0)
    assert (times == 0).mean() == pytest.approx(np.exp(-1), abs=0.02)
    assert times.any(axis=0).all()
    assert (draws(100, n_estimators=2, bootstrap=False) == 1).all()


@both
@pytest.mark.parametrize("is_weighted", [False, True])
def test_out_of_bag_results_come_from_the_trees_that_did_not_draw_the_row(
    kind, target, is_weighted
):
    options = {"n_estimators": 20, "max_samples": 0.7, "random_state": 1}
    weight = np.linspace(0.5, 3, 300) if is_weighted else None
    forest = kind(oob_score=True, **options).fit(X, target, weight)
    is_out = draws(300, **options) == 0
    each = np.array([output(tree) for tree in forest.estimators_])
    mean = np.array([each[is_out[:, row], row].mean(axis=0) for row in range(300)])
    if target is score:
        found, expected = forest.oob_prediction_, r2_score(score, mean, sample_weight=weight)
    else:
        is_right = forest.classes_[mean.argmax(axis=1)] == target
        found, expected = forest.oob_decision_function_, np.average(is_right, weights=weight)
    np.testing.assert_allclose(found, mean, atol=1e-12)
    assert forest.oob_score_ == pytest.approx(expected)


def test_a_callable_scores_the_out_of_bag_predictions():
    def macro_f1(truth, predicted):
        return f1_score(truth, predicted, labels=["low", "top"], average="macro")

    forest = ObliqueForestClassifier(30, oob_score=macro_f1, random_state=0).fit(X, names)
    predicted = forest.classes_[forest.oob_decision_function_.argmax(axis=1)]
    assert forest.oob_score_ == macro_f1(names, predicted)
    forest = ObliqueForestRegressor(30, oob_score=mean_absolute_error, random_state=0).fit(X, score)
    assert forest.oob_score_ == pytest.approx(np.abs(forest.oob_prediction_ - score).mean())


def test_the_out_of_bag_score_does_not_depend_on_the_type_of_the_labels():
    forest = ObliqueForestClassifier(30, oob_score=True, random_state=0)
    labels = y, names, y.astype(object), names.astype(bytes)
    assert len({forest.fit(X, each).oob_score_ for each in labels}) == 1


def test_rows_that_every_tree_drew_have_no_out_of_bag_result():
    forest = ObliqueForestRegressor(2, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="n_estimators"):
        forest.fit(X, score)
    always = draws(300, n_estimators=2, random_state=0).all(axis=0)
    np.testing.assert_array_equal(np.isnan(forest.oob_prediction_), always)
    assert forest.oob_score_ == r2_score(score[~always], forest.oob_prediction_[~always])
    forest.set_params(oob_score=False).fit(X, score)
    assert not [name for name in vars(forest) if name.startswith("oob") and name.endswith("_")]


@both
@pytest.mark.parametrize("weight", [None, np.linspace(0, 3, 300)], ids=["plain", "weighted"])
def test_a_warm_start_equals_one_fit(kind, target, weight):
    warm = kind(4, warm_start=True, random_state=0).fit(X, target, weight)
    kept = list(warm.estimators_)
    warm.set_params(n_estimators=30, oob_score=True).fit(X, target, weight)
    cold = kind(30, oob_score=True, random_state=0).fit(X, target, weight)
    assert warm.estimators_[:4] == kept
    assert_same(warm, cold)
    assert warm.oob_score_ == cold.oob_score_
    assert warm.set_params(warm_start=False).fit(X, target).estimators_[0] is not kept[0]


def test_a_warm_start_on_new_rows_keeps_the_features_and_the_old_trees():
    forest = ObliqueForestClassifier(2, warm_start=True, random_state=0).fit(X, y)
    before = output(forest)
    new, new_y, _ = mixed(200, seed=1)
    forest.set_params(n_estimators=4).fit(new.replace({"blue": "red"}), new_y)
    np.testing.assert_allclose(np.mean([output(t) for t in forest.estimators_[:2]], axis=0), before)
    assert roots(forest, "evidence").tolist() == [300, 300, 200, 200]


def test_a_warm_start_without_more_trees_warns():
    forest = ObliqueForestClassifier(2, warm_start=True).fit(X, y)
    kept = list(forest.estimators_)
    with pytest.warns(UserWarning, match="n_estimators"):
        assert forest.fit(X, y).estimators_ == kept


@pytest.mark.parametrize(
    ("options", "table", "target", "message"),
    [
        ({"n_estimators": 2}, X, y, "n_estimators=2"),
        ({}, X, y + 1, "same classes"),
        ({}, X.replace({"blue": "pink"}), y, "colour"),
        ({}, X.drop(columns="shape"), y, "shape"),
        ({"oob_score": True, "max_samples": 0.5}, X, y, "oob_score needs"),
        ({"oob_score": True}, X[::-1], y[::-1], "oob_score needs"),
        ({"oob_score": True}, X[:250], y[:250], "oob_score needs"),
    ],
)
def test_a_warm_start_that_cannot_work_changes_nothing(options, table, target, message):
    forest = ObliqueForestClassifier(3, warm_start=True).fit(X, y)
    before = output(forest)
    with pytest.raises(ValueError, match=message):
        forest.set_params(**{"n_estimators": 30} | options).fit(table, target)
    np.testing.assert_array_equal(output(forest), before)


@both
def test_importances_leaves_and_paths_are_those_of_the_trees(kind, target):
    forest = kind(6, random_state=0).fit(X, target)
    trees = forest.estimators_
    mean = np.mean([tree.feature_importances_ for tree in trees], axis=0)
    np.testing.assert_allclose(forest.feature_importances_, mean)
    assert X.columns[mean.argmin()] == "shape"
    np.testing.assert_array_equal(forest.apply(X).T, [tree.apply(X) for tree in trees])
    paths, starts = forest.decision_path(X)
    assert starts[-1] == paths.shape[1]
    for tree, start, end in zip(trees, starts, starts[1:], strict=False):
        assert (paths[:, start:end] != tree.decision_path(X)).nnz == 0


def test_one_class_gives_certainty_and_no_importance():
    forest = ObliqueForestClassifier(3).fit(X, ["same"] * 300)
    assert (forest.predict_proba(X) == 1).all()
    assert forest.feature_importances_.tolist() == [0] * 6


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_matrix, sp.coo_array])
def test_sparse_input_gives_the_forest_of_the_dense_form(form):
    table, target, _ = mostly_zeros()
    forest = ObliqueForestClassifier(5, min_samples_leaf=20, max_depth=3, random_state=0)
    dense = output(clone(forest).fit(table, target), table)
    np.testing.assert_allclose(output(forest.fit(form(table), target), form(table)), dense)


@both
def test_rows_of_zero_weight_are_as_good_as_absent(kind, target):
    is_kept = np.arange(300) % 3 > 0
    forest = kind(30, oob_score=True, random_state=0)
    weighted = clone(forest).fit(X, target, is_kept * 1.0)
    assert_same(weighted, forest.fit(X[is_kept], target[is_kept]))
    assert weighted.oob_score_ == forest.oob_score_
    by_row = weighted.oob_prediction_ if target is score else weighted.oob_decision_function_[:, 0]
    np.testing.assert_array_equal(np.isnan(by_row), ~is_kept)


def test_sample_weights_multiply_the_draws():
    weight, options = np.arange(300) % 3 + 1, {"n_estimators": 3, "random_state": 0}
    forest = ObliqueForestClassifier(**options).fit(X, y, weight)
    expected = [np.bincount(y, times * weight / 2) for times in draws(300, **options)]
    np.testing.assert_allclose(roots(forest, "value"), expected)


def test_class_weights_set_the_share_of_each_class_in_the_trees():
    def totals(class_weight):
        forest = ObliqueForestClassifier(30, class_weight=class_weight, random_state=0)
        return roots(forest.fit(X, names), "value")

    weighted = np.bincount(y) * [1, 5, 1]
    np.testing.assert_allclose(totals({"mid": 5}).mean(0), 300 * weighted / weighted.sum(), atol=5)
    np.testing.assert_allclose(totals("balanced").mean(0), 100, atol=5)
    np.testing.assert_allclose(totals("balanced_subsample"), 100)
    assert not totals({"mid": 0})[:, 1].any()


@pytest.mark.parametrize("source", [int, np.random.RandomState, np.random.default_rng])
def test_the_seed_fixes_the_forest(source):
    a, b, c = (ObliqueForestClassifier(3, random_state=source(s)).fit(X, y) for s in (0, 0, 1))
    assert_same(a, b)
    assert (output(a) != output(c)).any()


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_verbose_shows_one_bar_for_all_trees(capsys, n_jobs):
    ObliqueForestClassifier(4, n_jobs=n_jobs).fit(X, y)
    assert capsys.readouterr().err == ""
    ObliqueForestClassifier(4, n_jobs=n_jobs, verbose=1).fit(X, y)
    shown = capsys.readouterr().err
    assert "4/4" in shown
    assert shown.count("\n") == 1


@pytest.mark.parametrize(
    "options",
    [
        *({"n_estimators": value} for value in (0, 2.5, None, True)),
        *({"max_samples": value} for value in (0, -1, 0.0, np.inf, np.nan, "all", True)),
        {"bootstrap": "yes"},
        {"bootstrap": False, "max_samples": 10},
        {"bootstrap": False, "oob_score": True},
        {"oob_score": "accuracy"},
        {"warm_start": "no"},
        {"class_weight": "even"},
        {"class_weight": {7: 2}},
        {"max_features": "half"},
        {"splitter_params": [1]},
        {"weight_type": "count"},
        {"max_depth": 0},
        {"n_jobs": 0},
        {"n_jobs": 1.5},
        {"random_state": -1},
        {"verbose": "loud"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named_and_leaves_the_forest_unfitted(options):
    forest = ObliqueForestClassifier(2).set_params(**options)
    with pytest.raises(ValueError, match=list(options)[-1]):
        forest.fit(X, y)
    assert vars(forest).keys() == forest.get_params().keys()
    with pytest.raises(NotFittedError):
        forest.predict(X)


@pytest.mark.parametrize("options", [{}, {"n_jobs": 2}, {"warm_start": True}], ids=str)
@pytest.mark.parametrize(
    ("owner", "stage"), [(forest_base, "fit_tree"), (Ensemble, "add_predictions")]
)
def test_a_fit_that_fails_midway_keeps_the_earlier_model(monkeypatch, options, owner, stage):
    forest = ObliqueForestClassifier(30, oob_score=True, random_state=0, **options).fit(X, y)
    before, step, calls = copy.deepcopy(forest), getattr(owner, stage), iter(range(100))

    def fail_later(*args):
        if next(calls) == 3:
            raise MemoryError
        return step(*args)

    with monkeypatch.context() as patch:
        patch.setattr(owner, stage, fail_later)
        with pytest.raises(MemoryError):
            forest.set_params(n_estimators=40, random_state=1).fit(X, y)
    assert_same(forest, before)
    assert forest.oob_score_ == before.oob_score_


@both
@pytest.mark.parametrize("limit", ["min_samples_leaf", "min_samples_split"])
@pytest.mark.parametrize("max_samples", [None, 0.5])
def test_a_share_in_a_limit_is_a_share_of_all_rows(kind, target, limit, max_samples):
    by_share, by_count = (
        kind(3, max_samples=max_samples, random_state=0, **{limit: size}).fit(X, target)
        for size in (0.1, len(X) // 10)
    )
    np.testing.assert_array_equal(by_share.apply(X), by_count.apply(X))
