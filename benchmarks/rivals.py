"""The classifiers that an analyst would try besides a tree. They take one-hot input."""

from typing import Any, Self

import numpy as np
from data_sources import dense
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from tuned_tree import deal

MAX_ROUNDS = 500
PATIENCE = 20
HELD_OUT_ONE_IN = 7


def logistic_regression(random_state: int = 0) -> Pipeline:
    """Return a logistic regression that imputes, flags missing values and standardises.

    Columns of 0 and 1 stay as they are. Scaled up, a rare level would escape the penalty.
    """
    numbers = make_pipeline(
        FunctionTransformer(dense),
        SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True),
        StandardScaler(),
    )
    return make_pipeline(
        make_column_transformer((numbers, _is_quantity), remainder="passthrough"),
        LogisticRegression(max_iter=1000, random_state=random_state),
    )


def _is_quantity(X: Any) -> Any:
    return np.asarray((X != 0).sum(axis=0) != (X == 1).sum(axis=0)).ravel()


def fit_lightgbm(X: Any, y: Any, seed: int, **task: Any) -> Any:
    """Boost until the loss on a part of the rows ceases to fall."""
    import lightgbm

    settings = {
        "learning_rate": 0.1,
        "lambda_l2": 1,
        "feature_fraction": 0.7,
        # The default of 20 rows leaves a table of a hundred rows hardly any split.
        "min_data_in_leaf": int(np.clip(len(y) // 25, 2, 20)),
        "early_stopping_round": PATIENCE,
        "num_threads": 1,
        # Otherwise the layout is chosen by a race, and two runs can differ.
        "force_col_wise": True,
        "seed": seed,
        "verbosity": -1,
    }
    folds = deal(np.zeros(len(y), int) if y.dtype.kind == "f" else y, HELD_OUT_ONE_IN, seed)
    train, held_out = (
        lightgbm.Dataset(X[rows], y[rows]) for rows in map(np.flatnonzero, (folds, folds == 0))
    )
    return lightgbm.train(settings | task, train, MAX_ROUNDS, valid_sets=[held_out])


class LightGBM(ClassifierMixin, BaseEstimator):
    """`fit_lightgbm` for classes."""

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, y = np.unique(y, return_inverse=True)
        task: dict[str, Any] = {"objective": "binary"}
        if len(self.classes_) > 2:
            task = {"objective": "multiclass", "num_class": len(self.classes_)}
        self.booster_ = fit_lightgbm(X, y, self.random_state, **task)
        return self

    def predict_proba(self, X: Any) -> Any:
        shares = self.booster_.predict(X, num_threads=1)
        return shares if shares.ndim == 2 else np.column_stack([1 - shares, shares])

    def predict(self, X: Any) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
