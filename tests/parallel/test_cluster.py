"""Forests, multilabel wrappers and `evaluate` on a Dask cluster of worker processes."""

import os
import time
from collections import Counter
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from pathlib import Path

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from made_up import mixed, mostly_zeros
from naive import assert_identical
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from otree import ObliqueForestClassifier, ObliqueForestRegressor, ObliqueTreeClassifier, multilabel
from otree._parallel.tasks import map_shared
from otree._parallel.threads import count_threads
from otree.stats import evaluate

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
cloudpickle = pytest.importorskip("cloudpickle")

X, y, score = mixed(300)
Y = np.column_stack([y == 0, y == 2, X["a"] > 0, X["d"] > 0, X["shape"] == "flat"]).astype(int)
NUMBERS = X[["a", "b", "d"]].to_numpy()
TREES = {f"depth {depth}": ObliqueTreeClassifier(max_depth=depth) for depth in (1, 2, 5)}
PATIENCE = 120


def on(client):
    return joblib.parallel_config(backend="dask", client=client, wait_for_workers_timeout=PATIENCE)


def note(folder, event):
    with open(Path(folder) / event, "a") as file:
        file.write(f"{os.getpid()}\n")


def noted(folder, event):
    """How often each process noted the event."""
    path = Path(folder) / event
    return Counter(map(int, path.read_text().split())) if path.exists() else Counter()


def pids(client):
    return set(client.run(os.getpid).values())


def is_first(folder):
    try:
        (Path(folder) / "first").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def install_spy(folder, fatal_call):
    """On a worker: note each training table that arrives and each tree that is grown."""
    from otree._estimators import forest, tree
    from otree._input.training import TrainingTable

    def arrive(table, state):
        note(folder, "table")
        vars(table).update(state)

    def spy_on(fit_tree):
        def spy(*args):
            note(folder, "tree")
            if noted(folder, "tree")[os.getpid()] == fatal_call and is_first(folder):
                os._exit(1)
            return fit_tree(*args)

        spy.original = fit_tree
        return spy

    TrainingTable.__setstate__ = arrive
    for module in (forest, tree):
        module.fit_tree = spy_on(module.fit_tree)


def remove_spy():
    from otree._estimators import forest, tree
    from otree._input.training import TrainingTable

    if "__setstate__" in vars(TrainingTable):
        del TrainingTable.__setstate__
        for module in (forest, tree):
            module.fit_tree = module.fit_tree.original


@contextmanager
def watched(client, folder, fatal_call=None):
    """Run on the cluster. The first worker to start its `fatal_call`-th tree dies."""
    client.run(install_spy, str(folder), fatal_call)
    with on(client):
        yield
    wait_until(lambda: len(client.nthreads()) == 2)
    client.run(remove_spy)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def assert_same_forest(a, b):
    for first, second in zip(a.estimators_, b.estimators_, strict=True):
        assert_identical(first, second)


def output(wrapper, table):
    return (getattr(wrapper, "predict_proba", None) or wrapper.decision_function)(table)


def scores(result):
    return [(fold.estimator, fold.dataset, fold.scores, fold.size) for fold in result.folds]


@pytest.mark.parametrize(
    ("forest", "table", "target"),
    [
        (ObliqueForestClassifier(class_weight="balanced_subsample"), X, y),
        (ObliqueForestRegressor(leaf_model="linear", max_depth=3), X, score),
        (ObliqueForestClassifier(n_jobs=-1), sp.csr_array(mostly_zeros()[0]), mostly_zeros()[1]),
    ],
)
def test_a_forest_sends_its_table_once_and_equals_the_local_one(
    client, tmp_path, forest, table, target
):
    forest = clone(forest).set_params(n_estimators=30, oob_score=True, random_state=0)
    with watched(client, tmp_path):
        remote = clone(forest).fit(table, target)
    assert noted(tmp_path, "table") == dict.fromkeys(pids(client), 1)
    assert noted(tmp_path, "tree").total() == 30
    assert_same_forest(remote, forest.fit(table, target))
    assert remote.oob_score_ == forest.oob_score_


@pytest.mark.parametrize("name", multilabel.__all__)
def test_a_wrapper_sends_its_table_once_and_equals_the_local_one(client, tmp_path, name):
    wrapper = getattr(multilabel, name)(ObliqueForestClassifier(3, n_jobs=-1), random_state=0)
    with watched(client, tmp_path):
        remote = clone(wrapper).fit(X, Y)
    assert noted(tmp_path, "table") == dict.fromkeys(pids(client), 1)
    assert noted(tmp_path, "tree").total() == 3 * sum(m is not None for m in remote.estimators_)
    np.testing.assert_array_equal(output(remote, X), output(wrapper.fit(X, Y), X))


class Counted:
    """An array that notes each process in which it is unpickled."""

    def __init__(self, values, folder, name):
        self.values, self.folder, self.name, self.shape = values, str(folder), name, values.shape

    def __setstate__(self, state):
        vars(self).update(state)
        note(self.folder, self.name)

    def __len__(self):
        return len(self.values)

    def __getitem__(self, rows):
        return self.values[rows]

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.values, dtype)


