"""The pass that judges a Dask table's weights and repeated rows, from a bounded sample of cases.

Hashes choose the sample, so it has all the repeats of a case, whichever partitions hold them.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from otree._constants import COARSE
from otree._input.partitions import Part, Partitions
from otree._input.repeats import Cases, judge, row_keys
from otree._input.survey import Rows, Survey
from otree._typing import Array

_Sketch = tuple[Cases, Cases, Cases]  # of the least keys, of the least keys of X, and the heaviest


def weighed(partitions: Partitions, found: Survey, sample: Rows, size: int) -> tuple[Survey, Rows]:
    """The survey and its sample, with the evidence that the whole table holds."""
    if found.weight_type == "frequency":
        return found, sample
    cases, groups, heavy = partitions.reduce(
        partial(_sketch, found, size), partial(_merge, size), "Looking for repeated rows"
    )
    may_count, is_even = found.weight_type == "auto", found.totals.least == found.totals.greatest
    table, y, weights = sample
    verdict = judge(
        cases, groups, (table, y), len(found.classes), may_count=may_count, is_even=is_even
    )
    found = replace(found, verdict=verdict)
    if verdict.has_copies and verdict.evidence is not None:
        is_capped = (heavy.n_rows > 1) & (heavy.weight * verdict.evidence.max() > 1 + COARSE)
        found = replace(found, copied=heavy.take(is_capped) if is_capped.any() else None)
    return found, Rows(table, y, found.weights(table, y, weights.weight))


def _sketch(found: Survey, size: int, part: Part) -> _Sketch | None:
    if (rows := found.read(part)) is None:
        return None
    cases = Cases.of_rows(row_keys(rows.table), rows.y, rows.weights.weight).merged()[0]
    return _thinned(size, cases, cases, cases)


def _merge(size: int, sketches: list[_Sketch]) -> _Sketch:
    columns = (map(np.concatenate, zip(*each, strict=True)) for each in zip(*sketches, strict=True))
    return _thinned(size, *(Cases(*each).merged()[0] for each in columns))


def _thinned(size: int, cases: Cases, groups: Cases, heavy: Cases) -> _Sketch:
    def first(of: Cases, by: Array) -> Cases:
        return of.take(np.sort(np.argsort(by, kind="stable")[:size]))

    return first(cases, cases.key), first(groups, groups.x_key), first(heavy, -heavy.weight)
