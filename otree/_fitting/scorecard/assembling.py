"""All the terms of a scorecard tree together, and their joint fit."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

import otree._constants as constants
from otree._fitting.scorecard.basis import joined
from otree._fitting.scorecard.newton import MAX_NEWTON_STEPS
from otree._fitting.scorecard.terms import NodeModel, TermFitter
from otree._kernels.data import Targets
from otree._kernels.scorecard import NO_FEATURE, Design
from otree._loss.base import Derivatives, Loss
from otree._model.links import Link
from otree._model.skeleton import Skeleton
from otree._typing import Array, Floats, Ints, Mask

_MAX_DENSE_TERMS = 1200  # a dense Hessian costs the cube of their number, but shows needless terms
_LAST_STEP_NATS = 1e-4  # a Newton step that promises less is too short to fail, and ends the fit
_LARGEST_EXPONENT = 600.0
_LARGE_EFFECT = 2.0  # over a smaller change of a logarithm, a quadratic model is close enough


class Measured(NamedTuple):
    """The loss of some terms. Its gradient and Hessian are worked out if they are asked for."""

    loss: float
    derivatives: Callable[[], tuple[Floats, Any]]

    def dense(self) -> tuple[Floats, Floats]:
        gradient, hessian = self.derivatives()
        return gradient, hessian.toarray() if sp.issparse(hessian) else hessian


# Takes the fitter, the splits, the terms and the node of each.
Measure = Callable[[TermFitter, Skeleton, Array, Ints], Measured]


def _leaf_scores(
    design: Design,
    start: Floats,
    skeleton: Skeleton,
    rows_by_leaf: dict[int, Ints],
    terms: Array,
    node: Ints,
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """For each leaf: its rows, the indices of the terms on its path, and the rows' scores."""
    is_on_path = skeleton.paths(np.array(list(rows_by_leaf), np.int32)).toarray() > 0
    for rows, is_on in zip(rows_by_leaf.values(), is_on_path, strict=True):
        indices = np.flatnonzero(is_on[node])
        yield rows, indices, design.scores(rows, terms[indices], np.tile(start, (len(rows), 1)))


def measure_leaves(
    design: Design,
    loss: Loss,
    targets: Targets,
    start: Floats,
    skeleton: Skeleton,
    rows_by_leaf: dict[int, Ints],
    terms: Array,
    node: Ints,
) -> Measured:
    states = [
        (rows, indices, loss.derivatives(targets, rows, scores))
        for rows, indices, scores in _leaf_scores(
            design, start, skeleton, rows_by_leaf, terms, node
        )
    ]

    def derivatives() -> tuple[Floats, Any]:
        n, entries = len(terms), []
        gradient, hessian = np.zeros(n), np.zeros((n, n)) if n <= _MAX_DENSE_TERMS else None
        for rows, indices, found in states:
            own, block = design.derivatives(rows, terms[indices], *found[2:])
            gradient[indices] += own
            if hessian is None:
                entries.append((block.ravel(), *np.reshape(np.meshgrid(indices, indices), (2, -1))))
            else:
                hessian[np.ix_(indices, indices)] += block
        if hessian is None:
            values, *at = map(np.concatenate, zip(*entries, strict=True))
            return gradient, sp.csr_array((values, at), (n, n))
        return gradient, hessian

    return Measured(sum(found.loss for *_, found in states), derivatives)


