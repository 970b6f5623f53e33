"""The steps of a booster's fit: bin, start, find the number of rounds, and fit on all the rows."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

import otree._constants as constants
from otree._fitting.boosting.binning import make_bins
from otree._fitting.boosting.boosted import Boosted, interleave
from otree._fitting.boosting.config import BoostingConfig
from otree._fitting.boosting.rounds import Run, Shared, stack_trees, start_team
from otree._fitting.boosting.start import Start, balancing_shift, fit_scorecard, scaled
from otree._fitting.boosting.stopping import (
    HeldOut,
    hold_out,
    likely_rounds,
    nat,
    without_far_targets,
)
from otree._fitting.levels.naming import name_levels
from otree._fitting.levels.pooling import Pooling, needs_pooling, pool_levels
from otree._fitting.training_set import TrainingSet
from otree._input.limits import check_size
from otree._model.ensemble import Ensemble
from otree._model.schema import Encoded
from otree._model.tree import FlatTree
from otree._parallel.threads import ThreadPool
from otree._typing import Floats

_MAX_SCORES = 2**29  # 4 GiB
_ROUNDS_FOR_A_NAT = 10  # its size follows the loss, which changes slowly


class _Trial(NamedTuple):
    """A run to make, and the rows that judge it."""

    training: TrainingSet
    start: Start
    held_out: HeldOut


class _Averaged(NamedTuple):
    """One of the boosters whose scores are averaged: the first few rounds of a run."""

    start: Start
    run: Run
    n_rounds: int
    share: float


@np.errstate(under="ignore")
def fit_booster(
    training: TrainingSet,
    config: BoostingConfig,
    seed: int,
    pool: ThreadPool,
    validation: HeldOut | None = None,
) -> Boosted:
    """`validation` has the user's own table to stop by."""
    if needs_pooling(config.scorecard):
        training, pooling, _ = pool_levels(training)
        config, validation = in_groups(config, validation, pooling)
        found = fit_booster(training, config, seed, pool, validation)
        return found._replace(ensemble=name_levels(found.ensemble, pooling, None))
    what, advice = "scores (rows times classes)", "Fit on fewer rows or classes, or fit a forest."
    check_size(what, len(training.y) * config.loss.n_scores, _MAX_SCORES, advice)
    columns = make_bins(training, config, pool)
    splits = [] if validation is None else [(training, validation)]
    if config.early_stopping and validation is None:
        splits = list(hold_out(training, config.validation_fraction, seed))
    trials = [_Trial(rest, _start(rest, config, seed, pool), held) for rest, held in splits]
    if trials:
        start = _mean_start(trials, training, config)
    else:
        start = _start(training, config, seed, pool)
    # With a single row, nothing can be held out, and nothing is to be learnt.
    n_rounds, parts, losses = 1 if config.early_stopping else config.n_estimators, [], np.empty(0)
    with start_team(columns, config, pool) as shared:
        if trials:
            run, losses, likely = _validate(trials, shared, seed)
            if validation is not None:
                n_rounds = max(int(losses.argmin()), 1) if config.early_stopping else n_rounds
                return _average([_Averaged(start, run, n_rounds, 1)], training, config, losses)
            n_rounds = min(max(round(likely * constants.MORE_ROUNDS), 1), config.n_estimators)
            parts.append(_Averaged(trials[0].start, run, n_rounds, constants.VALIDATED_SHARE))
        del splits, trials  # their weights take memory
        run = Run(shared, training, start.scores(training.table.raw), (seed, 0))
        with _progress(config, "Boosting on all rows", n_rounds) as report:
            for _ in range(n_rounds):
                run.add_tree()
                report(None)
        run.finish()
        parts.append(_Averaged(start, run, n_rounds, 1 - sum(each.share for each in parts)))
        return _average(parts, training, config, losses)


