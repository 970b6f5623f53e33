"""What the two boosters share."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from otree._estimators.base import Predictor
from otree._fitting.boosting.boosted import Boosted
from otree._fitting.boosting.config import BoostingConfig, configure_booster
from otree._fitting.boosting.fit import fit_booster
from otree._fitting.boosting.validation import NOT_GIVEN, Given, read_validation
from otree._fitting.config import FitConfig, TableSize, default_tree, table_size
from otree._fitting.guards import guard_targets
from otree._fitting.overruling import warn_of_overruling
from otree._fitting.partitioned.boosters import fit_partitioned_booster
from otree._fitting.partitioned.overruling import warn_of_overruling_in_sample
from otree._fitting.partitioned.source import open_source
from otree._fitting.training_set import TrainingSet, read_training_set
from otree._input.frames import is_dask, refuse_dask
from otree._input.weights import factors_by_class
from otree._io.layout import SCORE_CELLS
from otree._kernels.common import Monitor
from otree._loss.losses import find_loss
from otree._model.ensemble import Ensemble
from otree._model.fitted import FittedModel
from otree._model.schema import Schema
from otree._parallel.threads import ThreadPool, count_threads
from otree._parameters import draw_seed
from otree._typing import Array, Floats, Ints


def _check(booster: Any, size: TableSize) -> FitConfig:
    return configure_booster(booster, size).scorecard


class BaseBooster(Predictor, BaseEstimator):
    _ensemble: Ensemble
    _stages: Ints

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Boost on a table X and its target y. Rows of zero weight are dropped.

        `X_val` and `y_val` are rows to validate on, such as those of a later period, in place of a
        part of X. No tree is fitted on them.
        """
        has_classes, given = is_classifier(self), Given(X_val, y_val, sample_weight_val)
        if is_dask(X):
            source = open_source(X, y, sample_weight, self, has_classes=has_classes, check=_check)
            found = fit_partitioned_booster(source, self, given)
            self._set_fitted(found, source.survey.schema, source.survey.classes)
            warn_of_overruling_in_sample(self, source, found.ensemble.predict)
            self._keep_scores(source.over_rows(self), source.survey.totals.n_rows)
            return self
        training, classes, is_used = read_training_set(
            X, y, sample_weight, self, has_classes=has_classes
        )
        settings = self._configure(training).loss.settings
        training = guard_targets(training, default_tree(**settings), is_used)
        self._fit_prepared(training, classes, given)
        weighted = training.with_class_weight(getattr(self, "class_weight", None), classes)
        self._keep_scores(weighted.over_rows, len(training.y))
        return self

    def _configure(self, training: TrainingSet) -> BoostingConfig:
        return configure_booster(self, table_size(training))

    def _fit_prepared(
        self, training: TrainingSet, classes: Array, given: Given = NOT_GIVEN
    ) -> Self:
        """Fit on a table that has been read already, as a multilabel wrapper does for all."""
        factors, schema = None, training.table.schema
        if (class_weight := getattr(self, "class_weight", None)) is not None:
            totals = np.bincount(training.y, training.weights.weight, len(classes)).astype(float)
            factors = factors_by_class(class_weight, classes, totals)
            training = replace(training, weights=training.weights.times(factors[training.y]))
        config, seed = self._configure(training), draw_seed(self.random_state)
        validation = read_validation(given, schema, classes, factors, config.loss, self)
        with ThreadPool(count_threads(self.n_jobs)) as pool:
            found = fit_booster(training, config, seed, pool, validation)
        warn_of_overruling(self, training, classes, found.ensemble.predict)
        return self._set_fitted(found, schema, classes)

    def _set_fitted(self, found: Boosted, schema: Schema, classes: Array) -> Self:
        self._ensemble, self._stages = found.ensemble, found.stages
        self._loss_settings = find_loss(vars(self), has_classes=is_classifier(self)).settings
        self.__dict__.pop(SCORE_CELLS, None)
        self.validation_score_ = -found.validation_loss
        if len(classes):
            self.classes_, self.n_classes_ = classes, len(classes)
        self._set_schema(schema)
        return self

    def _fitted_model(self) -> FittedModel:
        self._check_fitted()
        classes = getattr(self, "classes_", None)
        parts = type(self).__name__, self._schema, (self._ensemble,), classes, False, self.n_jobs
        return FittedModel(*parts, self._loss_settings)

    def _staged(self, X: Any) -> Iterator[Floats]:
        """The predictions after each round. X is checked at once, before the first is asked for."""
        refuse_dask(X, "X")
        table, (ensemble,) = self._encode(X), self._as_model().with_offset_inside().ensembles
        rows = np.arange(table.n_rows, dtype=np.int32)
        stages = ensemble.staged_scores(table, rows, self._stages.tolist(), Monitor())
        return map(ensemble.link.inverse, stages)

    @property
    def n_outputs_(self) -> int:
        """A booster has one output."""
        self._check_fitted()
        return 1

    @property
    def n_estimators_(self) -> int:
        """The number of rounds in the model."""
        self._check_fitted()
        return len(self._stages)

    @property
    def feature_importances_(self) -> Floats:
        """Each input column's share of the fall in training loss, beyond what chance would give."""
        self._check_fitted()
        return self._ensemble.importances(self._schema.column_of, self._schema.n_columns)
