"""Fitting copies of the base learner on parts of one table."""

import copy
import inspect
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from otree._fitting.boosting.config import configure_booster
from otree._fitting.config import configure, table_size
from otree._fitting.training_set import TrainingSet, table_options
from otree._input.frames import refuse_dask
from otree._input.limits import MAX_CLASSES, check_size
from otree._input.reading import read_table
from otree._input.training import prepare
from otree._input.weights import WEIGHT_TYPES, read_weights
from otree._model.schema import Encoded, Schema
from otree._parameters import check_choice
from otree._typing import Floats, Ints, Mask
from otree.boosting import ObliqueBoostingClassifier
from otree.forest import ObliqueForestClassifier
from otree.tree import ObliqueTreeClassifier

NATIVE_TYPES = (ObliqueTreeClassifier, ObliqueForestClassifier, ObliqueBoostingClassifier)


def is_native(estimator: Any) -> bool:
    """Whether it can work on an encoded table. A subclass may have its own `fit`, so it cannot."""
    return type(estimator) in NATIVE_TYPES


def as_rows(X: Any) -> tuple[Any, int]:
    """X in a form whose rows can be picked, and their number. The base learner checks the rest."""
    refuse_dask(X, "X")
    if sp.issparse(X):
        return (X if X.format in ("csr", "csc") else X.tocsr()), X.shape[0]
    if not hasattr(X, "shape") and not isinstance(X, list | tuple):
        X = np.asarray(X)
    shape = X.shape if hasattr(X, "shape") else (len(X),)
    if not shape or not shape[0]:
        raise ValueError(f"X must have at least one row, but its shape is {shape}.")
    return X, shape[0]


def take_rows(X: Any, rows: Ints) -> Any:
    if isinstance(X, Encoded):
        return Encoded(X.numeric[rows], None if X.codes is None else X.codes[rows], X.level_start)
    return X.take(rows) if hasattr(X, "column_names") else _safe_indexing(X, rows)


class NativeLearner:
    """One of our own models. The table is encoded once, and a subproblem only masks its rows."""

    prefer: str | None = "threads"

    def __init__(self, estimator: Any, X: Any, sample_weight: Any) -> None:
        check_choice("weight_type", estimator.weight_type, WEIGHT_TYPES)
        raw = read_table(X)
        weights = read_weights(sample_weight, raw.shape[0], estimator.weight_type)
        self.template = clone(estimator)
        self.is_used = weights.weight > 0
        self.weights = weights.take(self.is_used)
        self.weight = self.weights.weight
        self.table = prepare(raw, table_options(estimator), weights.weight)
        # A bad parameter is reported even if no subproblem needs a fit.
        is_booster = isinstance(estimator, ObliqueBoostingClassifier)
        size = table_size(TrainingSet(None, 2, self.weights, self.table))
        (configure_booster if is_booster else configure)(estimator, size)

    def fit(self, y: Ints, n_classes: int, is_kept: Mask, seed: int) -> Any:
        check_size("classes in a subproblem", n_classes, MAX_CLASSES, "Try RandomLabelsets.")
        member = copy.copy(self.template)
        if member.random_state is None:
            member.random_state = seed
        else:
            member.random_state = copy.deepcopy(member.random_state)
        training = TrainingSet(y, n_classes, self.weights, self.table)
        training = training.weighed(member.weight_type).only(is_kept)
        return member._fit_prepared(training, np.arange(n_classes))


def share_schema(member: Any, schema: Schema, names: Any) -> None:
    """Point a member at the wrapper's schema and names, so that members hold no copies."""
    for estimator in (member, *getattr(member, "estimators_", ())):
        estimator._schema = schema
        if names is not None:
            estimator.feature_names_in_ = names


class ForeignLearner:
    """Any other classifier. It gets the rows of its subproblem as the user gave them."""

    prefer: str | None = None

    def __init__(
        self, estimator: Any, X: Any, sample_weight: Any, metadata: dict[str, Any]
    ) -> None:
        self.template, self.metadata = clone(estimator), metadata
        X, n_rows = as_rows(X)
        weight = read_weights(sample_weight, n_rows, "relative").weight
        self.is_used = weight > 0
        if sample_weight is not None:
            weight = np.asarray(sample_weight, np.float64) * np.ones(n_rows)
        self.weight: Floats = weight[self.is_used]
        self.weight_name = None if sample_weight is None else _weight_name(estimator)
        self.X = X
        parameters = self.template.get_params()
        self.unseeded = [
            name
            for name in sorted(parameters)
            if name.rpartition("__")[2] == "random_state" and parameters[name] is None
        ]

    def fit(self, y: Ints, n_classes: int, is_kept: Mask, seed: int) -> Any:
        seeds = np.random.SeedSequence(seed).generate_state(len(self.unseeded)) >> 1
        member = clone(self.template)
        member.set_params(**dict(zip(self.unseeded, seeds.tolist(), strict=True)))
        X, rows = self.X, np.flatnonzero(self.is_used)[is_kept]
        if len(rows) < len(self.is_used):
            if hasattr(member, "__sklearn_tags__") and get_tags(member).input_tags.pairwise:
                raise ValueError(
                    "A base learner with a precomputed kernel or metric needs every row, but this "
                    "fit leaves rows out. Let it compute the kernel from features."
                )
            X = take_rows(X, rows)
        weights = {self.weight_name: self.weight[is_kept]} if self.weight_name else {}
        metadata = {
            name: take_rows(value, rows) if _length(value) == len(self.is_used) else value
            for name, value in self.metadata.items()
        }
        member.fit(X, y[is_kept], **weights, **metadata)
        return member


def _length(value: Any) -> int | None:
    """Return the number of rows of an array, a frame or a list, and None for anything else."""
    return len(value) if isinstance(value, list) else next(iter(getattr(value, "shape", ())), None)


def _weight_name(estimator: Any) -> str:
    """The keyword under which `fit` takes sample weights."""
    if isinstance(estimator, Pipeline) and not get_config()["enable_metadata_routing"]:
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_name(last)}"
    parameters = inspect.signature(estimator.fit).parameters.values()
    if any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters):
        return "sample_weight"
    raise ValueError(
        f"{type(estimator).__name__} does not take sample_weight. Leave the weights out, or choose "
        "another estimator."
    )


Learner = NativeLearner | ForeignLearner
