"""What each version of the stored state holds. Pickles and JSON files both follow these tables.

The keys and values of a released version never change, because users keep such files. To store
something new, add a `Format` with an `upgrade` from the one before it, and list it in `FORMATS`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

State: TypeAlias = dict[str, Any]

# The entries of a state that stand in for private attributes.
VERSION_KEY, SCHEMA, TREE, MEMBERS = "otree.version", "otree.schema", "otree.tree", "otree.members"
OUTPUT = "otree.output"
# A pickle of version 1 may lack OUTPUT, and have {"transform": choice} under this key alone.
OUTPUT_IN_VERSION_1 = "_sklearn_output_config"

TREES = ("ObliqueTreeClassifier", "ObliqueTreeRegressor")
FORESTS = ("ObliqueForestClassifier", "ObliqueForestRegressor")
WRAPPERS = ("BinaryRelevance", "LabelPowerset", "OutputCodes", "PairwiseRanking", "RandomLabelsets")
MODELS = (*TREES, *FORESTS, "SymbolicEncoder", *WRAPPERS)


class Stored(NamedTuple):
    """What lies under one key."""

    dtype: Any = None  # None for what is not a number or a plain array, and has its own reader
    ndim: int = 1  # 0 for a single number
    attribute: str | None = None  # the name in today's code, if that has been changed


Keys: TypeAlias = Mapping[str, Stored]


@dataclass(frozen=True)
class Format:
    """One version of the state."""

    version: int
    schema: Keys
    tree: Keys
    linear_leaves: Keys
    scorecard: Keys
    indicators: Keys
    wrappers: Mapping[str, Keys]  # fitted attributes by class; a file drops the final underscore
    # By class, each parameter with the value that it has in a state which lacks it. That value
    # means the behaviour from before the parameter existed, whatever the constructor's default is.
    parameters: Mapping[str, Mapping[str, Any]]
    # Takes a class's name and its state in the version before, and returns the state in this one.
    # It is called for each member too, and for unfitted models. It must not change its argument.
    upgrade: Callable[[str, State], State] | None = None


_GROWING_1 = {
    "splitter": "lda",
    "splitter_params": None,
    "feature_selection": "forward",
    "max_terms": None,
    "prune": "pessimistic",
    "prune_confidence": 0.05,
    "ccp_alpha": 0.0,
    "refine": 0,
    "max_depth": None,
    "max_leaf_nodes": None,
    "min_samples_split": 2,
    "min_samples_leaf": 1,
    "min_weight_fraction_leaf": 0.0,
    "min_impurity_decrease": 0.0,
    "max_features": None,
    "weight_type": "auto",
    "categorical_features": "from_dtype",
    "n_jobs": None,
    "random_state": None,
    "verbose": 0,
}
_CLASSIFIER_1 = _GROWING_1 | {"criterion": "entropy", "class_weight": None}
_REGRESSOR_1 = _GROWING_1 | {"criterion": "squared_error", "leaf_model": "constant"}
_FOREST_1 = {
    "n_estimators": 100,
    "prune": None,
    "max_features": "2sqrt",
    "bootstrap": True,
    "max_samples": None,
    "oob_score": False,
    "warm_start": False,
}
_WRAPPER_1: dict[str, Any] = {
    "estimator": None,
    "threshold": None,
    "top_k": None,
    "cv": 5,
    "n_jobs": None,
    "random_state": None,
    "verbose": 0,
}
_TERMS_1 = {
    "term_start": Stored(np.int64),
    "term_feature": Stored(np.int32),
    "term_weight": Stored(float),
    "term_mean": Stored(float),
}
_DECOMPOSITION_1 = {
    "multilabel_": Stored(),
    "label_frequency_": Stored(float),
    "thresholds_": Stored(),
    "outcomes_": Stored(),
}

VERSION_1 = Format(
    version=1,
    schema={
        "labels": Stored(),
        "is_named": Stored(),
        "kinds": Stored(np.int8),
        "levels": Stored(),
        "fill": Stored(float),
        "minimum": Stored(float),
        "maximum": Stored(float),
        "gappy": Stored(np.intp),
    },
    tree={
        "children_left": Stored(np.int32),
        "children_right": Stored(np.int32),
        "threshold": Stored(float),
        **_TERMS_1,
        "term_spread": Stored(float),
        "value": Stored(float, 2),
        "impurity": Stored(float),
        "weighted_n_node_samples": Stored(float),
        "n_node_samples": Stored(float),
        "evidence": Stored(float),
        "margin": Stored(float),
        "linear_leaves": Stored(),
    },
    linear_leaves={
        **_TERMS_1,
        "term_gain": Stored(float),
        "intercept": Stored(float),
        "low": Stored(float),
        "high": Stored(float),
    },
    scorecard={},
    indicators={},
    wrappers={
        "BinaryRelevance": _DECOMPOSITION_1,
        "LabelPowerset": _DECOMPOSITION_1 | {"label_sets_": Stored(bool, 2)},
        "OutputCodes": {
            **_DECOMPOSITION_1,
            "code_": Stored(np.int8, 2),
            "label_sets_": Stored(bool, 2),
            "label_set_prior_": Stored(float),
        },
        "PairwiseRanking": _DECOMPOSITION_1 | {"pairs_": Stored(np.intp, 2)},
        "RandomLabelsets": _DECOMPOSITION_1 | {"labelsets_": Stored(np.intp, 2)},
    },
    parameters={
        "ObliqueTreeClassifier": _CLASSIFIER_1,
        "ObliqueTreeRegressor": _REGRESSOR_1,
        "ObliqueForestClassifier": _CLASSIFIER_1 | _FOREST_1,
        "ObliqueForestRegressor": _REGRESSOR_1 | _FOREST_1,
        "SymbolicEncoder": {"categorical_features": "from_dtype", "sparse_output": "auto"},
        "BinaryRelevance": _WRAPPER_1,
        "LabelPowerset": _WRAPPER_1,
        "OutputCodes": _WRAPPER_1 | {"code": "binary", "code_size": None},
        "PairwiseRanking": {
            **_WRAPPER_1,
            "calibrated": True,
            "voting": "mixed",
            "tri_class": False,
            "qweighted": False,
        },
        "RandomLabelsets": {
            **_WRAPPER_1,
            "labelset_size": 3,
            "n_labelsets": None,
            "voting": "weighted",
        },
    },
)


def _upgrade_1(name: str, state: State) -> State:
    if TREE not in state:
        return state
    new = {"shrinkage": np.empty(0), "monotone_rate": np.empty(0), "scorecard": None}
    new |= {"indicators": None, "output_impurity": np.empty((0, 0))}
    return state | {TREE: state[TREE] | new}


_GROWING_2 = {"weight_digits": None, "monotonic_cst": None}
_CLASSIFIER_2 = _GROWING_2 | {"prune_metric": "error", "leaf_model": "constant"}
_NEW_PARAMETERS_2: dict[str, Mapping[str, Any]] = {
    "ObliqueTreeClassifier": _CLASSIFIER_2,
    "ObliqueTreeRegressor": _GROWING_2,
    "ObliqueForestClassifier": _CLASSIFIER_2,
    "ObliqueForestRegressor": _GROWING_2,
}

# Compressed rows, for the class weights of a large tree with many classes.
SPARSE_VALUE = {"start": Stored(np.int64), "column": Stored(np.int32), "weight": Stored(float)}

VERSION_2 = replace(
    VERSION_1,
    version=2,
    tree={
        **VERSION_1.tree,
        "value": Stored(float, 2, "kept_value"),  # or a dict of SPARSE_VALUE, and "shape"
        "shrinkage": Stored(float),
        "monotone_rate": Stored(float),
        "scorecard": Stored(),
        "indicators": Stored(),
        "output_impurity": Stored(float, 2),
    },
    indicators={
        "output_start": Stored(np.int64),
        "start": Stored(np.int64),
        "column": Stored(np.int32),
        "weight": Stored(float),
    },
    scorecard={
        "link": Stored(),  # by name, so that the kernels are free to number the links anew
        "intercept": Stored(float, 2),
        **_TERMS_1,
        "term_output": Stored(np.int32),
        "term_low": Stored(float),
        "term_high": Stored(float),
        "term_gain": Stored(float),
        "spread_feature": Stored(np.int32),
        "spread": Stored(float, 2),
    },
    parameters={
        name: {**known, **_NEW_PARAMETERS_2.get(name, {})}
        for name, known in VERSION_1.parameters.items()
    },
    upgrade=_upgrade_1,
)

FORMATS = [VERSION_1, VERSION_2]  # in order. The last is the one that is written.


def find_format(version: int, what: str) -> Format:
    if version > len(FORMATS):
        raise ValueError(
            f"{what} has format version {version}, which is newer than this release of otree-learn "
            f"can read (up to {len(FORMATS)}). Upgrade otree-learn."
        )
    return FORMATS[version - 1]
