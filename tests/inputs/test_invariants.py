"""What must hold for any table."""

import pickle

import naive
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from otree import ObliqueForestClassifier, ObliqueTreeClassifier, ObliqueTreeRegressor

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
every_kind = pytest.mark.parametrize("kind", ["classes", "constant", "linear"])
prunings = st.sampled_from(["auto", "pessimistic", None])


@st.composite
def tables(draw, categorical=True):
    """Numbers with ties, zeros, NaN and sentinels, perhaps a categorical column, and a score."""
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    shape = draw(st.integers(2, 150)), draw(st.integers(1, 5))
    steps = draw(st.sampled_from([2, 16, 4096]))
    X = np.round(random.normal(size=shape) * steps) / steps
    X[random.random(shape) < draw(st.sampled_from([0, 0.6]))] = 0
    score = X @ random.normal(size=shape[1]) + 0.5 * random.normal(size=shape[0])
    X[random.random(shape) < 0.05] = draw(st.sampled_from([0, np.nan, -9999]))
    frame = pd.DataFrame(X).add_prefix("x")
    if categorical and draw(st.booleans()):
        level = random.integers(draw(st.sampled_from([3, 12, 10**4])), size=shape[0])
        frame["category"], score = [f"s{i}" for i in level], score + level % 2
    return frame, score, random


def fit(kind, prune, X, score, weight=None, **options):
    if kind == "classes":
        tree = ObliqueTreeClassifier(prune=prune, **options)
        return tree.fit(X, np.digitize(score, [-0.5, 0.5]), weight)
    return ObliqueTreeRegressor(prune=prune, leaf_model=kind, **options).fit(X, score, weight)


def assert_same_tree(a, X_a, b, X_b):
    assert [s.columns for s in a.get_splits()] == [s.columns for s in b.get_splits()]
    assert_array_equal(a.apply(X_a), b.apply(X_b))
    assert_allclose(a.predict(X_a), b.predict(X_b), atol=1e-5)


@every_kind
@quick
@given(
    tables(), prunings, st.sampled_from([1e-12, 1 / 3, 2.54, 1e12]), st.integers(-(10**5), 10**5)
)
def test_unit_and_origin_do_not_matter(kind, table, prune, unit, origin):
    X, score, _ = table
    moved = X.assign(x0=(X["x0"] + origin) * unit)
    trees = [fit(kind, prune, each, score, weight_digits=None) for each in (X, moved)]
    assert_same_tree(trees[0], X, trees[1], moved)


@every_kind
@quick
@given(tables(), prunings, st.integers(1, 4), st.sampled_from(["auto", "frequency"]))
def test_whole_weights_equal_repeated_rows(kind, table, prune, least, weight_type):
    X, score, random = table
    times = np.r_[1, random.integers(4, size=len(X) - 1)]
    if weight_type == "auto":  # in a table of counts, each row is there once
        times[X.assign(y=np.digitize(score, [-0.5, 0.5])).duplicated()] = 0
    rows = random.permutation(np.arange(len(X)).repeat(times))
    weighted = fit(kind, prune, X, score, times, min_samples_leaf=least, weight_type=weight_type)
    repeated = fit(
        kind, prune, X.iloc[rows], score[rows], min_samples_leaf=least, weight_type=weight_type
    )
    assert_same_tree(weighted, X.iloc[rows], repeated, X.iloc[rows])


@every_kind
@quick
@given(tables(), prunings, st.sampled_from([1e-200, 1e-3, 7, 1e200]))
def test_the_scale_of_relative_weights_does_not_matter(kind, table, prune, scale):
    X, score, random = table
    weight = random.lognormal(size=len(X))
    trees = [fit(kind, prune, X, score, w) for w in (weight, weight * scale)]
    assert_same_tree(trees[0], X, trees[1], X)


@every_kind
@quick
@given(tables(categorical=False), prunings, st.sampled_from([sp.csr_array, sp.csc_matrix]))
def test_sparse_equals_dense(kind, table, prune, layout):
    X, score = table[0].to_numpy(), table[1]
    assert_same_tree(fit(kind, prune, X, score), X, fit(kind, prune, layout(X), score), layout(X))


@every_kind
@quick
@given(tables(), prunings)
def test_a_row_reaches_its_training_leaf_alone_or_in_a_batch(kind, table, prune):
    X, score, _ = table
    tree = fit(kind, prune, X, score)
    leaves = tree.apply(X)
    assert_array_equal(leaves, naive.leaves(tree, X))
    assert_array_equal(tree.tree_.n_node_samples[leaves], np.bincount(leaves)[leaves])
    assert_array_equal([tree.apply(X[i : i + 1])[0] for i in range(len(X[:5]))], leaves[:5])


@quick
@given(st.integers(0, 10**6))
def test_rows_on_and_beside_the_threshold(seed):
    X = np.random.default_rng(seed).normal(size=(100, 3))
    tree = ObliqueTreeClassifier(max_depth=1).fit(X, X.sum(axis=1) > 0)
    weights, threshold = naive.root_weights(tree), tree.get_splits()[0].threshold
    on_plane = X + np.outer(threshold - X @ weights, weights) / (weights @ weights)
    rows = np.r_[on_plane, np.nextafter(on_plane, np.inf), np.nextafter(on_plane, -np.inf)]
    expected = naive.leaves(tree, rows)
    assert len(set(expected)) == 2
    assert_array_equal(tree.apply(rows), expected)
    assert_array_equal(tree.apply(sp.csr_array(rows)), expected)
    assert_array_equal([tree.apply(row[None])[0] for row in rows], expected)


@quick
@given(tables())
def test_a_full_tree_parts_all_rows_that_differ(table):
    X, score, _ = table
    X, score = X[~X.duplicated()], score[~X.duplicated()]
    assert_allclose(fit("constant", None, X, score).predict(X), score)


@every_kind
@quick
@given(tables(), st.integers(0, 99))
def test_the_same_seed_gives_the_same_tree(kind, table, seed):
    options = {"splitter": "random-projection", "max_features": 2, "random_state": seed}
    naive.assert_identical(*(fit(kind, "cv", *table[:2], **options) for _ in range(2)))


@quick
@given(
    tables(categorical=False),
    st.sampled_from([pd.DataFrame, np.ascontiguousarray, np.asfortranarray, sp.csr_array]),
    st.booleans(),
)
def test_inputs_are_not_modified(table, convert, has_zero_weights):
    X, score, random = table
    weight = np.r_[0.5, random.random(len(X) - 1).round(0 if has_zero_weights else 9)]
    X, labels = convert(X), score > 0
    before = pickle.dumps((X, score, labels, weight))
    ObliqueTreeRegressor(leaf_model="linear").fit(X, score, weight).predict(X)
    ObliqueForestClassifier(2, class_weight="balanced").fit(X, labels, weight).predict(X)
    assert pickle.dumps((X, score, labels, weight)) == before
