"""Cross-validate many estimators on many data sets."""

import os
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import get_scorer
from sklearn.utils import indexable
from tqdm import tqdm

from otree._input.frames import refuse_dask
from otree._input.labels import read_label_sets
from otree._parallel.tasks import run_tasks
from otree._parallel.threads import check_n_jobs
from otree.stats._cache import data_fingerprint, fingerprint, open_cache
from otree.stats._folds import Fold, Split, as_usual_labels, failure, make_splits, measure_fold
from otree.stats._tables import TextTable, as_text

Means = dict[str, dict[str, float]]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The measurements made by `evaluate`.

    Each table is a dict of columns, ``table[estimator][dataset]``, that `compare` and
    `pandas.DataFrame` both accept. A cell is a mean over the folds, and NaN if any fold failed.

    Attributes
    ----------
    folds : tuple of frozen dataclasses
        One for each estimator, data set and fold, with `estimator`, `dataset`, `fold`,
        `scores` (by metric), `size`, `fit_time`, `predict_time` and `error`.
    """

    folds: tuple[Fold, ...]

    @property
    def scores(self) -> Means:
        """The table of scores, by the first metric if there are several."""
        return self._means(lambda fold: next(iter(fold.scores.values())))

    @property
    def metrics(self) -> dict[str, Means]:
        """A table of scores for each metric, by name."""

        def table(name: str) -> Means:
            return self._means(lambda fold: fold.scores[name])

        return {name: table(name) for name in self.folds[0].scores}

    @property
    def sizes(self) -> Means:
        """The table of leaf counts; NaN for models without `get_n_leaves`."""
        return self._means(lambda fold: fold.size)

    @property
    def fit_times(self) -> Means:
        """The table of seconds to fit one fold."""
        return self._means(lambda fold: fold.fit_time)

    @property
    def predict_times(self) -> Means:
        """The table of seconds to predict one fold."""
        return self._means(lambda fold: fold.predict_time)

    @property
    def failures(self) -> list[Fold]:
        """The folds that failed, each with its `error`."""
        return [fold for fold in self.folds if fold.error is not None]

    def __repr__(self) -> str:
        scores = self.scores
        datasets = dict.fromkeys(fold.dataset for fold in self.folds)
        rows = [
            [str(name), *(f"{column.get(name, np.nan):.4f}" for column in scores.values())]
            for name in datasets
        ]
        table = as_text(TextTable(["Data set", *map(str, scores)], rows))
        return f"{table}\n{_describe(self.failures)}" if self.failures else table

    def _means(self, figure: Callable[[Fold], float]) -> Means:
        cells: dict[str, dict[str, list[float]]] = {}
        for fold in self.folds:
            cells.setdefault(fold.estimator, {}).setdefault(fold.dataset, []).append(figure(fold))
        return {
            estimator: {dataset: float(np.mean(values)) for dataset, values in column.items()}
            for estimator, column in cells.items()
        }


def evaluate(
    estimators: Any,
    datasets: Any,
    *,
    cv: Any = 5,
    scoring: Any = None,
    n_jobs: int | None = None,
    cache: str | os.PathLike[str] | None = None,
    random_state: int | np.random.RandomState | None = 0,
    verbose: bool = True,
) -> Evaluation:
    """Cross-validate every estimator on the same folds of every data set.

    A fold that fails does not stop the others. It is reported in a `FitFailedWarning` and in the
    result's `failures`.

    Parameters
    ----------
    estimators : dict or list
        Estimators by name, ``(name, estimator)`` pairs, or bare estimators, which are named by
        their `repr`. They are cloned, never fitted themselves.
    datasets : dict or iterable
        ``(X, y)`` by name, or ``(name, X, y)`` triples. A `y` of label sets becomes an indicator
        matrix, with a column for each label in sorted order.
    cv : int, cross-validation splitter or iterable of splits, default=5
        A number gives that many shuffled folds, stratified for classifiers.
    scoring : str, callable, list or dict, default=None
        A scikit-learn scorer or its name, a list of names, or scorers by name. None uses each
        estimator's `score`.
    n_jobs : int, default=None
        How many folds joblib runs at once; -1 uses all cores. With joblib's Dask backend, any value
        but 1 uses the whole cluster.
    cache : path, default=None
        A folder in which each fold is kept as it finishes, so that a later call resumes. A fold
        is reused only for the same data, rows, estimator, parameters and scoring.
    random_state : int, RandomState or None, default=0
        Shuffles the folds when `cv` is a number. Estimators keep their own `random_state`.
    verbose : bool, default=True
        Whether to show a progress bar.

    Returns
    -------
    Evaluation
        Scores, sizes and times, ready for `compare`.

    Notes
    -----
    A failed cell is NaN, so leave out its estimator or data set before `compare`. A fit that kills
    its process is survived only with worker processes, as with `n_jobs` above 1. Log loss, the
    Brier score and AUC also work in a fold that lacks a rare class.

    The cache notices changes to your own classes and functions, and to the versions of libraries.
    It does not see edits to helpers, globals or a library that keeps its version, so delete it
    after those. It holds pickles: use only one that you trust.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from otree.stats import evaluate
    >>> result = evaluate({"bayes": GaussianNB()}, {"iris": load_iris(return_X_y=True)})
    >>> round(result.scores["bayes"]["iris"], 2)
    0.96
    """
    check_n_jobs(n_jobs)
    models = _named_estimators(estimators)
    scorers = _named_scorers(scoring)
    cv = _checked_cv(cv)
    stratify = any(hasattr(m, "__sklearn_tags__") and is_classifier(m) for m in models.values())
    data: dict[str, tuple[Any, Any, list[Split]]] = {}
    for name, X, y in _named_datasets(datasets):
        refuse_dask(X, f"X of data set {name!r}")
        refuse_dask(y, f"y of data set {name!r}")
        try:
            if sets := read_label_sets(y):
                # Metrics need a matrix, with the same columns in a fold that lacks a label.
                y = sets.matrix.astype(np.int64)
            elif stratify:
                y = as_usual_labels(y)
            X, y = indexable(X, y)
            data[name] = X, y, make_splits(X, y, cv, stratify, random_state)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Cannot make the folds of data set {name!r}: {error}") from error
        if not data[name][2]:
            raise ValueError(f"cv gives no folds for data set {name!r}.")

    tasks = [(m, d, fold) for d in data for fold in range(len(data[d][2])) for m in models]
    results: dict[int, dict[str, Any]] = {}
    if cache is not None:
        entry, keys = open_cache(cache), _cache_keys(tasks, models, data, scorers)
        for task, key in enumerate(keys):
            with suppress(KeyError):
                results[task] = entry(key)
    tables = {name: (X, y) for name, (X, y, _) in data.items()}
    calls = {
        task: (tables[dataset], (models[model], data[dataset][2][fold], scorers))
        for task, (model, dataset, fold) in enumerate(tasks)
        if task not in results
    }

    with (
        tqdm(total=len(tasks), initial=len(results), unit="fit", disable=not verbose) as bar,
        closing(_run(calls, scorers, n_jobs)) as finished,
    ):
        for task, result in finished:
            results[task] = result
            if cache is not None and "error" not in result:
                entry(keys[task], result)
            bar.set_postfix_str(str(tasks[task][1]), refresh=False)
            bar.update()

    evaluation = Evaluation(tuple(Fold(*names, **results[i]) for i, names in enumerate(tasks)))
    if evaluation.failures:
        warnings.warn(_describe(evaluation.failures), FitFailedWarning, stacklevel=2)
    return evaluation


def _run(
    calls: dict[int, tuple[Any, Any]], scorers: dict[str, Any], n_jobs: int | None
) -> Generator[tuple[int, dict[str, Any]], None, None]:
    """Yield each task's result as it finishes, even if one of them kills its worker."""
    pending = dict(calls)
    one_by_one = False
    while pending:
        batch = [next(iter(pending))] if one_by_one else list(pending)
        try:
            for index, result in run_tasks(measure_fold, [calls[t] for t in batch], n_jobs=n_jobs):
                del pending[batch[index]]
                yield batch[index], result
        except BrokenExecutor as error:
            # The pool does not say which task killed it, so try them alone until one does again.
            if one_by_one:
                del pending[batch[0]]
                yield batch[0], failure(f"The worker process died: {error}", scorers)
            one_by_one = not one_by_one


