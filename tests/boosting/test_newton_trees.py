"""The booster's trees against scikit-learn's, and against plain NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from boosting_cases import CRITERIA, PLAIN, booster, output, wavy
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import mixed, mostly_zeros
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from otree._fitting.boosting import fit
from otree._kernels.boosting import group_values
from otree._kernels.common import Monitor


@pytest.mark.parametrize("l2", [0.0, 2.0])
@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("criterion", ["log_loss", "squared_error"])
def test_single_columns_give_scikit_learns_histogram_booster(criterion, has_missing, l2):
    """Each value has its own bin in both, so they differ only by rounding.

    Both hold a row's gradient to about seven digits, and thirty trees add up those errors. A
    different split would move some prediction by about 0.01.
    """
    X, y, _ = wavy(criterion, 250)
    X[::7, 0] = np.nan if has_missing else 0
    weight = np.random.default_rng(0).uniform(1, 1.1, len(y))  # no two cuts of classes then tie
    shared = {"learning_rate": 0.1, "max_leaf_nodes": 6, "max_depth": 4, "min_samples_leaf": 15}
    shared |= {"l2_regularization": l2}
    ours = booster(criterion, 30, max_terms=1, **shared, **PLAIN).fit(X, y, weight)
    kind = HistGradientBoostingRegressor if y.dtype.kind == "f" else HistGradientBoostingClassifier
    theirs = kind(max_iter=30, early_stopping=False, **shared).fit(X, y, weight / weight.mean())
    np.testing.assert_allclose(output(ours, X), output(theirs, X), atol=1e-5)


@pytest.mark.parametrize("n_classes", [3, 6, 20])
def test_a_leaf_has_the_newton_step_of_every_class(n_classes):
    X, _, score = wavy("squared_error")
    y = np.argsort(np.argsort(score)) % 1000 * n_classes // 1000
    model = booster("log_loss", 2, learning_rate=0.05, min_samples_leaf=30, **PLAIN).fit(X, y)
    scores = np.tile(np.log(np.bincount(y)), (len(y), 1))
    for tree, staged in zip(model._ensemble.trees, model.staged_predict_proba(X), strict=True):
        leaf, p = tree.apply(model._encode(X)), softmax(scores, axis=1)
        for rows in (leaf == each for each in np.unique(leaf)):
            gradient = (p - np.eye(n_classes)[y])[rows].sum(axis=0)
            scores[rows] -= 0.05 * gradient / ((p * (1 - p))[rows].sum(axis=0) + 2)
        assert len(np.unique(leaf)) > 10
        np.testing.assert_allclose(staged, softmax(scores, axis=1), atol=1e-6)


def test_a_leaf_has_the_median_residual_under_absolute_error():
    X, y, _ = wavy("absolute_error", 601)
    options = {"learning_rate": 1, "l2_regularization": 0}
    model = booster("absolute_error", 1, **options, **PLAIN).fit(X, y)
    leaf = model._ensemble.trees[0].apply(model._encode(X))
    np.testing.assert_allclose(model.predict(X), [np.median(y[leaf == each]) for each in leaf])


@pytest.mark.parametrize("max_terms", [1, 2, 4])
def test_the_limits_hold_for_the_rows_as_prediction_routes_them(max_terms):
    X, _, y = mixed(3000)
    X["again"] = X.a + 0.01 * X.d
    limits = {"max_depth": 5, "max_leaf_nodes": 12, "min_samples_leaf": 40, "max_terms": max_terms}
    model = booster("squared_error", 20, **limits, **PLAIN).fit(X, y)
    table, column_of, widths = model._encode(X), model._schema.column_of, []
    for tree in model._ensemble.trees:
        assert np.bincount(tree.apply(table), minlength=tree.node_count)[~tree.is_split].min() >= 40
        assert tree.depth.max() <= 5
        assert tree.node_count <= 23
        features = (tree.term_feature[tree.split_terms(x)] for x in range(tree.node_count))
        widths += [len(set(column_of[each])) for each in features]
    assert max(widths) == max_terms


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    n_rows=st.sampled_from([30, 400, 3000]),
    scale=st.sampled_from([1e-300, 1e-9, 1, 1e300]),
    origin=st.sampled_from([0, 1e13]),
    odd=st.sampled_from([np.nan, -9999, 1e30]),
)
def test_training_sends_each_row_where_prediction_does(seed, n_rows, scale, origin, odd):
    """The bins decide most rows, and the scores would drift if they decided one wrongly."""
    X, _, y = mixed(n_rows, seed)
    X = X.assign(a=X.a * scale, b=X.b + origin, d=X.d.mask(X.index % 9 == 0, odd), e=X.b + X.d / 99)
    seen, average = [], fit._average
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            fit, "_average", lambda parts, *rest: seen.extend(parts) or average(parts, *rest)
        )
        patch.setattr(fit, "balancing_shift", lambda *_: 0)
        model = booster("squared_error", 8, early_stopping=False, init="constant").fit(X, y)
    rows = np.arange(n_rows, dtype=np.int32)
    applied = model._ensemble.scores(model._encode(X), rows, Monitor())
    np.testing.assert_allclose(seen[0].run.scores, applied, atol=1e-12)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    values=st.lists(st.integers(-40, 40), min_size=1, max_size=300),
    n_more_zeros=st.integers(0, 200),
    most=st.integers(1, 90),
)
def test_bins_part_the_values_and_describe_them(values, n_more_zeros, most):
    listed = np.sort([*values, 0.0])
    low, high, mean, count = group_values(listed, n_more_zeros, -np.inf, np.inf, most)
    everything = np.r_[listed, np.zeros(n_more_zeros)]
    members = [everything[high.searchsorted(everything) == each] for each in range(len(low))]
    expected = [(x.min(), x.max(), x.mean(), len(x)) for x in members]
    np.testing.assert_allclose(np.column_stack([low, high, mean, count]), expected, atol=1e-12)
    n_distinct = len(set(listed))
    assert len(low) == n_distinct if n_distinct <= most else len(low) <= most


def test_a_rare_sentinel_gets_a_bin_of_its_own():
    values = np.r_[-9999, np.linspace(0, 1, 5000), 9999]
    count = group_values(values, 0, 0, 1, 64)[3]
    assert count[0] == count[-1] == 1
    assert np.ptp(count[1:-1]) <= 3


@pytest.mark.parametrize("criterion", ["log_loss", "squared_error"])
def test_sparse_rows_give_the_trees_of_dense_ones(criterion):
    X, labels, score = mostly_zeros(900)
    X[:, 1:4] *= np.random.default_rng(0).random((len(X), 3)) < 0.4
    X[::50, 5] = np.nan
    y = labels if criterion == "log_loss" else score
    dense, sparse = (booster(criterion, 25).fit(x, y) for x in (X, sp.csr_array(X)))
    np.testing.assert_allclose(output(sparse, sp.csc_array(X)), output(dense, X), atol=1e-9)
    assert sparse.feature_importances_[1:4].min() > 0.01


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("criterion", [*CRITERIA, "classes"])
def test_the_model_does_not_depend_on_the_threads(monkeypatch, criterion, form):
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    X, y, score = wavy(criterion.replace("classes", "log_loss"), 9000)
    X = form(np.column_stack([X, X[:, :3] * (X[:, 2:] > 1.5)]))
    y = np.digitize(score, [-1, 0, 1]) if criterion == "classes" else y
    models = (booster(criterion.replace("classes", "log_loss"), 8, n_jobs=n) for n in (1, 2, 3))
    first, *others = (output(model.fit(X, y), X) for model in models)
    np.testing.assert_array_equal(others, [first, first])


def test_a_tree_too_large_to_keep_its_histograms_is_the_same():
    """Best first, thousands of leaves wait at once. Depth first, only a few do."""
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1500, 150)), random.normal(size=1500)
    options = {"max_depth": None, "min_samples_leaf": 2} | PLAIN
    models = (booster("squared_error", 1, max_leaf_nodes=n, **options) for n in (None, 1400))
    np.testing.assert_allclose(*(model.fit(X, y).predict(X) for model in models))


def test_a_rare_word_is_told_from_zero_whatever_its_sign():
    X = np.zeros((400, 9000))
    X[:20, 0], X[20:40, 0], X[40:42, 1] = np.linspace(-9, -1, 20), np.linspace(1, 9, 20), 1
    model = booster("squared_error", 1, learning_rate=1, l2_regularization=0, **PLAIN)
    np.testing.assert_allclose(
        model.fit(X, np.sign(X[:, 0])).predict(X), np.sign(X[:, 0]), atol=1e-6
    )
