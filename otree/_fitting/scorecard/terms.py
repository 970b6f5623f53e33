"""The terms that one node adds to its parent's model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

import otree._constants as constants
from otree._fitting.config import FitConfig, room_for_classes
from otree._fitting.penalty import width_penalty
from otree._fitting.scorecard.basis import Basis, is_straight, joined, make_term
from otree._fitting.scorecard.conditions import ConditionFinder
from otree._fitting.scorecard.evidence import gradient_variance, rank_test, sign_test
from otree._fitting.scorecard.newton import MAX_NEWTON_STEPS, Move, NewtonStep, solve_sparse
from otree._fitting.scorecard.outliers import may_split_off_outliers, overshoot
from otree._fitting.training_set import TrainingSet
from otree._input.limits import MAX_NODE_VALUES, MAX_SCORED_CLASSES, check_size
from otree._kernels.common import Monitor
from otree._kernels.predict import ALWAYS
from otree._kernels.scorecard import CANDIDATE, NO_FEATURE, select
from otree._loss.base import Derivatives
from otree._model.links import Link
from otree._typing import Array, Floats, Ints, Mask

_LEAST_RUN = 1e-290  # for a rise of 1


@dataclass(frozen=True)
class NodeModel:
    """A node's own terms, and the state of its rows with them. Arrays are by row and score."""

    rows: Ints
    offset: Floats  # the parent's scores
    terms: Array  # of the type CANDIDATE; first an intercept for each score
    inherited: Ints | None  # the columns that the terms above it read; None for the root
    split_on: frozenset[int]  # and those of the splits above it
    scores: Floats
    state: Derivatives  # at those scores

    @property
    def is_root(self) -> bool:
        return self.inherited is None


class Search(NamedTuple):
    """What may enter the model in a Newton step."""

    n_known: int  # so many of the terms are in the model, and the rest are candidates
    max_terms: int
    max_columns: int
    free: Ints | None = None  # the columns that do not count towards that limit
    variance: Floats | None = None  # see `select` for these two
    is_exempt: Array | None = None


