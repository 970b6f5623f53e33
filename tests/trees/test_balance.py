"""Constant leaves add up to the targets, and give no leaf to a few large targets or heavy rows."""

import numpy as np
import pytest
from sklearn.base import clone

from otree import (
    ObliqueForestClassifier,
    ObliqueForestRegressor,
    ObliqueTreeClassifier,
    ObliqueTreeRegressor,
)

CRITERIA = ["squared_error", "poisson", "gamma"]
SETTINGS = [
    {},
    *({"prune": prune} for prune in (None, "pessimistic", "cv", "reduced_error")),
    {"prune": None, "max_depth": 5},
    {"prune": None, "ccp_alpha": 0.002},
    {"ccp_alpha": 0.002},
    {"refine": 2},
    {"monotonic_cst": [1, 0, 0, 0]},
]
random = np.random.default_rng(0)
X, NEW = random.normal(size=(1500, 4)), random.normal(size=(20_000, 4))
WEIGHT, LEVEL = random.lognormal(0, 0.5, 1500), np.exp(X[:, 0])
IS_CLAIM = random.random(1500) < 0.05 * LEVEL * (X[:, 0] > -0.3)
AMOUNT = LEVEL * random.lognormal(0, 0.7, 1500)


def amounts(criterion):
    return AMOUNT if criterion == "gamma" else AMOUNT * IS_CLAIM


def mean(values, weight=WEIGHT):
    return np.average(values, axis=0, weights=weight)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_values_add_up(criterion, options):
    y, tree = (
        amounts(criterion),
        ObliqueTreeRegressor(criterion=criterion, random_state=0, **options),
    )
    predicted = tree.fit(X, y, WEIGHT).predict(X)
    assert mean(predicted) == pytest.approx(mean(y), rel=1e-5)
    assert predicted.min() >= 0 if criterion == "squared_error" else predicted.min() > 0


@pytest.mark.parametrize("class_weight", [None, {False: 1, True: 7}], ids=str)
@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_probabilities_add_up(class_weight, options):
    tree = ObliqueTreeClassifier(class_weight=class_weight, random_state=0, **options)
    risk = tree.fit(X, IS_CLAIM, WEIGHT).predict_proba(X)[:, 1]
    weight = WEIGHT * (1 + 6 * IS_CLAIM * bool(class_weight))
    assert mean(risk, weight) == pytest.approx(mean(IS_CLAIM, weight))
    assert 0 < risk.min() <= risk.max() < 1


@pytest.mark.parametrize("prune", ["auto", "pessimistic", None])
def test_each_of_many_rare_classes_adds_up(prune):
    y = np.unique((40 * AMOUNT).astype(int), return_inverse=True)[1]
    tree = ObliqueTreeClassifier(prune=prune).fit(X, y, WEIGHT)
    found = tree.predict_proba(X)
    assert tree.tree_.is_sparse or prune
    np.testing.assert_allclose(mean(found), np.bincount(y, WEIGHT) / WEIGHT.sum())
    np.testing.assert_array_equal(tree.predict(X), found.argmax(axis=1) if prune else y)
    assert found.min() > 0


@pytest.mark.parametrize("prune", ["auto", "pessimistic", "cv", None])
def test_each_of_several_outputs_adds_up(prune):
    Y = np.column_stack([IS_CLAIM, np.digitize(AMOUNT, [1, 9])])
    tree = ObliqueTreeClassifier(prune=prune, random_state=0).fit(X, Y, WEIGHT)
    for y, found in zip(Y.T, tree.predict_proba(X), strict=True):
        np.testing.assert_allclose(mean(found), np.bincount(y, WEIGHT) / WEIGHT.sum())
    assert prune or np.array_equal(tree.predict(X), Y)
    Y = np.column_stack([AMOUNT, AMOUNT * IS_CLAIM])
    tree = ObliqueTreeRegressor(criterion="poisson", prune=prune, random_state=0)
    np.testing.assert_allclose(mean(tree.fit(X, Y, WEIGHT).predict(X)), mean(Y), rtol=1e-5)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_an_unpruned_tree_keeps_the_values_of_pure_leaves(criterion):
    y, tree = amounts(criterion), ObliqueTreeRegressor(criterion=criterion, prune=None)
    np.testing.assert_allclose(tree.fit(X, y).predict(X), y, atol=1e-5)


@pytest.mark.parametrize("criterion", [*CRITERIA, "entropy"])
def test_a_forest_adds_up_on_new_rows(criterion):
    kind, y = ObliqueForestRegressor, amounts(criterion)
    if criterion == "entropy":
        kind, y = ObliqueForestClassifier, IS_CLAIM
    forest = kind(20, criterion=criterion, random_state=0).fit(X, y)
    found = forest.predict_proba(NEW)[:, 1] if y is IS_CLAIM else forest.predict(NEW)
    assert found.mean() == pytest.approx(y.mean(), rel=0.1)


@pytest.mark.parametrize("criterion", [*CRITERIA, "entropy"])
def test_a_dask_table_gives_the_same_balanced_leaves(criterion):
    da = pytest.importorskip("dask.array")
    tree, y = ObliqueTreeRegressor(criterion=criterion), amounts(criterion)
    if criterion == "entropy":
        tree, y = ObliqueTreeClassifier(), IS_CLAIM
    lazy = clone(tree).fit(*(da.from_array(each, chunks=400) for each in (X, y, WEIGHT)))
    np.testing.assert_allclose(lazy.tree_.constant, tree.fit(X, y, WEIGHT).tree_.constant)


def claims(criterion, seed, n=4000):
    random = np.random.default_rng(seed)
    is_claim = random.random(n) < (1 if criterion == "gamma" else 0.05)
    return random.integers(18, 80, (n, 6)), is_claim * random.lognormal(7, 1.5, n)


@pytest.mark.filterwarnings("ignore:y has")
@pytest.mark.parametrize("criterion", CRITERIA)
def test_one_large_loss_makes_no_tariff(criterion):
    for seed in range(10):
        table, cost = claims(criterion, seed)
        tree = ObliqueTreeRegressor(criterion=criterion).fit(table, cost)
        assert tree.predict(table).max() < 2 * cost.mean()
    forest = ObliqueForestRegressor(10, criterion=criterion, random_state=0).fit(table, cost)
    assert forest.predict(table)[cost.argmax()] < 0.05 * cost.max()


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_small_far_segment_keeps_its_values(criterion):
    is_far = np.arange(1500) < 10
    table, y = np.c_[X, is_far], np.where(is_far, 100, 1) * WEIGHT**0.5
    for model in (ObliqueTreeRegressor(), ObliqueForestRegressor(10, random_state=0)):
        found = model.set_params(criterion=criterion).fit(table, y).predict(table)
        assert found[is_far].mean() == pytest.approx(y[is_far].mean(), rel=0.1)
        assert found[~is_far].mean() == pytest.approx(y[~is_far].mean(), rel=0.1)


@pytest.mark.parametrize("kind", [ObliqueTreeClassifier, ObliqueTreeRegressor])
def test_a_few_heavy_rows_get_no_leaf(kind):
    for random in map(np.random.default_rng, range(10)):
        y, weight = random.random(1500) < 0.2, random.lognormal(0, 1.5, 1500)
        assert kind().fit(X, y.astype(int), weight).get_n_leaves() == 1
