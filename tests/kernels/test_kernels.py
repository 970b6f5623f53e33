"""Each kernel against a naive version, mostly through a tree of one split."""

import itertools

import naive
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import EXACT, mixed, mostly_zeros, plane
from scipy.stats import entropy
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from otree import ObliqueTreeClassifier, ObliqueTreeRegressor
from otree._input.summary import summarise
from otree._kernels.data import is_finite, number_keys
from otree._kernels.predict import shrink_shares
from otree._model.tree import Shrinkage

RIDGE = 3  # rows' worth, on standardised features
quick = settings(max_examples=60, deadline=None, derandomize=True)


def stump(criterion="entropy", **options):
    kind = ObliqueTreeRegressor if criterion == "squared_error" else ObliqueTreeClassifier
    return kind(criterion=criterion, max_depth=1, prune=None, **EXACT | options)


@quick
@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([8, 40, 150, 400]),
    criterion=st.sampled_from(["entropy", "gini", "squared_error"]),
    min_leaf=st.sampled_from([1, 3]),
    is_weighted=st.booleans(),
    container=st.sampled_from([np.asarray, sp.csr_array]),
)
def test_axis_split_is_the_best_of_all(seed, n, criterion, min_leaf, is_weighted, container):
    random = np.random.default_rng(seed)
    skewed = random.lognormal(0, 3, n) * (random.random(n) < 0.5)
    X = np.c_[random.normal(size=n), random.integers(-2, 3, n), skewed]
    y = np.r_[0, 1, random.integers(0, 3, n - 2)] + (X[:, seed % 3] > 0.5) * (np.arange(n) > 1)
    w = random.uniform(0.1, 2, n) if is_weighted else None
    tree = stump(criterion, splitter="axis", min_samples_leaf=min_leaf).fit(container(X), y, w)
    found = naive.gain(naive.root_sides(tree, X), y, w, criterion)
    assert found == pytest.approx(naive.best_axis_gain(X, y, w, criterion, min_leaf), abs=1e-7)


@pytest.mark.parametrize("n", [30, 3000, 30_000])
def test_quick_scan_finds_a_clean_boundary_exactly(n):
    X = np.random.default_rng(0).lognormal(size=(n, 3))
    y = X[:, 1] > 1.3
    (split,) = ObliqueTreeClassifier(weight_digits=None).fit(X, y).get_splits()
    assert split.weights == {"x1": 1}
    assert split.threshold == pytest.approx((X[~y, 1].max() + X[y, 1].min()) / 2, rel=1e-12)


@pytest.mark.parametrize("criterion", ["entropy", "gini", "squared_error"])
@pytest.mark.parametrize("seed", range(4))
def test_subset_is_the_best_of_all(criterion, seed):
    random = np.random.default_rng(seed)
    levels = random.integers(0, 7, 1500)
    y = (random.random(1500) < random.random(7)[levels]).astype(int)
    X = levels[:, None]
    tree = stump(criterion, splitter="axis", categorical_features=[0]).fit(X, y)
    found = naive.gain(naive.root_sides(tree, X), y, None, criterion)
    assert found == pytest.approx(naive.best_subset_gain(levels, y, criterion))


def test_two_class_direction_is_fishers():
    X, y = plane(3000, noise=0.5)
    tree = stump(feature_selection=None).fit(X, y)
    expected = LinearDiscriminantAnalysis().fit(X, y).coef_[0]
    assert naive.cosine(naive.root_weights(tree), expected) > 0.9999


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n", [300, 20_000])
@pytest.mark.parametrize("criterion", ["entropy", "squared_error"])
def test_weights_solve_the_weighted_ridge_problem(container, n, criterion):
    X, labels, score = mostly_zeros(n, 11)
    y = score if criterion == "squared_error" else (labels > 0).astype(float)
    w = np.random.default_rng(1).integers(1, 4, n)
    tree = stump(criterion, feature_selection=None, weight_type="frequency").fit(container(X), y, w)
    Z, spread = naive.standardise(X.repeat(w, axis=0))
    expected = naive.ridge_fit(Z, y.repeat(w), list(range(11)), RIDGE)[0] / spread
    found = naive.root_weights(tree)
    np.testing.assert_allclose(found / found[0], expected / expected[0], rtol=1e-6)
    np.testing.assert_allclose(tree.tree_.term_mean, np.average(X, axis=0, weights=w), rtol=1e-9)
    np.testing.assert_allclose(tree.tree_.term_spread, spread, rtol=1e-8)


