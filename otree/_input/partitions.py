"""A Dask table with its targets and weights, as tasks on their partitions."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar
from uuid import uuid4

import numpy as np
import scipy.sparse as sp

from otree._extras import require
from otree._input.frames import is_dask
from otree._input.pairing import (
    IndexCheck,
    Lineage,
    choose_check,
    is_keyed,
    unordered_error,
    unpaired_error,
)
from otree._parallel.cluster import Opaque

Result = TypeVar("Result")

_MERGED_AT_ONCE = 4
_OTHERS = "y", "sample_weight"


class Part(NamedTuple):
    """One partition that has rows."""

    number: int
    X: Any
    y: Any
    sample_weight: Any


def _run(call: Opaque, *arguments: Any) -> Any:
    with np.errstate(under="ignore"):
        return call.value(*arguments)


def task_maker(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Return a function that adds a call of `function` to a Dask graph, labelled with `name`."""
    delayed = require("dask", "dask").delayed
    run, call = delayed(_run), delayed(Opaque(function), traverse=False)
    return lambda *arguments: run(call, *arguments, dask_key_name=f"otree-{name}-{uuid4().hex}")


@dataclass(frozen=True)
class Partitions:
    """The partitions of X, y and the weights. Nothing is cached, so each pass reads them again."""

    triples: list[tuple[Any, Any, Any]]  # of Delayed objects, or None for what was not given
    sizes: Sequence[float]  # NaN where they are not known
    checks: tuple[IndexCheck, ...]  # of y and of the weights, against X
    is_shuffled: bool  # X is, each time that it is read
    is_keyed: bool  # and then sorted by its index
    verbose: bool = False

    @classmethod
    def of(cls, X: Any, y: Any = None, sample_weight: Any = None, verbose: bool = False) -> Self:
        if getattr(X, "ndim", None) != 2:
            raise ValueError("X must be a Dask DataFrame, or a Dask Array of two dimensions.")
        given, n_parts = {"X": X}, X.numblocks[0] if _is_array(X) else X.npartitions
        for name, data in zip(_OTHERS, (y, sample_weight), strict=True):
            if _is_partitioned(name, data, n_parts):
                given[name] = data
        found = _narrowed(given) or {name: _Blocks.of(data) for name, data in given.items()}
        of_x = found["X"].lineage
        checks = tuple(
            choose_check(name, X, given[name], of_x, found[name].lineage)
            if name in given
            else IndexCheck.NOTHING
            for name in _OTHERS
        )
        others = (
            found[name].delayed if name in given else [data] * n_parts
            for name, data in zip(_OTHERS, (y, sample_weight), strict=True)
        )
        triples = list(zip(found["X"].delayed, *others, strict=True))
        sizes = X.chunks[0] if _is_array(X) else [np.nan] * n_parts
        is_shuffled = bool(of_x.shuffles)
        return cls(triples, sizes, checks, is_shuffled, is_keyed(X, is_shuffled=True), verbose)

    def map(self, function: Callable[[Part], Any], name: str, if_empty: Any = None) -> list[Any]:
        """A task for each partition."""
        make = task_maker(partial(_on_part, function, if_empty, self.checks), name)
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
        """Run on whichever scheduler Dask is set to use. `title` labels the progress bar."""
        dask = require("dask", "dask")
        if self.verbose:
            print(title, file=sys.stderr)
            if hasattr(getattr(dask.base.get_scheduler(), "__self__", None), "scheduler_info"):
                tasks = dask.persist(*tasks)
                require("distributed", "dask").progress(*tasks, notebook=False)
                print()
            else:
                with require("tqdm.dask", "dask").TqdmCallback():
                    tasks = dask.persist(*tasks)
        return list(dask.compute(*tasks))

    def lazy_array(self, function: Callable[[Any], Any], empty: Any) -> Any:
        """`function(X)` of each partition, as a Dask Array with rows like those of `empty`."""
        da = require("dask.array", "dask")
        if self.is_shuffled and not self.is_keyed:
            raise unordered_error()
        tasks = self.map(partial(_on_table, function, self.is_shuffled), "predict", empty)
        return da.concatenate(
            [
                da.from_delayed(task, (size, *empty.shape[1:]), meta=empty)
                for task, size in zip(tasks, self.sizes, strict=True)
            ]
        )


