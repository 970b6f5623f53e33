"""Signals that a column's mean does not show, in tables of any width."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from otree import ObliqueForestClassifier, ObliqueTreeClassifier, ObliqueTreeRegressor

every_kind = pytest.mark.parametrize("kind", [ObliqueTreeClassifier, ObliqueTreeRegressor])
every_container = pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
every_sentinel = pytest.mark.parametrize("sentinel", [0, -9999])
every_share = pytest.mark.parametrize("share", [0.05, 0.3, 0.7])


def accuracy_on_second_half(kind, X, y):
    half = len(y) // 2
    return np.mean((kind().fit(X[:half], y[:half] * 1).predict(X[half:]) > 0.5) == y[half:])


def with_sentinels(sentinel, share, n_rows=3000):
    """Readings near 100 in 120 columns, of which this share is replaced."""
    random = np.random.default_rng(0)
    X = random.uniform(95, 105, (n_rows, 120))
    return np.where(random.random(X.shape) < share, sentinel, X)


@every_kind
@every_container
@every_sentinel
@every_share
def test_a_common_outlier_can_be_the_signal(kind, container, sentinel, share):
    X = with_sentinels(sentinel, share)
    assert accuracy_on_second_half(kind, container(X), X[:, 77] == sentinel) > 0.995


@every_kind
@every_container
@every_sentinel
@every_share
def test_a_common_outlier_does_not_hide_the_signal(kind, container, sentinel, share):
    X = with_sentinels(sentinel, share, 6000)
    is_read = (X[:, [77, 78]] != sentinel).all(axis=1)
    for y in (X[:, 77] > 100, (X[:, 77] < 100) & (X[:, 77] != sentinel)):
        assert accuracy_on_second_half(kind, container(X), y) > 0.99
    y = is_read & (X[:, 77] > X[:, 78])
    assert 1 - accuracy_on_second_half(kind, container(X), y) < y.mean() / 3


@every_kind
@every_container
@pytest.mark.parametrize(("n", "width"), [(3000, 510), (1000, 3000), (160, 20)])
def test_a_band_is_found_in_a_table_of_any_shape(kind, container, n, width):
    X = np.random.default_rng(0).normal(size=(n, width))
    assert accuracy_on_second_half(kind, container(X), abs(X[:, 7]) < 0.67) > 0.92


@every_kind
def test_a_band_is_found_among_many_levels(kind):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(40, size=(4000, 20))).add_prefix("code").astype("category")
    X[list("abcdefgh")] = random.normal(size=(4000, 8))
    assert accuracy_on_second_half(kind, X, (abs(X["e"]) < 0.67).to_numpy()) > 0.98


def meter_readings(ratio, n_rows, n_noise):
    """The first and last columns spread `ratio` times as far as their difference, `used`."""
    random = np.random.default_rng(0)
    start, used = random.normal(0, ratio, n_rows), random.normal(size=n_rows)
    return np.c_[start, random.normal(size=(n_rows, n_noise)), start + used], used


@every_kind
@every_container
@pytest.mark.parametrize("ratio", [10, 1e3, 1e6])
@pytest.mark.parametrize(("n_rows", "n_noise"), [(200, 3), (600, 50), (4000, 100)])
def test_the_difference_of_close_columns_is_found(kind, container, ratio, n_rows, n_noise):
    X, used = meter_readings(ratio, n_rows, n_noise)
    assert accuracy_on_second_half(kind, container(X), used > 0) > 0.9


def test_a_difference_is_cut_among_densely_packed_rows():
    X, used = meter_readings(1e6, 100_000, 1)
    assert accuracy_on_second_half(ObliqueTreeClassifier, X, used > 0) > 0.995


@pytest.mark.parametrize("ratio", [10, 1e6])
@pytest.mark.parametrize(
    "options", [{}, {"feature_selection": "backward"}, {"splitter": "logistic"}], ids=str
)
def test_a_difference_in_two_units_joins_other_columns_in_one_sum(ratio, options):
    X, used = meter_readings(ratio, 6000, 50)
    y = used + X[:, 1] - X[:, 2] > 0
    X[:, -1] *= 1.609344
    tree = ObliqueTreeClassifier(max_depth=1, **options).fit(X[:3000], y[:3000])
    assert len(tree.get_splits()[0].columns) == 4
    assert tree.score(X[3000:], y[3000:]) > 0.96


def test_a_difference_is_found_below_the_root_of_a_wide_table():
    X, used = meter_readings(1e4, 8000, 150)
    y = (X[:, 1] > 1.3) & (used > 0) | (X[:, 1] <= 1.3) & (X[:, 2] > 0) & (X[:, 1] < 0)
    assert accuracy_on_second_half(ObliqueTreeClassifier, X, y) > 0.98


@pytest.mark.parametrize("leaf_model", ["constant", "linear", "additive"])
def test_a_number_follows_a_difference(leaf_model):
    X, used = meter_readings(10, 4000, 5)
    y = np.exp((used + X[:, 1] / 2) / 3)
    tree = ObliqueTreeRegressor(leaf_model=leaf_model).fit(X[:2000], y[:2000])
    assert tree.score(X[2000:], y[2000:]) > 0.9


def test_a_forest_finds_a_difference():
    X, used = meter_readings(1e4, 2000, 5)
    forest = partial(ObliqueForestClassifier, 20, random_state=0)
    assert accuracy_on_second_half(forest, X, used > 0) > 0.95


def test_the_time_between_two_timestamps_is_one_split():
    random = np.random.default_rng(0)
    opened = pd.Timestamp("2020") + pd.to_timedelta(random.integers(10**8, size=2000), "s")
    wait = pd.to_timedelta(random.exponential(600, 2000).round(), "s")
    X, is_late = pd.DataFrame({"opened": opened, "closed": opened + wait}), wait.seconds > 900
    tree = ObliqueTreeClassifier().fit(X[:1000], is_late[:1000])
    assert tree.get_n_leaves() == 2
    assert tree.score(X[1000:], is_late[1000:]) > 0.99


@every_kind
@pytest.mark.parametrize("seed", range(5))
def test_near_copies_do_not_cancel_by_chance(kind, seed):
    random = np.random.default_rng(seed)
    X = random.lognormal(size=(3000, 10))
    y = random.poisson(X[:, 0] + X[:, 1])
    X = np.hstack([X, X * random.normal(1, 0.001, X.shape)])
    tree = kind().fit(pd.DataFrame(X).add_prefix("x"), y if kind is ObliqueTreeRegressor else y > 3)
    for split in tree.get_splits():
        originals = [int(name[1:]) % 10 for name in split.columns]
        assert len(set(originals)) == len(originals)


SEGMENTS = {
    "above": lambda X: 1000 * (X["a"] > 2.3),
    "below": lambda X: -1000 * (X["a"] > 2.3),
    "both": lambda X: 1000 * (X["a"] > 2.3) - 1000 * (X["c"] > 2.3),
    "level": lambda X: 1000 * (X["shop"] == 7),
    "oblique": lambda X: 1000 * (X["a"] + X["c"] > 3.2),
}


def shops(share_wild):
    """A frame, and noise of which this share is wild."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(8000, 5)), columns=list("abcde"))
    X["shop"] = pd.Categorical(random.integers(100, size=8000))
    return X, random.normal(0, np.where(random.random(8000) < share_wild, 1000, 1))


