"""Signals that a column's mean does not show, in tables of any width."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from otree import ObliqueTreeClassifier, ObliqueTreeRegressor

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
