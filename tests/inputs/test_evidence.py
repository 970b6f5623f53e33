"""Weights and repeated rows count for what they hold, and no more."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from otree import ObliqueForestClassifier, ObliqueTreeClassifier, ObliqueTreeRegressor, load, save


def fine(n=1500):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 3))
    return X, (random.random(n) < expit(2 * X[:, 0])).astype(int), random


def coarse(n=4000):
    random = np.random.default_rng(0)
    X = pd.DataFrame({name: random.choice(list("abc"), n) for name in ("deck", "port", "age")})
    return X, (random.random(n) < expit((X.deck == "a") - 0.7 * (X.port == "b"))).to_numpy(), random


def evidence(X, y, weight=None, **options):
    kind = ObliqueTreeRegressor if y.dtype.kind == "f" else ObliqueTreeClassifier
    return kind(max_depth=1, **options).fit(X, y, weight).tree_.evidence[0]


def kish(weight):
    return weight.sum() ** 2 / (weight**2).sum()


@pytest.mark.parametrize("table", [fine, coarse])
@pytest.mark.parametrize("unit", [1, 1 / 365])
def test_days_of_exposure_have_kishs_size(table, unit):
    X, y, random = table()
    days = random.integers(1, 366, len(y))
    assert evidence(X, y, days * unit) / kish(days) == pytest.approx(0.9, abs=0.1)
    assert evidence(X, y, days, weight_type="frequency") == days.sum()


@pytest.mark.parametrize("table", [fine, coarse])
@pytest.mark.parametrize("leaf_model", ["constant", "additive"])
def test_every_row_three_times_changes_nothing(table, leaf_model):
    X, y, random = table()
    rows = random.permutation(np.tile(np.arange(len(y)), 3))
    once = ObliqueTreeClassifier(leaf_model=leaf_model).fit(X, y)
    thrice = ObliqueTreeClassifier(leaf_model=leaf_model).fit(X.take(rows, axis=0), y[rows])
    assert thrice.tree_.evidence[0] == pytest.approx(len(y))
    assert thrice.tree_.n_node_samples[0] == 3 * len(y)
    assert_allclose(thrice.predict_proba(X), once.predict_proba(X), atol=0.01)


@pytest.mark.parametrize("table", [fine, coarse])
def test_an_uneven_join_of_amounts(table):
    X, y, random = table()
    times = random.integers(1, 8, len(y))
    rows, amount = np.arange(len(y)).repeat(times), random.normal(y)
    assert evidence(X.take(rows, axis=0), amount[rows]) / kish(times) == pytest.approx(0.9, abs=0.1)


@pytest.mark.parametrize("unit", [1, 1e-3])
def test_a_table_of_counts_fits_like_its_rows(unit):
    X, y, _ = coarse()
    cells = X.assign(y=y).value_counts().reset_index()
    counted = ObliqueTreeClassifier().fit(cells[list(X)], cells.y, cells["count"] * unit)
    assert counted.tree_.evidence[0] == len(y)
    assert_allclose(counted.predict_proba(X), ObliqueTreeClassifier().fit(X, y).predict_proba(X))
    assert evidence(cells[list(X)], cells.y, cells["count"], weight_type="relative") < len(cells)


def test_policies_without_a_claim_are_no_copies():
    X, y, random = coarse()
    amount = y * (random.random(len(y)) < 0.1) * random.gamma(2, 500, len(y))
    assert evidence(X, amount) == len(y)


def test_a_thinly_sampled_region_keeps_its_noise():
    X, _, random = fine(4000)
    is_thin = X[:, 1] > 2
    for y in random.random(len(X)) < 0.3, random.normal(size=len(X)):
        kind = ObliqueTreeRegressor if y.dtype.kind == "f" else ObliqueTreeClassifier
        assert kind().fit(X, y, np.where(is_thin, 50, 1)).get_n_leaves() == 1


def test_a_thinly_sampled_class_costs_the_other_nothing():
    X, y, _ = fine()
    weight = np.where(y, 1, 100)
    tree = ObliqueTreeClassifier().fit(X, y, weight)
    assert tree.get_n_leaves() >= ObliqueTreeClassifier().fit(X, y).get_n_leaves() - 1
    assert tree.get_splits()[0].columns[0] == "x0"
    mean = np.average(tree.predict_proba(X)[:, 1], weights=weight)
    assert mean == pytest.approx(np.average(y, weights=weight), rel=0.05)


def test_one_endless_record_hides_no_other():
    X, y, _ = fine()
    rows = np.r_[np.arange(len(y)), np.zeros(50_000, int)]
    tree = ObliqueTreeClassifier().fit(X[rows], y[rows])
    assert tree.score(X, y) > 0.7


@pytest.mark.parametrize("prune", ["cv", "reduced_error"])
def test_copies_do_not_vouch_for_each_other(prune):
    X, _, random = fine(400)
    y, rows = random.integers(2, size=400), np.arange(400).repeat(4)
    assert (
        ObliqueTreeClassifier(prune=prune, random_state=0).fit(X[rows], y[rows]).get_n_leaves() < 6
    )


def test_copies_are_out_of_bag_together():
    X, _, random = fine(400)
    y, rows = random.integers(2, size=400), np.arange(400).repeat(4)
    forest = ObliqueForestClassifier(30, oob_score=True, random_state=0).fit(X[rows], y[rows])
    assert forest.oob_score_ < 0.6
    for drawn in forest.estimators_samples_[:3]:
        assert np.ptp(np.bincount(drawn, minlength=1600).reshape(400, 4), axis=1).max() == 0


@pytest.mark.parametrize("kind", ["counts", "copies"])
def test_a_forest_draws_observations_and_remembers_them(kind, tmp_path):
    X, y, random = coarse(20_000)
    y = y & (random.random(len(y)) < 0.05)
    if kind == "counts":
        cells = X.assign(y=y).value_counts().reset_index()
        data = cells[list(X)], cells.y, cells["count"]
    else:
        data = pd.concat([X, X]), np.tile(y, 2)
    forest = ObliqueForestClassifier(10, random_state=0).fit(*data)
    assert forest.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.06)
    save(forest, tmp_path / "forest.json")
    opened = load(tmp_path / "forest.json")
    assert_array_equal(opened.estimators_samples_[3], forest.estimators_samples_[3])


def test_repeats_count_where_coarse_columns_decide_the_class():
    random = np.random.default_rng(0)
    X = random.random((600, 12)) < 0.35
    assert evidence(X, X[:, 0]) == 600
    assert evidence(np.vstack([X, X]), np.tile(X[:, 0], 2)) == pytest.approx(600)
    distinct = np.unique(X, axis=0)
    rows = np.arange(len(distinct)).repeat(random.integers(1, 3, len(distinct)))
    assert evidence(distinct[rows], random.integers(2, size=len(distinct))[rows]) < len(distinct)


def test_a_few_common_rows_do_not_hide_the_labels_of_the_others():
    random = np.random.default_rng(0)
    distinct = random.normal(size=(150, 4))
    X = distinct.repeat(np.where(np.arange(150) < 10, 60, 1), axis=0)
    tree = ObliqueTreeClassifier().fit(X, X[:, :2] > 0)
    assert tree.score(distinct, distinct[:, :2] > 0) > 0.9
