"""Boosters on Dask tables, against the same rows in memory."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
from made_up import mixed
from sklearn.base import clone
from sklearn.metrics import log_loss, r2_score

from otree import ObliqueBoostingClassifier, ObliqueBoostingRegressor, load, save
from otree._fitting.partitioned import rounds
from otree._input.partitions import Partitions

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")

PIECE_ROWS = 2000


def table(n, seed):
    X, labels, score = mixed(n, seed)
    level = np.random.default_rng(seed).integers(80, size=n)
    return X.assign(branch=pd.Series(level).map("b{}".format)), labels, score + np.sin(level)


(X, LABELS, SCORE), (NEW, NEW_LABELS, NEW_SCORE) = table(10_000, 0), table(3000, 1)


@pytest.fixture(autouse=True)
def small_pieces():
    with dask.config.set({"otree.piece-size": PIECE_ROWS * 264, "scheduler": "synchronous"}):
        yield


def spread(y):
    return (dd.from_pandas(each, npartitions=5) for each in (X, pd.Series(y)))


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_bounded_samples_come_close_to_all_the_rows(monkeypatch, tmp_path, criterion):
    sizes, fit = [], rounds.make_bins
    monkeypatch.setattr(rounds, "make_bins", lambda x, *y: sizes.append(len(x.y)) or fit(x, *y))
    model = ObliqueBoostingRegressor(100, criterion=criterion, random_state=0)
    local = clone(model).fit(X, SCORE).score(NEW, NEW_SCORE)
    assert model.fit(*spread(SCORE)).score(NEW, NEW_SCORE) > 0.97 * local
    assert len(sizes) == 4
    assert max(sizes) < 1.05 * PIECE_ROWS
    save(model, tmp_path / "model.json")
    *_, last = load(tmp_path / "model.json").staged_predict(NEW)
    np.testing.assert_array_equal(model.predict(dd.from_pandas(NEW, 2)).compute(), last)


def test_class_weights_and_given_rows_reach_the_samples():
    model = ObliqueBoostingClassifier(60, class_weight={2: 5}, random_state=0)
    model.fit(*spread(LABELS), X_val=NEW, y_val=NEW_LABELS)
    weight, found = np.where(NEW_LABELS == 2, 5, 1), model.predict_proba(NEW)
    assert weight @ found[:, 2] == pytest.approx(weight @ (NEW_LABELS == 2), rel=0.03)
    loss = log_loss(NEW_LABELS, found, sample_weight=weight)
    assert loss == pytest.approx(-model.validation_score_[model.n_estimators_], rel=0.02)
    with pytest.raises(TypeError, match="X_val must be in memory"):
        model.fit(X, LABELS, X_val=dd.from_pandas(NEW, 2), y_val=NEW_LABELS)


def test_a_worker_may_die_with_its_pieces(client, monkeypatch):
    model = ObliqueBoostingRegressor(20, random_state=0)
    here, compute, killed = model.fit(*spread(SCORE)).predict(NEW), Partitions.compute, []

    def kills_once(partitions, tasks, title):
        if title.startswith("Boosting rounds 14") and not killed:
            held = client.has_what()
            killed.append(client.run(os.getpid)[max(held, key=lambda x: len(held[x]))])
            os.kill(killed[0], signal.SIGKILL)
        return compute(partitions, tasks, title)

    monkeypatch.setattr(Partitions, "compute", kills_once)
    with dask.config.set(scheduler=client):
        np.testing.assert_array_equal(model.fit(*spread(SCORE)).predict(NEW), here)
    assert killed
    assert r2_score(NEW_SCORE, here) > 0.7


def test_copies_in_other_pieces_do_not_make_noise_look_like_signal():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(2000, 4))).add_prefix("x")
    frame = dd.from_pandas(pd.concat([rows] * 3, ignore_index=True), 3)
    model = ObliqueBoostingRegressor(random_state=0).fit(frame.drop(columns="x3"), frame.x3)
    assert model.predict(rows.drop(columns="x3")).var() < 0.01
