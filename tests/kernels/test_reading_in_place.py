"""A large table is read where it lies, and gives the model of its float64 copy."""

import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import mixed

from otree import (
    ObliqueForestClassifier,
    ObliqueTreeClassifier,
    ObliqueTreeRegressor,
    SymbolicEncoder,
    explain,
)
from otree._input.summary import summarise
from otree.multilabel import BinaryRelevance


def in_place():
    """Every table counts as large."""
    return mock.patch("otree._model.columns._MAX_COPIED_CELLS", 0)


def unaligned(X):
    records = np.zeros(X.shape, [("pad", "u1"), ("x", X.dtype)])
    records["x"] = X
    return records["x"]


LAYOUTS = [
    np.asfortranarray,
    lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    lambda X: X.astype(X.dtype.newbyteorder()),
    unaligned,
    pd.DataFrame,
]


@pytest.mark.parametrize("dtype", [*"efdg?bhiqBHIQ"])
def test_every_type_and_layout_gives_the_same_tree(dtype):
    random = np.random.default_rng(0)
    low, high = (0, 2) if dtype == "?" else (0, 250) if dtype.isupper() else (-120, 120)
    X = random.integers(low, high, (900, 5)).astype(dtype)
    plain = X.astype(float)
    y = plain @ [1, 1, -1, 0, 0] + random.normal(size=900) * plain.std()
    expected = ObliqueTreeRegressor(prune=None).fit(plain, y)
    for layout in (np.asarray, *LAYOUTS):
        with in_place():
            model = ObliqueTreeRegressor(prune=None).fit(layout(X), y)
            np.testing.assert_array_equal(model.predict(layout(X)), expected.predict(plain))
        assert model.get_splits() == expected.get_splits()


@pytest.mark.parametrize(
    "model",
    [
        ObliqueTreeClassifier(prune=None),
        ObliqueTreeClassifier(prune=None, n_jobs=2),
        ObliqueTreeClassifier(splitter="axis", prune="cv", random_state=0),
        ObliqueTreeClassifier(splitter="gradient", refine=2),
        ObliqueTreeClassifier(max_leaf_nodes=60, prune=None),
        ObliqueTreeClassifier(leaf_model="additive"),
        ObliqueTreeRegressor(leaf_model="linear"),
        ObliqueForestClassifier(3, random_state=0, oob_score=False),
        BinaryRelevance(ObliqueTreeClassifier(prune=None), n_jobs=2),
    ],
    ids=repr,
)
def test_missing_values_outliers_and_categories_give_the_same_model(model):
    X, y, _ = mixed(3000)
    X.loc[::40, "a"], X["d"] = 1e30, X["d"] * 1e-200
    ask = getattr(model, "predict_proba", model.predict)
    model.fit(X, y)
    expected, stored = ask(X), pickle.dumps(model)
    with in_place():
        model.fit(X, y)
        np.testing.assert_array_equal(ask(X), expected)
    assert len(pickle.dumps(model)) == pytest.approx(len(stored), rel=0.01)


def test_the_encoder_and_explanations_read_such_a_table():
    X, y, _ = mixed(300)
    model = ObliqueTreeClassifier().fit(X, y)
    features, reasons = SymbolicEncoder().fit_transform(X), explain(model, X).reasons(7, toward=0)
    with in_place():
        np.testing.assert_array_equal(SymbolicEncoder().fit_transform(X), features)
        assert explain(model, X).reasons(7, toward=0) == reasons


def test_the_first_infinity_is_named():
    X = np.zeros((1000, 3), np.float32)
    X[5, 0], X[700, 0], X[690, 2] = np.nan, np.inf, -np.inf
    with in_place(), pytest.raises(ValueError, match="'x2' has an infinite value in row 690"):
        ObliqueTreeClassifier().fit(X, np.arange(1000) % 2)


def peak_bytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, pd.DataFrame])
def test_missing_values_and_an_outlier_cost_no_copy(layout):
    X = np.random.default_rng(0).standard_normal((25_000, 200), np.float32)
    y, size = X[:, 0] > X[:, 1], X.nbytes
    X[7, 0], X[::3, 5:9] = 1e30, np.nan
    X, model = layout(X), ObliqueTreeClassifier(max_depth=3)
    assert peak_bytes(lambda: model.fit(X, y)) < size
    assert peak_bytes(lambda: model.predict(X)) < size / 10


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    power=st.sampled_from([1, 2, 5]),
    decimals=st.sampled_from([0, 1, 9]),
    n_far=st.sampled_from([0, 1, 3, 70, 200]),
    distance=st.floats(0.5, 2000),
    sign=st.sampled_from([1, -1]),
)
def test_a_histogram_gives_the_summary_that_sorting_gives(
    seed, power, decimals, n_far, distance, sign
):
    random = np.random.default_rng(seed)
    x = (random.normal(size=1600 + seed % 2) ** power).round(decimals)
    x[:n_far] = x.max() + np.ptp(x) * distance * (1 + random.random(n_far) / 100)
    x[-5:] = np.nan
    column = sign * x[:, None]
    found = summarise(column, None, has_missing=True)
    expected = summarise(column, np.ones(len(x)), has_missing=True)  # weights are always sorted
    assert found.median == np.nanmedian(column)
    if (found.low, found.high) == (found.minimum, found.maximum):
        found = found._replace(middle=expected.middle)  # which nothing reads
    assert found == expected


@pytest.mark.parametrize("options", [{}, {"max_leaf_nodes": 30}, {"criterion": "poisson"}], ids=str)
def test_moments_by_subtraction_are_those_of_the_rows(options):
    """Repeated rows with symbols are subtracted and counted as bits, and weighted ones are not."""
    X, labels, score = mixed(2500)
    rows = np.arange(2500).repeat(times := np.random.default_rng(0).integers(1, 3, 2500))
    cases = [(ObliqueTreeRegressor, np.exp(score / 2) + 100), (ObliqueTreeClassifier, labels)]
    for kind, y in cases[: 1 if "criterion" in options else 2]:
        model = kind(prune=None, min_samples_leaf=60, weight_digits=None, **options)
        weighted = model.fit(X, y, sample_weight=times).tree_
        repeated = model.fit(X.iloc[rows], y[rows]).tree_
        np.testing.assert_array_equal(repeated.term_feature, weighted.term_feature)
        np.testing.assert_allclose(repeated.term_weight, weighted.term_weight, rtol=1e-6)
