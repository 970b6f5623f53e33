"""One guard serves every kind of leaf, several outputs, forests and Dask tables."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_friedman1

from otree import ObliqueForestRegressor, ObliqueTreeRegressor

X, Y = make_friedman1(3000, noise=1, random_state=0)
TRAIN, TEST = slice(2000), slice(2000, None)
TREES = [
    ObliqueTreeRegressor(leaf_model=leaves, criterion=criterion, random_state=0)
    for leaves in ("constant", "linear", "additive")
    for criterion in ("squared_error", "poisson")
]
MODELS = [*TREES, ObliqueForestRegressor(10, random_state=0)]


def with_typo(y, typo=1e6):
    return np.where(np.arange(len(y)) == 555, typo, y)


def error(predicted):
    return np.sqrt(np.mean((predicted - Y[TEST]) ** 2))


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("typo", [999, 1e12])
def test_a_mistyped_target_is_named_and_does_no_harm(model, typo):
    clean = error(clone(model).fit(X[TRAIN], Y[TRAIN]).predict(X[TEST]))
    with pytest.warns(UserWarning, match="in row 555, far beyond"):
        model.fit(X[TRAIN], with_typo(Y[TRAIN], typo))
    assert error(model.predict(X[TEST])) < 1.15 * clean


def test_the_row_is_counted_in_the_users_table_which_stays_as_it_was():
    y, weight = with_typo(Y, -1e6), (np.arange(3000) > 99) * 1.0
    with pytest.warns(UserWarning, match=r"-1e\+06 in row 555"):
        ObliqueTreeRegressor().fit(X, y, sample_weight=weight)
    assert y[555] == -1e6


def test_each_of_several_outputs_is_guarded():
    outputs = pd.DataFrame({"clean": X[TRAIN, 3], "typed": with_typo(Y[TRAIN])})
    with pytest.warns(UserWarning, match="Output 'typed' has 1e.06 in row 555"):
        tree = ObliqueTreeRegressor().fit(X[TRAIN], outputs)
    assert error(tree.predict(X[TEST])[:, 1]) < 0.7 * Y.std()


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_dask_table_is_guarded(model):
    table, y = da.from_array(X[TRAIN], (500, -1)), da.from_array(with_typo(Y[TRAIN]), 500)
    with (
        dask.config.set({"otree.piece-size": 280_000, "scheduler": "sync"}),
        pytest.warns(UserWarning, match="1e.06, far beyond"),
    ):
        model.fit(table, y)
    assert error(model.predict(X[TEST])) < 0.7 * Y.std()


@pytest.mark.parametrize("model", TREES, ids=repr)
def test_a_small_far_segment_is_no_typo(model):
    is_special = np.arange(2000) % 250 == 0
    table = np.c_[X[TRAIN], is_special]
    predicted = model.fit(table, Y[TRAIN] + 5000 * is_special).predict(table)
    assert predicted[is_special].mean() == pytest.approx(5015, rel=0.05)


@pytest.mark.parametrize("tail", ["cauchy", "pareto", "lognormal"])
def test_the_largest_value_of_a_heavy_tail_is_no_typo(tail):
    """A warning would be an error here."""
    for seed in range(100):
        random = np.random.default_rng(seed)
        draws = {
            "cauchy": random.standard_cauchy(400),
            "pareto": random.pareto(1.1, 400),
            "lognormal": (random.random(400) < 0.2) * random.lognormal(7, 2, 400),
        }
        tree = ObliqueTreeRegressor().fit(np.zeros((400, 1)), draws[tail])
        assert tree.predict([[0]])[0] == pytest.approx(draws[tail].mean())


def test_one_event_in_a_short_exposure_is_no_typo():
    random = np.random.default_rng(0)
    years = np.r_[1 / 3650, np.ones(1999)]
    claims = np.r_[1, random.poisson(0.2, 1999)]
    tree = ObliqueTreeRegressor(criterion="poisson").fit(np.zeros((2000, 1)), claims / years, years)
    assert tree.predict([[0]])[0] == pytest.approx(claims.sum() / years.sum())


def test_an_unpruned_tree_keeps_every_target():
    y = with_typo(Y[TRAIN])
    np.testing.assert_array_equal(
        ObliqueTreeRegressor(prune=None).fit(X[TRAIN], y).predict(X[TRAIN]), y
    )
