"""A small fitted model of each kind that can be saved."""

from functools import cache

import numpy as np
import pandas as pd
from export_cases import classes_of, mixed_table

from otree import (
    ObliqueForestClassifier,
    ObliqueForestRegressor,
    ObliqueTreeClassifier,
    ObliqueTreeRegressor,
    SymbolicEncoder,
)
from otree.multilabel import (
    BinaryRelevance,
    LabelPowerset,
    OutputCodes,
    PairwiseRanking,
    RandomLabelsets,
)

STUMP = {"max_depth": 1, "max_terms": 3}
RECIPES = {
    "tree-classifier": lambda: ObliqueTreeClassifier(max_depth=2, class_weight={"low": 1.5}),
    "tree-regressor": lambda: ObliqueTreeRegressor(max_depth=2, prune=None),
    "linear-leaves": lambda: ObliqueTreeRegressor(leaf_model="linear", prune=None, **STUMP),
    "forest-classifier": lambda: ObliqueForestClassifier(2, random_state=0, **STUMP),
    "forest-regressor": lambda: ObliqueForestRegressor(2, random_state=0, **STUMP),
    "encoder": lambda: SymbolicEncoder(categorical_features=["member"]),
    "binary-relevance": lambda: BinaryRelevance(threshold="tuned", cv=2, random_state=0),
    "label-powerset": lambda: LabelPowerset(ObliqueForestClassifier(2, **STUMP), random_state=0),
    "random-labelsets": lambda: RandomLabelsets(labelset_size=2, n_labelsets=2, random_state=0),
    "output-codes": lambda: OutputCodes(code_size=1.4, random_state=0),
    "pairwise-ranking": lambda: PairwiseRanking(top_k=1, random_state=0),
}
METHODS = ("predict", "predict_proba", "decision_function", "transform", "apply")


@cache
def fitted(name):
    model, (X, score) = RECIPES[name](), mixed_table(120)
    if hasattr(model, "top_k"):
        labels = {"old": X.age > 40, "rich": X["income (k)"] > 1e6, "never": False}
        return model.fit(X, pd.DataFrame(labels).astype(int))
    return model.fit(X, classes_of(score) if "classifier" in name else score)


def outputs(model, X):
    return {method: getattr(model, method)(X) for method in METHODS if hasattr(model, method)}


def assert_same_outputs(first, second, X):
    for a, b in zip(outputs(first, X).values(), outputs(second, X).values(), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)
