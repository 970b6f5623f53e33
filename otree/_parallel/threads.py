"""The threads, the progress bar and the stop signal of one call."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    CancelledError,
    ThreadPoolExecutor,
    as_completed,
    wait,
)
from contextvars import ContextVar
from importlib import import_module
from typing import Any, Self, TypeVar

import joblib
from joblib.parallel import get_active_backend
from tqdm.auto import tqdm

from otree._kernels.common import Monitor
from otree._parameters import is_whole, refuse

Result = TypeVar("Result")

# Set in a task of a parallel loop. Its kernels stop when the event is set.
outer_stop: ContextVar[threading.Event | None] = ContextVar("outer_stop", default=None)


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not is_whole(n_jobs) or n_jobs == 0):
        raise refuse("n_jobs", n_jobs, "None or a non-zero integer")


def is_dask_backend(backend: Any) -> bool:
    return any(cls.__name__ == "DaskDistributedBackend" for cls in type(backend).__mro__)


def is_nested() -> bool:
    """Whether this is a task of a parallel loop, ours or joblib's."""
    backend, _ = get_active_backend()
    if outer_stop.get() is not None or backend.nesting_level:
        return True
    if not is_dask_backend(backend):
        return False
    # joblib counts no levels on a Dask worker.
    return hasattr(import_module("distributed.utils").thread_state, "execution_state")


def count_threads(n_jobs: int | None) -> int:
    """Threads for one call. Inside a parallel loop the cores are taken already, so it is one."""
    check_n_jobs(n_jobs)
    if n_jobs == 1 or is_nested():
        return 1
    _, configured = get_active_backend()
    wanted = int(n_jobs or configured or 1)
    return wanted if wanted > 0 else max(int(joblib.cpu_count()) + 1 + wanted, 1)


class ThreadPool:
    """Threads that live for one `with` block, so that a later fork inherits none.

    If the block ends in an error or with Ctrl-C, the kernels on the other threads stop too.
    """

    def __init__(self, n_threads: int = 1, *, verbose: bool = False) -> None:
        self.n_threads, self._verbose = n_threads, verbose
        self._outer_stop, self._stop = outer_stop.get(), threading.Event()
        self._executor = None
        if n_threads > 1:
            self._executor = ThreadPoolExecutor(n_threads, "otree", outer_stop.set, (self._stop,))
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        if self._executor is not None:
            self._executor.shutdown(cancel_futures=True)
        if self._bar is not None:
            self._bar.close()

    def expect(self, n_rows: int) -> None:
        """Start the progress bar, if there is one. It ends when `n_rows` rows are in leaves."""
        if self._bar is not None:
            self._bar.reset(n_rows)
        elif self._verbose:
            self._bar = tqdm(total=n_rows, desc="Growing", unit="row", unit_scale=True)

    def advance(self, n_rows: float) -> None:
        """Move the progress bar on, and raise if the work is to stop."""
        if self._stop.is_set() or (self._outer_stop is not None and self._outer_stop.is_set()):
            raise CancelledError
        if self._bar is not None:
            with self._bar.get_lock():
                self._bar.update(int(n_rows))

    def monitor(self, *, spread_blocks: bool = False) -> Monitor:
        """Return the object through which a kernel reports progress and learns that it must stop.

        Each thread needs its own. With `spread_blocks`, the kernel may also share out blocks of
        rows over the pool, which only the thread that owns the pool may do.
        """
        return Monitor(self.advance, self.map if spread_blocks and self._executor else None)

    def map(self, function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
        if self._executor is None:
            return [function(item) for item in items]
        results = dict(self.as_finished(function, items))
        return [results[number] for number in range(len(results))]

    def start(self, function: Callable[[], Any], n_threads: int) -> None:
        """Call the function on so many threads, without waiting. The caller must make it end."""
        for _ in range(n_threads):
            assert self._executor is not None
            self._executor.submit(function)

    def unfold(self, function: Callable[[Any], Iterable[Any]], items: Iterable[Any]) -> None:
        """On several threads, call the function on each item, and on all that the calls return."""
        assert self._executor is not None
        running = {self._executor.submit(function, item) for item in items}
        while running:
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            for future in finished:
                running.update(self._executor.submit(function, item) for item in future.result())

    def as_finished(
        self, function: Callable[[Any], Result], items: Iterable[Any]
    ) -> Iterator[tuple[int, Result]]:
        """Yield each item's number and result. The first failure ends the wait."""
        if self._executor is None:
            yield from enumerate(map(function, items))
            return
        numbers = {
            self._executor.submit(function, item): number for number, item in enumerate(items)
        }
        for future in as_completed(numbers):
            yield numbers.pop(future), future.result()
