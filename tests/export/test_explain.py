"""Explanations add up, tell the truth, and credit the right columns."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from export_cases import (
    MIXED_MODELS,
    chain,
    classes_of,
    mixed_model,
    mixed_table,
    spoil,
    with_split,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from rule_reader import RuleReader

from otree import (
    ObliqueForestClassifier,
    ObliqueForestRegressor,
    ObliqueTreeClassifier,
    ObliqueTreeRegressor,
    explain,
    export_text,
)


def assert_adds_up(model, X):
    why = explain(model, X)
    expected = model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)
    np.testing.assert_array_equal(why.prediction, expected)
    np.testing.assert_allclose(why.baseline + why.contributions.sum(axis=1), expected, atol=1e-7)
    return why


@pytest.mark.parametrize("name", MIXED_MODELS)
def test_contributions_by_input_column_add_up_to_the_prediction(name):
    X = spoil(mixed_table(seed=1)[0])
    why = assert_adds_up(mixed_model(name), X)
    assert why.feature_names == list(X.columns)
    assert why.contributions.shape[:2] == X.shape
    assert not why.contributions[:, -1].any()


def test_a_forest_is_the_mean_of_its_trees():
    X, score = mixed_table(150)
    assert_adds_up(ObliqueForestRegressor(3, random_state=0).fit(X, score), X)
    forest = ObliqueForestClassifier(3, random_state=0).fit(X, classes_of(score))
    why = assert_adds_up(forest, X)
    mean = np.mean([explain(tree, X).contributions for tree in forest.estimators_], axis=0)
    np.testing.assert_allclose(why.contributions, mean, atol=1e-12)
    assert forest.predict(X)[0] in why.describe(0)
    with pytest.raises(TypeError, match="estimators_"):
        why.path(0)


@pytest.mark.parametrize("name", ["oblique", "axis"])
def test_each_step_is_on_the_path_and_true_of_its_row(name):
    model, X = mixed_model(name), mixed_table()[0].iloc[:25]
    why, reader = explain(model, X), RuleReader(export_text(model), X)
    columns = {split.node: split.columns for split in model.get_splits()}
    for row, nodes in enumerate(model.decision_path(X)):
        steps = why.path(row)
        assert [step.node for step in steps] == nodes.indices[:-1].tolist()
        for step in steps:
            assert reader.says(step.rule, [row]).all()
            assert step.rule in why.describe(row)
            assert set(step.shares) == set(columns[step.node])
            assert sum(step.shares.values()) == pytest.approx(1)


def test_a_split_is_shared_by_the_columns_that_pushed_the_row_its_way():
    stump = ObliqueTreeRegressor(prune=None).fit([[0, 0, 0], [1, 1, 1]], [0, 8])
    model = with_split(stump, {"x0": 1, "x1": 100, "x2": -1}, 1.0)
    why = explain(model, [[1, 0.03, 2], [-2, 0, 6], [0.5, 0, 0]])
    assert why.baseline == 4
    np.testing.assert_allclose(why.contributions[:2], [[1, 3, 0], [-1, 0, -3]])
    # Nothing pushed the last row to the left: it stayed on the side of the mean.
    np.testing.assert_allclose(why.contributions[2], -4 * np.array([1, 100, 1]) / 102)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.lists(st.integers(-30, 30), min_size=3, max_size=3))
def test_credit_does_not_depend_on_units(seed, powers):
    X = np.random.default_rng(seed).normal(size=(400, 3))
    y, scaled = X[:, 0] + X[:, 1] > 0, X * 2.0 ** np.array(powers)
    plain, other = (
        ObliqueTreeClassifier(max_depth=1, weight_digits=None).fit(table, y)
        for table in (X, scaled)
    )
    credit = assert_adds_up(other, scaled).contributions
    np.testing.assert_allclose(credit, explain(plain, X).contributions, atol=1e-9)
    size = np.abs(credit).sum(axis=(0, 2))
    np.testing.assert_allclose(size / size.sum(), [0.5, 0.5, 0], atol=0.1)
    np.testing.assert_allclose(other.feature_importances_, plain.feature_importances_)
    np.testing.assert_allclose(other.feature_importances_, [0.5, 0.5, 0], atol=0.1)


def test_a_linear_leaf_credits_its_own_columns_also_at_its_limits():
    X = np.random.default_rng(0).normal(size=(2000, 3))
    model = ObliqueTreeRegressor(leaf_model="linear", max_leaf_nodes=2, min_samples_leaf=1500)
    model.fit(X, X @ [3, -1, 0])
    credit = assert_adds_up(model, [[1, 1, 1], [300, 100, 0]]).contributions
    np.testing.assert_allclose(credit[0], [3, -1, 0], atol=0.15)
    assert credit[1, 0] / credit[1, 1] == pytest.approx(-9, rel=0.05)


def test_sparse_rows_get_the_explanation_of_dense_ones():
    X = sp.random(200, 6, density=0.4, random_state=0, format="csr")
    model = ObliqueTreeRegressor().fit(X, X @ np.arange(-3, 3))
    sparse, dense = assert_adds_up(model, X), explain(model, X.toarray())
    np.testing.assert_array_equal(sparse.contributions, dense.contributions)
    assert sparse.describe(-1) == dense.describe(199)


def test_a_gap_is_explained_only_for_a_row_that_has_one():
    model = ObliqueTreeClassifier().fit(pd.DataFrame({"a": np.arange(21.0)}), np.arange(21) > 14)
    why = explain(model, pd.DataFrame({"a": [3, np.nan]}))
    assert "missing" not in why.describe(0)
    assert "a missing value counts as: a = 10." in why.describe(1)
    with pytest.raises(IndexError, match="2 rows"):
        why.describe(2)


def test_later_changes_to_the_table_do_not_reach_the_explanation():
    X = np.random.default_rng(0).normal(size=(200, 2))
    why = explain(ObliqueTreeClassifier().fit(X, X.sum(axis=1) > 0), X)
    before = str(why)
    X[:] = 0
    assert str(why) == before


def test_trees_of_one_leaf_and_of_thousands_of_levels():
    assert assert_adds_up(ObliqueTreeRegressor().fit([[1]], [2]), [[3]]).path(0) == []
    model, X = chain(3000)
    assert len(assert_adds_up(model, X[::6]).path(-1)) == 3000


@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_level_among_many_contributes_its_own_distance_from_the_mean(n_classes):
    random = np.random.default_rng(0)
    level, x = random.integers(60, size=6000), random.normal(size=6000)
    X = pd.DataFrame({"store": [f"s{i}" for i in level], "x": x})
    y = 2 * random.normal(size=60)[level] + x + random.normal(size=6000)
    kind = ObliqueTreeClassifier if n_classes else ObliqueTreeRegressor
    card = kind(leaf_model="additive", max_depth=0).fit(
        X, np.digitize(y, [-1, 1]) if n_classes else y
    )
    new = pd.DataFrame({"store": [*(f"s{i}" for i in range(60)), "unseen"], "x": 0.0})
    parts = explain(card, new).contributions[:, 0].reshape(len(new), -1)
    stores = [each for each in card.get_leaves()[0].model.effects if each.column == "store"]
    assert max(len(each.levels) for each in stores) > 8
    for each in stores:
        amounts = np.array([each.levels.get(store, 0) for store in new["store"]])
        assert np.ptp(parts[:, each.output] - amounts) < 1e-9