def test_levels_enter_the_moments_as_their_binary_features():
    X, _, score = mixed()
    tree = stump("squared_error", feature_selection=None).fit(X.drop(columns="shape"), score)
    Z, spread = naive.standardise(tree.encoder_.transform(X.drop(columns="shape")))
    expected = naive.ridge_fit(Z, score, list(range(Z.shape[1])), RIDGE)[0] / spread
    assert naive.cosine(naive.root_weights(tree), expected) == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("f", [1.5, 4, 12])
@pytest.mark.parametrize(
    ("method", "select"),
    [("forward", naive.forward_selection), ("backward", naive.backward_elimination)],
)
def test_selection_follows_the_partial_f_statistic(method, select, f, seed):
    X, y = plane(500, (1, 1, -1, 0.3, 0.2, 0.1, 0.1, 0, 0, 0), noise=0.4, seed=seed)
    tree = stump(feature_selection=method, splitter_params={"f_to_enter": f}).fit(X, y)
    Z, spread = naive.standardise(X)
    chosen = select(Z, y, RIDGE, f)
    found = naive.root_weights(tree)
    assert np.flatnonzero(found).tolist() == chosen
    expected = naive.ridge_fit(Z, y, chosen, RIDGE)[0] / spread[chosen]
    assert naive.cosine(found[chosen], expected) == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_class_exchange_comes_close_to_the_best_of_all_groupings(seed):
    random = np.random.default_rng(seed)
    y = random.integers(0, 6, 3000)
    X = random.normal(size=(6, 8))[y] + random.normal(size=(3000, 8))
    Z, spread = naive.standardise(X)
    found = naive.root_weights(stump(feature_selection=None).fit(X, y)) * spread
    merits, cosines = [], []
    for group in (g for k in range(1, 6) for g in itertools.combinations(range(6), k)):
        inside = np.isin(y, group).astype(float)
        weights, left = naive.ridge_fit(Z, inside, list(range(8)), RIDGE)
        merits.append(
            (1 - left / inside.var() / 3000) * entropy([inside.mean(), 1 - inside.mean()])
        )
        cosines.append(naive.cosine(found, weights))
    assert max(cosines) == pytest.approx(1, abs=1e-9)
    assert merits[np.argmax(cosines)] > 0.95 * max(merits)


@pytest.mark.parametrize("spread", [1, 1e-7])
def test_moments_by_subtraction_are_those_of_the_rows(spread):
    """Two clusters far apart for their spread make the subtraction cancel."""
    X, y = plane(20_000, noise=1.0)
    y = y + 2 * (X[:, 3] > 4)
    X[:, 0] = X[:, 0] * spread + 10 * (y > 1)
    model = ObliqueTreeClassifier(max_depth=5, prune=None).fit(X, y)
    tree, reaches = model.tree_, model.decision_path(X).toarray().T == 1
    for node in np.flatnonzero(tree.is_split):
        terms = tree.split_terms(node)
        part = X[reaches[node]][:, tree.term_feature[terms]]
        np.testing.assert_allclose(tree.term_mean[terms], part.mean(axis=0), atol=1e-9)
        np.testing.assert_allclose(tree.term_spread[terms], part.std(axis=0), rtol=1e-6)
    read = ObliqueTreeClassifier(max_depth=5, prune=None, max_leaf_nodes=99).fit(X, y)
    np.testing.assert_array_equal(read.apply(X), model.apply(X))


def test_prediction_walks_the_published_splits():
    X, y, _ = mixed()
    tree = ObliqueTreeClassifier(prune=None).fit(X, y)
    new = mixed(seed=1)[0]
    new.loc[::7, "colour"] = "unseen"
    new.loc[::5, "a"] = np.nan
    np.testing.assert_array_equal(tree.apply(new), naive.leaves(tree, new))


def test_sparse_prediction_walks_the_published_splits():
    X, y, _ = mostly_zeros()
    tree = ObliqueTreeClassifier(prune=None).fit(X, y)
    new = mostly_zeros(9000, seed=1)[0]
    np.testing.assert_array_equal(tree.apply(sp.csr_array(new)), naive.leaves(tree, new))


