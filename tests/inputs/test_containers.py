"""The same table gives the same tree, however it is stored."""

import datetime as dt
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from made_up import mostly_zeros, plane
from naive import assert_identical
from numpy.testing import assert_array_equal

from otree import ObliqueForestClassifier, ObliqueTreeClassifier, ObliqueTreeRegressor

MODELS = {
    "classifier": ObliqueTreeClassifier,
    "regressor": ObliqueTreeRegressor,
    "linear leaves": lambda: ObliqueTreeRegressor(leaf_model="linear"),
    "forest": lambda: ObliqueForestClassifier(3, random_state=0),
}


def shop(n=300):
    """Columns of Python objects with NaN, their plain form, and a class that needs them all."""
    random = np.random.default_rng(0)
    price, items = random.integers(800, size=n) / 8, random.integers(9, size=n)
    day, wait = random.integers(300, size=n), random.integers(5000, size=n)
    member, town = random.random(n) < 0.5, random.choice(["Oslo", "Lima", "Pune"], n)
    score = price / 100 + items / 9 + day / 300 - wait / 5000 + member / 2 + (town == "Oslo") / 2
    columns = {
        "price": price.tolist(),
        "items": items.tolist(),
        "day": [dt.datetime(2024, 1, 1) + dt.timedelta(days=d) for d in day.tolist()],
        "wait": [dt.timedelta(seconds=s) for s in wait.tolist()],
        "member": member.tolist(),
        "town": town.tolist(),
    }
    for values in columns.values():
        for row in random.choice(n, 10):
            values[row] = None
    return columns, (score > np.median(score)).astype(int)


def pandas_with(**dtypes):
    return lambda columns: pd.DataFrame(columns, dtype=object).astype(dtypes)


def chunked(columns):
    table = pa.table(columns)
    parts = table.slice(0, 2), table.slice(2)
    return pa.concat_tables(p.set_column(5, "town", p["town"].dictionary_encode()) for p in parts)


def decimals(columns):
    prices = [None if x is None else Decimal(f"{x:.3f}") for x in columns["price"]]
    days = [x and x.date() for x in columns["day"]]
    return pa.table(columns | {"price": prices, "day": days})


FRAMES = {
    "pandas": pd.DataFrame,
    "pandas objects": pandas_with(),
    "pandas nullable": pandas_with(price="Float32", items="UInt8", member="boolean", town="string"),
    "pandas units": pandas_with(day="datetime64[s]", wait="timedelta64[ms]", town="category"),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars types": lambda columns: pl.DataFrame(columns).cast(
        {"items": pl.Int8, "day": pl.Date, "wait": pl.Duration("ns"), "town": pl.Categorical}
    ),
    "Arrow": pa.table,
    "Arrow batch": pa.record_batch,
    "Arrow chunks": chunked,
    "Arrow decimals": decimals,
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("frame", FRAMES)
def test_fit_in_one_frame_and_predict_in_another(frame, model):
    columns, y = shop()
    clean, other = pd.DataFrame(columns), FRAMES[frame](columns)
    reference = MODELS[model]().fit(clean, y)
    expected = reference.predict(clean)
    assert np.mean(expected.round() == y) > 0.85
    assert_array_equal(MODELS[model]().fit(other, y).predict(clean), expected)
    assert_array_equal(reference.predict(other), expected)


@pytest.mark.parametrize("convert", [list, tuple, lambda rows: np.array(rows, object)])
def test_rows_of_objects_equal_a_frame(convert):
    columns, y = shop()
    rows, frame = convert(list(zip(*columns.values(), strict=True))), pd.DataFrame(columns)
    tree, expected = ObliqueTreeClassifier().fit(rows, y), ObliqueTreeClassifier().fit(frame, y)
    assert_array_equal(tree.tree_.term_weight, expected.tree_.term_weight)
    assert_array_equal([tree.apply([row])[0] for row in rows], expected.apply(frame))


def unaligned(X):
    return np.frombuffer(b"-" + X.tobytes(), offset=1).reshape(X.shape)


ARRAYS = {
    **{name: lambda X, name=name: X.astype(name) for name in ("i1", ">u2", "f2", ">f8", "g", "O")},
    "Fortran": np.asfortranarray,
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned and read-only": unaligned,
    "masked": np.ma.array,
    "lists": np.ndarray.tolist,
    "list of arrays": list,
    "numbered frame": pd.DataFrame,
    **{
        name: lambda X, name=name: sp.coo_array(X).asformat(name)
        for name in ("csr", "csc", "coo", "lil", "dok", "bsr")
    },
}


@pytest.mark.parametrize("form", ARRAYS)
def test_arrays_of_any_type_and_layout(form):
    X, y = plane(200)
    X = np.round(3 * X + 20).clip(0, 100)
    expected = ObliqueTreeClassifier().fit(X, y)
    tree = ObliqueTreeClassifier().fit(ARRAYS[form](X), y)
    assert_array_equal(tree.apply(X), expected.apply(X))
    assert_array_equal(expected.apply(ARRAYS[form](X)), expected.apply(X))
    assert tree.get_splits()[0].weights == pytest.approx(expected.get_splits()[0].weights)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_untidy_sparse_storage_is_read_and_left_as_it_was(index_type):
    X, y, _ = mostly_zeros()
    tidy = sp.csr_array(X)
    order = np.lexsort((-tidy.indices, tidy.tocoo().row)).repeat(2)  # descending, and in halves
    untidy = sp.csr_array((tidy.data[order] / 2, tidy.indices[order], 2 * tidy.indptr), X.shape)
    untidy.indices, untidy.indptr = (a.astype(index_type) for a in (untidy.indices, untidy.indptr))
    assert_identical(ObliqueTreeClassifier().fit(untidy, y), ObliqueTreeClassifier().fit(tidy, y))
    assert_array_equal(untidy.indices, tidy.indices[order])
    assert_array_equal(untidy.data, tidy.data[order] / 2)


