"""A fitted booster, and the mean of several."""

from collections.abc import Sequence
from dataclasses import replace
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


def mean_of(boosters: Sequence[Boosted]) -> Boosted:
    """Of their scores. Its validation loss is their mean, over the rounds that all tried."""
    ensembles = [each.ensemble for each in boosters]
    stack, stages = interleave([(x.ensemble.stack, x.stages) for x in boosters if x.ensemble.stack])
    ensemble = replace(
        ensembles[0],
        members=tuple(card for each in ensembles for card in each.members),
        base=np.mean([each.base for each in ensembles], axis=0),  # type: ignore[arg-type]
        scale=1 / len(boosters),
        stack=stack,
    )
    losses = zip(*(each.validation_loss for each in boosters), strict=False)
    return Boosted(ensemble, stages, np.array([np.mean(each) for each in losses]))
