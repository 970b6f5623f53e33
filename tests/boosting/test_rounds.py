"""Early stopping, the user's own validation rows, stages, progress and errors."""

import pickle

import numpy as np
import pandas as pd
import pytest
from boosting_cases import CRITERIA, booster, output, wavy
from made_up import mixed
from sklearn import metrics
from sklearn.exceptions import NotFittedError

from otree._fitting.boosting.stopping import hold_out, likely_rounds
from otree._fitting.training_set import read_training_set

LOSSES = {
    "log_loss": metrics.log_loss,
    "squared_error": metrics.mean_squared_error,
    "absolute_error": metrics.mean_absolute_error,
    "poisson": lambda *both, **more: metrics.mean_poisson_deviance(*both, **more) / 2,
    "gamma": lambda *both, **more: metrics.mean_gamma_deviance(*both, **more) / 2,
}


def stages(model, X):
    return list(getattr(model, "staged_predict_proba", model.staged_predict)(X))


@pytest.mark.parametrize("criterion", CRITERIA)
def test_given_rows_choose_the_round_of_their_lowest_loss(criterion):
    (X, y, _), (later, truth, _) = wavy(criterion, 600), wavy(criterion, 400, seed=1)
    weight = np.random.default_rng(0).uniform(1, 3, len(truth))
    given = {"X_val": later, "y_val": truth, "sample_weight_val": weight}
    model = booster(criterion, n_iter_no_change=7).fit(X, y, **given)
    assert 5 < model.n_estimators_ == model.validation_score_.argmax()
    assert len(model.validation_score_) <= model.n_estimators_ + 8
    # Without early stopping or sampling, nothing shifts the scores after they were validated.
    model.set_params(early_stopping=False, n_estimators=12, subsample=1.0, max_features=None)
    found = stages(model.fit(X, y, **given), later)
    losses = [LOSSES[criterion](truth, each, sample_weight=weight) for each in found]
    np.testing.assert_allclose(-model.validation_score_[1:], losses, rtol=1e-9)


def test_a_later_period_that_differs_stops_the_fit_early():
    (X, y, _), (later, truth, _) = wavy("squared_error"), wavy("squared_error", seed=1)
    fits = (booster("squared_error").fit(X, y, X_val=later, y_val=x) for x in (truth, truth / 3))
    alike, weaker = (model.n_estimators_ for model in fits)
    assert weaker < alike / 3


def test_given_rows_may_have_unseen_levels():
    X, _, y = mixed(1500)
    X["code"] = [f"c{each}" for each in (40 * y).astype(int)]
    later = X[1000:].assign(colour=lambda x: x.colour.replace("red", "mauve"))
    options = {"early_stopping": False, "subsample": 1.0, "max_features": None}
    model = booster("squared_error", 20, **options).fit(
        X[:1000], y[:1000], X_val=later, y_val=y[1000:]
    )
    assert set(later.code) - set(X.code[:1000])
    assert -model.validation_score_[-1] == pytest.approx(
        np.mean((model.predict(later) - y[1000:]) ** 2)
    )


def test_no_row_is_wasted():
    """Each row alone shows its own corner, so one that was only held out would stay average."""
    X, y, _ = wavy("squared_error", 6000)
    options = {"init": "constant", "min_samples_leaf": 1, "l2_regularization": 0}
    flags = np.eye(6000, 12)
    model = booster("squared_error", **options, max_features=None).fit(
        np.c_[X, flags], y + 8 * flags.sum(1)
    )
    assert (model.predict(np.c_[X, flags]) - model.predict(np.c_[X, 0 * flags]))[:12].min() > 1


@pytest.mark.parametrize("early_stopping", [True, False])
@pytest.mark.parametrize("criterion", ["log_loss", "gamma"])
def test_the_stages_lead_to_the_model(criterion, early_stopping):
    X, y, _ = wavy(criterion)
    model = booster(criterion, 25, early_stopping=early_stopping).fit(X, y)
    found = stages(model, X)
    assert len(found) == model.n_estimators_ == 25
    assert len(model.validation_score_) == 26 * early_stopping
    assert (np.diff([LOSSES[criterion](y, each) for each in found]) < 0).all()
    np.testing.assert_array_equal(found[-1], output(model, X))
    np.testing.assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))


@pytest.mark.parametrize(("n_rows", "n_parts"), [(120, 4), (2400, 2), (4000, 1)])
def test_held_out_parts_are_disjoint_even_and_keep_copies_together(n_rows, n_parts):
    X, rows = wavy("log_loss", n_rows)[0], np.arange(n_rows).repeat(2)
    y = np.arange(n_rows) % 10 == 0
    training, *_ = read_training_set(X[rows], y[rows], None, booster("log_loss"), has_classes=True)
    parts = list(hold_out(training, 0.25, 0))
    held = [rows[each.rows] for _, each in parts]
    assert len(parts) == n_parts
    assert set(np.bincount(np.concatenate(held))) <= {0, 2}
    for (rest, each), own in zip(parts, held, strict=True):
        assert (len(own), y[own].sum()) == (n_rows / 2, n_rows / 20)
        assert np.array_equal(np.setdiff1d(np.arange(2 * n_rows), each.rows), rest.rows)


