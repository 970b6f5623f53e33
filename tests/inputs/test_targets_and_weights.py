"""y, sample_weight and class_weight, in every container and with every fault."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from otree import ObliqueTreeClassifier, ObliqueTreeRegressor

X = np.arange(4.0)[:, None]
VECTORS = {
    "list": list,
    "objects": lambda values: np.array(values, object),
    "masked": lambda values: np.ma.array(
        [values[0] if v is None else v for v in values], mask=pd.isna(values)
    ),
    "pandas": lambda values: pd.Series(values, index=[9, 2, 5, 0]),
    "nullable": lambda values: pd.Series(values).convert_dtypes(),
    "category": lambda values: pd.Series(values, dtype="category"),
    "pandas on Arrow": lambda values: pd.Series(values).convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.Series,
    "Arrow": pa.array,
    "Arrow dictionary": lambda values: pa.chunked_array([pa.array(values).dictionary_encode()]),
}
every_vector = pytest.mark.parametrize("convert", VECTORS.values(), ids=VECTORS)


@every_vector
@pytest.mark.parametrize("pair", [("yes", "no"), (7, -1), (True, False), (2**60 + 1, 2**60)])
def test_labels_come_back_as_given(convert, pair):
    y = [pair[0], pair[0], pair[1], pair[1]]
    tree = ObliqueTreeClassifier(prune=None).fit(X, convert(y))
    assert tree.classes_.tolist() == sorted(pair)
    assert [(type(v), v) for v in tree.predict(X).tolist()] == [(type(v), v) for v in y]


def test_long_integer_labels_are_not_merged():
    y = [2**63 + 1, 2**63 + 2, -1, -1]
    assert ObliqueTreeClassifier(prune=None).fit(X, y).predict(X).tolist() == y


@every_vector
def test_numeric_targets_and_weights(convert):
    y, weight = [1.5, 2.0, 4.0, 8.0], [1, 2, 3, 4]
    tree = ObliqueTreeRegressor().fit(0 * X, convert(y), convert(weight))
    assert_allclose(tree.predict(X), np.average(y, weights=weight))


@every_vector
def test_missing_values_are_refused(convert):
    for y in (["a", "b", None, "a"], [1, 2, None, 1]):
        with pytest.raises(ValueError, match=r"missing label.* row 2"):
            ObliqueTreeClassifier().fit(X, convert(y))
    with pytest.raises(ValueError, match=r"missing value.* row 2"):
        ObliqueTreeRegressor().fit(X, convert([1.5, 2.0, None, 1.0]))
    with pytest.raises(ValueError, match="sample_weight is nan in row 2"):
        ObliqueTreeClassifier().fit(X, [0, 1, 0, 1], convert([1, 2, None, 1]))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0.5, 1, 2, 3], "continuous"),
        ([Decimal("0.5"), Decimal(1)] * 2, "continuous"),
        (["a", "", "b", "a"], "missing label.* row 1"),
        (["a", np.nan, "b", "a"], "missing label.* row 1"),
        ([0, np.inf, 1, 0], "infinite value in row 1"),
        ([1, "a", 1, "a"], "mixes"),
        ([[1], [1, 2]] * 2, "multilabel"),
        (np.eye(4) / 2, "Output 0.*continuous"),
        ([0, 1], "inconsistent numbers"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        ObliqueTreeClassifier().fit(X, y)


def test_whole_quantities_as_labels_get_a_warning():
    prices = 100.0 * np.arange(50)
    with pytest.warns(UserWarning, match="If y is continuous"):
        ObliqueTreeClassifier().fit(prices[:, None], prices)
    assert ObliqueTreeClassifier().fit(prices[:, None], prices.astype(int)).n_classes_ == 50


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["1.5", "2", "?", "3"], r"the text '\?'"),
        (np.arange(4).astype("m8[s]"), "durations"),
        ([1e200, 0, 0, 0], "Change its unit"),
    ],
)
def test_bad_numeric_targets(y, message):
    with pytest.raises(ValueError, match=message):
        ObliqueTreeRegressor().fit(X, y)


@pytest.mark.parametrize(
    "weight",
    [
        [1, -1, 1, 1],
        [0, 0, 0, 0],
        [1, np.inf, 1, 1],
        [1, 10**400, 1, 1],
        [1, 1],
        np.ones((4, 2)),
        np.ones(4, complex),
        np.ones(4, "m8[s]"),
        list("1111"),
        {0: 1, 1: 2},
    ],
)
def test_bad_weights(weight):
    with pytest.raises(ValueError, match="sample_weight"):
        ObliqueTreeClassifier().fit(X, [0, 1, 0, 1], weight)


@pytest.mark.parametrize(
    ("weight", "weight_type", "total"),
    [
        ([1, 2, 3, 0], "auto", 6),
        ([2, 4, 6, 0], "auto", 6),
        ([1, 2, np.pi, 0], "auto", 3),
        ([1, 2, 3, 0], "relative", 3),
        ([2, 4, 6, 0], "frequency", 12),
        ([5e-324] * 4, "auto", 4),
        ([1e308] * 4, "auto", 4),
    ],
)
def test_how_many_rows_the_weights_stand_for(weight, weight_type, total):
    tree = ObliqueTreeClassifier(weight_type=weight_type).fit(X, [0, 1, 0, 1], weight)
    assert tree.tree_.value[0].sum() == pytest.approx(total)


def test_frequencies_too_large_to_square():
    with pytest.raises(ValueError, match="sample_weight"):
        ObliqueTreeClassifier(weight_type="frequency").fit(X, [0, 1, 0, 1], [1, 1e200, 1, 1])


def test_rows_of_zero_weight_leave_no_trace():
    rows = [[1.0, "a"], [2.0, "b"], ["?", "c"], [None, None]]
    tree = ObliqueTreeClassifier(prune=None).fit(rows, list("pqrr"), [1, 1, 0, 0])
    assert tree.encoder_.get_feature_names_out().tolist() == ["x0", "x1=a", "x1=b"]
    assert_array_equal(tree.classes_, ["p", "q"])


@pytest.mark.parametrize("factors", [{"0": 2}, {0: -1}, {0: 10**400}, {0: 0, 1: 0}, [1, 2], "even"])
def test_bad_class_weights(factors):
    with pytest.raises(ValueError, match="class_weight"):
        ObliqueTreeClassifier(class_weight=factors).fit(X, [0, 1, 0, 1])
