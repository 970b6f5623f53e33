"""A column of many levels does no harm if it is noise, and is used if it is not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from otree import (
    ObliqueForestClassifier,
    ObliqueForestRegressor,
    ObliqueTreeClassifier,
    ObliqueTreeRegressor,
    export_text,
    load,
    save,
)

N = 6000
KINDS = ["constant", "linear", "additive", "forest"]


def postcodes(n_levels, strength, seed=0):
    """Twice N rows, and their true score."""
    random = np.random.default_rng(seed)
    code, x = random.integers(n_levels, size=2 * N), random.normal(size=2 * N)
    X = pd.DataFrame({"x": x, "code": [f"P{each}" for each in code]})
    return X, x + strength * random.normal(size=n_levels)[code], random


def make(kind, has_classes, **options):
    if kind == "forest":
        forest = ObliqueForestClassifier if has_classes else ObliqueForestRegressor
        return forest(10, min_samples_leaf=20, random_state=0, **options)
    tree = ObliqueTreeClassifier if has_classes else ObliqueTreeRegressor
    return tree(leaf_model=kind, random_state=0, **options)


def output(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)


def errors(kind, has_classes, n_levels, strength):
    """From the true mean on new rows: with the column of codes, and without it."""
    X, score, random = postcodes(n_levels, strength)
    mean = expit(score) if has_classes else score
    y = random.random(2 * N) < mean if has_classes else random.normal(mean)
    fitted = ((make(kind, has_classes).fit(Z[:N], y[:N]), Z[N:]) for Z in (X, X[["x"]]))
    return [np.mean((output(model, Z) - mean[N:]) ** 2) for model, Z in fitted]


@pytest.mark.parametrize("n_levels", [60, 500, 4000])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("has_classes", [True, False])
def test_noise_does_no_harm(kind, has_classes, n_levels):
    with_codes, without = errors(kind, has_classes, n_levels, 0)
    assert with_codes < 1.3 * without + 1e-4


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("has_classes", [True, False])
def test_real_effects_are_used(kind, has_classes):
    with_codes, without = errors(kind, has_classes, 300, 1)
    assert with_codes < 0.5 * without


def test_a_level_is_shrunk_by_its_rows():
    X, score, random = postcodes(300, 1)
    X.loc[:1, "code"], X.loc[2:61, "code"] = "thin", "thick"
    y = np.where(X.index < 62, X.x + 2, random.normal(score, 2))
    card = make("additive", False).fit(X, y)
    thin, thick, unseen = card.predict(pd.DataFrame({"x": 0.0, "code": ["thin", "thick", "new"]}))
    assert abs(unseen) < 0.2
    assert unseen < thin < 1.2 < thick < 2.3


@pytest.mark.parametrize("kind", KINDS)
def test_the_model_names_levels_and_is_stored_as_applied(kind, tmp_path):
    X, score, random = postcodes(300, 1)
    X.loc[::50, "code"] = None
    model = make(kind, False).fit(X[:N], random.normal(score)[:N])
    new = pd.concat([X[N : N + 200], pd.DataFrame({"x": [0.5], "code": ["new"]})])
    save(model, tmp_path / "model.json")
    assert_array_equal(load(tmp_path / "model.json").predict(new), model.predict(new))
    assert model.feature_importances_[1] > 0.2
    if kind != "forest":
        assert "P" in export_text(model)


def test_a_table_of_counts_fits_like_its_rows():
    X, score, random = postcodes(300, 1)
    rows = X.assign(x=X.x > 0, y=random.random(2 * N) < expit(score))
    cells = rows.value_counts().reset_index()
    counted = make("additive", True).fit(cells[["x", "code"]], cells.y, cells["count"])
    plain = make("additive", True).fit(rows[["x", "code"]], rows.y)
    assert_allclose(*(output(each, rows[["x", "code"]]) for each in (counted, plain)), atol=2e-3)


@pytest.mark.parametrize("weight_type", ["auto", "frequency"])
def test_codes_alone(weight_type):
    """Equal rows are then common, and must not all share a fold."""
    X, score, random = postcodes(100, 1)
    mean, X = expit(score - X.x), X[["code"]]
    tree = make("constant", True, weight_type=weight_type).fit(X, random.random(2 * N) < mean)
    assert np.mean((output(tree, X) - mean) ** 2) < 0.15 * mean.var()


def test_copies_do_not_make_noise_look_real():
    X, score, random = postcodes(2000, 0)
    y, rows = random.normal(score), np.arange(2 * N).repeat(random.integers(1, 5, 2 * N))
    assert make("additive", False).fit(X.iloc[rows], y[rows]).feature_importances_[1] == 0


def test_several_classes_and_several_outputs():
    X, score, random = postcodes(200, 0)
    group = X.code.str[1:].astype(int).to_numpy() % 7
    y = np.where(random.random(2 * N) < 0.7, group, random.integers(7, size=2 * N))
    tree = ObliqueTreeClassifier().fit(X[:N], y[:N])
    assert tree.score(X[N:], group[N:]) > 0.97
    for kind, Y in (
        (ObliqueTreeClassifier, np.c_[y == 1, y > 3]),
        (ObliqueTreeRegressor, np.c_[random.normal(group), score]),
    ):
        assert kind().fit(X[:N], Y[:N]).score(X[N:], Y[N:]) > 0.7


def test_a_warm_start_on_rows_that_lack_some_levels():
    X, score, _ = postcodes(2000, 1)
    forest = ObliqueForestRegressor(3, warm_start=True, random_state=0).fit(X, score)
    forest.set_params(n_estimators=6).fit(X[N:], score[N:])
    assert forest.score(X, score) > 0.6
