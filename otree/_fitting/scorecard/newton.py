"""A Newton step that also adds and drops terms, checked against the true loss."""

from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

from otree._constants import MAX_STEP_HALVINGS
from otree._kernels.scorecard import NO_FEATURE
from otree._typing import Array, Floats, Mask

State = TypeVar("State")


class Move(NamedTuple, Generic[State]):
    state: State
    terms: Array  # those that stay, with their new weights
    is_kept: Mask
    saved: float


class NewtonStep(NamedTuple):
    terms: Array  # with their present weights; a candidate has none
    weights: Floats  # the best on the quadratic model of the loss
    promise: float  # what they save on that model, after all penalties
    ridge: Floats
    penalty: Floats
    weights_without_drops: Callable[[], Floats]

    def take(
        self, loss: float, evaluate: Callable[[Array, Mask], tuple[State, float]]
    ) -> Move[State] | None:
        """`evaluate(terms, is_kept)` gives a state and its loss. None if no try beats `loss`."""
        old = self.terms["weight"]
        before = loss + (self.ridge * old**2).sum() / 2
        for weights in self._tries():
            is_kept = (weights != 0) | (self.terms["feature"] == NO_FEATURE)
            kept = self.terms[is_kept]
            kept["weight"] = weights[is_kept]
            state, reached = evaluate(kept, is_kept)
            refund = self.penalty[~is_kept & (old != 0)].sum()
            saved = float(before + refund - reached - (self.ridge * weights**2).sum() / 2)
            if saved > 0:
                return Move(state, kept, is_kept, saved)
        return None

    def _tries(self) -> Iterator[Floats]:
        """The model misleads where classes are nearly separated: the loss is so flat there that a
        vital term looks idle (Hauck and Donner, 1977), and a new one gets too large a weight.
        """
        old, weights = self.terms["weight"], self.weights
        if ((weights == 0) & (old != 0)).any():
            yield weights
            weights = self.weights_without_drops()
        for halvings in range(MAX_STEP_HALVINGS):
            yield old + (weights - old) / 2**halvings
