"""The terms of leaf models. Prediction, text, plots, explanations and exports all read them here.

A term adds `weight * value` to one of a row's scores. Its value depends on its kind:

    INTERCEPT   1
    INDICATOR   its feature, which is 1 for a level or a missing cell, and otherwise 0
    SLOPE       its feature
    RAMP        0 up to `low`, 1 from `high` on, and a straight line between

The formula stands once, in `term_value` of `_kernels/predict/terms.pxd`. SQL and ONNX each have one
renderer that spells it in their own language.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from otree._kernels import predict as kernel
from otree._kernels.common import Monitor
from otree._model.schema import Encoded, Schema
from otree._model.skeleton import Arrays
from otree._typing import Floats, Ints, Mask


class TermKind(IntEnum):
    """Stored models keep these numbers."""

    INTERCEPT = kernel.INTERCEPT
    INDICATOR = kernel.INDICATOR
    SLOPE = kernel.SLOPE
    RAMP = kernel.RAMP


class Term(NamedTuple):
    kind: int
    weight: float
    feature: int = -1  # an intercept has none
    output: int = 0  # the score that it adds to
    low: float = 0.0  # only a ramp reads these two
    high: float = 1.0
    mean: float = 1.0  # of its value, over its node's training rows
    gain: float = 0.0  # its share of the impurity times weight that its node's terms save

    def at(self, x: float) -> float:
        """What it adds to the score if its feature is x."""
        return self.weight * kernel.term_at(self.kind, x, self.low, self.high)

    def knots(self, schema: Schema) -> tuple[float, ...]:
        """The values of a numeric feature between which a picture of the term is straight."""
        if self.kind == TermKind.SLOPE:
            return float(schema.minimum[self.feature]), float(schema.maximum[self.feature])
        return (self.low, self.high) if self.kind == TermKind.RAMP else ()


_TYPES: dict[str, Any] = dict.fromkeys(Term._fields, np.float64)
_TYPES |= {"kind": np.int8, "feature": np.int32, "output": np.int32}


@dataclass(frozen=True, eq=False)
class Terms(Arrays):
    """The terms of all the nodes of a tree, with an array for each field of `Term`.

    A row adds the terms of each node on its path, root first and in their stored order. Within a
    node the intercepts come first, and then the others in order of feature, output and `low`. The
    ramps of one feature and output do not overlap, so they draw a broken line with flat ends.
    """

    start: Ints  # int64; the terms of node i are start[i]:start[i + 1]
    kind: Ints
    weight: Floats
    feature: Ints
    output: Ints
    low: Floats
    high: Floats
    mean: Floats
    gain: Floats

    @classmethod
    def from_lists(cls, by_node: Sequence[Sequence[Term]]) -> Self:
        records = np.array([term for terms in by_node for term in terms], list(_TYPES.items()))
        start = np.cumsum([0, *map(len, by_node)], dtype=np.int64)
        return cls(start, **{name: records[name].copy() for name in _TYPES})

    def of(self, nodes: Iterable[int]) -> list[Term]:
        """The terms of these nodes, one node after another."""
        arrays = [getattr(self, name) for name in Term._fields]
        slices = (slice(*self.start[node : node + 2]) for node in nodes)
        return [
            Term(*term)
            for own in slices
            for term in zip(*(array[own].tolist() for array in arrays), strict=True)
        ]

    @cached_property
    def node(self) -> Ints:
        """The node of each term."""
        return np.arange(len(self.start) - 1).repeat(np.diff(self.start))

    @cached_property
    def has_feature(self) -> Mask:
        return np.not_equal(self.kind, TermKind.INTERCEPT)

    def add_up(self, parent: Ints, table: Encoded, rows: Ints, node: Ints, n_scores: int) -> Floats:
        """The sums of the terms on the path to `node[i]` in `rows[i]`, as rows by scores."""
        order = np.argsort(node, kind="stable")
        rows, node = (each[order].astype(np.int32, copy=False) for each in (rows, node))
        sums, reader = np.empty((len(rows), n_scores)), kernel.TermReader(self, table.kernel())
        sums[order] = reader.add_up(parent, rows, node, n_scores, Monitor())
        return sums

    def values(self, table: Encoded, terms: Ints, rows: Ints) -> Floats:
        """The value of `terms[i]` in `rows[i]`, before its weight."""
        reader = kernel.TermReader(self, table.kernel())
        return reader.values(terms.astype(np.int64), rows.astype(np.int32))

    def centres(self, n_scores: int) -> Floats:
        """What each node's own terms add on average over its rows, as nodes by scores."""
        centres = np.zeros((len(self.start) - 1, n_scores))
        np.add.at(centres, (self.node, self.output), self.weight * self.mean)
        return centres
