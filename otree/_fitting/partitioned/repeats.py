"""The pass that judges a Dask table's weights and repeated rows, from a bounded sample of cases.

Hashes choose the sample, so it has all the repeats of a case, whichever partitions hold them.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from otree._input.partitions import Part, Partitions
from otree._input.repeats import Cases, fills_a_grid, judge, row_keys
from otree._input.survey import Rows, Survey

_Sketch = tuple[Cases, Cases]  # those of the least keys, and those of the least keys of X


def weighed(partitions: Partitions, found: Survey, sample: Rows, size: int) -> tuple[Survey, Rows]:
    """The survey and its sample, with the evidence that the whole table holds."""
    if found.weight_type == "frequency":
        return found, sample
    cases, groups = partitions.reduce(
        partial(_sketch, found, size), partial(_merge, size), "Looking for repeated rows"
    )
    verdict = judge(
        cases,
        groups,
        partial(fills_a_grid, found.schema, sample.table),
        may_count=found.weight_type == "auto",
        is_even=found.totals.least == found.totals.greatest,
    )
    weights = verdict.apply(sample.weights.weight)
    return replace(found, verdict=verdict), sample._replace(weights=weights)


def _sketch(found: Survey, size: int, part: Part) -> _Sketch | None:
    if (rows := found.read(part)) is None:
        return None
    cases = Cases.of_rows(row_keys(rows.table), rows.y, rows.weights.weight)
    return _merge(size, [(cases, cases)])


def _merge(size: int, sketches: list[_Sketch]) -> _Sketch:
    cases, groups = (
        Cases(*map(np.concatenate, zip(*parts, strict=True))).merged()[0]
        for parts in zip(*sketches, strict=True)
    )
    first = np.arange(min(size, len(cases.key)))
    return cases.take(first), groups.take(np.argsort(groups.x_key, kind="stable")[:size])