def _cache_keys(
    tasks: list[tuple[str, str, int]],
    models: dict[str, Any],
    data: dict[str, tuple[Any, Any, list[Split]]],
    scorers: dict[str, Any],
) -> list[str]:
    setups = {}
    for name, model in models.items():
        try:
            setups[name] = fingerprint((model, scorers, sklearn.__version__))
        except Exception as error:
            raise ValueError(
                f"Estimator {name!r} or the scoring cannot be hashed, so the cache could not tell "
                f"when it changes. Pass cache=None. The cause: {error}"
            ) from error
    folds = {}
    for name, (X, y, splits) in data.items():
        whole = data_fingerprint(X), data_fingerprint(y)
        folds[name] = [fingerprint((whole, split)) for split in splits]
    return [fingerprint((setups[model], folds[dataset][fold])) for model, dataset, fold in tasks]


def _describe(failures: list[Fold]) -> str:
    causes = dict.fromkeys(f"  {f.estimator!r} on {f.dataset!r}: {f.error}" for f in failures)
    return "\n".join([f"{len(failures)} of the fits failed, and their scores are NaN:", *causes])


def _named_estimators(estimators: Any) -> dict[str, Any]:
    if isinstance(estimators, Mapping):
        pairs = list(estimators.items())
    elif isinstance(estimators, Iterable) and not hasattr(estimators, "fit"):
        pairs = [e if isinstance(e, tuple) else (" ".join(repr(e).split()), e) for e in estimators]
    else:
        raise TypeError("estimators must be a dict or a list, such as {'tree': estimator}.")
    _check_names([name for name, _ in pairs], "estimators")
    models = {}
    for name, estimator in pairs:
        try:
            models[name] = clone(estimator)
        except (TypeError, RuntimeError) as error:
            raise TypeError(f"Estimator {name!r} cannot be cloned: {error}") from error
    return models


