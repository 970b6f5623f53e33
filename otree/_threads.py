"""The threads, the progress bar and the stop signal of one call."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextvars import ContextVar
from typing import Any, Self, TypeVar

import joblib
from joblib.parallel import get_active_backend
from tqdm.auto import tqdm

from otree._kernels.pace import Pace
from otree._parameters import is_whole

Result = TypeVar("Result")

# Set in a task of a parallel loop. Its kernels stop when the event is set.
outer_stop: ContextVar[threading.Event | None] = ContextVar("outer_stop", default=None)


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not is_whole(n_jobs) or n_jobs == 0):
        raise ValueError(
            f"The parameter n_jobs must be None or a non-zero integer, not {n_jobs!r}."
        )


def count_threads(n_jobs: int | None) -> int:
    """Threads for one call. Inside a parallel loop the cores are taken already, so it is one."""
    check_n_jobs(n_jobs)
    if n_jobs == 1:
        return 1
    backend, configured = get_active_backend()
    if backend.nesting_level:
        return 1
    wanted = int(n_jobs or configured or 1)
    return wanted if wanted > 0 else max(int(joblib.cpu_count()) + 1 + wanted, 1)


class Crew:
    """Threads that live for one `with` block, so that a later fork inherits none.

    If the block ends in an error or with Ctrl-C, the kernels on the other threads stop too.
    """

    def __init__(self, n_threads: int = 1, *, verbose: bool = False) -> None:
        self.n_threads, self._verbose = n_threads, verbose
        self._pool = ThreadPoolExecutor(n_threads) if n_threads > 1 else None
        self._outer_stop, self._stop = outer_stop.get(), threading.Event()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
        if self._bar is not None:
            self._bar.close()

    def expect(self, n_rows: int) -> None:
        """Start the progress bar, if there is one, for a tree that settles this many rows."""
        if self._bar is not None:
            self._bar.reset(n_rows)
        elif self._verbose:
            self._bar = tqdm(total=n_rows, desc="Growing", unit="row", unit_scale=True)

    def _report(self, n_rows: float) -> None:
        if self._stop.is_set() or (self._outer_stop is not None and self._outer_stop.is_set()):
            raise CancelledError
        if self._bar is not None:
            with self._bar.get_lock():
                self._bar.update(int(n_rows))

    def pace(self, *, spread_blocks: bool = False) -> Pace:
        """A pace for one thread. Only the calling thread may spread row blocks over the crew."""
        return Pace(self._report, self.map if spread_blocks and self._pool else None)

    def map(self, function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
        if self._pool is None:
            return [function(item) for item in items]
        futures = [self._pool.submit(function, item) for item in items]
        for future in as_completed(futures):
            future.result()  # the first failure ends the wait
        return [future.result() for future in futures]