class TermFitter:
    """Forward selection by the score test, in rounds. Each round also takes one Newton step."""

    def __init__(self, training: TrainingSet, config: FitConfig, monitor: Monitor) -> None:
        self.loss, advice = config.loss, "Use leaf_model='constant'."
        check_size("classes for a leaf model", training.n_classes, MAX_SCORED_CLASSES, advice)
        self.n_scores = self.loss.n_scores
        size = len(training.rows) * self.n_scores
        check_size("scores (rows times classes)", size, MAX_NODE_VALUES, advice)
        self.training, self.config, self.monitor = training, config, monitor
        self.targets = training.targets()
        y, weight = training.of_rows(training.y), training.of_rows(training.weights.weight)
        self.start = self.loss.best_scores(y, weight)
        self.basis = Basis(training, config, self.start, monitor)
        self.scale = 1.0  # the size of a large effect on the scores
        if self.loss.link is Link.IDENTITY:
            self.scale = float(np.sqrt(np.average((y - self.start) ** 2, weights=weight))) or 1.0
        least_gain = config.options["min_gain"] / self.loss.cost_per_impurity
        self.least_fall = least_gain * self.loss.loss_per_impurity
        n_choices = training.table.schema.n_columns * self.n_scores
        self.nats_for_a_term = constants.NATS_FOR_AN_EFFECT + width_penalty(n_choices)
        # A float cannot hold the slope across a range that is all but lost in rounding.
        low, high = training.table.bulk / 2
        least = np.maximum(constants.ROUNDING * abs(low), self.scale * _LEAST_RUN)
        self._is_too_narrow = np.pad(
            high - low < least, (0, training.table.schema.n_features + 1 - len(low))
        )

    def begin(
        self,
        parent: NodeModel | None,
        is_own: Mask | slice = slice(None),
        split_on: Iterable[int] = (),
    ) -> NodeModel:
        """A node with no terms yet, on the rows that a split on these columns gives it."""
        terms = np.array([make_term(NO_FEATURE, k) for k in range(self.n_scores)], CANDIDATE)
        if parent is None:
            rows, inherited = self.training.rows, None
            offset = np.tile(self.start, (len(rows), 1))
        else:
            rows, offset = parent.rows[is_own], parent.scores[is_own]
            above = [] if parent.inherited is None else parent.inherited.tolist()
            inherited = np.array(list({*above, *self.basis.columns(parent.terms).tolist()}))
            split_on = {*parent.split_on, *split_on}
        state = self.evaluate(rows, offset)
        return NodeModel(rows, offset, terms, inherited, frozenset(split_on), offset, state)

    def with_terms(self, node: NodeModel, terms: Array) -> NodeModel:
        scores = self.basis.design.scores(node.rows, terms, node.offset)
        return replace(node, terms=terms, scores=scores, state=self.evaluate(node.rows, scores))

    def evaluate(self, rows: Ints, scores: Floats) -> Derivatives:
        state = self.loss.derivatives(self.targets, rows, scores)
        # Where the fit is exact, what rounding leaves must not pass for something to explain.
        least = constants.ROUNDING * float(state.hessian.mean()) * self.scale**2
        return state._replace(dispersion=max(state.dispersion, least, np.finfo(float).tiny))

    def ridge(self, node: NodeModel) -> float:
        """A normal prior on each weight. It keeps separable classes' weights finite."""
        usual = constants.USUAL_EFFECT if node.is_root else constants.USUAL_ADJUSTMENT
        unit = self.scale * (1 if self.training.n_classes else constants.SPREAD_FOR_LOG_ODDS)
        unit *= constants.PRIOR_IN_SELECTION if self.config.is_smoothed else 1
        return node.state.dispersion / (usual * unit) ** 2

    def penalties(self, node: NodeModel, terms: Array) -> tuple[Floats, Floats]:
        """The ridge on each of a node's terms, and the loss that it must save to be there."""
        is_term = terms["feature"] != NO_FEATURE
        ridge = self.ridge(node) * np.where(is_term | (not node.is_root), 1, constants.COARSE)
        nats = self.nats_for_a_term + terms["freedom"] / 2
        ridge[self._is_slope(terms)] /= constants.SLOPE_PRIOR**2
        if self.config.is_smoothed:  # or else a steep line would be cheaper in several parts
            ridge /= 1 + constants.PRIOR_BY_KNOT * (
                terms["high_knot"] - terms["low_knot"] - 1
            ).clip(0)
        ridge[terms["condition"] != ALWAYS] *= (
            constants.USUAL_EFFECT / constants.USUAL_ADJUSTMENT
        ) ** 2
        penalty = node.state.dispersion * nats * is_term
        if self.config.has_leaf_equations:
            penalty[self._is_too_narrow[terms["feature"]]] = np.inf
            if not (node.is_root and may_split_off_outliers(self.config)):
                penalty += overshoot(self.training, node.rows)[terms["feature"]]
        return ridge, penalty

    def _is_slope(self, terms: Array) -> Mask:
        """Which terms are straight effects on a numeric target."""
        return is_straight(terms) & (not self.training.n_classes)

    def newton(
        self,
        terms: Array,
        derivatives: tuple[Floats, Any],
        penalties: tuple[Floats, Floats],
        search: Search | None = None,
    ) -> NewtonStep:
        """Select among the terms on the quadratic model of the loss.

        Without a `search` all are in the model. A sparse Hessian keeps them there.
        """
        (gradient, hessian), (ridge, penalty), old = derivatives, penalties, terms["weight"]
        n, sign, column = len(terms), self.basis.sign(terms), self.basis.columns(terms)
        n_known, most, most_columns, free, variance, is_exempt = search or Search(n, n, n)
        if sp.issparse(hessian):
            hessian, gradient = hessian + sp.diags(ridge), gradient + ridge * old
            times = hessian.dot
            new = solve_sparse(hessian, gradient, old, sign)
        else:
            hessian, gradient = hessian + np.diag(ridge), gradient + ridge * old
            times = partial(np.einsum, "ij,j->i", hessian)
            if free is not None:
                column[np.isin(column, free)] = -1
            limits = n_known, most, most_columns, variance, is_exempt, self.monitor
            new = select(hessian, times(old) - gradient, penalty, sign, column, *limits)
        promise = ((old - new) * (gradient + times(new - old) / 2)).sum()
        promise += penalty[(old != 0) & (new == 0)].sum() - penalty[(old == 0) & (new != 0)].sum()
        staying = ridge, np.where(old == 0, penalty, 0)
        without_drops = partial(self.newton, terms, derivatives, staying, search)
        reach = constants.USUAL_EFFECT * self.scale
        return NewtonStep(terms, new, float(promise), ridge, penalty, without_drops, reach)

    def propose(self, node: NodeModel, conditions: ConditionFinder | None = None) -> NewtonStep:
        """A step over the node's terms and the most promising new ones."""
        most = constants.MAX_ROOT_TERMS if node.is_root else constants.MAX_CHILD_TERMS
        most, basis = int(most * room_for_classes(self.n_scores)), self.basis
        _, dispersion, gradient, hessian, coupling = node.state
        is_allowed = self.config.partners(node.split_on)
        is_allowed &= conditions is None or conditions.is_open
        found = basis.candidates.find(
            node.rows,
            gradient,
            hessian,
            node.terms[node.terms["condition"] == ALWAYS],
            dispersion,
            self.ridge(node),
            is_allowed[basis.schema.column_of].view(np.uint8),
            most if conditions is None else constants.MAX_CHILD_TERMS,
            True,
        )
        # The Hessian costs the square of their number. The weights are twice the nats so far.
        is_early = np.arange(len(found)) < constants.ALWAYS_TESTED
        found = found[is_early | (found["weight"] > self.nats_for_a_term)]
        found["weight"] = 0
        terms = joined([node.terms, found])
        if conditions is not None:
            terms = joined([terms, conditions.find(terms, node.state, self.ridge(node))])
            most = len(terms)
        derivatives = basis.derivatives(node.rows, terms, gradient, hessian, coupling)
        if node.is_root and not self.config.may_bend:  # it may keep what every round finds
            most = max(most, constants.MAX_ROOT_TERMS * constants.ROOT_ROUNDS)
        most_columns, free = self.config.options["max_terms"], None
        if self.config.is_piecewise_linear and node.inherited is not None:
            # A leaf's equation has the terms of its whole path, so the limit is on all of them.
            free = node.inherited[node.inherited >= 0] if self.config.limits_columns else None
            most_columns -= 0 if free is None else len(free)
        search = Search(len(node.terms), self.n_scores + most, most_columns, free)
        ridge, penalty = self.penalties(node, terms)
        solve = partial(self.newton, terms, derivatives)
        step = solve((ridge, penalty), search)
        if not step.weights[search.n_known :].any():
            if not node.is_root or search.n_known > self.n_scores:
                return step
            # One row can make the dispersion so large that it hides a trend, until that is fitted.
            is_trend = self._is_trend(node, terms, derivatives[0])
            return solve((ridge, np.where(is_trend & self._is_slope(terms), 0, penalty)), search)
        if (by_row := gradient_variance(self.training, node.rows, node.state)) is None:
            return step
        variance = basis.derivatives(node.rows, terms, gradient, *by_row)[1]
        is_exempt = self._is_trend(node, terms, derivatives[0]).view(np.uint8)
        return solve((ridge, penalty), search._replace(variance=variance, is_exempt=is_exempt))

    def _is_trend(self, node: NodeModel, terms: Array, by_term: Floats) -> Mask:
        """Which of the root's candidate slopes and tails show in the residuals' signs or ranks.

        A steep trend leaves a few huge residuals, as large losses do. Only those tell it apart.
        They must point the same way as `by_term`, the gradient of the loss by the terms.
        """
        is_new = (terms["weight"] == 0) & (node.is_root and not self.training.n_classes)
        is_trend: Mask = self._is_slope(terms) & is_new
        common = self.training, self.basis.design, node.rows, node.state.gradient
        if is_trend.any():
            z = sign_test(*common, terms[is_trend]) * np.sign(-by_term[is_trend])
            nats = max(self.nats_for_a_term, np.log(self.training.weights.count[node.rows].sum()))
            is_trend[is_trend] = z > np.sqrt(2 * nats)
        least = np.sqrt(2 * self.nats_for_a_term + constants.FREEDOM_OF_A_TAIL)
        for index in np.flatnonzero(is_new & (terms["freedom"] >= constants.FREEDOM_OF_A_TAIL)):
            tests = (rank_test(*common, each) for each in self.basis.tails(terms[index]))
            is_trend[index] = any(z * np.sign(-by_term[index]) > least for z in tests)
        return is_trend

    def fit_root(self, start: NodeModel) -> NodeModel:
        """Plain terms come first, so that no interaction stands in for one of them."""
        root = self.improve(start, constants.ROOT_ROUNDS)
        if not self.config.has_conditions:
            return root
        finder = ConditionFinder(self.basis, self.training, self.config, root.terms, self.monitor)
        return self.improve(root, constants.ROOT_ROUNDS, conditions=finder)

    def improve(
        self,
        node: NodeModel,
        n_rounds: int,
        step: NewtonStep | None = None,
        conditions: ConditionFinder | None = None,
    ) -> NodeModel:
        """Go on from a proposed step, while a round gains something."""
        for _ in range(n_rounds):
            step = step or self.propose(node, conditions)
            enough = self._negligible(node)
            if not step.promise > enough:
                return node
            if (moved := self._take(node, step)) is None:
                break
            node, step = moved.state if moved.is_full else self._converge(moved.state), None
            if moved.saved < enough:
                break
        return node if self.loss.link is Link.IDENTITY else self._converge(node)

    def _negligible(self, node: NodeModel) -> float:
        return constants.CONVERGED_NATS * self.n_scores * node.state.dispersion

    def _converge(self, node: NodeModel) -> NodeModel:
        """Fit the weights of the node's terms. Tests of further terms assume that they are best."""
        for _ in range(MAX_NEWTON_STEPS):
            derivatives = self.basis.design.derivatives(node.rows, node.terms, *node.state[2:])
            ridge, penalty = self.penalties(node, node.terms)
            step = self.newton(node.terms, derivatives, (ridge, np.zeros_like(penalty)))
            is_far = step.promise > self._negligible(node)
            if not is_far or (moved := self._take(node, step)) is None:
                break
            node = moved.state
        return node

    def _take(self, node: NodeModel, step: NewtonStep) -> Move[NodeModel] | None:
        def evaluate(kept: Array, _: Mask) -> tuple[NodeModel, float]:
            moved = self.with_terms(node, kept)
            return moved, moved.state.loss

        return step.take(node.state.loss, evaluate)

    def penalised(self, node: NodeModel) -> float:
        ridge, penalty = self.penalties(node, node.terms)
        return node.state.loss + float((ridge * node.terms["weight"] ** 2 / 2 + penalty).sum())
