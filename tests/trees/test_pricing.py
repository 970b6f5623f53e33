"""Offsets, and the Tweedie and quantile losses."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import draw
from sklearn.base import clone
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance, r2_score

from otree import (
    ObliqueBoostingRegressor,
    ObliqueForestRegressor,
    ObliqueTreeRegressor,
    export_text,
    segments,
)
from otree._loss.losses import find_loss

KINDS = [ObliqueTreeRegressor(), ObliqueForestRegressor(30), ObliqueBoostingRegressor()]
every_kind = pytest.mark.parametrize("kind", KINDS, ids=repr)


def make(kind, **options):
    return clone(kind).set_params(random_state=0, **options)


def policies(n=6000, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"years": random.uniform(0.02, 1, n), "young": random.random(n) < 0.3})
    X["size"], rate = random.normal(size=n), 0.3 + 0.4 * X.young
    return X.assign(years=np.log(X.years)), random.poisson(X.years * rate), rate


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    power=st.sampled_from([1, 1.001, 1.3, 1.5, 1.9, 1.999, 2]),
    ratio=st.floats(-8, 8),
    unit=st.floats(-20, 20),
)
def test_the_tweedie_deviance_is_scikit_learns(power, ratio, unit):
    loss = find_loss({"criterion": "tweedie", "power": power}, has_classes=False)
    y, mean = np.exp([unit + ratio, unit + ratio / 1e5]), np.full(2, np.exp(unit))
    y = np.r_[y[0], y[1] * (power == 2)]
    found = 2 * loss.deviance(y, mean[:, None]).mean()
    expected = mean_tweedie_deviance(y, mean, power=power)
    assert found == pytest.approx(expected, rel=1e-6, abs=1e-9 * mean[0] ** (2 - power))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"criterion": "tweedie", "power": 1}, "poisson"),
        ({"criterion": "tweedie", "power": 2}, "gamma"),
        ({"criterion": "quantile"}, "absolute_error"),
    ],
)
@every_kind
def test_the_special_cases_are_the_other_losses(kind, first, second):
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = draw("gamma", X[:, 0], np.random.default_rng(1))
    found = (make(kind, **x).fit(X, y).predict(X) for x in (first, {"criterion": second}))
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("quantile", [0.1, 0.33, 0.9])
def test_a_leaf_has_the_quantile_of_its_rows_and_their_pinball_loss(quantile):
    y, weight = np.random.default_rng(0).exponential(size=(2, 201))
    model = ObliqueTreeRegressor(criterion="quantile", quantile=quantile)
    (found,) = model.fit(np.zeros((201, 1)), y, weight).predict([[0]])
    assert found == np.quantile(y, quantile, method="inverted_cdf", weights=weight)
    loss = mean_pinball_loss(y, 0 * y + found, sample_weight=weight, alpha=quantile)
    assert model.tree_.impurity[0] == pytest.approx(2 * loss)


@every_kind
@pytest.mark.parametrize("quantile", [0.1, 0.95])
def test_a_quantile_covers_its_share_where_the_spread_differs(kind, quantile):
    random = np.random.default_rng(0)
    X = random.normal(size=(12_000, 3))
    y = X[:, 0] + np.where(X[:, 1] > 0, 3, 0.5) * random.normal(size=12_000)
    model = make(kind, criterion="quantile", quantile=quantile).fit(X[:6000], y[:6000])
    is_below = y[6000:] <= model.predict(X[6000:])
    for half in (X[6000:, 1] > 0, X[6000:, 1] <= 0):
        assert is_below[half].mean() == pytest.approx(quantile, abs=0.045)


@pytest.mark.parametrize("power", [1.2, 1.5, 1.8])
def test_the_interval_of_a_tweedie_leaf_covers_its_mean(power):
    random, model, covered = (
        np.random.default_rng(0),
        ObliqueTreeRegressor(criterion="tweedie", power=power, weight_type="frequency"),
        [],
    )
    shape = (2 - power) / (power - 1)
    for _ in range(150):
        y = random.gamma(shape * random.poisson(0.3, 1000), 7 / shape / 0.3)
        table = segments(model.fit(np.zeros((1000, 1)), y))
        covered.append(table.low[0] < 7 < table.high[0])
    assert 0.9 < np.mean(covered) < 0.995


@every_kind
def test_the_logarithm_of_an_exposure_finds_the_rates(kind):
    X, claims, rate = policies()
    model = make(kind, criterion="poisson", offset="years").fit(X.drop(columns="size"), claims)
    found = model.predict(X.drop(columns="size").assign(years=0))
    np.testing.assert_allclose(found, rate, rtol=0.12)
    assert (found * np.exp(X.years)).sum() == pytest.approx(claims.sum(), rel=0.02)


def test_an_offset_is_printed_and_segments_are_net_of_it():
    X, claims, _ = policies()
    model = ObliqueTreeRegressor(criterion="poisson", offset=0).fit(X, claims)
    assert "For the final prediction, multiply by exp(years)." in export_text(model)
    table, exposure = segments(model, X, claims), np.exp(X.years)
    totals = pd.DataFrame({"claims": claims, "years": exposure}).groupby(model.apply(X)).sum()
    np.testing.assert_allclose(table.observed, totals.claims / totals.years)
    np.testing.assert_allclose(table[["share", "new_share"]].T, [totals.years / exposure.sum()] * 2)


def test_out_of_bag_results_and_stages_have_the_offset():
    X, claims, _ = policies(1500)
    options = {"criterion": "poisson", "offset": "years"}
    forest = make(KINDS[1], oob_score=True, **options).fit(X, claims)
    assert np.corrcoef(forest.oob_prediction_, forest.predict(X))[0, 1] > 0.7
    assert forest.oob_score_ == pytest.approx(r2_score(claims, forest.oob_prediction_))
    np.testing.assert_allclose(np.mean([x.predict(X) for x in forest], axis=0), forest.predict(X))
    booster = make(KINDS[2], **options).fit(X, claims, X_val=X[:500], y_val=claims[:500])
    np.testing.assert_allclose(list(booster.staged_predict(X))[-1], booster.predict(X))
    assert booster.validation_score_.max() > -1


def test_sparse_input_has_an_offset_too_and_is_not_changed():
    X, claims, _ = policies(1000)
    X = X.to_numpy(float)
    model, sparse = ObliqueTreeRegressor(criterion="poisson", offset=0), sp.csr_array(X)
    dense = model.fit(X, claims).predict(X)
    np.testing.assert_allclose(model.fit(sparse, claims).predict(sparse), dense)
    np.testing.assert_array_equal(sparse.toarray(), policies(1000)[0].to_numpy(float))


@every_kind
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "tweedie", "power": 0.5}, "power must be"),
        ({"criterion": "quantile", "quantile": 1}, "quantile must be"),
        ({"power": 1.2}, "is for criterion='tweedie'"),
        ({"criterion": "tweedie", "quantile": 0.9}, "is for criterion='quantile'"),
        ({"offset": "exposure"}, "offset names 'exposure'"),
        ({"offset": [0]}, "offset must be"),
        ({"offset": "young"}, "'young', which must have a number"),
        ({"offset": "gappy"}, "'gappy', which must have a number"),
        ({"offset": "days", "criterion": "poisson"}, "take the column's logarithm"),
        ({"offset": "years", "monotonic_cst": {"years": 1}}, "'years', the offset"),
    ],
)
def test_bad_settings_are_named(kind, options, message):
    X, claims, _ = policies(100)
    with pytest.raises(ValueError, match=message):
        make(kind, **options).fit(X.assign(days=365, gappy=X.years.mask(X.young)), claims)


def test_an_exposure_in_place_of_its_logarithm_gets_a_warning():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.normal(size=300), "years": random.uniform(0.1, 1, 300)})
    with pytest.warns(UserWarning, match="'years', which lies between 0 and 1"):
        ObliqueTreeRegressor(criterion="poisson", offset="years").fit(X, random.poisson(X["years"]))