def _named_datasets(datasets: Any) -> list[tuple[str, Any, Any]]:
    if isinstance(datasets, Mapping):
        for name, pair in datasets.items():
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError(f"Data set {name!r} must be a pair (X, y).")
        triples = [(name, *pair) for name, pair in datasets.items()]
    else:
        triples = list(datasets) if isinstance(datasets, Iterable) else [datasets]
        if not all(isinstance(t, tuple | list) and len(t) == 3 for t in triples):
            raise TypeError("datasets must be a dict {name: (X, y)} or a list of (name, X, y).")
    _check_names([triple[0] for triple in triples], "datasets")
    return triples


def _named_scorers(scoring: Any) -> dict[str, Any]:
    if isinstance(scoring, list | tuple):
        if not all(isinstance(name, str) for name in scoring):
            raise TypeError("A list for scoring holds names. Put other scorers in a dict.")
        scoring = {name: name for name in scoring}
    elif not isinstance(scoring, Mapping):
        scoring = {scoring if isinstance(scoring, str) else "score": scoring}
    _check_names(list(scoring), "scoring")
    for name, scorer in scoring.items():
        if not isinstance(name, str) or not (isinstance(scorer, str | None) or callable(scorer)):
            raise TypeError(f"scoring must hold named scorers, got {name!r}: {scorer!r}.")
    return {name: get_scorer(scorer) for name, scorer in scoring.items()}


def _checked_cv(cv: Any) -> Any:
    if isinstance(cv, Iterable) and not isinstance(cv, str):
        # A generator would be used up by the first data set.
        return list(cv)
    is_count = isinstance(cv, Integral) and int(cv) >= 2
    if not is_count and not hasattr(cv, "get_n_splits"):
        raise ValueError(f"cv must be a number of folds from 2 up, or a splitter; got {cv!r}.")
    return cv


def _check_names(names: list[Any], parameter: str) -> None:
    if not names:
        raise ValueError(f"{parameter} is empty.")
    for i, name in enumerate(names):
        if name in names[:i]:
            raise ValueError(f"Duplicate name {name!r} in {parameter}. Give each its own name.")
