"""Threads change neither a model nor a prediction, and none outlives its call."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from made_up import mixed, mostly_zeros
from naive import assert_identical
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from otree import (
    ObliqueForestClassifier,
    ObliqueForestRegressor,
    ObliqueTreeClassifier,
    ObliqueTreeRegressor,
)
from otree._parallel.threads import count_threads
from otree.multilabel import BinaryRelevance
from otree.stats import evaluate

N_ROWS = 26_000  # more than three blocks of rows
PATIENCE = 120


@cache
def table(form, n_rows=N_ROWS):
    """X, classes and a numeric target."""
    if form == "categorical":
        return mixed(n_rows)
    X, y, score = mostly_zeros(n_rows, width=12)
    return sp.csr_array(X) if form == "sparse" else X, y, score


def output(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.fixture
def started(monkeypatch):
    """The library's threads that the test starts, each with how many were alive by then."""
    counts, start = [], threading.Thread.start

    def counting_start(thread):
        start(thread)
        if thread.name.startswith("otree"):
            counts.append(len(own_threads()))

    monkeypatch.setattr(threading.Thread, "start", counting_start)
    return counts


def own_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("otree")]


@pytest.mark.parametrize(
    ("form", "tree"),
    [
        *((form, ObliqueTreeClassifier(prune=None)) for form in ("dense", "sparse", "categorical")),
        *((form, ObliqueTreeRegressor(max_depth=8)) for form in ("dense", "sparse", "categorical")),
        ("dense", ObliqueTreeClassifier(max_features=3)),
        ("categorical", ObliqueTreeClassifier(max_leaf_nodes=40)),
        *(
            ("dense", ObliqueTreeClassifier(splitter="random-projection", max_depth=depth))
            for depth in (5, 6, 7)
        ),
        ("categorical", ObliqueTreeClassifier(max_depth=5, refine=2, prune="reduced_error")),
        ("categorical", ObliqueTreeRegressor(max_depth=5, leaf_model="linear")),
    ],
    ids=lambda value: "".join(str(value).split()),
)
def test_a_tree_is_the_same_on_any_number_of_threads(started, form, tree):
    X, y, score = table(form)
    target = score if isinstance(tree, ObliqueTreeRegressor) else y
    weight = np.random.default_rng(0).uniform(0.5, 2, N_ROWS)  # their sums depend on the order
    one = clone(tree).set_params(random_state=0).fit(X, target, weight)
    expected = output(one, X)
    assert not started
    for n_jobs in (2, 5):
        many = clone(one).set_params(n_jobs=n_jobs).fit(X, target, weight)
        assert 0 < max(started) <= n_jobs
        assert_identical(many, one)
        np.testing.assert_array_equal(output(many, X), expected)
    assert not own_threads()


@pytest.mark.parametrize("form", ["dense", "sparse", "categorical"])
@pytest.mark.parametrize("kind", [ObliqueForestClassifier, ObliqueForestRegressor])
def test_a_forest_is_the_same_on_any_number_of_threads(started, form, kind):
    X, y, score = table(form, 500)
    target, new = score if kind is ObliqueForestRegressor else y, table(form)[0]
    one = kind(6, random_state=0).fit(X, target)
    expected = output(one, new), one.apply(new)
    for n_jobs in (2, 5, -1):
        many = kind(6, random_state=0, n_jobs=n_jobs).fit(X, target)
        for a, b in zip(one.estimators_, many.estimators_, strict=True):
            assert_identical(a, b)
        np.testing.assert_array_equal(output(many, new), expected[0])
        np.testing.assert_array_equal(many.apply(new), expected[1])
    assert started
    assert not own_threads()


@pytest.mark.parametrize("backend", ["loky", "threading", "sequential"])
def test_a_forest_is_the_same_on_any_joblib_backend(backend):
    X, y, _ = table("categorical", 500)
    forest = ObliqueForestClassifier(4, random_state=0)
    expected = output(clone(forest).fit(X, y), X)
    with joblib.parallel_config(backend=backend, n_jobs=2):
        np.testing.assert_array_equal(output(forest.fit(X, y), X), expected)


