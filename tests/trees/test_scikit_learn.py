"""The estimators in scikit-learn's own checks and tools."""

import pickle

import numpy as np
import pytest
from made_up import mixed, plane
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from otree import (
    ObliqueBoostingClassifier,
    ObliqueBoostingRegressor,
    ObliqueForestClassifier,
    ObliqueForestRegressor,
    ObliqueTreeClassifier,
    ObliqueTreeRegressor,
    SymbolicEncoder,
)

X, Y, _ = mixed()
NEW, NEW_Y, _ = mixed(seed=1)


def expected_failures(estimator):
    if not (getattr(estimator, "bootstrap", False) or hasattr(estimator, "subsample")):
        return {}
    reason = "A sample draws a weighted row as one, and repeated rows one by one."
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@parametrize_with_checks(
    [
        ObliqueTreeClassifier(),
        ObliqueTreeClassifier(splitter="axis", prune=None),
        ObliqueTreeClassifier(leaf_model="additive"),
        ObliqueTreeRegressor(),
        ObliqueTreeRegressor(leaf_model="additive"),
        ObliqueTreeRegressor(leaf_model="linear"),
        ObliqueForestClassifier(5),
        ObliqueForestRegressor(5),
        ObliqueForestClassifier(5, bootstrap=False),
        ObliqueBoostingClassifier(30),
        ObliqueBoostingRegressor(30),
        SymbolicEncoder(),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_grid_search_over_a_pipeline_on_a_raw_frame():
    pipeline = make_pipeline(SymbolicEncoder(), ObliqueTreeClassifier())
    search = GridSearchCV(pipeline, {"obliquetreeclassifier__max_depth": [1, 6]}, cv=3).fit(X, Y)
    assert search.best_params_ == {"obliquetreeclassifier__max_depth": 6}


def test_encoder_serves_other_models():
    assert make_pipeline(SymbolicEncoder(), LogisticRegression()).fit(X, Y).score(NEW, NEW_Y) > 0.7


def test_calibration_on_a_raw_frame():
    assert CalibratedClassifierCV(ObliqueTreeClassifier(), cv=3).fit(X, Y).score(NEW, NEW_Y) > 0.7


@pytest.mark.parametrize("ensemble", [AdaBoostClassifier, BaggingClassifier])
def test_ensembles_improve_on_one_tree(ensemble):
    features = plane(3000, np.ones(5))[0]
    distance = np.linalg.norm((features - 3) / np.arange(1, 6), axis=1)
    train, test = ((features[s], distance[s] > 2.3) for s in (slice(1000), slice(1000, None)))
    tree = ObliqueTreeClassifier(max_depth=4)
    many = ensemble(tree, n_estimators=30, random_state=0).fit(*train)
    assert many.score(*test) > tree.fit(*train).score(*test) + 0.03


def test_pickle_keeps_every_bit():
    tree = ObliqueTreeClassifier().fit(X, Y)
    before = tree.predict_proba(NEW)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(tree)).predict_proba(NEW), before)
