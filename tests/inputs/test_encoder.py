"""SymbolicEncoder as a transformer."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from made_up import mixed
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import OneHotEncoder

from otree import SymbolicEncoder

ROWS = [
    ["red", 1.0, "large", True, dt.datetime(1970, 1, 2), dt.timedelta(seconds=1.5)],
    ["blue", None, "small", False, dt.datetime(1970, 1, 1), dt.timedelta(seconds=2)],
    [None, 4.0, "large", True, dt.datetime(1970, 1, 1, 0, 1), dt.timedelta(0)],
]
NAMES = ["colour=blue", "colour=red", "colour is missing", "mass", "mass is missing"]
NAMES += ["size", "is_new", "made", "wait"]
FEATURES = [
    [0, 1, 0, 1.0, 0, 2, 1, 86400, 1.5],
    [1, 0, 0, 2.5, 1, 0, 0, 0, 2],
    [0, 0, 1, 4.0, 0, 2, 1, 60, 0],
]


@pytest.fixture
def table():
    frame = pd.DataFrame(ROWS, [7, 5, 6], ["colour", "mass", "size", "is_new", "made", "wait"])
    return frame.astype({"size": pd.CategoricalDtype(["small", "medium", "large"], ordered=True)})


def in_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def in_polars(frame):
    return pl.from_pandas(frame).cast({"size": pl.Enum(["small", "medium", "large"])})


@pytest.mark.parametrize("convert", [pd.DataFrame, in_arrow, in_polars])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_features_and_the_way_back(table, convert, is_sparse):
    encoder = SymbolicEncoder(sparse_output=is_sparse)
    features = encoder.fit_transform(convert(table))
    assert (features.toarray() if is_sparse else features).tolist() == FEATURES
    assert encoder.get_feature_names_out().tolist() == NAMES
    assert encoder.categories_ == {"colour": ["blue", "red"], "size": ["small", "medium", "large"]}
    assert encoder.inverse_transform(features).tolist() == ROWS


def test_agrees_with_one_hot_encoding():
    X = mixed()[0][["colour", "shape"]]
    later = X.replace("red", "amber")
    expected = OneHotEncoder(handle_unknown="ignore").fit(X).transform(later).toarray()
    assert_array_equal(SymbolicEncoder().fit(X).transform(later), expected)


def test_unseen_levels_and_first_missing_values(table):
    encoder = SymbolicEncoder().fit(table)
    features = encoder.transform(table.assign(colour="green", size="huge", wait=None))
    assert features[0].tolist() == [0, 0, 0, 1, 0, 2, 1, 86400, 1.5]
    assert encoder.inverse_transform(features)[0, 0] is None


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output(table, library):
    encoder = SymbolicEncoder().set_output(transform=library)
    features = encoder.fit_transform(table)
    assert type(features).__module__.startswith(library)
    assert (list(features.columns), features.to_numpy().tolist()) == (NAMES, FEATURES)
    assert encoder.inverse_transform(features).tolist() == ROWS
    with pytest.raises(ValueError, match="order of get_feature_names_out"):
        encoder.inverse_transform(features[NAMES[::-1]])


def test_in_a_column_transformer(table):
    steps = make_column_transformer((SymbolicEncoder(), ["colour", "mass"]))
    steps.set_params(verbose_feature_names_out=False).set_output(transform="pandas")
    expected = pd.DataFrame(FEATURES, table.index, NAMES, float).iloc[:, :5]
    pd.testing.assert_frame_equal(steps.fit_transform(table), expected)


def test_sparse_numbers_stay_sparse_both_ways():
    X = sp.csr_array([[0, np.nan, np.nan], [2, 3, np.nan], [0, 0, np.nan]])
    encoder = SymbolicEncoder().fit(X)
    features = encoder.transform(X)
    assert features.toarray().tolist() == [[0, 1.5, 1, 0, 1], [2, 3, 0, 0, 1], [0, 0, 0, 0, 1]]
    assert_array_equal(encoder.inverse_transform(features).toarray(), X.toarray())


def test_the_output_is_never_the_input():
    X = np.eye(3)
    encoder = SymbolicEncoder().fit(X)
    assert not np.shares_memory(encoder.transform(X), X)
    assert not np.shares_memory(encoder.inverse_transform(X), X)


@pytest.mark.parametrize("declared", [["zip"], [1], [False, True], np.array([1]), {"zip"}])
def test_declared_columns(declared):
    X = pd.DataFrame({"age": [30, 40], "zip": [9000, 1000]})
    encoder = SymbolicEncoder(categorical_features=declared).fit(X)
    assert encoder.get_feature_names_out().tolist() == ["age", "zip=1000", "zip=9000"]


@pytest.mark.parametrize(
    "declared", ["colour", ["hue"], [6], [-1], [0.0], [True], [True, 0], {"colour": 0}, 0, None]
)
def test_bad_declarations_are_refused(table, declared):
    with pytest.raises(ValueError, match="categorical_features"):
        SymbolicEncoder(categorical_features=declared).fit(table)


def test_names_never_clash():
    X = pd.DataFrame({"a": ["b", "c"], "a=b": [1, 2]})
    assert SymbolicEncoder().fit(X).get_feature_names_out().tolist() == ["a=b'", "a=c", "a=b"]


@pytest.mark.parametrize("convert", [np.array, sp.csr_array])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([1, 1], "several levels of 'x0'"),
        ([0, 0.8], "'x0=b' must be 0 or 1"),
        ([np.nan, 0], "'x0=a' must be 0 or 1"),
        ([1], "2 columns"),
    ],
)
def test_impossible_features_have_no_inverse(convert, row, message):
    with pytest.raises(ValueError, match=message):
        SymbolicEncoder().fit([["a"], ["b"]]).inverse_transform(convert([row]))


def test_a_huge_dense_output_is_refused():
    X = pd.DataFrame({"id": [f"u{i}" for i in range(20_000)]})
    with pytest.raises(ValueError, match="sparse_output=True"):
        SymbolicEncoder().fit_transform(X)
    assert SymbolicEncoder(sparse_output=True).fit_transform(X).nnz == len(X)


def test_misuse(table):
    with pytest.raises(NotFittedError):
        SymbolicEncoder().transform(table)
    with pytest.raises(ValueError, match="sparse_output"):
        SymbolicEncoder(sparse_output="yes").fit(table)


def test_far_dates_come_back_exactly():
    rows = [[dt.datetime(1, 1, 1, 0, 0, 1)], [dt.datetime(9999, 12, 31, 23, 59, 59)]]
    encoder = SymbolicEncoder().fit(rows)
    assert encoder.inverse_transform(encoder.transform(rows)).tolist() == rows


@pytest.mark.parametrize("categorical_features", [None, "from_dtype", [0]])
def test_a_fit_does_not_follow_later_parameters(categorical_features):
    X = [[1, 5], [2, 7]]
    encoder = SymbolicEncoder(categorical_features=[1]).fit(X)
    encoder.set_params(categorical_features=categorical_features)
    for model in (encoder, pickle.loads(pickle.dumps(encoder))):
        assert model.categories_ == {"x1": [5, 7]}
        assert model.get_feature_names_out().tolist() == ["x0", "x1=5", "x1=7"]
        assert model.transform(X).tolist() == [[1, 1, 0], [2, 0, 1]]


def test_sparse_output_can_be_changed_after_fit():
    encoder = SymbolicEncoder().fit([[1.0]])
    for flag in (True, np.True_):
        assert sp.issparse(encoder.set_params(sparse_output=flag).transform([[1.0]]))
    with pytest.raises(ValueError, match="sparse_output must be"):
        encoder.set_params(sparse_output="no").transform([[1.0]])
