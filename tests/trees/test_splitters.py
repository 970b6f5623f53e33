import naive
import numpy as np
import pytest
import scipy.sparse as sp
from made_up import EXACT, REGRESSION_SPLITTERS, SPLITTERS, mixed, mostly_zeros, plane
from scipy.optimize import minimize
from scipy.special import entr, expit
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

from otree import ObliqueTreeClassifier, ObliqueTreeRegressor

EVERY = [(ObliqueTreeClassifier, name) for name in SPLITTERS]
EVERY += [(ObliqueTreeRegressor, name) for name in REGRESSION_SPLITTERS]
every_splitter = pytest.mark.parametrize(("kind", "splitter"), EVERY)


def table(kind, maker=mixed):
    X, labels, score = maker()
    return X, labels if kind is ObliqueTreeClassifier else score


def stump(splitter, kind=ObliqueTreeClassifier, **settings):
    options = {"max_depth": 1, "prune": None, "feature_selection": None, "random_state": 0}
    return kind(splitter=splitter, splitter_params=settings, **EXACT, **options)


def test_logistic_weights_are_scikit_learns():
    X, y = plane(noise=0.5)
    w = np.random.default_rng(0).integers(1, 4, len(y))
    Z, spread = naive.standardise(X, w)
    expected = LogisticRegression(tol=1e-10).fit(Z, y, w / 5).coef_[0] / spread
    found = naive.root_weights(
        stump("logistic", regularization=5).set_params(weight_type="frequency").fit(X, y, w)
    )
    assert naive.cosine(found, expected) > 1 - 1e-7


@pytest.mark.parametrize("criterion", ["entropy", "gini"])
def test_gradient_reaches_scipys_minimum_of_the_soft_impurity(criterion):
    X, y = plane(noise=0.5)
    X = X**3  # far from Gaussian, so the discriminant is not the answer
    Z, spread = naive.standardise(X)

    def loss(plane):
        up, total = expit(Z @ plane[:-1] + plane[-1]), 0
        for side in (up, 1 - up):
            share = np.bincount(y, side) / side.sum()
            gini_in_nats = (1 - share @ share) / (4 * y.var())
            total += side.sum() * (entr(share).sum() if criterion == "entropy" else gini_in_nats)
        return total + plane[:-1] @ plane[:-1] / 2

    start = naive.root_weights(stump("lda").fit(X, y)) * spread
    expected = minimize(loss, np.r_[start / np.linalg.norm(start), 0]).x[:-1]
    tree = stump("gradient").set_params(criterion=criterion).fit(X, y)
    assert 1 - naive.cosine(naive.root_weights(tree) * spread, expected) < 1e-4
    assert 1 - naive.cosine(start, expected) > 1e-3


@pytest.mark.parametrize("splitter", ["cart-lc", "oc1"])
def test_hill_climbing_ends_where_no_single_weight_can_do_better(splitter):
    X, y = plane(120, (1, 0.8, -0.6), noise=0.5)
    tree = stump(splitter).fit(X, y)
    weights, Z = naive.root_weights(tree), naive.standardise(X)[0]
    values = X @ weights - tree.get_splits()[0].threshold
    found = naive.gain(values <= 0, y)
    assert found > naive.best_axis_gain(X, y)
    for column in Z.T:
        steps = np.sort(-values / column)
        sides = [values + step * column <= 0 for step in (steps[1:] + steps[:-1]) / 2]
        assert max(naive.gain(side, y) for side in sides) < found + 0.05 * naive.cost(
            y, np.ones(120), "entropy"
        )


def test_hhcart_takes_the_best_axis_of_the_reflections():
    random = np.random.default_rng(0)
    y = np.arange(60) % 2
    X = random.normal(size=(60, 1)) * [3, 2, -2] + random.normal(size=(60, 3)) * 0.5
    X[:, 1] += 1.5 * y
    Z, spread = naive.standardise(X)
    axes = []
    for label in (0, 1):
        vector = np.linalg.eigh(np.cov(Z[y == label].T))[1][:, -1]
        u = vector * np.sign(vector[0]) + [1, 0, 0]
        axes.extend(np.eye(3) - 2 * np.outer(u, u) / (u @ u))
    tree = stump("hhcart", eigenvectors=1).fit(X, y)
    assert max(naive.cosine(naive.root_weights(tree) * spread, axis) for axis in axes) > 1 - 1e-9
    best = naive.best_axis_gain(Z @ np.transpose(axes), y)
    assert naive.best_axis_gain(X @ naive.root_weights(tree)[:, None], y) == pytest.approx(best)


def test_random_projection_finds_the_best_signs():
    X, y = plane(2000, (1, -1, 0, 1, 0))
    found = naive.root_weights(stump("random-projection", projections=500).fit(X, y))
    found *= X.std(axis=0)
    np.testing.assert_allclose(found / found[0], [1, -1, 0, 1, 0], atol=1e-9)