def test_node_statistics_are_those_of_the_rows_that_reach_it():
    X, y, score = mixed()
    w = np.random.default_rng(0).integers(1, 4, len(y)).astype(float)
    for model, target in ((ObliqueTreeClassifier(), y), (ObliqueTreeRegressor(), score)):
        model.set_params(weight_type="frequency")
        tree, reaches = model.fit(X, target, w).tree_, model.decision_path(X).toarray().T == 1
        costs = [naive.cost(target[rows], w[rows], model.criterion) for rows in reaches]
        np.testing.assert_array_equal(tree.n_node_samples, reaches @ w)
        np.testing.assert_allclose(tree.weighted_n_node_samples, reaches @ w)
        np.testing.assert_allclose(tree.impurity * (reaches @ w), costs, atol=1e-9)
        sums = model.encoder_.transform(X) @ naive.root_weights(model)
        assert tree.margin[0] == pytest.approx(abs(sums - tree.threshold[0]).min())


@quick
@given(seed=st.integers(0, 10**6), container=st.sampled_from([np.asarray, sp.csr_array]))
def test_summary_has_the_weighted_median_and_extremes(seed, container):
    random = np.random.default_rng(seed)
    X = random.integers(-3, 4, (9, 5)) * (random.random((9, 5)) < 0.7) * 1.0
    X[1:][random.random((8, 5)) < 0.2] = np.nan
    w = random.integers(1, 4, 9)
    summary = summarise(container(X), w.astype(float), has_missing=True)
    np.testing.assert_array_equal(summary.median, np.nanmedian(X.repeat(w, axis=0), axis=0))
    np.testing.assert_array_equal(summary.minimum, np.nanmin(X, axis=0))
    np.testing.assert_array_equal(summary.maximum, np.nanmax(X, axis=0))


def test_bulk_leaves_out_sentinels_and_keeps_a_long_tail():
    tail = np.random.default_rng(0).lognormal(size=1000)
    X = np.c_[tail, np.r_[tail[:400], [-999] * 300, [1e30] * 300]]
    summary = summarise(X, None, has_missing=False)
    assert summary.low.tolist() == [tail.min(), tail[:400].min()]
    assert summary.high.tolist() == [tail.max(), tail[:400].max()]


@quick
@given(seed=st.integers(0, 10**6))
def test_shares_are_shrunk_towards_the_parent_and_the_prior(seed):
    random = np.random.default_rng(seed)
    parent = np.array([-1, 0, 1, 1, 0], np.int32)
    is_seen = np.array([True, True, False, True])
    counts = random.uniform(0.1, 9, (5, 4)) * is_seen
    evidence, from_parent, pseudo_count = random.uniform(0, [[20], [1], [3]], (3, 5))
    prior = np.array([0.5, 0.2, 0, 0.3])
    shares = counts / counts.sum(axis=1, keepdims=True)
    expected = evidence[:, None] * shares + pseudo_count[:, None] * prior
    expected /= (evidence + pseudo_count)[:, None]
    for node in range(1, 5):
        expected[node] += from_parent[node] * (expected[parent[node]] - expected[node])
    found = shrink_shares(
        parent, counts, evidence, Shrinkage(from_parent, pseudo_count, np.zeros(5), prior)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-12)
    np.testing.assert_allclose(found.sum(axis=1), 1)


def test_first_of_classes_that_tie_but_for_rounding_is_the_most_probable():
    counts = np.array([[0.3, 0.1 + 0.2, 0.1]])
    found = shrink_shares(np.array([-1], np.int32), counts, np.ones(1), Shrinkage.none(1, 3))
    assert counts.argmax() == 1
    assert found.argmax() == 0


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_finite_check_sees_every_index(bad):
    assert is_finite(np.full(37, 1.7e308))
    assert not any(is_finite(np.where(np.arange(37) == index, bad, 1.0)) for index in range(37))


@quick
@given(st.lists(st.integers(0, 40) | st.integers(0, 2**64 - 1)))
def test_keys_are_numbered_as_numpy_numbers_them(keys):
    keys = np.array(keys, np.uint64)
    for ours, theirs in zip(number_keys(keys), np.unique(keys, return_inverse=True), strict=True):
        np.testing.assert_array_equal(ours, theirs)
