"""The few cuts of a node that are worth fitting children for."""

from typing import Any, NamedTuple

import numpy as np

import otree._constants as constants
from otree._fitting.growing import root_stub
from otree._fitting.scorecard.outliers import may_split_off_outliers, outlier_threshold, overshoot
from otree._fitting.scorecard.terms import NodeModel, TermFitter
from otree._kernels.common import AVOIDED
from otree._kernels.growing import TERM, Builder
from otree._kernels.predict import Planes, evaluate
from otree._kernels.scorecard import NO_FEATURE, Interactions
from otree._typing import Array, Floats, Mask

_HISTOGRAM_NUMBERS = 2**24  # a wide table is searched for the interactions of fewer terms


class Cut(NamedTuple):
    terms: Array  # of the type TERM
    threshold: float
    is_left: Mask  # by row of the node


class CutFinder:
    """Offers the splitter's own split of the targets, and cuts where the model's effects change."""

    def __init__(self, fitter: TermFitter) -> None:
        training, config = fitter.training, fitter.config
        self._fitter, self._training, self._options = fitter, training, config.options
        self._least = config.rows_in_a_segment(training.weights.count[training.rows].sum())
        limits: dict[str, Any] = {"max_depth": 1, "max_leaf_nodes": 0, "min_gain": 0}
        limits["min_count_leaf"] = self._least
        # A split could break a constraint, and would take a special value for an amount. Straight
        # effects have no other way to bend, though.
        self._is_avoided = config.sign != 0
        if config.may_bend:
            self._is_avoided[np.flatnonzero(np.diff(fitter.basis.binned.special.start))] = True
        edges = config.shaping.edges.items()
        shaped = [*config.shaping.overrides, *(column for column, x in edges if x is not None)]
        self._is_avoided |= np.isin(config.schema.column_of, shaped)
        if self._is_avoided.any():
            limits |= {"sign": self._is_avoided.view(np.int8), "monotone": AVOIDED}
        # One builder cuts the targets. Another seeks a step or a bend in what a plane leaves.
        contexts = (
            config.context(
                training, len(training.rows), fitter.monitor, has_linear_leaves=x, **limits
            )
            for x in (False, True)[: 1 + config.is_piecewise_linear]
        )
        self._builders = [Builder(x, fitter.targets, config.make_direction) for x in contexts]
        self._interactions = Interactions(
            fitter.basis.binned.bins,
            fitter.basis.design,
            fitter.targets,
            self._least,
            config.options["min_weight_leaf"],
            fitter.monitor,
        )

    def find(self, node: NodeModel, path: list[NodeModel], seed: int) -> list[Cut]:
        count = self._training.weights.count[node.rows].sum()
        if count < max(2 * self._least, self._options["min_count_split"]):
            return []
        cuts: list[Cut] = []
        for terms, threshold in [
            *self._where_effects_change(node, path, seed),
            *self._by_target(node, seed),
        ]:
            is_left = self._sums(node, terms) <= threshold
            is_new = not any(np.array_equal(is_left, cut.is_left) for cut in cuts)
            if (
                is_new
                and self._may_interact(node, terms)
                and 0 < np.count_nonzero(is_left) < len(is_left)
            ):
                cuts.append(Cut(terms, threshold, is_left))
        return cuts

    def around_outliers(self, node: NodeModel, path: list[NodeModel], penalty: float) -> Cut | None:
        """A cut that saves more than `penalty` by keeping outliers away from a slope."""
        training = self._training
        if not (training.table.outliers and may_split_off_outliers(self._fitter.config)):
            return None
        used = np.unique(np.concatenate([each.terms["feature"] for each in (*path, node)]))
        count, least = training.weights.count[node.rows], self._options["min_count_leaf"]
        for feature in used[overshoot(training, node.rows)[used] > penalty].tolist():
            term = self._one_term(node, feature)
            values, bulk = self._sums(node, term), training.table.bulk[:, feature]
            threshold = outlier_threshold(values, count, bulk, least)
            if threshold is not None and self._may_interact(node, term):
                return Cut(term, threshold, values <= threshold)
        return None

    def _may_interact(self, node: NodeModel, terms: Array) -> bool:
        columns = self._training.table.schema.column_of[terms["feature"]].tolist()
        return bool(self._fitter.config.partners({*node.split_on, *columns}).any())

    def _sums(self, node: NodeModel, terms: Array) -> Floats:
        start = np.array([0, len(terms)], np.int64)
        planes = Planes(
            start, terms["feature"].astype(np.int32), terms["weight"].copy(), np.zeros(1)
        )
        return evaluate(
            planes,
            self._fitter.basis.binned.bins.table,
            node.rows,
            np.zeros(len(node.rows), np.int32),
        )

    def _by_target(self, node: NodeModel, seed: int) -> list[tuple[Array, float]]:
        root, cuts = root_stub(seed), []
        for builder in self._builders:
            rows = self._training.by_class(node.rows)
            nodes, terms, _ = builder.grow(rows, root, np.empty(0, TERM), None)
            cuts += [(terms, float(nodes["threshold"][0]))] if len(terms) else []
        return cuts

    def _where_effects_change(
        self, node: NodeModel, path: list[NodeModel], seed: int
    ) -> list[tuple[Array, float]]:
        fitter, schema = self._fitter, self._training.table.schema
        drawn = np.random.RandomState(seed).permutation(schema.n_columns)
        is_allowed = drawn < self._options["max_features"]
        is_allowed &= fitter.config.partners(node.split_on)
        is_allowed = is_allowed[schema.column_of] & ~self._is_avoided
        saved, threshold = self._interactions.find(
            node.rows,
            node.state.gradient,
            node.state.hessian,
            self._strongest_terms(node, path),
            is_allowed.view(np.uint8),
            2 * fitter.nats_for_a_term * node.state.dispersion,
            fitter.ridge(node),
        )
        order = np.argsort(-(saved / node.state.dispersion).astype(np.float32), kind="stable")
        order = order[: np.count_nonzero(saved)]
        first_of_column = np.sort(np.unique(schema.column_of[order], return_index=True)[1])
        best = order[first_of_column[: constants.N_INTERACTION_CUTS]]
        return [(self._one_term(node, feature), threshold[feature]) for feature in best.tolist()]

    def _strongest_terms(self, node: NodeModel, path: list[NodeModel]) -> Array:
        """Of the model so far, by the spread of their effects among some of the node's rows."""
        terms = np.concatenate([each.terms for each in (*path, node)])
        terms = terms[terms["feature"] != NO_FEATURE]
        spread = self._fitter.basis.design.moments(node.rows, terms, self._training.weights.weight)[
            1
        ]
        size = (abs(terms["weight"]) / self._fitter.scale * spread).astype(np.float32)
        room = max(_HISTOGRAM_NUMBERS // self._fitter.basis.binned.bins.n_bins // 3, 1)
        strongest: Array = terms[np.argsort(-size, kind="stable")]
        return strongest[: min(constants.N_INTERACTING_TERMS, room, np.count_nonzero(size))]

    def _one_term(self, node: NodeModel, feature: int) -> Array:
        term = np.zeros(1, TERM)
        term["feature"], term["weight"] = feature, 1
        values, weight = self._sums(node, term), self._training.weights.weight[node.rows]
        size = abs(values).max() or 1.0  # in this unit, no square can overflow
        mean = np.average(values / size, weights=weight)
        variance = np.average((values / size - mean) ** 2, weights=weight)
        term["mean"], term["spread"] = size * mean.clip(-1, 1), size * min(np.sqrt(variance), 1)
        return term
