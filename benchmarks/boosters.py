"""The boosters that boosting.py runs. A target of floats is a number, and any other has classes."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from data_sources import dense, one_hot, pd
from rivals import LightGBM, fit_lightgbm

import otree

Predict = Callable[[Any], Any]  # gives numbers, or the probabilities of the classes

N_PIECES = 4


class Learner(NamedTuple):
    module: str
    convert: Callable[[Any, Any], tuple[Any, Any]]  # the training and test rows, outside the clock
    fit: Callable[[Any, Any, int], Predict]


def as_they_are(train: Any, test: Any) -> tuple[Any, Any]:
    return train, test


def together(change: Callable[[Any], Any], train: Any, test: Any) -> tuple[Any, Any]:
    if not isinstance(train, pd.DataFrame):
        return change(train), change(test)
    both = change(pd.concat([train, test], ignore_index=True))
    return both[: len(train)], both[len(train) :]


def _as_frame(X: Any) -> Any:
    return pd.DataFrame(dense(X))


def _numbers_and_text(X: Any) -> Any:
    """With plain names. A missing level is a level."""

    def convert(column: Any) -> Any:
        if column.dtype.kind in "biufM":
            return dense(one_hot(column.to_frame()))[:, 0]
        return np.array([f"level {code}" for code in column.factorize()[0]], object)

    columns = enumerate(_as_frame(X).items())
    return pd.DataFrame({f"x{index}": convert(column) for index, (_, column) in columns})


def predictor(model: Any) -> Predict:
    predict: Predict = getattr(model, "predict_proba", model.predict)
    return predict


def _otree(X: Any, y: Any, seed: int, **options: Any) -> Predict:
    is_number = y.dtype.kind == "f"
    kind = otree.ObliqueBoostingRegressor if is_number else otree.ObliqueBoostingClassifier
    return predictor(kind(n_jobs=1, random_state=seed, **options).fit(X, y))


def _otree_on_dask(X: Any, y: Any, seed: int) -> Predict:
    """With pieces of a quarter of the table, though of no fewer rows than otree allows."""
    import dask
    import dask.dataframe as dd

    size = max(len(y) // N_PIECES + 1, 500) * (8 * (X.shape[1] + int(X.isna().any().sum())) + 200)
    with dask.config.set({"otree.piece-size": size, "scheduler": "synchronous"}):
        both = X.reset_index(drop=True), pd.Series(y)
        table, target = (dd.from_pandas(each, npartitions=N_PIECES) for each in both)
        return _otree(table, target, seed)


def _lightgbm(X: Any, y: Any, seed: int) -> Predict:
    if y.dtype.kind == "f":
        return partial(fit_lightgbm(X, y, seed, objective="regression").predict, num_threads=1)
    return predictor(LightGBM(seed).fit(X, y))


def _catboost(X: Any, y: Any, seed: int) -> Predict:
    import catboost

    kind = catboost.CatBoostRegressor if y.dtype.kind == "f" else catboost.CatBoostClassifier
    model = kind(thread_count=1, random_seed=seed, verbose=0, allow_writing_files=False)
    return predictor(model.fit(X, y, cat_features=list(X.select_dtypes(exclude="number"))))


def _ydf(X: Any, y: Any, seed: int) -> Predict:
    import ydf

    is_number = y.dtype.kind == "f"
    learner = ydf.GradientBoostedTreesLearner(
        label="y",
        task=ydf.Task.REGRESSION if is_number else ydf.Task.CLASSIFICATION,
        split_axis="SPARSE_OBLIQUE",
        sparse_oblique_normalization="STANDARD_DEVIATION",
        sparse_oblique_num_projections_exponent=1.0,
        random_seed=seed,
        num_threads=1,
    )
    model = learner.train(X.assign(y=y), verbose=0)

    def predict(rows: Any) -> Any:
        found = model.predict(rows, num_threads=1)
        if is_number:
            return found
        shares = found if found.ndim == 2 else np.column_stack([1 - found, found])
        return shares[:, np.argsort(list(map(int, model.label_classes())))]

    return predict


LEARNERS = {
    "otree": Learner("otree", as_they_are, _otree),
    "otree, univariate": Learner("otree", as_they_are, partial(_otree, max_terms=1)),
    "otree, on Dask": Learner("dask", partial(together, _as_frame), _otree_on_dask),
    "LightGBM": Learner("lightgbm", partial(together, one_hot), _lightgbm),
    "CatBoost": Learner("catboost", partial(together, _numbers_and_text), _catboost),
    "ydf, oblique": Learner("ydf", partial(together, _numbers_and_text), _ydf),
}
