"""A booster on a Dask table: the mean of a few, each fitted on a bounded sample of its own."""

from dataclasses import replace
from functools import partial
from typing import Any

import otree._constants as constants
from otree._fitting.boosting.boosted import Boosted, mean_of
from otree._fitting.boosting.config import BoostingConfig, configure_booster
from otree._fitting.boosting.fit import fit_booster, in_groups
from otree._fitting.boosting.stopping import HeldOut
from otree._fitting.boosting.validation import Given, read_validation
from otree._fitting.config import TableSize
from otree._fitting.levels.naming import name_levels
from otree._fitting.levels.pooling import needs_pooling
from otree._fitting.partitioned.forests import fit_partitioned_members
from otree._fitting.partitioned.levels import pool_levels
from otree._fitting.partitioned.source import Source
from otree._fitting.training_set import TrainingSet
from otree._input.weights import factors_by_class
from otree._model.skeleton import Skeleton
from otree._parallel.threads import ThreadPool
from otree._typing import Floats


def fit_partitioned_booster(source: Source, booster: Any, given: Given) -> Boosted:
    """All the rows decide the groups of levels and the weights of classes."""
    found, n_rows = source.survey, source.survey.totals.n_rows
    n_used = min(n_rows, source.piece_rows)  # a share of the rows is one of a sample's
    size = TableSize(found.schema, source.loss.has_classes, len(found.classes), 1, n_used, n_used)
    config, factors, pooling = replace(configure_booster(booster, size), verbose=False), None, None
    if (class_weight := getattr(booster, "class_weight", None)) is not None:
        totals = source.totals(Skeleton.leaf())
        factors = factors_by_class(class_weight, found.classes, totals.weight)
    validation = read_validation(given, found.schema, found.classes, factors, config.loss, booster)
    if needs_pooling(config.scorecard):
        source, pooling = pool_levels(source)
        config, validation = in_groups(config, validation, pooling)
    n_samples = min(-(-n_rows // source.piece_rows), constants.MOST_BOOSTED_SAMPLES)
    seeds = [(source.seed + number) % 2**32 for number in range(n_samples)]
    fit = partial(_fit_on_sample, config, factors, validation)
    mean = mean_of(fit_partitioned_members(source, fit, seeds, keep_rows_apart=False))
    if pooling is None:
        return mean
    return mean._replace(ensemble=name_levels(mean.ensemble, pooling, None))


def _fit_on_sample(
    config: BoostingConfig,
    factors: Floats | None,
    validation: HeldOut | None,
    sample: TrainingSet,
    seed: int,
) -> Boosted:
    if factors is not None:
        sample = replace(sample, weights=sample.weights.times(factors[sample.y]))
    return fit_booster(sample, config, seed, ThreadPool(), validation)