@dataclass(frozen=True, eq=False)
class Draft:
    """A scorecard tree in the making. `models` are its nodes' first fits, and have their rows."""

    fitter: TermFitter
    skeleton: Skeleton
    models: list[NodeModel]
    terms: Array  # of the type CANDIDATE, with an intercept for each node and score
    node: Ints  # of each term
    is_cut_down: bool = False  # lines have left it, to meet `max_effects`

    @classmethod
    def of(cls, fitter: TermFitter, skeleton: Skeleton, models: list[NodeModel]) -> "Draft":
        bare = cls(fitter, skeleton, models, models[0].terms[:0], np.empty(0, int))
        return bare.with_nodes([model.terms for model in models])

    def with_terms(self, terms: Array, node: Ints) -> "Draft":
        return replace(self, terms=terms, node=node)

    def with_nodes(self, by_node: list[Array]) -> "Draft":
        node = np.arange(len(by_node)).repeat(list(map(len, by_node)))
        return self.with_terms(joined(by_node), node)

    def by_node(self) -> list[Array]:
        order = np.argsort(self.node, kind="stable")
        return np.split(self.terms[order], np.bincount(self.node).cumsum()[:-1])

    def without_bare_splits(self) -> "Draft":
        """Those whose children have lost their intercepts."""
        is_kept = np.isin(self.skeleton.children_left, self.node)
        skeleton, old = self.skeleton.subtree(is_kept)
        models = [self.models[each] for each in old.tolist()]
        return replace(self, skeleton=skeleton, models=models, node=old.searchsorted(self.node))

    @property
    def n_splits(self) -> int:
        return self.skeleton.node_count // 2

    @cached_property
    def size(self) -> int:
        """What `max_effects` counts."""
        return len(set(self.fitter.basis.lines(self.terms, self.node))) - 1 + self.n_splits

    def penalties(self) -> Floats:
        """The ridge and the penalty of each term."""
        found = np.empty((2, len(self.terms)))
        own = zip(self.models, self.by_node(), strict=True)
        found[:, np.argsort(self.node, kind="stable")] = np.hstack(
            [self.fitter.penalties(*each) for each in own]
        )
        return found

    @cached_property
    def _rows_by_leaf(self) -> dict[int, Ints]:
        return {x: self.models[x].rows for x in np.flatnonzero(~self.skeleton.is_split).tolist()}

    def measure(self, other: Measure | None = None) -> Callable[[Array, Ints], Measured]:
        """The loss of any terms in these nodes: on the fitter's rows, unless `other` is given."""
        fitter = self.fitter
        if other is not None:
            return partial(other, fitter, self.skeleton)
        common = fitter.basis.design, fitter.loss, fitter.targets, fitter.start
        return partial(measure_leaves, *common, self.skeleton, self._rows_by_leaf)

    @cached_property
    def scores(self) -> Floats:
        """By row of the root."""
        fitter, rows = self.fitter, self.models[0].rows
        found = np.empty((len(rows), fitter.n_scores))
        common = fitter.basis.design, fitter.start, self.skeleton, self._rows_by_leaf
        for own, _, scores in _leaf_scores(*common, self.terms, self.node):
            found[rows.searchsorted(own) if self.n_splits else slice(None)] = scores
        return found

    @cached_property
    def state(self) -> Derivatives:
        return self.fitter.evaluate(self.models[0].rows, self.scores)

    def understatement(self, part: Ints) -> Floats:
        """For each part of the terms: the loss without it, over what a quadratic model expects.

        Where a term makes a class all but certain the loss is flat, and the term looks idle
        (Hauck and Donner, 1977). The part of a term is -1 if it is in none.
        """
        fitter, terms = self.fitter, self.terms
        sizes = np.bincount(part + 1, abs(terms["weight"]))[1:]
        ratio, is_curved = np.ones(len(sizes)), fitter.loss.link is not Link.IDENTITY
        for number in np.flatnonzero((sizes > _LARGE_EFFECT) & is_curved).tolist():
            own = np.flatnonzero(part == number)
            rows = self.models[self.node[own[0]]].rows
            own = own[self.node[own] == self.node[own[0]]]
            at = self.models[0].rows.searchsorted(rows) if self.node[own[0]] else slice(None)
            outputs, moved = np.unique(terms["output"][own]), terms[own]
            moved["output"] = outputs.searchsorted(moved["output"])
            hessian = self.state.hessian[:, outputs][at]
            change = -fitter.basis.design.scores(rows, moved, np.zeros(hessian.shape))
            change -= (hessian * change).sum(axis=0) / (hessian.sum(axis=0) + np.finfo(float).tiny)
            rise = self._rise(rows, at, outputs, change)
            expected = (hessian * change**2).sum() / 2 + constants.TIE * self.state.dispersion
            ratio[number] = np.clip(rise / expected, 1, 1 / constants.TIE)
        return ratio

    def _rise(self, rows: Ints, at: Ints | slice, outputs: Ints, change: Floats) -> float:
        """What a change of these scores adds to the loss, beyond what its gradient tells."""
        fitter, state = self.fitter, self.state
        if fitter.n_scores == 1:
            scores = self.scores[at]
            before = state.loss if isinstance(at, slice) else fitter.evaluate(rows, scores).loss
            after = fitter.evaluate(rows, scores + change).loss
            return after - before - float((state.gradient[at] * change).sum())
        # Under the softmax, all the other classes act as one.
        weight = fitter.training.weights.weight[rows]
        share = state.coupling[:, outputs][at] / np.sqrt(weight)[:, None]
        total = (1 - share.sum(axis=1)).clip(constants.ROUNDING)
        total += (share * np.exp(change.clip(None, _LARGEST_EXPONENT))).sum(axis=1)
        return float((weight * (np.log(total) - (share * change).sum(axis=1))).sum())

    def balanced(self) -> "Draft":
        """A gamma or Tweedie model's best fit only makes target / prediction 1 on some average.

        This changes its intercept, so that the predictions add up to the targets. If the rows are
        a sample of those that were fitted, that average differs from 1 by chance, and corrects it.
        """
        if self.fitter.loss.power <= 1:
            return self
        training, terms = self.fitter.training, self.terms.copy()
        weight, y = training.of_rows(training.weights.weight), training.of_rows(training.y)
        mean = self.fitter.loss.link.inverse(self.scores)[:, 0]
        size = mean ** (2 - self.fitter.loss.power)
        totals = [(weight * each).sum() for each in (y, mean, y / mean * size, size)]
        is_own = (self.node == 0) & (terms["feature"] == NO_FEATURE)
        terms["weight"][is_own] += math.log(totals[0] / totals[1] * (totals[3] / totals[2]))
        return self.with_terms(terms, self.node)


def refit_jointly(draft: Draft, at: Callable[[Array, Ints], Measured]) -> Draft:
    """Fit all the terms at once, to convergence. Those that others have made needless leave."""
    fitter, terms, node = draft.fitter, draft.terms.copy(), draft.node
    ridge, penalty = draft.penalties()

    def evaluate(kept: Array, is_kept: Mask) -> tuple[Measured, float]:
        moved = at(kept, node[is_kept])
        return moved, moved.loss

    state, dispersion = at(terms, node), draft.models[0].state.dispersion
    for _ in range(MAX_NEWTON_STEPS):
        step = fitter.newton(terms, state.derivatives(), (ridge, penalty))
        if not step.drops and step.promise < _LAST_STEP_NATS * dispersion:
            terms["weight"] = step.weights
            break
        if (moved := step.take(state.loss, evaluate)) is None:
            break
        state, terms, is_kept, saved, is_full = moved
        node, ridge, penalty = node[is_kept], ridge[is_kept], penalty[is_kept]
        if not is_full and saved < constants.CONVERGED_NATS * dispersion:
            penalty[:] = 0  # the terms that still look needless are not
    return draft.with_terms(terms, node)