@pytest.mark.parametrize("model", [ObliqueTreeClassifier(), ObliqueForestClassifier(3)], ids=str)
def test_n_jobs_spreads_fit_and_prediction_and_defaults_to_joblibs(started, model):
    X, y, _ = table("dense")
    model = clone(model).set_params(max_depth=4)
    for call in (lambda: model.fit(X, y), lambda: model.predict(X)):
        call()
        assert not started
        with joblib.parallel_config(n_jobs=2):
            call()
        assert 0 < max(started) <= 2
        started.clear()


def test_negative_n_jobs_count_back_from_the_cores(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    assert [count_threads(n) for n in (None, 3, -1, -2, -20)] == [1, 3, 8, 7, 1]


@pytest.mark.parametrize(
    "model", [ObliqueTreeClassifier(n_jobs=2), ObliqueForestClassifier(5, n_jobs=2)], ids=str
)
def test_a_fresh_model_predicts_from_several_threads_at_once(model):
    X, y, _ = table("categorical", 2000)
    fresh, used = (clone(model).set_params(random_state=0).fit(X, y) for _ in range(2))
    parts = [table("categorical")[0][start:] for start in range(0, N_ROWS, 3300)]
    barrier = threading.Barrier(len(parts))

    def predict(part):
        barrier.wait(PATIENCE)
        return output(fresh, part)

    with ThreadPoolExecutor(len(parts)) as pool:
        for part, found in zip(parts, pool.map(predict, parts), strict=True):
            np.testing.assert_array_equal(found, output(used, part))


def test_fits_at_the_same_time_do_not_disturb_each_other():
    def fit(seed):
        X, y, _ = table(["dense", "sparse", "categorical"][seed % 3], 3000)
        return ObliqueTreeClassifier(max_features=4, n_jobs=2, random_state=seed).fit(X, y)

    with ThreadPoolExecutor(6) as pool:
        for seed, tree in enumerate(list(pool.map(fit, range(6)))):
            assert_identical(tree, fit(seed))


GREEDY = [
    ObliqueTreeClassifier(max_depth=4, n_jobs=8),
    ObliqueForestClassifier(3, max_depth=4, n_jobs=8),
]


@pytest.mark.parametrize("model", GREEDY, ids=["tree", "forest"])
def test_a_parallel_search_or_evaluation_leaves_its_models_one_thread(started, model):
    X, y, _ = table("dense", 5000)
    search = GridSearchCV(model, {"max_terms": [2, 3]}, cv=2, n_jobs=2, refit=False)
    with joblib.parallel_config(backend="threading"):
        search.fit(X, y)
        assert not evaluate([model], {"set": (X, y)}, cv=2, n_jobs=2, verbose=False).failures
    assert not started
    search.set_params(n_jobs=1).fit(X, y)
    assert started


def test_a_search_in_processes_leaves_its_models_one_thread():
    def threads(model, X, y):
        from otree._parallel.threads import count_threads

        return count_threads(model.n_jobs)

    X, y, _ = table("dense", 500)
    search = GridSearchCV(GREEDY[0], {"max_terms": [2, 3]}, scoring=threads, cv=2, n_jobs=2)
    assert search.fit(X, y).cv_results_["mean_test_score"].tolist() == [1, 1]


@pytest.mark.parametrize(
    "model", [*GREEDY, make_pipeline(GREEDY[0])], ids=["tree", "forest", "pipeline"]
)
def test_a_wrapper_and_its_members_share_the_wrappers_threads(started, model):
    X, y, _ = table("dense")
    Y = np.column_stack([y == 0, y == 1, y == 2]).astype(int)
    with joblib.parallel_config(backend="threading"):
        BinaryRelevance(model, n_jobs=2).fit(X[:5000], Y[:5000]).predict(X)
    assert max(started) <= 2


def test_the_trees_of_a_forest_start_no_threads_of_their_own(started):
    X, y, _ = table("dense", 5000)
    with joblib.parallel_config(n_jobs=8):
        ObliqueForestClassifier(6, max_depth=4, n_jobs=2).fit(X, y)
    assert 0 < max(started) <= 2


def child(script, *args):
    command = [sys.executable, "-P", "-W", "error", "-c", script, *args]
    # With no BLAS threads, the only threads in the child are the library's.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)


def finish(process):
    try:
        return process.communicate(timeout=PATIENCE)[0].split()
    finally:
        process.kill()


FORK = """
import os, signal, threading, warnings
import numpy as np
from otree import ObliqueForestClassifier, ObliqueTreeClassifier

X = np.random.default_rng(0).normal(size=(21_000, 5))
y = X[:, 0] * X[:, 1] > 0

def run():
    options = {"max_depth": 5, "n_jobs": 2, "random_state": 0}
    models = ObliqueTreeClassifier(**options), ObliqueForestClassifier(3, **options)
    return [model.fit(X, y).predict_proba(X) for model in models]

before = run()
print(threading.active_count(), flush=True)
# Python also counts the threads that other libraries start when they are imported.
warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
if (pid := os.fork()) == 0:
    signal.alarm(100)
    os._exit(0 if np.array_equal(run(), before) else 1)
print(os.waitpid(pid, 0)[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
def test_a_forked_process_can_fit_on_threads_after_its_parent_did():
    with child(FORK) as process:
        assert finish(process) == ["1", "0"]


# Each of these fits would take hours.
INTERRUPT = """
import itertools, signal, threading
import numpy as np
from otree import ObliqueBoostingClassifier, ObliqueForestClassifier, ObliqueTreeClassifier
from otree._parallel.threads import ThreadPool
from otree.multilabel import BinaryRelevance

signal.signal(signal.SIGINT, signal.default_int_handler)
random = np.random.default_rng(0)
X, Y = random.normal(size=(20_000, 8)), random.integers(2, size=(20_000, 4))
slow = {"splitter": "oc1", "splitter_params": {"restarts": 10**7, "f_to_enter": 0}}
report = ThreadPool.advance

def announce(pool, n_rows):
    if next(calls) == 8:  # the first calls come from reading the table, not from a kernel
        print("growing", flush=True)
    report(pool, n_rows)

ThreadPool.advance = announce
for model, target in [
    (ObliqueTreeClassifier(**slow), Y[:, 0]),
    (ObliqueTreeClassifier(n_jobs=2, **slow), Y[:, 0]),
    (ObliqueForestClassifier(**slow), Y[:, 0]),
    (ObliqueForestClassifier(n_jobs=2, **slow), Y[:, 0]),
    (BinaryRelevance(ObliqueTreeClassifier(**slow), n_jobs=2), Y),
    (ObliqueBoostingClassifier(10**7, early_stopping=False, init="constant", n_jobs=2), Y[:, 0]),
]:
    calls = itertools.count()
    try:
        model.fit(X, target)
    except KeyboardInterrupt:
        fitted = sorted(vars(model).keys() - model.get_params().keys())
        print("interrupted", fitted, threading.active_count(), flush=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_a_fit_and_leaves_no_model_and_no_threads():
    with child(INTERRUPT) as process:
        watchdog = threading.Timer(PATIENCE, process.kill)
        watchdog.start()
        try:
            for case in ("tree", "on threads", "forest", "on threads", "wrapper", "booster"):
                assert process.stdout.readline() == "growing\n", case
                process.send_signal(signal.SIGINT)
                assert process.stdout.readline() == "interrupted [] 1\n", case
            assert process.wait() == 0
        finally:
            watchdog.cancel()
            process.kill()