def test_the_likely_rounds_are_the_bottom_of_a_clear_curve_and_few_on_a_flat_one():
    assert likely_rounds((np.arange(100.0) - 60) ** 2, 1) == pytest.approx(60, abs=0.1)
    assert likely_rounds(np.zeros(21), 1) == pytest.approx(10 / sum(1 / np.arange(1, 21)))


def test_verbose_shows_the_validation_loss(capsys):
    X, y, _ = wavy("log_loss", 300)
    model = booster("log_loss", 5).fit(X, y)
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=1).fit(X, y)
    assert f"validation loss {-model.validation_score_[-1]:.5g}" in capsys.readouterr().err


BAD = {
    "n_estimators": [0, 2.5],
    "criterion": ["gini", "poisson"],
    "learning_rate": [0, 1.5, np.nan, "fast"],
    "max_depth": [0],
    "max_leaf_nodes": [1],
    "min_samples_leaf": [0, 1.5],
    "max_terms": [0, "auto"],
    "subsample": [0, 1.1],
    "max_features": [0, "half"],
    "l2_regularization": [-1, np.inf],
    "early_stopping": ["auto"],
    "validation_fraction": [0, 1, None],
    "n_iter_no_change": [0],
    "init": ["zero", None],
    "class_weight": ["even", {"nobody": 2}],
    "monotonic_cst": [[1], {"colour": 1}],
    "weight_type": ["counts"],
    "n_jobs": [0],
    "random_state": ["seed"],
    "verbose": [-1],
}


@pytest.mark.parametrize(("name", "value"), [(x, y) for x, values in BAD.items() for y in values])
def test_a_bad_parameter_is_named_and_changes_nothing(name, value):
    X, y, _ = mixed(60)
    model = booster("log_loss", 2).fit(X[["a"]], y)
    before, usual = pickle.dumps(model), getattr(model, name)
    with pytest.raises(ValueError, match=name):
        model.set_params(**{name: value}).fit(X, y > 0)
    assert pickle.dumps(model.set_params(**{name: usual})) == before


def test_bad_targets_and_validation_rows_are_named():
    X, labels, y = mixed(60)
    for criterion, target, given, message in [
        ("poisson", y, {}, "criterion='poisson' needs targets"),
        ("squared_error", np.c_[y, y], {}, "y has 2 columns"),
        ("squared_error", y, {"X_val": X}, "both X_val and y_val"),
        ("squared_error", y, {"X_val": X[["a"]], "y_val": y}, "X_val .* missing columns"),
        ("squared_error", y, {"X_val": X, "y_val": y[1:]}, "y_val"),
        ("squared_error", y, {"X_val": X, "y_val": y, "sample_weight_val": -1}, "weight_val"),
        ("gamma", abs(y), {"X_val": X, "y_val": y}, "y_val .* above zero"),
        ("log_loss", labels, {"X_val": X, "y_val": labels + 1}, "y_val .* label 3"),
    ]:
        model = booster(criterion)
        with pytest.raises(ValueError, match=message):
            model.fit(X, target, **given)
        with pytest.raises(NotFittedError):
            model.staged_predict(X)
    with pytest.raises(ValueError, match="init='scorecard' needs a smooth loss"):
        booster("absolute_error", init="scorecard").fit(X, y)


def test_a_mistyped_target_is_named_and_does_no_harm():
    X, y, score = wavy("squared_error")
    with pytest.warns(UserWarning, match="in row 3"):
        model = booster("squared_error").fit(X, pd.Series(y).mask(np.arange(len(y)) == 3, 1e7))
    assert metrics.r2_score(score, model.predict(X)) > 0.8


def test_a_mistyped_validation_target_does_not_stop_the_fit():
    (X, y, _), (later, truth, score) = wavy("squared_error"), wavy("squared_error", 600, seed=1)
    truth[5] = 1e5
    with pytest.warns(UserWarning, match="y_val has 100000 in row 5"):
        model = booster("squared_error").fit(X, y, X_val=later, y_val=truth)
    assert metrics.r2_score(score, model.predict(later)) > 0.8


def test_a_period_may_have_no_event_and_rows_of_no_weight():
    X, y, _ = wavy("poisson", 300)
    assert booster("poisson").fit(X, y, X_val=X[:9], y_val=[0] * 9).n_estimators_ >= 1
    given = {"X_val": X[:3], "y_val": [0, 1, 7], "sample_weight_val": [1, 1, 0]}
    model = booster("log_loss", init="constant").fit(X, y > 1, **given)
    share = np.mean(y > 1)
    assert model.validation_score_[0] == pytest.approx(np.log(share * (1 - share)) / 2)


@pytest.mark.parametrize("share", [1e-320, 0.99999])
def test_an_extreme_share_still_validates(share):
    X, y, _ = wavy("squared_error", 200)
    assert (
        len(booster("squared_error", 3, validation_fraction=share).fit(X, y).validation_score_) == 4
    )
