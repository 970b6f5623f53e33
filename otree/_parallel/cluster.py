"""Tasks on the Dask cluster behind joblib's backend.

They go to the backend's client directly. joblib's own loop sends an argument to one worker only,
and cannot recover when that worker dies.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from importlib import import_module
from itertools import groupby
from typing import Any

from joblib import parallel_config
from sklearn import config_context, get_config

from otree._parallel.threads import outer_stop

_MAX_ROUNDS_WITHOUT_PROGRESS = 3
_TASKS_FOR_A_THREAD = 2  # with fewer waiting, it is time to send the next shared object


class Opaque:
    """Hides a value from Dask, which would send or interpret each of its elements separately."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _run_on_worker(call: Opaque, shared: Opaque) -> Any:
    function, item, config = call.value
    # Dask gives each core a task, so loops within this one run one by one.
    token = outer_stop.set(threading.Event())
    try:
        with config_context(**config), parallel_config(backend="sequential"):
            return function(shared.value, item)
    finally:
        outer_stop.reset(token)


def run_on_cluster(
    backend: Any, function: Callable[[Any, Any], Any], tasks: Sequence[tuple[Any, Any]]
) -> Iterator[tuple[int, Any]]:
    """Yield each task's number and result.

    Dask repeats the tasks of a dead worker. But it cancels those whose data has no copy left, and
    these get another round.
    """
    pending, n_stalled = dict(enumerate(tasks)), 0
    while pending:
        n_before = len(pending)
        yield from _run_round(backend, function, pending)
        n_stalled = n_stalled + 1 if len(pending) == n_before else 0
        if n_stalled == _MAX_ROUNDS_WITHOUT_PROGRESS:
            raise BrokenExecutor(
                "The cluster keeps losing the data. Check that it fits in each worker's memory."
            )


def _run_round(
    backend: Any, function: Callable[[Any, Any], Any], pending: dict[int, tuple[Any, Any]]
) -> Iterator[tuple[int, Any]]:
    """Send the pending tasks, and remove each one that finishes."""
    distributed = import_module("distributed")
    client, config = backend.client, get_config()
    n_threads = backend.effective_n_jobs(-1)  # waits for a first worker
    running: dict[Any, int] = {}
    finished = distributed.as_completed(loop=client.loop)

    def submit(numbers: list[int]) -> None:
        shared = client.scatter(Opaque(pending[numbers[0]][0]), broadcast=True, hash=False)
        calls = [Opaque((function, pending[number][1], config)) for number in numbers]
        options = backend.submit_kwargs | {"pure": False}
        futures = client.map(_run_on_worker, calls, [shared] * len(calls), **options)
        running.update(zip(futures, numbers, strict=True))
        finished.update(futures)

    def collect(n_left: int) -> Iterator[tuple[int, Any]]:
        while len(running) > n_left:
            future = next(finished)
            number = running.pop(future)
            try:
                result = future.result()
            except CancelledError:
                continue
            except distributed.KilledWorker as error:
                raise BrokenExecutor(str(error)) from error
            finally:
                future.release()
            del pending[number]
            yield number, result

    runs = [list(run) for _, run in groupby(pending, lambda number: id(pending[number][0]))]
    try:
        for numbers in runs:
            yield from collect(_TASKS_FOR_A_THREAD * n_threads)
            submit(numbers)
        yield from collect(0)
    finally:
        if running:
            client.cancel(list(running))