@every_splitter
def test_hyperplane_beats_the_best_axis(kind, splitter):
    X, y = plane(weights=(1, -1))
    criterion = kind().criterion
    found = naive.gain(naive.root_sides(stump(splitter, kind).fit(X, y), X), y, None, criterion)
    assert found > 1.5 * naive.best_axis_gain(X, y, None, criterion)


@every_splitter
@pytest.mark.parametrize("selection", ["forward", "backward", None])
def test_max_terms_counts_a_symbolic_column_once(kind, splitter, selection):
    tree = kind(splitter=splitter, feature_selection=selection, max_terms=2, random_state=0)
    splits = tree.set_params(prune=None, max_depth=5).fit(*table(kind)).get_splits()
    assert max(len(split.columns) for split in splits) == 2


@every_splitter
def test_symbols_join_numbers_in_a_hyperplane(kind, splitter):
    tree = kind(splitter=splitter, max_depth=4, prune=None, random_state=0).fit(*table(kind))
    assert any({"colour"} < set(split.columns) for split in tree.get_splits())


@every_splitter
def test_frequency_weights_are_repeated_rows(kind, splitter):
    X, y = table(kind)
    w = np.random.default_rng(0).integers(0, 4, len(y))
    options = {"splitter": splitter, "max_depth": 3, "random_state": 0}
    weighted = kind(**options).fit(X, y, w)
    repeated = kind(**options).fit(X.loc[X.index.repeat(w)], y.repeat(w))
    np.testing.assert_array_equal(weighted.apply(X[w > 0]), repeated.apply(X[w > 0]))


@every_splitter
def test_sparse_input_gives_the_dense_tree(kind, splitter):
    X, y = table(kind, mostly_zeros)
    X[:, 0] -= 1e6
    options = {"splitter": splitter, "max_depth": 3, "random_state": 0}
    sparse = kind(**options).fit(sp.csr_array(X), y)
    np.testing.assert_array_equal(sparse.apply(X), kind(**options).fit(X, y).apply(X))


@every_splitter
@pytest.mark.parametrize("selection", ["forward", "backward"])
def test_selection_drops_useless_columns(kind, splitter, selection):
    X = np.random.default_rng(0).normal(size=(1000, 8))
    y = (X[:, 0] > X[:, 1]).astype(int)
    dense = {"density": 3, "projections": 500} if "random" in splitter else {}
    tree = stump(splitter, kind, f_to_enter=30, **dense).set_params(feature_selection=selection)
    assert np.flatnonzero(naive.root_weights(tree.fit(X, y))).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("splitter", "setting", "value"),
    [
        ("lda", "f_to_enter", 50),
        ("logistic", "regularization", 100),
        ("logistic", "max_iter", 1),
        ("gradient", "regularization", 100),
        ("gradient", "max_iter", 1),
        ("gradient", "groupings", 1),
        ("cart-lc", "max_iter", 1),
        ("oc1", "restarts", 0),
        ("oc1", "jumps", 0),
        ("oc1", "f_to_enter", 50),
        ("hhcart", "eigenvectors", 1),
        ("random-projection", "projections", 2),
        ("random-projection", "density", 6),
    ],
)
def test_every_setting_changes_the_tree(splitter, setting, value):
    X, y = make_classification(500, 8, n_informative=6, n_classes=6, random_state=0)
    tree = ObliqueTreeClassifier(splitter=splitter, random_state=0)
    default = tree.fit(X, y).get_splits()
    assert tree.set_params(splitter_params={setting: value}).fit(X, y).get_splits() != default


@pytest.mark.parametrize("splitter", ["oc1", "random-projection"])
def test_seed_fixes_a_random_splitter(splitter):
    X, y, _ = mixed()
    a, b, c = (
        ObliqueTreeClassifier(splitter=splitter, random_state=s).fit(X, y) for s in (1, 1, 2)
    )
    naive.assert_identical(a, b)
    assert a.get_splits() != c.get_splits()


@pytest.mark.parametrize("splitter", ["logistic", "hhcart"])
def test_regressor_refuses_a_class_splitter_by_name(splitter):
    with pytest.raises(ValueError, match=f"'{splitter}' needs classes"):
        ObliqueTreeRegressor(splitter=splitter).fit(*plane())


@pytest.mark.parametrize(
    ("splitter", "settings", "message"),
    [
        ("lda", {"restarts": 3}, "'restarts'.*f_to_enter"),
        ("axis", {"f_to_enter": 3}, "no settings"),
        ("oc1", {"restarts": 1.5}, "restarts"),
        ("logistic", {"regularization": -1}, "regularization"),
        ("gradient", {"groupings": 5}, "groupings.*at most 4"),
        ("oc1", [3], "splitter_params"),
    ],
)
def test_bad_settings_are_named(splitter, settings, message):
    with pytest.raises(ValueError, match=message):
        ObliqueTreeClassifier(splitter=splitter, splitter_params=settings).fit(*plane())
