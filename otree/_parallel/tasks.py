"""Many tasks over the same data, on whichever joblib backend is active."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing, nullcontext
from typing import Any, TypeVar

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from otree._parallel.cluster import run_on_cluster
from otree._parallel.threads import (
    ThreadPool,
    check_n_jobs,
    count_threads,
    is_dask_backend,
    is_nested,
)

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")


def run_tasks(
    function: Callable[[Shared, Item], Result],
    tasks: Sequence[tuple[Shared, Item]],
    *,
    n_jobs: int | None,
    prefer: str | None = None,
) -> Generator[tuple[int, Result], None, None]:
    """Yield each task's number and `function(shared, item)`, as they finish.

    On a Dask cluster, a `shared` object goes to each worker once for a run of tasks that have it.
    Inside another parallel loop the cores are taken already, and the tasks run one by one.
    `prefer="threads"` is for functions that spend their time in our kernels. If a task keeps
    killing its worker, the error is a `BrokenExecutor`.
    """
    check_n_jobs(n_jobs)
    backend, _ = get_active_backend(prefer=prefer)
    if n_jobs == 1 or is_nested():
        for number, task in enumerate(tasks):
            yield number, function(*task)
    elif is_dask_backend(backend):
        yield from run_on_cluster(backend, function, tasks)
    elif prefer == "threads" and getattr(backend, "uses_threads", False):
        # joblib would leave its threads running after an error or Ctrl-C.
        with ThreadPool(count_threads(n_jobs) if len(tasks) > 1 else 1) as pool:
            yield from pool.as_finished(lambda task: function(*task), tasks)
    else:
        calls = (delayed(_numbered)(number, function, *task) for number, task in enumerate(tasks))
        yield from _joblib_loop(n_jobs)(calls)


def _numbered(number: int, function: Callable[..., Result], *task: Any) -> tuple[int, Result]:
    return number, function(*task)


def _joblib_loop(n_jobs: int | None) -> Any:
    try:
        return Parallel(n_jobs, return_as="generator_unordered")
    except ValueError:
        # Some backends can only hand over all results at the end.
        return Parallel(n_jobs)


def map_shared(
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Sequence[Item],
    *,
    n_jobs: int | None,
    progress: str | None = None,
    prefer: str | None = "threads",
) -> Generator[Result, None, None]:
    """Yield `function(shared, item)` for each item, in order. `progress` labels a progress bar.

    The tasks run as in `run_tasks`. Closing the generator stops them.
    """
    results = run_tasks(function, [(shared, item) for item in items], n_jobs=n_jobs, prefer=prefer)
    early: dict[int, Result] = {}
    n_yielded = 0
    bar: Any = tqdm(desc=progress, total=len(items)) if progress else nullcontext()
    with closing(results), bar:
        for number, result in results:
            early[number] = result
            if progress:
                bar.update()
            while n_yielded in early:
                yield early.pop(n_yielded)
                n_yielded += 1
