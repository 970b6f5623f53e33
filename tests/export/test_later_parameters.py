"""What a fitted model shows comes from its fit, whatever `set_params` has changed since."""

import pickle

import numpy as np
import pandas as pd
import pytest
from export_cases import mixed_table

from otree import (
    ObliqueForestRegressor,
    ObliqueTreeRegressor,
    export_sql,
    export_text,
    load,
    save,
    segments,
)

X, SCORE = mixed_table()
AT_FIT = {"criterion": "gamma", "max_features": 4, "categorical_features": ["member"]}
LATER = {"criterion": "absolute_error", "max_features": None, "categorical_features": "from_dtype"}


def through_a_file(model, path):
    save(model, path)
    return load(path)


ROUTES = {
    "as it is": lambda model, path: model,
    "save": through_a_file,
    "pickle": lambda model, path: pickle.loads(pickle.dumps(model)),
}


def views(tree):
    encoder = tree.encoder_
    return (
        tree.max_features_,
        encoder.categorical_features,
        encoder.get_feature_names_out().tolist(),
        export_text(tree),
        export_sql(tree, table="t", dialect="sqlite"),
        segments(tree).to_dict(),
    )


@pytest.mark.parametrize("before", ROUTES)
@pytest.mark.parametrize("after", ROUTES)
@pytest.mark.parametrize("is_forest", [False, True])
def test_views_do_not_follow_set_params(before, after, is_forest, tmp_path):
    options, path = AT_FIT | {"max_depth": 2, "random_state": 0}, tmp_path / "model.json"
    model = ObliqueForestRegressor(2, **options) if is_forest else ObliqueTreeRegressor(**options)
    model.fit(X, np.exp(SCORE / 4))

    def tree():
        return model.estimators_[1] if is_forest else model

    expected = views(tree())
    assert expected[:2] == (4, ["member"])
    model = ROUTES[before](model, path)
    model.set_params(**LATER)
    tree().set_params(**LATER)
    model = ROUTES[after](model, path)
    assert views(tree()) == expected
    assert tree().get_params().items() >= LATER.items()


def test_the_loss_does_matter_to_segments_and_a_new_fit_takes_the_new_parameters():
    model, y = ObliqueTreeRegressor(min_samples_leaf=300, **AT_FIT), np.exp(SCORE / 4)
    old = segments(model.fit(X, y))
    new = segments(model.set_params(**LATER | {"criterion": "squared_error"}).fit(X, y))
    pd.testing.assert_series_equal(old["prediction"], new["prediction"])
    assert old["low"][0] * old["high"][0] == pytest.approx(old["prediction"][0] ** 2)
    assert new["low"][0] + new["high"][0] == pytest.approx(2 * new["prediction"][0])
    assert (model.max_features_, model.encoder_.categorical_features) == (X.shape[1], "from_dtype")
