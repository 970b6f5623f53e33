"""Leaf models converge, and rest on neither one wild value nor rounding."""

import numpy as np
import pytest
import statsmodels.api as sm
from made_up import draw, mean_of, mixed, turning_slope

from otree import ObliqueTreeClassifier, ObliqueTreeRegressor
from otree._fitting.scorecard import assembling

REGRESSION_LOSSES = ["squared_error", "poisson", "gamma"]
every_leaf_model = pytest.mark.parametrize("leaf_model", ["linear", "additive"])
every_loss = pytest.mark.parametrize("loss", ["log_loss", *REGRESSION_LOSSES])


def make(loss, leaf_model, **options):
    kind = ObliqueTreeClassifier if loss == "log_loss" else ObliqueTreeRegressor
    return kind(criterion=loss, leaf_model=leaf_model, random_state=0, **options)


def test_a_sparse_joint_fit_keeps_to_monotone_constraints(monkeypatch):
    monkeypatch.setattr(assembling, "_MAX_DENSE_TERMS", 0)
    X, y = turning_slope("squared_error")
    model = make("squared_error", "additive", monotonic_cst={0: 1}, prune=None, max_depth=4)
    terms = model.fit(X, y + X[:, 0]).tree_.terms
    assert (terms.weight[terms.feature == 0] > 0).all()


@every_leaf_model
def test_a_rare_strong_flag_gets_its_observed_rate(leaf_model):
    random = np.random.default_rng(0)
    X = np.column_stack([random.random(30_000) < 0.008, random.normal(size=30_000)])
    y, is_flagged = draw("log_loss", X @ [4, 0.5] - 3, random), X[:, 0] == 1
    predicted = mean_of(make("log_loss", leaf_model).fit(X, y), X[is_flagged])
    assert predicted.mean() == pytest.approx(y[is_flagged].mean(), abs=0.01)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("slopes", [(3, 0), (2, 2), (5, 1)])
def test_counts_over_many_decades_get_their_slopes(slopes, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(2000, 2))
    y = draw("poisson", 4 + X @ slopes, random)
    predicted = make("poisson", "linear").fit(X, y).predict(X)
    np.testing.assert_allclose(np.log(predicted), 4 + X @ slopes, atol=0.05)
    assert np.ptp(np.log(make("poisson", "additive").fit(X, y).predict(X))) > 5


@every_leaf_model
@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_one_large_loss_makes_no_tariff(loss, leaf_model):
    for seed in range(5):
        random = np.random.default_rng(seed)
        X, cost = random.integers(18, 80, (5000, 6)), random.lognormal(7, 1.5, 5000)
        cost[X[:, 0].argmin()] = 2 * cost.max()
        cost[(cost < cost.max()) & (random.random(5000) < 0.9)] = 1
        assert make(loss, leaf_model).fit(X, cost).predict(X).max() < 2 * cost.mean()


@every_leaf_model
def test_a_small_far_group_is_no_large_loss(leaf_model):
    random = np.random.default_rng(0)
    X = np.column_stack([np.arange(4000) < 10, random.normal(size=4000)])
    y = draw("squared_error", X @ [1000, 1], random)
    np.testing.assert_allclose(make("squared_error", leaf_model).fit(X, y).predict(X), y, atol=6)


@pytest.mark.parametrize("n_sentinels", [1, 8])
def test_sentinels_in_every_column_leave_even_a_weak_slope(n_sentinels):
    random = np.random.default_rng(0)
    X, slopes = random.normal(size=(4000, 4)), [3, -2, 1, 0.1]
    y, coded = X @ slopes + 0.1 * random.normal(size=4000), X.copy()
    coded[np.arange(4 * n_sentinels), np.arange(4).repeat(n_sentinels)] = (
        [-999, 9999] * 2 * n_sentinels
    )
    model = make("squared_error", "linear").fit(coded, y)
    largest = max(model.get_leaves(), key=lambda leaf: leaf.rows)
    np.testing.assert_allclose(list(largest.model.weights.values()), slopes, atol=0.02)
    X[:, 3] = 9999  # these rows keep the effects of their other columns
    assert model.score(X, y) > 0.9


def test_one_linear_leaf_uses_200_columns():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 200))
    y = draw("squared_error", X.sum(axis=1), random)
    (leaf,) = make("squared_error", "linear").fit(X, y).get_leaves()
    expected = np.linalg.lstsq(sm.add_constant(X), y, rcond=None)[0][1:]
    np.testing.assert_allclose(list(leaf.model.weights.values()), expected, atol=1e-3)


@every_leaf_model
@pytest.mark.parametrize("x", [np.arange(12.0), 1.6 ** np.arange(12)], ids=["even", "skewed"])
def test_twelve_rows_on_a_line_give_the_line(x, leaf_model):
    model = make("squared_error", leaf_model).fit(x[:, None], 100 + 10 * x)
    assert model.score(x[:, None], 100 + 10 * x) > 0.999


@every_leaf_model
@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_rounding_noise_changes_nothing(loss, leaf_model):
    X, _, score = mixed(1000)
    y, model = np.exp(score / 3), make(loss, leaf_model, prune=None, max_depth=3)
    plain, *noisy = (model.fit(X, y * factor).predict(X) for factor in (1, 1 + 2e-16, 1 + 7e-16))
    np.testing.assert_allclose(noisy, [plain, plain], rtol=1e-7)
