"""Boosting on several pieces at once, which stay on their workers.

Each piece grows a few rounds from the common scores. All the pieces then set the leaves of those
trees, and add their mean to the scores. So a tree corrects what the other pieces' trees got wrong.
The runs are those of a fit in memory: one finds the number of rounds, and a second has all rows.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import otree._constants as constants
from otree._extras import require
from otree._fitting.boosting.binning import BinnedColumns, make_bins
from otree._fitting.boosting.boosted import Boosted, interleave
from otree._fitting.boosting.config import BoostingConfig
from otree._fitting.boosting.rounds import Run, stack_trees, start_team
from otree._fitting.boosting.start import Start, balancing_shift, fit_scorecard, scaled
from otree._fitting.boosting.stopping import (
    HeldOut,
    hold_out,
    likely_rounds,
    nat,
    without_far_targets,
)
from otree._fitting.partitioned.leaf_values import (
    LeafSums,
    add_up_leaves,
    takes_newton_steps,
    with_pooled_values,
)
from otree._fitting.training_set import TrainingSet
from otree._input.partitions import Partitions, task_maker
from otree._kernels.common import Monitor
from otree._model.ensemble import Ensemble
from otree._model.schema import Encoded
from otree._model.stack import Stack
from otree._parallel.threads import ThreadPool
from otree._typing import Floats

_STEP_APART = 1.0  # the learning rates of the rounds between two exchanges add up to this


@dataclass(frozen=True, eq=False)
class _Shard:
    """A piece, as its worker keeps it."""

    whole: TrainingSet
    rest: TrainingSet  # without the rows that are held out
    held_out: HeldOut | None  # with a table of its own
    columns: BinnedColumns
    start: Start


@dataclass(frozen=True, eq=False)
class _Progress:
    """What the latest rounds have made of a piece."""

    scores: Floats
    held_scores: Floats
    losses: Floats  # the held-out sum, after each of those rounds
    weight: float  # of the held-out rows
    nat: float


@dataclass(frozen=True, eq=False)
class _Shards:
    partitions: Partitions
    shards: Sequence[Any]  # of Delayed objects
    config: BoostingConfig
    seed: int

    def tasks(self, job: Callable[..., Any], *others: Sequence[Any]) -> list[Any]:
        return list(map(task_maker(partial(job, self.config), "boost"), self.shards, *others))

    def run(self, start: Start, n_rounds: int, *, validates: bool) -> tuple[Stack, Floats, float]:
        """Also returns the mean held-out loss from the start on, and the size of a nat in it."""
        config, blocks = self.config, list[Stack]()
        at_once = math.ceil(_STEP_APART / config.learning_rate)
        patience = config.patience if config.early_stopping else math.inf
        progress = _persist(self.tasks(partial(_begin, start)))
        losses, unit, best, done = list[float](), 0.0, 0, 0
        while True:
            if validates:
                reports = self.partitions.compute(self.tasks(_report, progress), "Validating")
                sums, weights, nats = zip(*filter(None, reports), strict=True)
                unit = float(np.mean(nats) / sum(weights))
                for loss in (np.sum(sums, axis=0) / sum(weights)).tolist():
                    losses.append(loss)
                    if loss < losses[best] - constants.LEAST_PROGRESS * unit:
                        best = len(losses) - 1
            if done == n_rounds or (validates and done >= best + patience):
                return Stack.joined(blocks), np.array(losses), unit
            size = min(at_once, n_rounds - done)
            blocks.append(self._next_rounds(progress, done, size, validates))
            progress = _persist(
                self.tasks(partial(_advance, blocks[-1], size, validates), progress)
            )
            done += size

    def _next_rounds(self, progress: Sequence[Any], done: int, size: int, validates: bool) -> Stack:
        grow = partial(_grow, (self.seed, int(validates), done), size, validates)
        tasks = self.tasks(grow, progress, range(len(self.shards)))
        grown = self.partitions.compute(tasks, f"Boosting rounds {done + 1} to {done + size}")
        stacks, penalties = zip(*grown, strict=True)
        block, _ = interleave([(each, np.arange(size) + 1) for each in stacks])
        block = _times(block, 1 / len(stacks))
        if not takes_newton_steps(self.config):
            return block
        tasks = self.tasks(partial(_leaf_sums, block, size, validates), progress)
        sums = self.partitions.compute(tasks, "Setting their leaves")
        return with_pooled_values(block, sums, float(np.mean(penalties)), self.config)


@np.errstate(under="ignore")
def boost_together(
    partitions: Partitions,
    pieces: list[Any],
    config: BoostingConfig,
    seed: int,
    validation: HeldOut | None,
) -> Boosted:
    """`pieces` are tasks that each give a list of one training set, or of none."""
    make = task_maker(partial(_shard, config, seed, validation), "bin")
    team = _Shards(partitions, _persist(list(map(make, pieces))), config, seed)
    found = partitions.compute(team.tasks(_describe), "Fitting the start")
    team = replace(team, shards=[x for x, each in zip(team.shards, found, strict=True) if each])
    starts, holds_out = zip(*filter(None, found), strict=True)
    cards = {card: share / len(starts) for each in starts for card, share in each.cards.items()}
    start = Start(cards, np.mean([each.base for each in starts], axis=0))
    stacks, losses, n_rounds, share = [], np.empty(0), config.n_estimators, 1.0
    if any(holds_out):
        stack, losses, unit = team.run(start, n_rounds, validates=True)
        own = constants.VALIDATED_SHARE if validation is None else 1.0
        if validation is None:
            n_rounds = min(round(likely_rounds(losses, unit) * constants.MORE_ROUNDS), n_rounds)
        elif config.early_stopping:
            n_rounds = int(losses.argmin())
        n_rounds, share = max(n_rounds, 1), 1 - own
        stacks.append(_times(stack.take(np.arange(len(stack.root))[: n_rounds * len(starts)]), own))
    if share:
        stacks.append(_times(team.run(start, n_rounds, validates=False)[0], share))
    stack, stages = interleave(
        [(x, np.arange(0, len(x.root), len(starts)) + len(starts)) for x in stacks]
    )
    members = tuple(scaled(card, share) for card, share in cards.items())
    model = Ensemble(members, config.loss.link, start.base, stack=stack)
    if config.is_random or config.early_stopping:  # a mean of logarithms falls short
        shifts = partitions.compute(team.tasks(partial(_shift, model)), "Balancing")
        model = replace(model, base=start.base + np.mean(shifts, axis=0))
    return Boosted(model, stages, losses)


def _persist(tasks: list[Any]) -> Sequence[Any]:
    return require("dask", "dask").persist(*tasks)  # type: ignore[no-any-return]


def _times(stack: Stack, share: float) -> Stack:
    return replace(stack, constant=stack.constant * share, gain=stack.gain * share)


def _shard(
    config: BoostingConfig, seed: int, validation: HeldOut | None, piece: list[TrainingSet]
) -> _Shard | None:
    if not piece:
        return None
    (whole,), pool, held = piece, ThreadPool(), validation
    rest = whole
    if config.early_stopping and validation is None:
        rest, held = next(hold_out(whole, config.validation_fraction, seed), (whole, None))
    if held is not None and not isinstance(held.rows, Encoded):
        held = held._replace(rows=whole.table.raw.take(held.rows))
    if held is not None and not config.loss.is_smooth:
        held = without_far_targets(held)
    start = Start.of(fit_scorecard(rest, config, seed, pool), rest, config.loss)
    return _Shard(whole, rest, held, make_bins(whole, config, pool), start)


def _describe(config: BoostingConfig, shard: _Shard | None) -> tuple[Start, bool] | None:
    return None if shard is None else (shard.start, shard.held_out is not None)


def _judged(
    config: BoostingConfig, held: HeldOut, scores: Floats, each: Iterable[Floats]
) -> _Progress:
    """`each` yields the held-out scores after each round."""
    losses = []
    for last in each:
        losses.append(held.loss(config.loss, last))
    weight = float(held.labelled.weights.weight.sum())
    return _Progress(scores, last, np.array(losses), weight, nat([held], [last], config.loss))


def _begin(start: Start, config: BoostingConfig, shard: _Shard) -> _Progress:
    scores = start.scores(shard.whole.table.raw)
    if (held := shard.held_out) is None:
        return _Progress(scores, scores[:0], np.empty(0), 0, 0)
    assert isinstance(held.rows, Encoded)
    return _judged(config, held, scores, [start.scores(held.rows)])


def _advance(
    block: Stack,
    n_rounds: int,
    validates: bool,
    config: BoostingConfig,
    shard: _Shard,
    before: _Progress,
) -> _Progress:
    model = Ensemble((), stack=block)
    scores = before.scores + _scores(model, shard.whole.table.raw)
    if (held := shard.held_out) is None or not validates:
        return replace(before, scores=scores)
    assert isinstance(held.rows, Encoded)
    stages = (len(block.root) // n_rounds * np.arange(1, n_rounds + 1)).tolist()
    rows = np.arange(held.rows.n_rows, dtype=np.int32)
    added = model.staged_scores(held.rows, rows, stages, Monitor())
    return _judged(config, held, scores, (before.held_scores + each for each in added))


def _scores(model: Ensemble, table: Encoded) -> Floats:
    return model.scores(table, np.arange(table.n_rows, dtype=np.int32), Monitor())


def _report(
    config: BoostingConfig, shard: _Shard, progress: _Progress
) -> tuple[Floats, float, float] | None:
    return None if shard.held_out is None else (progress.losses, progress.weight, progress.nat)


def _grow(
    seed: tuple[int, ...],
    n_rounds: int,
    validates: bool,
    config: BoostingConfig,
    shard: _Shard,
    progress: _Progress,
    number: int,
) -> tuple[Stack, float]:
    """Also returns the L2 penalty, in the unit of the Hessians."""
    with start_team(shard.columns, config, ThreadPool()) as shared:
        rows = shard.rest if validates else shard.whole
        run = Run(shared, rows, progress.scores.copy(), (*seed, number))
        for _ in range(n_rounds):
            run.add_tree()
    return stack_trees(run.trees, config), run.l2


def _leaf_sums(
    block: Stack,
    n_rounds: int,
    validates: bool,
    config: BoostingConfig,
    shard: _Shard,
    progress: _Progress,
) -> LeafSums:
    rows = shard.rest if validates else shard.whole
    return add_up_leaves(block, n_rounds, rows, progress.scores, config.loss)


def _shift(model: Ensemble, config: BoostingConfig, shard: _Shard) -> Floats:
    return balancing_shift(_scores(model, shard.whole.table.raw), shard.whole, config.loss)
