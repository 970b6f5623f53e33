"""The terms that a scorecard can have on one table: their knots, codes, conditions and signs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

import otree._constants as constants
from otree._fitting.config import FitConfig
from otree._fitting.scorecard.special import find_codes
from otree._fitting.training_set import TrainingSet
from otree._input.limits import MAX_NODE_VALUES, check_size
from otree._kernels.common import Monitor
from otree._kernels.predict import ALWAYS, CODE, RAMP
from otree._kernels.scorecard import (
    CANDIDATE,
    NO_FEATURE,
    NO_GROUP,
    Candidates,
    Design,
    SpecialValues,
)
from otree._typing import Array, Floats, Ints, Mask

# Two terms that agree in these are the same function of a row.
IDENTITY = ["feature", "output", "kind", "is_falling", "condition", "group", "low", "high"]


def make_term(
    feature: int, output: int = 0, low: float = 0.0, high: float = 1.0, kind: int = RAMP
) -> tuple[Any, ...]:
    """A record of the type CANDIDATE, with no condition and no weight."""
    return feature, output, kind, False, ALWAYS, 0, 0, NO_GROUP, low, high, 0.0, 0.0


def is_straight(terms: Array) -> Mask:
    """Which terms are one slope across the body of a column that is no flag."""
    found: Mask = (terms["high_knot"] > 1) & (terms["freedom"] == 0)
    return found


def joined(parts: Iterable[Array]) -> Array:
    """As bytes, which NumPy joins far faster than records."""
    return np.concatenate([np.ascontiguousarray(x).view(np.uint8) for x in parts]).view(CANDIDATE)


def as_matrix(sums: Sequence[Sequence[tuple[int, float]]], width: int) -> Any:
    """A CSR matrix with a row for each list of columns and factors."""
    entries = np.array([entry for each in sums for entry in each], float).reshape(-1, 2)
    start = np.cumsum([0, *map(len, sums)])
    return sp.csr_array((entries[:, 1], entries[:, 0].astype(int), start), (len(sums), width))


class Basis:
    """Conditions come in pairs: an even number, and the next for its opposite."""

    def __init__(
        self, training: TrainingSet, config: FitConfig, start: Floats, monitor: Monitor
    ) -> None:
        """`start` has the best constant scores."""
        self.schema = training.table.schema
        self.binned = binned = training.table.binned(
            {} if config.has_leaf_equations else find_codes(training, config, start),
            np.inf if config.is_piecewise_linear else constants.FAR_FENCE,
            is_round=config.options["weight_digits"] > 0,
            has_tails=config.may_bend,
        )
        advice = "Use leaf_model='constant'."
        check_size("bins times classes", binned.bins.n_bins * len(start), MAX_NODE_VALUES, advice)
        none = np.zeros(0, np.uint8), np.zeros(0, CANDIDATE)
        self.design = Design(binned.bins.table, monitor, SpecialValues(*binned.special), *none)
        common = training.table.kernel(), binned.bins, self.design, config.sign, binned.body
        self.candidates = Candidates(*common, config.may_bend, monitor)
        # One more entry, for the intercept's feature of -1.
        self._sign = np.append(config.sign, np.int8(0))
        self._column = np.append(self.schema.column_of, np.int32(-1))
        self._numbers: dict[tuple[int, Any], int] = {}

    @property
    def conditions(self) -> Array:
        return np.asarray(self.design.conditions)

    def knots(self, feature: int) -> Floats:
        return self.binned.knots[slice(*self.binned.start[feature : feature + 2])]

    def tails(self, term: Any) -> Iterator[Array]:
        """A plain ramp's parts in long tails. Each is 0 in the body, and rises with its feature."""
        if term["condition"] != ALWAYS or not term["high_knot"]:
            return
        first, last = self.knots(term["feature"])[self.binned.body[term["feature"]]]
        for low, high, sign in ((term["low"], first, -1), (last, term["high"], 1)):
            if low < high:
                part = np.array([make_term(term["feature"], 0, low, high)], CANDIDATE)
                part["is_falling"], part["weight"] = sign < 0, sign
                yield part

    def features(self, first: int, group: int) -> list[int]:
        """Those that a term reads: the levels of its group, if it has one."""
        if group == NO_GROUP:
            return [first]
        size = len(self.schema.levels[int(self._column[first])])
        return list((first + np.flatnonzero(self.design.flags[group : group + size])).tolist())

    def columns(self, terms: Array) -> Ints:
        """The input column of each term, or -1 for an intercept."""
        return self._column.take(terms["feature"])

    def lines(self, terms: Array, node: Ints | int = 0) -> list[tuple[int, ...] | None]:
        """The node, condition, column and output of each term's line. An intercept has none."""
        keys = np.broadcast_arrays(node, terms["condition"], self.columns(terms), terms["output"])
        return [tuple(key) if key[2] >= 0 else None for key in np.transpose(keys).tolist()]

    def _own_signs(self, terms: Array) -> Ints:
        way = (1 - 2 * terms["is_falling"]).astype(np.int8)
        signs: Ints = self._sign[terms["feature"]] * (terms["kind"] != CODE) * way
        return signs

    def signs(self, terms: Array) -> tuple[Ints, Ints]:
        """The sign that each term's weight needs for its own column, and for its condition's.

        No term is ever below 0, so it moves the way of its weight when its condition comes true.
        """
        of_conditions = np.append(self._own_signs(self.conditions), np.int8(0))
        return self._own_signs(terms), of_conditions[terms["condition"]]

    def sign(self, terms: Array) -> Ints:
        """For terms whose two `signs` do not conflict."""
        if not self._sign.any():
            return np.zeros(len(terms), np.int8)
        signs: Ints = np.sign(np.add(*self.signs(terms)))
        return signs

    def condition(self, term: tuple[Any, ...], levels: Array | None = None) -> int:
        """The number of the condition that this term is 1, or that the row has one of `levels`."""
        key = term[0], term if levels is None else levels.tobytes()
        if key not in self._numbers:
            pair = np.array([term, term], CANDIDATE)
            pair["is_falling"] = False, True
            pair["group"] = NO_GROUP if levels is None else self.design.add_group(levels)
            self._numbers[key] = len(self.conditions)
            self.design.conditions = joined([self.conditions, pair])
        return self._numbers[key]

    def derivatives(self, rows: Ints, terms: Array, *by_row: Floats) -> tuple[Floats, Floats]:
        """As `Design.derivatives`. A term that falls, or has an odd condition, is a sum of others.

        Candidates come in all these forms, so the rows need only be read for the others.
        """
        if not (terms["condition"] != ALWAYS).any():
            return self.design.derivatives(rows, terms, *by_row)
        index: dict[tuple[Any, ...], int] = {}
        sums = []
        for feature, output, kind, is_falling, condition, *rest in terms[IDENTITY].tolist():
            own = (feature, output, kind), tuple(rest)
            one = (NO_FEATURE, output, RAMP), (NO_GROUP, 0.0, 1.0)
            shapes = [(one, 1), (own, -1)] if is_falling else [(own, 1)]
            is_odd = condition != ALWAYS and condition % 2
            gates = [(ALWAYS, 1), (condition - 1, -1)] if is_odd else [(condition, 1)]
            sums.append(
                [
                    (index.setdefault((*x[0], False, gate, 0, 0, *x[1], 0, 0), len(index)), a * b)
                    for x, a in shapes
                    for gate, b in gates
                ]
            )
        gradient, hessian = self.design.derivatives(rows, np.array(list(index), CANDIDATE), *by_row)
        matrix = as_matrix(sums, len(index))
        return matrix @ gradient, matrix @ (matrix @ hessian).T
