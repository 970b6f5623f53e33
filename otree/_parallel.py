"""Many tasks over the same data, on whichever joblib backend is active."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from otree._threads import check_n_jobs, outer_stop

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")


class _Stop(threading.Event):
    """Reaches tasks on threads, which joblib cannot end. Another process gets a blank one."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Stop, ()


def _run(function: Callable[[Any, Any], Any], box: list[Any], item: Any, stop: _Stop) -> Any:
    token = outer_stop.set(outer_stop.get() or stop)
    try:
        return function(box[0].value, item)
    finally:
        outer_stop.reset(token)


class _Box:
    """Hides a container from Dask, which would send each of its elements by itself."""

    def __init__(self, value: Any) -> None:
        self.value = value


def map_shared(
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Sequence[Item],
    *,
    n_jobs: int | None,
    progress: str | None = None,
    prefer: str | None = "threads",
) -> Iterator[Result]:
    """Yield `function(shared, item)` for each item, in order. `progress` labels a progress bar.

    On a Dask cluster `shared` goes to each worker once, so that none holds the only copy. Inside
    another parallel loop the cores are taken already, and the tasks run one by one.
    """
    check_n_jobs(n_jobs)
    backend, _ = get_active_backend()
    box: Any = _Box(shared)
    if backend.nesting_level:
        n_jobs = 1
    elif type(backend).__name__ == "DaskDistributedBackend" and n_jobs != 1:
        box = backend.client.scatter(box, broadcast=True, hash=False)
    stop = _Stop()
    tasks = (delayed(_run)(function, [box], item, stop) for item in items)
    try:
        results = Parallel(n_jobs, prefer=prefer, return_as="generator")(tasks)
        yield from tqdm(results, desc=progress, total=len(items)) if progress else results
    finally:
        stop.set()
