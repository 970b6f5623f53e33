"""Growth ends where pruning would keep nothing, and still finds columns that matter together."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from made_up import mean_of, mixed, rare_risk
from sklearn.metrics import log_loss, mean_squared_error

from otree import (
    ObliqueForestClassifier,
    ObliqueForestRegressor,
    ObliqueTreeClassifier,
    ObliqueTreeRegressor,
)
from otree._fitting import constant

every_kind = pytest.mark.parametrize("kind", [ObliqueTreeClassifier, ObliqueTreeRegressor])


def board(n_rows, n_columns, n_used, n_squares, seed=0):
    X = np.random.default_rng(seed).random((n_rows, n_columns))
    return X, (X[:, -n_used:] * n_squares).astype(int).sum(axis=1) % 2


def count_grown_nodes(model, X, y):
    sizes, grow = [], constant.grow

    def counting(*arguments):
        grown = grow(*arguments)
        sizes.append(grown.skeleton.node_count)
        return grown

    with mock.patch.object(constant, "grow", counting):
        model.fit(X, y)
    return sum(sizes)


@every_kind
@pytest.mark.parametrize("splitter", ["lda", "axis"])
@pytest.mark.parametrize(
    ("n_columns", "n_used", "n_squares"),
    [(2, 2, 2), (10, 2, 2), (40, 2, 2), (6, 3, 2), (4, 4, 2), (2, 2, 4), (5, 2, 4), (2, 2, 8)],
)
def test_parity_and_chequerboards_are_learnt(kind, splitter, n_columns, n_used, n_squares):
    model = kind(splitter=splitter).fit(*board(8000, n_columns, n_used, n_squares))
    X, y = board(2000, n_columns, n_used, n_squares, seed=1)
    assert np.mean(abs(model.predict(X) - y) < 0.5) > 0.94


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, pd.DataFrame.from_records])
def test_exact_parity_of_bits_is_learnt(container):
    bits = (np.arange(640)[:, None] >> np.arange(5)) & 1
    X, y = container(bits), bits.sum(axis=1) % 2
    for declared in ("from_dtype", range(5)):
        assert ObliqueTreeClassifier(categorical_features=declared).fit(X, y).score(X, y) == 1


def test_an_interaction_below_a_plain_effect_is_found_through_noise():
    random = np.random.default_rng(0)
    X = random.normal(size=(12_000, 8))
    mean = 3 * (X[:, 0] > 0) + np.sign(X[:, 1] * X[:, 2])
    model = ObliqueTreeRegressor().fit(X[:6000], (mean + random.normal(size=12_000))[:6000])
    assert mean_squared_error(mean[6000:], model.predict(X[6000:])) < 0.1


@every_kind
def test_a_cut_that_opens_an_interaction_ignores_units_and_counts_weights_as_rows(kind):
    X, y = board(1500, 5, 2, 2)
    times = np.random.default_rng(1).integers(1, 4, len(y))
    weighted = kind(weight_digits=None).fit(X, y, sample_weight=times)
    repeated = kind(weight_digits=None).fit(7 * X.repeat(times, axis=0) - 40, y.repeat(times))
    np.testing.assert_array_equal(weighted.apply(X), repeated.apply(7 * X - 40))


@every_kind
def test_the_limits_hold_for_such_a_cut(kind):
    X, y = board(2000, 2, 2, 2)
    assert kind(min_samples_leaf=600).fit(X, y).tree_.n_node_samples.min() >= 600
    rising = kind(monotonic_cst=[1, 1]).fit(X, y)
    predict = getattr(rising, "predict_proba", rising.predict)
    change = predict(X + np.array([0.3, 0.2])) - predict(X)
    assert change.reshape(len(X), -1)[:, -1].min() >= 0


@every_kind
def test_noise_is_not_grown(kind):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(5000, 6)), random.integers(2, size=5000)
    assert count_grown_nodes(kind(), X, y) < 20 < 1000 < count_grown_nodes(kind(prune=None), X, y)


@pytest.mark.parametrize("table", [mixed, rare_risk])
def test_stopping_early_loses_nothing_to_pruning_the_whole_tree(table):
    (X, y, _), (test, truth, _) = table(8000), table(8000, seed=1)
    stopped = ObliqueTreeClassifier().fit(X, y)
    with mock.patch("otree._fitting.constant.stopping_early", lambda config, _: config):
        whole = ObliqueTreeClassifier().fit(X, y)
    ours, theirs = (log_loss(truth, each.predict_proba(test)) for each in (stopped, whole))
    assert ours < 1.01 * theirs


@every_kind
def test_thousands_of_indicators_share_a_split_and_make_no_chain(kind):
    random = np.random.default_rng(0)
    level = random.integers(1500, size=60_000)
    X = sp.csr_array((np.ones(len(level)), (np.arange(len(level)), level)))
    is_high = (random.random(1500) < 0.4)[level]
    model = kind().fit(X, is_high != (random.random(len(level)) < 0.03))
    assert model.get_depth() < 15
    assert np.mean((model.predict(X) > 0.5) == is_high) > 0.99
    assert set(model.get_splits()[0].weights.values()) == {1}


@every_kind
@pytest.mark.parametrize("position", [0, 1, 2])
def test_parity_is_learnt_in_any_of_several_outputs(kind, position):
    (X, y), (new, truth) = board(6000, 4, 2, 2), board(2000, 4, 2, 2, seed=1)
    Y = np.insert((X[:, :2] > 0.6).astype(int), position, y, axis=1)
    assert np.mean(abs(kind().fit(X, Y).predict(new)[:, position] - truth) < 0.5) > 0.94


@every_kind
def test_noise_in_two_outputs_is_not_grown(kind):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(5000, 6)), random.integers(2, size=5000)
    assert count_grown_nodes(kind(), X, np.c_[y, y]) < 20


every_forest = pytest.mark.parametrize("kind", [ObliqueForestClassifier, ObliqueForestRegressor])


@every_forest
def test_a_forest_learns_parity(kind):
    model = kind(10, random_state=0).fit(*board(6000, 6, 2, 2))
    X, y = board(2000, 6, 2, 2, seed=1)
    assert np.mean(abs(model.predict(X) - y) < 0.5) > 0.94


@every_forest
def test_a_forest_finds_a_segment_that_its_samples_miss(kind):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(30_000, 4))).add_prefix("x")
    X["is rare"] = is_rare = np.arange(len(X)) % 600 == 0
    y = is_rare | (random.logistic(size=len(X)) < X["x0"] - 3)
    model = kind(10, random_state=0).fit(X, y.astype(int))
    assert mean_of(model, X[is_rare].assign(x1=0.0, x2=0.0)).mean() > 0.8


@every_forest
def test_the_nodes_of_a_forest_count_all_their_rows(kind):
    X, y, _ = mixed(4000)
    forest = kind(2, random_state=0).fit(X, y)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        drawn = np.bincount(tree.apply(X.iloc[rows]))
        assert [leaf.weight for leaf in tree.get_leaves()] == drawn[drawn > 0].tolist()
