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
    tree = ObliqueTreeRegressor(prune="pessimistic").fit(X, Y, w)
    leaf = tree.apply(X)
    expected = [np.average(Y[leaf == node], weights=w[leaf == node]) for node in leaf]
    np.testing.assert_allclose(tree.predict(X), expected)


def test_linear_target_takes_one_sparse_leaf_with_its_least_squares_slopes():
    random = np.random.default_rng(0)
    features = random.normal(size=(2000, 12))
    y = 3 * features[:, 2] - 2 * features[:, 7] + 5 + random.normal(size=2000)
    tree = linear().fit(features, y)
    terms = tree.tree_.terms
    Z, spread = naive.standardise(features)
    chosen = naive.forward_selection(Z, y, 1, 4)
    assert tree.get_n_leaves() == 1
    assert terms.feature.tolist() == chosen
    assert len(chosen) <= 4
    slopes = np.linalg.lstsq(Z[:, chosen], y - y.mean(), rcond=None)[0]
    np.testing.assert_allclose(terms.weight, slopes / spread[chosen], rtol=1e-4)


@pytest.mark.parametrize("slope", [1, 10, 100])
def test_step_is_found_beside_a_trend_of_any_strength(slope):
    random = np.random.default_rng(0)
    features = random.normal(size=(1000, 3))
    y = slope * features[:, 0] + (features[:, 1] > 0) + 0.1 * random.normal(size=1000)
    (split,) = linear().fit(features, y).get_splits()
    assert split.weights == {"x1": 1}
    assert abs(split.threshold) < 0.01


@pytest.mark.parametrize("shape", [np.abs, lambda x: x.clip(0)])
def test_linear_leaves_meet_at_the_bend(shape):
    x = np.linspace(-1, 2, 1001)
    tree = linear(max_depth=1).fit(x[:, None], shape(x))
    assert abs(tree.get_splits()[0].threshold) < 0.01
    assert tree.score(x[:, None], shape(x)) > 0.9999
    held = linear(max_depth=1, min_samples_leaf=400).fit(x[:, None], shape(x))
    assert held.tree_.n_node_samples.min() == 400


def test_importances_share_out_what_linear_leaves_explain():
    random = np.random.default_rng(0)
    features = random.normal(size=(4000, 3))
    tree = linear().fit(features * [1, 1000, 1], 3 * features[:, 0] - features[:, 1])
    np.testing.assert_allclose(tree.feature_importances_, [0.75, 0.25, 0], atol=0.02)
    # The step and the slope have the same variance.
    tree = linear().fit(features, features[:, 0] + 2 * (features[:, 2] > 0))
    np.testing.assert_allclose(tree.feature_importances_, [0.5, 0, 0.5], atol=0.03)


def test_linear_leaves_follow_friedmans_first_problem_with_or_without_a_constraint():
    """A constraint on a column that the target rises with binds nothing."""
    features, y = make_friedman1(7000, noise=1, random_state=0)
    free, bound = (
        linear(monotonic_cst=signs).fit(features[:4000], y[:4000]) for signs in (None, {3: 1})
    )
    scores = [model.score(features[4000:], y[4000:]) for model in (free, bound)]
    assert min(scores) > 0.94
    assert scores[0] == pytest.approx(scores[1], abs=0.004)
    assert free.get_leaves()[0].model.weights
    assert bound.get_leaves()[0].model.effects


def test_a_slope_is_not_bought_by_sending_many_sentinels_to_a_limit():
    random = np.random.default_rng(0)
    features, is_coded = random.normal(size=(6000, 3)), random.random(6000) < 0.1
    truth = np.where(is_coded, 1, features[:, 0]) + features[:, 1]
    features[is_coded, 0] = -999
    tree = linear().fit(features[:3000], truth[:3000] + 0.5 * random.normal(size=3000))
    assert tree.score(features[3000:], truth[3000:]) > 0.98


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
    leaves = linear(max_terms=2).fit(X[list("abd")], Y).get_leaves()
    assert len(leaves) > 1
    assert max(len(leaf.model.weights) for leaf in leaves) == 2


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


def test_cost_complexity_counts_what_linear_leaves_explain():
    x = np.linspace(-1, 1, 400)[:, None]
    y = abs(x[:, 0])
    assert linear(max_depth=1, ccp_alpha=1e-4).fit(x, y).score(x, y) > 0.99
    assert linear(max_depth=1, ccp_alpha=1.01 * y.var()).fit(x, y).get_n_leaves() == 1


def test_the_pruning_path_of_linear_leaves_has_their_squared_errors():
    path = linear(max_depth=3).cost_complexity_pruning_path(X, Y)
    assert len(path.ccp_alphas) > 2
    for alpha, impurity in zip(path.ccp_alphas, path.impurities, strict=True):
        tree = linear(max_depth=3, ccp_alpha=alpha).fit(X, Y)
        # The path has the errors from before the joint fit of all terms, which gains a little.
        assert np.mean((tree.predict(X) - Y) ** 2) / impurity == pytest.approx(0.95, abs=0.051)