def _is_array(data: Any) -> bool:
    return hasattr(type(data), "chunks")


class _Blocks(NamedTuple):
    delayed: list[Any]  # by partition
    lineage: Lineage

    @classmethod
    def of(cls, data: Any) -> Self:
        blocks = _blocks(data)
        return cls(blocks, Lineage.of(blocks, is_array=_is_array(data)))


def _narrowed(given: dict[str, Any]) -> dict[str, _Blocks] | None:
    """The same collections, reading only the columns that they need. None if that would part them.

    They are simplified together, so that they still share their reads and their shuffles.
    """
    frames = {name: data for name, data in given.items() if not _is_array(data)}
    if not frames:
        return None
    joint = require("dask.dataframe", "dask").map_partitions(
        Part, *frames.values(), meta=(None, object), align_dataframes=False, enforce_metadata=False
    )
    operands = joint.simplify().expr.dependencies()
    if [x.npartitions for x in operands] != [x.npartitions for x in frames.values()]:
        return None  # a filter has dropped whole files
    simple = {name: type(frames[name])(x) for name, x in zip(frames, operands, strict=True)}
    found = {name: _Blocks.of(data) for name, data in (given | simple).items()}
    return found if len({each.lineage.shuffles for each in found.values()}) == 1 else None


def _blocks(data: Any) -> list[Any]:
    """Return the partitions, unoptimised: Dask would merge those of a narrow selection like y."""
    if not _is_array(data):
        return _with_repaired_aliases(data.to_delayed(optimize_graph=False))
    whole_rows = data.rechunk({1: -1}) if data.ndim == 2 and data.numblocks[1] > 1 else data
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def _with_repaired_aliases(blocks: list[Any]) -> list[Any]:
    """Work around `from_delayed`, whose aliases have a wrong key that breaks arrays on them."""
    tasks = {
        key: type(task)(key, task.target) if type(task).__name__ == "Alias" else task
        for key, task in blocks[0].dask.items()
    }
    name = f"otree-input-{uuid4().hex}"
    graph = require("dask.highlevelgraph", "dask").HighLevelGraph.from_collections(name, tasks)
    return [type(block)(block.key, graph, layer=name) for block in blocks]


def _is_partitioned(name: str, data: Any, n_partitions: int) -> bool:
    """False for None or one number. Anything else must have the partitions of X."""
    if not is_dask(data):
        if data is not None and not np.isscalar(data):
            raise TypeError(
                f"X is a Dask collection, so {name} must be one too, with the same partitions. "
                "Take it from the same frame, or use dask.array.from_array with the chunks of X."
            )
        return False
    if getattr(data, "ndim", None) != 1 and getattr(data, "shape", ())[1:] != (1,):
        raise ValueError(f"With Dask input, {name} must be one column, not several outputs.")
    if (n_own := data.numblocks[0] if _is_array(data) else data.npartitions) != n_partitions:
        raise ValueError(
            f"X has {n_partitions} partitions, but {name} has {n_own}. Take them from one "
            "frame, or repartition them alike."
        )
    return True


def _on_part(
    function: Callable[[Part], Any], if_empty: Any, checks: Sequence[IndexCheck], *fields: Any
) -> Any:
    part = Part(*fields)
    if sp.issparse(part.X):
        raise TypeError("X is a Dask Array of sparse blocks. Use dense blocks, or X.compute().")
    for name, data, check in zip(_OTHERS, (part.y, part.sample_weight), checks, strict=True):
        if np.ndim(data) and len(data) != len(part.X):
            raise ValueError(
                f"Partition {part.number} has {len(part.X)} rows of X, but {len(data)} of {name}. "
                "Take them from one frame, or repartition them alike."
            )
        if not check.passes(part.X, data):
            raise unpaired_error(name)
    try:
        return function(part) if len(part.X) else if_empty
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In partition {part.number}: {error}") from error


def _on_table(function: Callable[[Any], Any], needs_keys: bool, part: Part) -> Any:
    if needs_keys and not part.X.index.is_unique:  # a sort leaves ties in any order
        raise unordered_error()
    return function(part.X)


def _merge(merge: Callable[[list[Any]], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return merge(present) if present else None
