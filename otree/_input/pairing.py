"""Whether the rows of two Dask collections come in one order, so that position pairs them.

A shuffle, which is also behind a merge, a sort and `set_index`, orders the rows of a partition
anew in each run. Two collections agree if they come from the same runs. Their graphs show that,
unless `persist` has cut off their past. Then only an index can, and only one that is a key: a merge
or `reset_index` numbers the rows alike in whatever order they come.
"""

import re
from enum import Enum, auto
from typing import Any, NamedTuple, Self

import numpy as np

from otree._extras import require

# Dask names a task after its operation, and a fused task after all of its operations.
_SHUFFLE = re.compile(r"(disk|task|simple|p2p)shuffle|shuffle-transfer|hash-?join")
_READER = re.compile(r"\b(read|from_?pandas)")
_FRAME_AS_ARRAY = re.compile(r"\bvalues\b")


class Lineage(NamedTuple):
    """The steps in a collection's graph that may have put its rows in any order."""

    shuffles: frozenset[str]
    persisted: frozenset[str]  # frames whose past is unknown

    @classmethod
    def of(cls, blocks: list[Any], *, is_array: bool) -> Self:
        tasks = {key: task for key, task in blocks[0].dask.items() if isinstance(key, tuple)}
        names = {key[0] for key in tasks if isinstance(key[0], str)}
        if is_array and not any(map(_FRAME_AS_ARRAY.search, names)):
            return cls(frozenset(), frozenset())
        persisted = {key[0] for key, task in tasks.items() if _is_result(task)} & names
        return cls(
            frozenset(filter(_SHUFFLE.match, names)),
            frozenset(name for name in persisted if not _READER.search(name)),
        )


def _is_result(task: Any) -> bool:
    data = getattr(task, "value", task) if type(task).__name__ == "DataNode" else task
    pd = require("pandas", "dask")
    is_future = type(data).__name__ in ("Future", "TaskRef")
    return is_future or isinstance(data, np.ndarray | pd.DataFrame | pd.Series)


class IndexCheck(Enum):
    """What the indexes of two partitions have to show."""

    NOTHING = auto()
    NOT_REORDERED = auto()
    SAME_KEYS = auto()

    def passes(self, X: Any, other: Any) -> bool:
        if self is IndexCheck.NOTHING or not (hasattr(X, "iloc") and hasattr(other, "iloc")):
            return True
        if self is IndexCheck.SAME_KEYS:
            return bool(X.index.is_unique and X.index.equals(other.index))
        return bool(X.index.equals(other.index) or not X.index.isin(other.index).all())


def is_keyed(data: Any, *, is_shuffled: bool) -> bool:
    """Whether the index comes from the data, and not from the order of the rows."""
    if not hasattr(type(data), "divisions"):
        return False
    is_named, is_sorted = data.index.name is not None, bool(data.known_divisions)
    return (is_named and is_sorted) if is_shuffled else (is_named or is_sorted)


def choose_check(name: str, X: Any, other: Any, of_x: Lineage, of_other: Lineage) -> IndexCheck:
    """Refuses a pair whose order nothing could confirm."""
    if of_x == of_other:
        return IndexCheck.NOTHING
    is_shuffled = of_x.shuffles != of_other.shuffles
    is_nested = of_x.persisted <= of_other.persisted or of_other.persisted <= of_x.persisted
    if is_nested and not is_shuffled:
        return IndexCheck.NOT_REORDERED
    if all(is_keyed(each, is_shuffled=is_shuffled) for each in (X, other)):
        return IndexCheck.SAME_KEYS
    raise unpaired_error(name)


def unpaired_error(name: str) -> ValueError:
    return ValueError(
        f"The rows of X and {name} may be in different orders. They were shuffled, persisted or "
        "turned into arrays separately, and Dask orders rows anew each time it runs a shuffle, a "
        "merge or a sort. Persist the one frame that has both, as in frame = frame.persist(), "
        f"and then take X and {name} from it, with no further persist."
    )


def unordered_error() -> ValueError:
    return ValueError(
        "X comes from a shuffle, a merge or a sort, whose rows Dask orders anew each time, so an "
        "array of predictions could not be matched to them. Take X from frame.persist(), or "
        "predict inside frame.map_partitions."
    )
