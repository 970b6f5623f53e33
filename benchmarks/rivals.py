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


class LightGBM(ClassifierMixin, BaseEstimator):
    """Boosted trees, stopped when the log loss on a part of the training rows ceases to fall."""

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        import lightgbm

        self.classes_, y = np.unique(y, return_inverse=True)
        settings = {
            "objective": "binary",
            "learning_rate": 0.1,
            "lambda_l2": 1,
            "feature_fraction": 0.7,
            # The default of 20 rows leaves a table of a hundred rows hardly any split.
            "min_data_in_leaf": int(np.clip(len(y) // 25, 2, 20)),
            "early_stopping_round": PATIENCE,
            "num_threads": 1,
            # Otherwise the layout is chosen by a race, and two runs can differ.
            "force_col_wise": True,
            "seed": self.random_state,
            "verbosity": -1,
        }
        if len(self.classes_) > 2:
            settings |= {"objective": "multiclass", "num_class": len(self.classes_)}
        folds = deal(y, HELD_OUT_ONE_IN, self.random_state)
        train, held_out = (
            lightgbm.Dataset(X[rows], y[rows]) for rows in map(np.flatnonzero, (folds, folds == 0))
        )
        self.booster_ = lightgbm.train(settings, train, MAX_ROUNDS, valid_sets=[held_out])
        return self

    def predict_proba(self, X: Any) -> Any:
        shares = self.booster_.predict(X, num_threads=1)
        return shares if shares.ndim == 2 else np.column_stack([1 - shares, shares])

    def predict(self, X: Any) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
