"""The pass that pools the levels of a Dask table's many-level columns."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from otree._fitting.levels.grouping import LevelSums
from otree._fitting.levels.pooling import (
    Pooling,
    add_up_levels,
    class_targets,
    needs_pooling,
    numeric_targets,
    spread_over_folds,
)
from otree._fitting.partitioned.source import Source
from otree._input.partitions import Part
from otree._input.repeats import case_keys, row_keys
from otree._input.survey import Rows, Survey
from otree._kernels.data import hash_pairs
from otree._typing import Ints

_Sums = tuple[int, list[LevelSums]]  # with the number of rows, once counts are split among folds


@dataclass(frozen=True, eq=False, kw_only=True)
class _PooledSurvey(Survey):
    """Reads groups in place of levels."""

    original: Survey
    pooling: Pooling

    def read(self, part: Part) -> Rows | None:
        if (found := _read_folds(self.original, part)) is None:
            return None
        rows, fold = found
        return rows._replace(table=self.pooling.table(rows.table, fold))


def pool_if_needed(source: Source) -> tuple[Source, Pooling | None]:
    if not needs_pooling(source.config):
        return source, None
    found = source.survey
    add_up = partial(_add_up, found, source.bulk)
    n_rows, sums = source.partitions.reduce(add_up, _merge, "Pooling the rare levels")
    pooling = Pooling.of(found.schema, sums, found.verdict.multiple)
    seen = replace(found, schema=pooling.pooled_schema, totals=found.totals._replace(n_rows=n_rows))
    pooled = _PooledSurvey(**vars(seen), original=found, pooling=pooling)
    return replace(source, survey=pooled), pooling


def _read_folds(found: Survey, part: Part) -> tuple[Rows, Ints] | None:
    if (rows := found.read(part)) is None:
        return None
    table, y, weights = rows
    key = case_keys(row_keys(table), y)
    if found.verdict.has_copies:
        weights = replace(weights, key=key)
    elif part.number:  # equal rows in two partitions are independent
        key = hash_pairs(key, np.full(len(key), part.number, np.uint64))
    parts, fold, weights = spread_over_folds(weights, key)
    return rows if parts is None else Rows(table.take(parts), y[parts], weights), fold


def _add_up(found: Survey, bulk: tuple[float, float], part: Part) -> _Sums | None:
    if (read := _read_folds(found, part)) is None:
        return None
    (table, y, weights), fold = read
    n_classes = len(found.classes)
    targets = class_targets(y, n_classes) if n_classes else numeric_targets(y, *bulk)[:, None]
    weights = replace(weights, count=weights.count / found.verdict.multiple)
    return len(y), add_up_levels(found.schema, table, fold, targets, weights)


def _merge(parts: list[_Sums]) -> _Sums:
    sizes, columns = zip(*parts, strict=True)
    by_column = (zip(*each, strict=True) for each in zip(*columns, strict=True))
    return sum(sizes), [LevelSums(*map(sum, fields)) for fields in by_column]  # type: ignore[arg-type]