def test_a_wrapper_of_another_classifier_sends_its_table_once(client, tmp_path):
    wrapper = multilabel.PairwiseRanking(LogisticRegression())
    with on(client):
        remote = clone(wrapper).fit(Counted(NUMBERS, tmp_path, "table"), Y)
    assert noted(tmp_path, "table") == dict.fromkeys(pids(client), 1)
    local = wrapper.fit(NUMBERS, Y)
    np.testing.assert_allclose(output(remote, NUMBERS), output(local, NUMBERS))


def test_evaluate_sends_each_data_set_once_and_equals_the_local_result(client, tmp_path):
    models = TREES | {"forest": ObliqueForestClassifier(3, n_jobs=-1, random_state=0)}
    plain = {"one": (NUMBERS, y), "two": (NUMBERS[:200, :2], y[:200])}
    counted = {name: (Counted(table, tmp_path, name), t) for name, (table, t) in plain.items()}
    with watched(client, tmp_path):
        remote = evaluate(models, counted, verbose=False)
    for name in plain:
        assert noted(tmp_path, name) == dict.fromkeys(pids(client), 1)
    assert noted(tmp_path, "tree").total() == 2 * 5 * (3 + 3)
    assert not noted(tmp_path, "table")
    assert scores(remote) == scores(evaluate(models, plain, verbose=False))


def test_one_job_stays_on_this_machine(client, tmp_path):
    with watched(client, tmp_path):
        forest = ObliqueForestClassifier(3, n_jobs=1).fit(X, y)
    assert len(forest.estimators_) == 3
    assert not noted(tmp_path, "table") + noted(tmp_path, "tree")


def test_tasks_get_one_thread_and_the_callers_settings(client):
    def look(*_):
        return count_threads(4), sklearn.get_config()["working_memory"]

    with on(client), sklearn.config_context(working_memory=77):
        assert list(map_shared(look, None, range(3), n_jobs=None)) == [(1, 77)] * 3
        assert joblib.Parallel()(joblib.delayed(count_threads)(4) for _ in range(2)) == [1, 1]
        assert count_threads(4) == 4


def test_an_error_on_a_worker_reaches_the_caller_and_frees_the_cluster(client):
    wrapper = multilabel.BinaryRelevance(LogisticRegression(max_iter=-1))
    with on(client), pytest.raises(ValueError, match="'max_iter' parameter"):
        wrapper.fit(NUMBERS, Y)
    assert not hasattr(wrapper, "estimators_")
    wait_until(lambda: not any(client.processing().values()))


@pytest.mark.parametrize(
    "run",
    [
        lambda: ObliqueForestClassifier(20, random_state=0).fit(X, y).predict_proba(X).tolist(),
        lambda: output(multilabel.PairwiseRanking(random_state=0).fit(X, Y), X).tolist(),
        lambda: scores(evaluate(TREES, {"mixed": (X, y)}, verbose=False)),
    ],
    ids=["forest", "wrapper", "evaluate"],
)
def test_the_result_is_the_same_when_a_worker_dies(client, tmp_path, run):
    before = pids(client)
    with watched(client, tmp_path, fatal_call=3):
        remote = run()
    assert len(before - pids(client)) == 1
    assert remote == run()


def test_the_data_is_sent_again_when_every_copy_is_lost(client, tmp_path):
    def square(doomed, number):
        if os.getpid() in doomed:
            note(tmp_path, "ready")
            wait_until(lambda: len(noted(tmp_path, "ready")) == 2)
            os._exit(1)
        return number**2

    before = pids(client)
    with on(client):
        assert list(map_shared(square, before, range(12), n_jobs=-1)) == [n**2 for n in range(12)]
    assert not before & pids(client)


def test_a_fit_gives_up_if_its_tasks_never_survive(client, monkeypatch):
    send = client.map

    def send_and_cancel(*args, **options):
        futures = send(*args, **options)
        client.cancel(futures)
        return futures

    monkeypatch.setattr(client, "map", send_and_cancel)
    with on(client), pytest.raises(BrokenExecutor, match="each worker's memory"):
        list(map_shared(lambda *_: time.sleep(0.5), None, range(2), n_jobs=-1))


def test_evaluate_reports_a_fold_that_keeps_killing_its_worker(client, monkeypatch):
    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 0)  # spares some restarts

    class Fatal(GaussianNB):
        def fit(self, X, y):
            os._exit(1)

    options = {"cv": [(np.arange(200), np.arange(200, 300))], "verbose": False}
    data = {"numbers": (NUMBERS, y)}
    with on(client), pytest.warns(FitFailedWarning, match="'fatal' on 'numbers': The worker"):
        result = evaluate({"fatal": Fatal()} | TREES, data, **options)
    assert scores(result)[1:] == scores(evaluate(TREES, data, **options))
