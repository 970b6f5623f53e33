"""A fitted booster."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from otree._model.ensemble import Ensemble
from otree._model.stack import Stack
from otree._typing import Floats, Ints


class Boosted(NamedTuple):
    ensemble: Ensemble
    stages: Ints  # after each round, how many trees of the stack have been added
    validation_loss: Floats  # the mean, at the start and after each round that was tried


def interleave(stacks: Sequence[tuple[Stack, Ints]]) -> tuple[Stack, Ints]:
    """Join stacks with their stages, so that all begin together and end together."""
    n_rounds = max(len(stages) for _, stages in stacks)
    rounds = [
        (np.arange(len(stages)) * n_rounds // len(stages)).repeat(np.diff(stages, prepend=0))
        for _, stages in stacks
    ]
    joined, round_of = Stack.joined([stack for stack, _ in stacks]), np.concatenate(rounds)
    return joined.take(round_of.argsort(kind="stable")), np.bincount(round_of).cumsum()
