import naive
import numpy as np
import pytest
import scipy.sparse as sp
from made_up import mixed, mostly_zeros
from sklearn.datasets import make_friedman1

from otree import ObliqueTreeRegressor

X, _, Y = mixed(1000)


def linear(**options):
    return ObliqueTreeRegressor(leaf_model="linear", **options)


def test_constant_leaf_is_the_weighted_mean():
    w = np.random.default_rng(0).random(len(Y))
    tree = ObliqueTreeRegressor().fit(X, Y, w)
    leaf = tree.apply(X)
    expected = [np.average(Y[leaf == node], weights=w[leaf == node]) for node in leaf]
    np.testing.assert_allclose(tree.predict(X), expected)


def test_linear_target_takes_one_sparse_leaf_with_its_least_squares_slopes():
    random = np.random.default_rng(0)
    features = random.normal(size=(2000, 12))
    y = 3 * features[:, 2] - 2 * features[:, 7] + 5 + random.normal(size=2000)
    tree = linear().fit(features, y)
    leaves = tree.tree_.linear_leaves
    Z, spread = naive.standardise(features)
    chosen = naive.forward_selection(Z, y, 1, 4)
    assert tree.get_n_leaves() == 1
    assert leaves.term_feature.tolist() == chosen
    assert len(chosen) <= 4
    np.testing.assert_allclose(
        leaves.term_weight, naive.ridge_fit(Z, y, chosen, 1)[0] / spread[chosen]
    )


def test_linear_leaves_beat_constant_ones_on_a_smooth_target():
    features, y = make_friedman1(3000, noise=1, random_state=0)
    train, test = (features[:500], y[:500]), (features[500:], y[500:])
    constant = ObliqueTreeRegressor().fit(*train).score(*test)
    assert linear().fit(*train).score(*test) > constant + 0.03


def test_small_leaf_leans_on_its_parent():
    x = np.arange(200.0)[:, None]
    y = np.where(x[:, 0] == 100, 150, x[:, 0])
    assert 100 < linear(prune=None).fit(x, y).predict([[100]])[0] < 125


def test_linear_leaves_never_leave_the_range_of_the_targets():
    far = X.assign(a=X["a"] * 1e6, b=X["b"].clip(-1, 1) * 1.7e308, c=1.7e308)
    predicted = linear().fit(X, Y).predict(far)
    assert Y.min() <= predicted.min() < predicted.max() <= Y.max()


def test_sentinel_rows_are_not_thrown_off_by_a_slope():
    random = np.random.default_rng(0)
    features = random.normal(size=(4000, 2))
    y = 0.5 * features[:, 0] + 2 * features[:, 1]
    features[::10, 0] = 1e30
    tree = linear().fit(features[:2000], y[:2000])
    assert tree.score(features[2000::10], y[2000::10]) > 0.85


def test_max_terms_limits_a_linear_leaf():
    leaves = linear(max_terms=2).fit(X[list("abd")], Y).tree_.linear_leaves
    assert np.diff(leaves.term_start).max() == 2


@pytest.mark.parametrize("leaf_model", ["constant", "linear"])
def test_unit_and_origin_of_the_target_do_not_matter(leaf_model):
    tree = ObliqueTreeRegressor(leaf_model=leaf_model)
    expected = tree.fit(X, Y).predict(X)
    np.testing.assert_allclose(tree.fit(X, Y * 1e-12).predict(X) * 1e12, expected, atol=1e-9)
    np.testing.assert_allclose(tree.fit(X, Y + 1e6).predict(X) - 1e6, expected, atol=1e-6)


def test_linear_leaves_on_sparse_input_are_the_dense_ones():
    features, _, y = mostly_zeros()
    sparse = linear().fit(sp.csr_array(features), y).predict(sp.csr_array(features))
    np.testing.assert_allclose(sparse, linear().fit(features, y).predict(features), atol=1e-6)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, np.nan, 2], "missing value .* row 1"),
        ([1, None, 2], "missing value .* row 1"),
        ([1, 2, np.inf], "infinite value in row 2"),
        (["a", "b", "c"], "must hold numbers"),
        ([1, 2, 1e200], "Change its unit"),
    ],
)
def test_bad_target_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        ObliqueTreeRegressor().fit([[0], [1], [2]], y)