@pytest.mark.parametrize("share_wild", [0, 0.02])
@pytest.mark.parametrize("segment", SEGMENTS)
def test_absolute_error_finds_a_small_far_segment(segment, share_wild):
    X, noise = shops(share_wild)
    shift = SEGMENTS[segment](X)
    y = shift + X["b"] + noise
    tree = ObliqueTreeRegressor(criterion="absolute_error").fit(X[:4000], y[:4000])
    is_missed = abs(tree.predict(X[4000:]) - shift[4000:]) > 100
    assert is_missed.mean() < (shift != 0).mean() / 2


@pytest.mark.parametrize("share_wild", [0.002, 0.02, 0.2])
def test_absolute_error_makes_no_segment_of_scattered_wild_targets(share_wild):
    X, noise = shops(share_wild)
    tree = ObliqueTreeRegressor(criterion="absolute_error").fit(X, X["b"] + noise)
    assert abs(tree.predict(X)).max() < 5


@pytest.mark.parametrize("share", [0.0005, 0.002])
@pytest.mark.parametrize(
    "kind", [ObliqueTreeClassifier, partial(ObliqueForestClassifier, 20, random_state=0)]
)
def test_a_few_sentinels_in_every_column_spoil_no_sum(kind, share):
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 6))
    spoiled = np.where(random.random(X.shape) < share, -9999, X)
    assert accuracy_on_second_half(kind, spoiled, X[:, :3].sum(axis=1) > 0) > 0.97
