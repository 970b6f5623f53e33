"""A Dask table with its targets and weights, as tasks on their partitions."""

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar
from uuid import uuid4

import numpy as np
import scipy.sparse as sp

from otree._extras import require
from otree._input.frames import is_dask

Result = TypeVar("Result")

_MERGED_AT_ONCE = 4


class Part(NamedTuple):
    """One partition that has rows."""

    number: int
    X: Any
    y: Any
    sample_weight: Any


class _Call:
    """A function with its fixed arguments, which Dask stores once and does not look into."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function


def _run(call: _Call, *arguments: Any) -> Any:
    with np.errstate(under="ignore"):
        return call.function(*arguments)


def task_maker(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Calling the result adds a task to a Dask graph. `name` is shown on the dashboard."""
    delayed = require("dask", "dask").delayed
    run, call = delayed(_run), delayed(_Call(function), traverse=False)
    return lambda *arguments: run(call, *arguments, dask_key_name=f"otree-{name}-{uuid4().hex}")


def compute(tasks: Sequence[Any], title: str | None = None) -> list[Any]:
    """Run on whichever scheduler Dask is set to use. With a title, show the progress."""
    dask = require("dask", "dask")
    if title is None:
        return list(dask.compute(*tasks))
    print(title, file=sys.stderr)
    has_client = hasattr(getattr(dask.base.get_scheduler(), "__self__", None), "scheduler_info")
    with nullcontext() if has_client else require("tqdm.dask", "dask").TqdmCallback():
        tasks = dask.persist(*tasks)
    if has_client:
        require("distributed", "dask").progress(*tasks, notebook=False)
        print()
    return list(dask.compute(*tasks))


@dataclass(frozen=True)
class Partitions:
    """Nothing is kept between passes, so each reads the partitions again."""

    triples: list[tuple[Any, Any, Any]]  # of Delayed objects, or None for what was not given
    sizes: Sequence[float]  # NaN where they are not known
    verbose: bool = False

    @classmethod
    def of(cls, X: Any, y: Any = None, sample_weight: Any = None, verbose: bool = False) -> Self:
        if getattr(X, "ndim", None) != 2:
            raise ValueError("X must be a Dask DataFrame, or a Dask Array of two dimensions.")
        tables = _blocks(X)
        sizes = X.chunks[0] if _is_array(X) else [np.nan] * len(tables)
        others = (
            _beside(name, data, len(tables))
            for name, data in (("y", y), ("sample_weight", sample_weight))
        )
        return cls(list(zip(tables, *others, strict=True)), sizes, verbose)

    def map(self, function: Callable[[Part], Any], name: str, if_empty: Any = None) -> list[Any]:
        """A task for each partition."""
        make = task_maker(partial(_on_part, function, if_empty), name)
        return [make(number, *triple) for number, triple in enumerate(self.triples)]

    def reduce(
        self,
        function: Callable[[Part], Result | None],
        merge: Callable[[list[Result]], Result],
        title: str,
    ) -> Result:
        """Merge the partitions' results, a few at a time and always in the same order."""
        name = title.split()[0].lower()
        tasks, make = self.map(function, name), task_maker(partial(_merge, merge), f"merge-{name}")
        while len(tasks) > 1:
            firsts = range(0, len(tasks), _MERGED_AT_ONCE)
            tasks = [make(*tasks[first : first + _MERGED_AT_ONCE]) for first in firsts]
        (result,) = self.compute(tasks, title)
        if result is None:
            raise ValueError("X has no rows, or sample_weight is zero in all of them.")
        return result  # type: ignore[no-any-return]

    def compute(self, tasks: Sequence[Any], title: str) -> list[Any]:
        return compute(tasks, title if self.verbose else None)

    def lazy_array(self, function: Callable[[Any], Any], empty: Any) -> Any:
        """`function(X)` of each partition, as a Dask Array with rows like those of `empty`."""
        da = require("dask.array", "dask")
        tasks = self.map(partial(_on_table, function), "predict", empty)
        return da.concatenate(
            [
                da.from_delayed(task, (size, *empty.shape[1:]), meta=empty)
                for task, size in zip(tasks, self.sizes, strict=True)
            ]
        )


def _is_array(data: Any) -> bool:
    return hasattr(type(data), "chunks")


def _blocks(data: Any) -> list[Any]:
    """Unoptimised, because Dask would join the partitions of a narrow selection, such as y."""
    if not _is_array(data):
        return _with_sound_aliases(data.to_delayed(optimize_graph=False))
    whole_rows = data.rechunk({1: -1}) if data.ndim == 2 and data.numblocks[1] > 1 else data
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def _with_sound_aliases(blocks: list[Any]) -> list[Any]:
    """Dask's `from_delayed` gives a frame's aliases the wrong key, so an array on them fails."""
    tasks = {
        key: type(task)(key, task.target) if type(task).__name__ == "Alias" else task
        for key, task in blocks[0].dask.items()
    }
    name = f"otree-input-{uuid4().hex}"
    graph = require("dask.highlevelgraph", "dask").HighLevelGraph.from_collections(name, tasks)
    return [type(block)(block.key, graph, layer=name) for block in blocks]


def _beside(name: str, data: Any, n_partitions: int) -> list[Any]:
    if not is_dask(data):
        if data is not None and not np.isscalar(data):
            raise TypeError(
                f"X is a Dask collection, so {name} must be one too, with the same partitions. "
                "Take it from the same frame, or use dask.array.from_array with the chunks of X."
            )
        return [data] * n_partitions
    if getattr(data, "ndim", None) != 1 and getattr(data, "shape", ())[1:] != (1,):
        raise ValueError(f"With Dask input, {name} must be one column, not several outputs.")
    if len(blocks := _blocks(data)) != n_partitions:
        raise ValueError(
            f"X has {n_partitions} partitions, but {name} has {len(blocks)}. Take them from one "
            "frame, or repartition them alike."
        )
    return blocks


def _on_part(function: Callable[[Part], Any], if_empty: Any, *fields: Any) -> Any:
    part = Part(*fields)
    if sp.issparse(part.X):
        raise TypeError("X is a Dask Array of sparse blocks. Use dense blocks, or X.compute().")
    for name, data in (("y", part.y), ("sample_weight", part.sample_weight)):
        if np.ndim(data) and len(data) != len(part.X):
            raise ValueError(
                f"Partition {part.number} has {len(part.X)} rows of X, but {len(data)} of {name}. "
                "Take them from one frame, or repartition them alike."
            )
    try:
        return function(part) if len(part.X) else if_empty
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In partition {part.number}: {error}") from error


def _on_table(function: Callable[[Any], Any], part: Part) -> Any:
    return function(part.X)


def _merge(merge: Callable[[list[Any]], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return merge(present) if present else None
