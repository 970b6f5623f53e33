"""A booster on a Dask table: it is fitted on a few pieces, which share no row."""

from dataclasses import replace
from functools import partial
from typing import Any

import otree._constants as constants
from otree._fitting.boosting.boosted import Boosted
from otree._fitting.boosting.config import BoostingConfig, configure_booster
from otree._fitting.boosting.fit import fit_booster, in_groups
from otree._fitting.boosting.stopping import HeldOut
from otree._fitting.boosting.validation import Given, read_validation
from otree._fitting.config import TableSize
from otree._fitting.levels.naming import name_levels
from otree._fitting.partitioned.levels import pool_if_needed
from otree._fitting.partitioned.pieces import Order, Piece, piece_tasks
from otree._fitting.partitioned.rounds import boost_together
from otree._fitting.partitioned.source import Source
from otree._fitting.training_set import TrainingSet
from otree._input.partitions import task_maker
from otree._input.survey import Survey
from otree._input.weights import factors_by_class
from otree._model.skeleton import Skeleton
from otree._parallel.threads import ThreadPool
from otree._typing import Floats


def fit_partitioned_booster(source: Source, booster: Any, given: Given) -> Boosted:
    """All the rows decide the groups of levels and the weights of classes."""
    found, n_rows = source.survey, source.survey.totals.n_rows
    n_used = min(n_rows, source.piece_rows)  # a share of the rows is one of a sample's
    size = TableSize(found.schema, source.loss.has_classes, len(found.classes), 1, n_used, n_used)
    config, factors = replace(configure_booster(booster, size), verbose=False), None
    root = Skeleton.leaf()
    if (class_weight := getattr(booster, "class_weight", None)) is not None:
        totals = source.totals(root)
        factors = factors_by_class(class_weight, found.classes, totals.weight)
    validation = read_validation(given, found.schema, found.classes, factors, config.loss, booster)
    source, pooling = pool_if_needed(source)
    if pooling is not None:
        config, validation = in_groups(config, validation, pooling)
    n_pieces = min(-(-n_rows // source.piece_rows), constants.MOST_PIECES)
    n_drawn = n_pieces * source.piece_rows
    orders = [Order(0, source.seed, n_drawn, hand, n_pieces) for hand in range(n_pieces)]
    prepare = partial(_training_set, source.survey, factors)
    pieces = piece_tasks(source, root, source.totals(root), orders, prepare)
    if n_pieces > 1:
        boosted = boost_together(source.partitions, pieces, config, source.seed, validation)
    else:
        make = task_maker(partial(_fit_on_whole, config, source.seed, validation), "boost")
        (boosted,) = source.partitions.compute([make(*pieces)], "Boosting")
    if pooling is None:
        return boosted
    return boosted._replace(ensemble=name_levels(boosted.ensemble, pooling, None))


def _training_set(found: Survey, factors: Floats | None, piece: Piece) -> TrainingSet:
    sample = piece.as_table(found)
    if factors is None:
        return sample
    return replace(sample, weights=sample.weights.times(factors[sample.y]))


def _fit_on_whole(
    config: BoostingConfig, seed: int, validation: HeldOut | None, whole: list[TrainingSet]
) -> Boosted:
    return fit_booster(whole[0], config, seed, ThreadPool(), validation)
