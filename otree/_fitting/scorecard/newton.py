"""Newton steps that also add and drop terms, checked against the true loss."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from otree._constants import ROUNDING, TIE
from otree._kernels.scorecard import NO_FEATURE
from otree._typing import Array, Floats, Ints, Mask

MAX_NEWTON_STEPS = 100  # a score that is far too high falls by only 1 in each step
_MAX_HALVINGS = 20  # of one step

State = TypeVar("State")


class Move(NamedTuple, Generic[State]):
    state: State
    terms: Array  # those that stay, with their new weights
    is_kept: Mask
    saved: float
    is_full: bool  # it is the step that the quadratic model proposed


class NewtonStep(NamedTuple):
    terms: Array  # with their present weights; a candidate has none
    weights: Floats  # the best on the quadratic model of the loss
    promise: float  # what they save on that model, after all penalties
    ridge: Floats
    penalty: Floats
    without_drops: Callable[[], "NewtonStep"]
    reach: float  # how far a weight may move once the full step has failed

    @property
    def drops(self) -> bool:
        return bool(((self.weights == 0) & (self.terms["weight"] != 0)).any())

    def take(
        self, loss: float, evaluate: Callable[[Array, Mask], tuple[State, float]]
    ) -> Move[State] | None:
        """`evaluate(terms, is_kept)` gives a state and its loss. None if no try beats `loss`."""
        old = self.terms["weight"]
        before = loss + (self.ridge * old**2).sum() / 2
        for n_failed, weights in enumerate(self._tries(ROUNDING * before)):
            is_kept = (weights != 0) | (self.terms["feature"] == NO_FEATURE)
            kept = self.terms[is_kept]
            kept["weight"] = weights[is_kept]
            state, reached = evaluate(kept, is_kept)
            refund = self.penalty[~is_kept & (old != 0)].sum()
            saved = float(before + refund - reached - (self.ridge * weights**2).sum() / 2)
            if saved > 0:
                return Move(state, kept, is_kept, saved, not n_failed)
        return None

    def _tries(self, resolution: float) -> Iterator[Floats]:
        """The model misleads where the loss is nearly flat, as for a rare class: a vital term looks
        idle (Hauck and Donner, 1977), and a step can be too long by any factor.
        """
        old, step, share = self.terms["weight"], self, 1.0
        if self.drops:
            yield self.weights
            step = self.without_drops()
        change = step.weights - old
        for _ in range(_MAX_HALVINGS):
            if not share * step.promise > resolution:
                return
            yield old + share * change
            share = min(share / 2, self.reach / max(abs(change).max(), self.reach))


def solve_sparse(hessian: Any, gradient: Floats, old: Floats, sign: Ints) -> Floats:
    """The weights after a Newton step. One that would go against its `sign` becomes zero.

    Terms come in the preorder of their nodes, and two meet only if one node lies above the other.
    So elimination from the last to the first adds no entry to the matrix.
    """
    damped = hessian + sp.diags(TIE * hessian.diagonal())  # a child may repeat its parent's term
    free = np.arange(len(old))[::-1]
    while True:
        change = -old
        change[free] = 0
        factors = splu(damped[free][:, free].tocsc(), "NATURAL", diag_pivot_thresh=0)
        change[free] = factors.solve(-(gradient + damped @ change)[free])
        weights: Floats = old + change
        if not (is_wrong := weights[free] * sign[free] < 0).any():
            return weights
        free = free[~is_wrong]
