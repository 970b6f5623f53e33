"""Extreme magnitudes and degenerate tables cost no accuracy."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from made_up import plane
from numpy.testing import assert_allclose, assert_array_equal

from otree import ObliqueForestClassifier, ObliqueTreeClassifier, ObliqueTreeRegressor

MODELS = {
    "classifier": ObliqueTreeClassifier,
    "regressor": ObliqueTreeRegressor,
    "linear leaves": lambda **options: ObliqueTreeRegressor(leaf_model="linear", **options),
    "forest": lambda **options: ObliqueForestClassifier(10, random_state=0, **options),
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
CHANGES = {
    "scales": lambda X: X * [1e-12, 1e12, 1e-200, 1e200],
    "offsets": lambda X: X + np.array([1e12, -1e9, 0, 0]),
    "close values": lambda X: 1 + X * 1e-11,
    "constant": lambda X: np.c_[X, np.full((len(X), 2), [0.1, np.nan])],
    "duplicate": lambda X: np.c_[X, X, X],
    "collinear": lambda X: np.c_[X, X[:, 0] - 2 * X[:, 1]],
}


def accuracy(model, X, y):
    return np.mean(model.predict(X).round() == y)


def with_ids(X, first=0):
    ids = [f"u{first + row}" for row in range(len(X))]
    return pd.DataFrame(X).add_prefix("x").assign(id=ids, mail=ids[::-1])


@every_model
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_no_feature_is_lost(model, change):
    (X, y), (later, truth) = plane(), plane(seed=1)
    assert accuracy(model().fit(change(X), y), change(later), truth) > 0.94


@every_model
@pytest.mark.parametrize("convert", [np.array, sp.csr_array])
@pytest.mark.parametrize("sentinel", [-9999, 1e30, np.finfo(float).max])
def test_sentinels_do_not_flatten_a_column(model, convert, sentinel):
    (X, y), (later, truth) = plane(), plane(seed=1)
    X[::40, 0] = X[7::90, 1] = sentinel
    assert accuracy(model().fit(convert(X), y), later, truth) > 0.93


@every_model
def test_neighbouring_floats_are_told_apart(model):
    y = np.arange(60) % 2
    X = np.where(y, np.nextafter(1e9, 2e9), 1e9)[:, None]
    assert accuracy(model().fit(X, y), X, y) == 1


@every_model
@pytest.mark.parametrize("values", [[0.0, 1, 2], ["a", "b"], pd.to_datetime(["2024-01-01"])])
def test_a_missing_value_can_be_the_signal(model, values):
    y = (np.arange(120) % 5 == 0).astype(int)
    X = pd.DataFrame({"c": np.resize(values, 120)}).mask(y[:, None] == 1)
    assert accuracy(model().fit(X, y), X, y) == 1


@every_model
@pytest.mark.parametrize("X", [[[1.0, "a"]], [[None, None]] * 3, [[1, "a"], [2, "b"]]])
def test_one_row_or_one_class(model, X):
    assert_array_equal(model().fit(X, [7] * len(X)).predict([[5.0, "z"]]), [7])


def test_conflicting_duplicates():
    X, y = np.ones((1000, 3)), np.arange(1000) % 5 == 0
    assert_allclose(ObliqueTreeClassifier().fit(X, y).predict_proba(X[:1]), [[0.8, 0.2]], atol=0.01)
    assert_allclose(ObliqueTreeRegressor(leaf_model="linear").fit(X, y).predict(X[:1]), 0.2)


def test_a_rare_class_keeps_its_leaf():
    X, y = plane()
    X[:3], y[:3] = X[:3] + 50, 2
    assert_array_equal(ObliqueTreeClassifier().fit(X, y).predict(X[:3]), 2)


def test_hundreds_of_classes():
    random = np.random.default_rng(0)
    y = np.arange(6000) % 300
    X = random.normal(size=(300, 8))[y] + 0.1 * random.normal(size=(6000, 8))
    assert ObliqueTreeClassifier().fit(X[:4500], y[:4500]).score(X[4500:], y[4500:]) > 0.95


@every_model
def test_far_more_columns_than_rows(model):
    X, y = np.random.default_rng(0).normal(size=(140, 3000)), np.arange(140) % 2
    X[:, ::10] += 6 * y[:, None]
    assert accuracy(model().fit(X[:40], y[:40]), X[40:], y[40:]) > 0.9


@every_model
@pytest.mark.parametrize("is_weighted", [False, True])
def test_ids_change_nothing(model, is_weighted):
    (X, y), later = plane(noise=1), plane(seed=1)[0]
    weight = 1 + np.arange(len(y)) % 8 if is_weighted else None
    fitted = model().fit(with_ids(X), y, weight)
    assert_array_equal(fitted.feature_importances_[4:], 0)
    clean = model().fit(X, y, weight).predict(later)
    assert np.mean(fitted.predict(with_ids(later, 1000)).round() == clean.round()) > 0.9


def test_ids_of_repeated_rows_change_nothing():
    X, y = plane(noise=1)
    X[1] = X[0]
    rows = np.arange(len(y)).repeat(6)
    tree = ObliqueTreeClassifier().fit(with_ids(X).iloc[rows], y[rows])
    assert_array_equal(tree.feature_importances_[4:], 0)


def test_a_full_tree_uses_ids_if_nothing_else_parts_two_rows():
    X, y = plane(100)
    X[1], y[1] = X[0], 1 - y[0]
    assert ObliqueTreeClassifier(prune=None).fit(with_ids(X), y).score(with_ids(X), y) == 1


def test_a_missing_value_among_ids_can_be_the_signal():
    X, y = with_ids(plane()[0]), np.arange(600) % 20 == 0
    X.loc[y, "id"] = None
    assert ObliqueTreeClassifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("columns", [["shop"], ["shop", "noise"]])
def test_hundreds_of_telling_levels_are_no_ids(columns):
    random = np.random.default_rng(0)
    shop = np.arange(4000) % 200
    X = pd.DataFrame({"shop": [f"s{i}" for i in shop], "noise": random.random(4000)})[columns]
    y = random.integers(2, size=200)[shop]
    tree = ObliqueTreeClassifier().fit(X[:2000], y[:2000])
    assert (tree.get_n_leaves(), tree.score(X[2000:], y[2000:])) == (2, 1)


def test_levels_whose_rows_disagree_are_no_ids():
    random = np.random.default_rng(0)
    product = np.arange(2000) % 100
    X = pd.DataFrame({"product": [f"p{i}" for i in product], "price": random.random(100)[product]})
    truth = random.integers(2, size=100)[product]
    tree = ObliqueTreeClassifier().fit(X, truth ^ (random.random(2000) < 0.1))
    assert (tree.get_n_leaves(), tree.score(X, truth)) == (2, 1)