def test_a_damaged_sparse_matrix_is_refused():
    X = sp.csr_array(np.eye(3))
    X.indices[1] = 7
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        ObliqueTreeClassifier().fit(X, [0, 1, 0])


def test_sparse_columns_of_a_frame_equal_dense_ones():
    columns, y = shop()
    frame = pd.DataFrame(columns).assign(kind=lambda table: table["town"])
    dense, sparse = (pd.get_dummies(frame, columns=["kind"], sparse=s) for s in (False, True))
    expected = ObliqueTreeClassifier().fit(dense, y)
    assert_array_equal(ObliqueTreeClassifier().fit(sparse, y).apply(dense), expected.apply(dense))
    assert_array_equal(expected.apply(sparse), expected.apply(dense))
    features = expected.encoder_.transform(sparse)
    assert_array_equal(features.toarray(), expected.encoder_.transform(dense))


@pytest.mark.parametrize("is_frame", [False, True])
def test_sparse_input_is_never_made_dense(is_frame):
    n_rows, width = 20_000, 500
    row = np.arange(n_rows)
    X = pd.get_dummies(row % width, prefix="is", sparse=True).assign(size=row / n_rows)
    X.loc[::50, "size"] = np.nan
    if is_frame:
        X["town"] = np.where(row % 3, "Oslo", "Lima")
    else:
        X = sp.hstack([X.iloc[:, :-1].sparse.to_coo(), sp.coo_array(X[["size"]].to_numpy())])
    tracemalloc.start()
    try:
        score = ObliqueTreeClassifier().fit(X, row > 5000).score(X, row > 5000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert score > 0.99
    assert peak < n_rows * width * 8 / 4


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ({"a": [1, 2]}, TypeError, "not a dict"),
        ("table.csv", TypeError, "not a str"),
        ([{"a": 1}, {"a": 2}], TypeError, "dicts"),
        ([[1, 2], [3]], ValueError, "differ in length"),
        ([[1, [2, 3]], [4, [5]]], TypeError, "'x1' holds a list in row 0"),
        ([1, 2], ValueError, "Reshape"),
        (np.zeros((0, 2)), ValueError, "0 sample"),
        (pl.LazyFrame({"a": [1, 2]}), TypeError, "Collect"),
        (pl.DataFrame({"tags": [[1], [2]]}), TypeError, "'tags' holds a list"),
        (pd.DataFrame({"z": [1j, 2]}), ValueError, "Complex.*'z'"),
        (pd.DataFrame([[1, 2]] * 2, columns=["a", "a"]), ValueError, "duplicated.*'a'"),
        (pa.table([[1, 2]] * 2, names=["a", "a"]), ValueError, "duplicated.*'a'"),
        (sp.coo_array((2**31, 2)), ValueError, "rows, and the limit"),
        (sp.coo_array((2, 2**30)), ValueError, "features, and the limit"),
        (np.broadcast_to(0.0, (10**9, 1000)), ValueError, "cells in X, and the limit"),
    ],
)
def test_what_is_no_table_is_refused(X, error, message):
    with pytest.raises(error, match=message):
        ObliqueTreeClassifier().fit(X, [0, 1])


@pytest.mark.parametrize(
    "labels", [list("abcd"), [10, 11, 12, 13], pd.MultiIndex.from_product([["p", "q"], ["u", "v"]])]
)
def test_columns_must_be_those_of_fit(labels):
    X, y = plane(50)
    frame = pd.DataFrame(X, columns=labels)
    tree = ObliqueTreeClassifier().fit(frame.iloc[:, :3], y)
    with pytest.raises(ValueError, match="another order"):
        tree.predict(frame.iloc[:, [1, 0, 2]])
    with pytest.raises(ValueError, match=r"missing columns .* new columns"):
        tree.predict(frame.iloc[:, 1:])
    with pytest.raises(ValueError, match="missing columns"):
        tree.predict(frame.iloc[:, :2])
    with pytest.warns(UserWarning, match="feature names|by position"):
        leaves = tree.apply(pd.DataFrame(X[:, :3]))
    assert_array_equal(leaves, tree.apply(frame.iloc[:, :3]))


@pytest.mark.parametrize("model", MODELS)
def test_a_failed_fit_changes_nothing(model):
    X, y = plane(100)
    bad = np.c_[X, np.full(100, np.inf)]
    estimator = MODELS[model]()
    before = dict(vars(estimator))
    with pytest.raises(ValueError, match="infinite"):
        estimator.fit(bad, y)
    assert vars(estimator) == before
    expected = estimator.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="infinite"):
        estimator.fit(bad, 1 - y)
    assert_array_equal(estimator.predict(X), expected)