def in_groups(
    config: BoostingConfig, validation: HeldOut | None, pooling: Pooling
) -> tuple[BoostingConfig, HeldOut | None]:
    """For a training set whose levels are pooled."""
    if validation is not None and isinstance(validation.rows, Encoded):
        validation = validation._replace(rows=pooling.new_table(validation.rows))
    return replace(config, scorecard=pooling.config(config.scorecard)), validation


def _start(training: TrainingSet, config: BoostingConfig, seed: int, pool: ThreadPool) -> Start:
    return Start.of(fit_scorecard(training, config, seed, pool), training, config.loss)


def _mean_start(trials: list[_Trial], training: TrainingSet, config: BoostingConfig) -> Start:
    """The trials' scorecards serve again. The trees make up for the rows that they did not see."""
    cards = {x: share / len(trials) for each in trials for x, share in each.start.cards.items()}
    return Start.of(cards, training, config.loss)


def _validate(trials: list[_Trial], shared: Shared, seed: int) -> tuple[Run, Floats, float]:
    """Boost all the trials in step, until their held-out loss stops falling.

    Returns the first run, the mean loss from the start on, and the rounds that it suggests.
    """
    config, held_out = shared.config, [each.held_out for each in trials]
    held_out = held_out if config.loss.is_smooth else list(map(without_far_targets, held_out))
    runs = [
        Run(shared, each.training, each.start.scores(each.training.table.raw), (seed, number))
        for number, each in enumerate(trials, 1)
    ]
    scores = [
        x.start.scores(rows) if isinstance(rows := x.held_out.rows, Encoded) else run.scores[rows]
        for x, run in zip(trials, runs, strict=True)
    ]
    weight = sum(each.labelled.weights.weight.sum() for each in held_out)

    def mean_loss() -> float:
        return float(
            sum(x.loss(config.loss, y) for x, y in zip(held_out, scores, strict=True)) / weight
        )

    losses, best = [mean_loss()], 0
    patience = config.patience if config.early_stopping else math.inf
    with _progress(config, "Boosting", config.n_estimators) as report:
        while len(losses) <= min(config.n_estimators, best + patience):
            for run, each, own in zip(runs, held_out, scores, strict=True):
                run.add_tree()
                own += run.last_values(each.rows)
            losses.append(mean_loss())
            if len(losses) % _ROUNDS_FOR_A_NAT == 2:
                unit = nat(held_out, scores, config.loss) / weight
            if losses[-1] < losses[best] - constants.LEAST_PROGRESS * unit:
                best = len(losses) - 1
            report(losses[-1])
    curve = np.array(losses)
    runs[0].finish()
    return runs[0], curve, likely_rounds(curve, unit)


def _average(
    parts: list[_Averaged], training: TrainingSet, config: BoostingConfig, losses: Floats
) -> Boosted:
    cards: defaultdict[FlatTree, float] = defaultdict(float)
    for part in parts:
        for card, share in part.start.cards.items():
            cards[card] += share * part.share
    stacks = [stack_trees(x.run.trees[: x.n_rounds], config, x.share) for x in parts]
    stack, stages = interleave([(each, np.arange(len(each.root)) + 1) for each in stacks])
    base = np.sum([part.share * part.start.base for part in parts], axis=0)
    if config.is_random or config.early_stopping:  # a mean of logarithms falls short
        each = (x.share * x.run.scores_after(x.n_rounds, training.table.raw) for x in parts)
        base += balancing_shift(reduce(np.add, each), training, config.loss)
    members = tuple(scaled(card, share) for card, share in cards.items())
    return Boosted(Ensemble(members, config.loss.link, base, stack=stack), stages, losses)


@contextmanager
def _progress(
    config: BoostingConfig, title: str, n_rounds: int
) -> Iterator[Callable[[float | None], None]]:
    """Gives a function to call after each round, with the validation loss if there is one."""
    if not config.verbose:
        yield lambda loss: None
        return
    with tqdm(total=n_rounds, desc=title, unit="round") as bar:

        def report(loss: float | None) -> None:
            if loss is not None:
                bar.set_postfix_str(f"validation loss {loss:.5g}", refresh=False)
            bar.update()

        yield report
