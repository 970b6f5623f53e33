"""Make the folds of a data set, and measure one estimator on one of them."""

import math
import time
import warnings
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.metrics import check_scoring, get_scorer, roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags  # The first is public, despite its name.
from sklearn.utils.multiclass import type_of_target

from otree._input.targets import read_classes

Split = tuple[NDArray[np.intp], NDArray[np.intp]]


@dataclass(frozen=True)
class Fold:
    """What one estimator did on one fold.

    Attributes
    ----------
    estimator, dataset : str
        Their names.
    fold : int
        The number of the fold, from 0.
    scores : dict
        The value of each metric.
    size : float
        The number of leaves, or NaN if the model has none.
    fit_time, predict_time : float
        In seconds.
    error : str or None
        Why the fold failed. All its figures are then NaN.
    """

    estimator: str
    dataset: str
    fold: int
    scores: dict[str, float]
    size: float = math.nan
    fit_time: float = math.nan
    predict_time: float = math.nan
    error: str | None = None


def as_usual_labels(y: Any) -> Any:
    """Labels that scikit-learn's splitters and metrics take: numbers or text, and not objects."""
    if np.ndim(y) != 1 or np.asarray(y).dtype.kind not in "OSmM":
        return y
    classes, labels = read_classes(y, len(y))
    if isinstance(classes[0], str):
        return y
    return classes[labels] if classes.dtype.kind in "biuf" else labels


def make_splits(X: Any, y: Any, cv: Any, stratify: bool, random_state: Any) -> list[Split]:
    """Return the training and test rows of each fold."""
    if isinstance(cv, Integral):
        with warnings.catch_warnings():
            # A class with fewer rows than there are folds is common, and harms no comparison.
            warnings.filterwarnings("ignore", "The least populated class|The number of unique")
            stratify = stratify and type_of_target(y) in ("binary", "multiclass")
            splitter = StratifiedKFold if stratify else KFold
            return list(splitter(cv, shuffle=True, random_state=random_state).split(X, y))
    splits = cv.split(X, y) if hasattr(cv, "split") else cv
    return [(np.asarray(train), np.asarray(test)) for train, test in splits]


def measure_fold(data: tuple[Any, Any], job: tuple[Any, Split, dict[str, Any]]) -> dict[str, Any]:
    """Fit and score a copy of an estimator on one split, and return the fields of its `Fold`.

    The data come whole, so that a parallel backend can share them among the folds.
    """
    (X, y), (estimator, split, scoring) = data, job
    try:
        (X_train, y_train), (X_test, y_test) = (
            (_safe_indexing(X, rows), _safe_indexing(y, rows)) for rows in split
        )
        model = clone(estimator)
        start = time.perf_counter()
        model.fit(X_train, y_train)
        fitted = time.perf_counter()
        model.predict(X_test)
        predicted = time.perf_counter()
        scores = _score(model, X_test, y_test, scoring, y)
        return {
            "scores": {name: float(scores[name]) for name in scoring},
            "size": count_leaves(model),
            "fit_time": fitted - start,
            "predict_time": predicted - fitted,
        }
    except Exception as error:
        return failure(f"{type(error).__name__}: {error}", scoring)


class _NumberedLabels:
    """A multilabel model as scikit-learn's scorers must see it, if it has one or two labels.

    They take so few `classes_` for a binary task, unless these are numbers stored as objects.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self.classes_ = np.arange(len(model.classes_)).astype(object)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._model)


def _score(model: Any, X: Any, y: Any, scoring: dict[str, Any], all_y: Any) -> dict[str, Any]:
    scorers = {name: check_scoring(model, scorer) for name, scorer in scoring.items()}
    classes = getattr(model, "classes_", None)
    shape = classes.shape if isinstance(classes, np.ndarray) else None
    if shape and np.ndim(y) == 1 and not np.array_equal(model.classes_, np.unique(y)):
        for name, scorer in scoring.items():
            if metric := _WITH_ABSENT_CLASSES.get(repr(scorer)):
                scorers[name] = partial(_score_all_classes, metric, np.unique(all_y))
    if shape not in ((1,), (2,)) or np.shape(y)[1:] != shape:
        return dict(check_scoring(model, scorers)(model, X, y))
    # The user's own functions get the model itself.
    view, standard = _NumberedLabels(model), type(get_scorer("accuracy"))
    return {
        name: scorer(view if isinstance(scorer, standard) else model, X, y)
        for name, scorer in scorers.items()
    }


def _score_all_classes(metric: Any, labels: Any, model: Any, X: Any, y: Any) -> float:
    """Score on all classes of the data set, with probability 0 for those the model never saw."""
    probabilities = np.zeros((len(y), len(labels)))
    probabilities[:, labels.searchsorted(model.classes_)] = model.predict_proba(X)
    return float(metric(np.asarray(y)[:, None] == labels, probabilities))


def _brier(truth: Any, probabilities: Any) -> Any:
    """Return the Brier score, halved for two classes as in scikit-learn."""
    return ((probabilities - truth) ** 2).sum(axis=1).mean() / (1 + (truth.shape[1] == 2))


def _auc(average: str, truth: Any, probabilities: Any) -> Any:
    is_present = truth.any(axis=0)
    return roc_auc_score(truth[:, is_present], probabilities[:, is_present], average=average)


_WITH_ABSENT_CLASSES = {
    repr(get_scorer(name)): metric
    for name, metric in {
        "neg_log_loss": lambda truth, p: np.log(p[truth].clip(np.finfo(float).eps)).mean(),
        "neg_brier_score": lambda truth, p: -_brier(truth, p),
        "roc_auc_ovr": partial(_auc, "macro"),
        "roc_auc_ovr_weighted": partial(_auc, "weighted"),
    }.items()
}


def failure(error: str, scoring: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a `Fold` that failed."""
    return {"scores": dict.fromkeys(scoring, math.nan), "error": error}


def count_leaves(model: Any) -> float:
    """Return `get_n_leaves()`, looking inside pipelines, searches and ensembles."""
    if isinstance(model, Pipeline):
        return count_leaves(model[-1])
    if hasattr(model, "get_n_leaves"):
        return float(model.get_n_leaves())
    if hasattr(model, "best_estimator_"):
        return count_leaves(model.best_estimator_)
    if hasattr(model, "estimators_"):
        members = model.estimators_
        members = members.ravel() if isinstance(members, np.ndarray) else members
        # A subproblem with nothing to learn has no member, and so no leaves.
        return float(sum(count_leaves(member) for member in members if member is not None))
    if hasattr(model, "estimator_"):
        return count_leaves(model.estimator_)
    return math.nan
