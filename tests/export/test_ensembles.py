"""link(base + offset + scale * sum of members), built by hand, against plain NumPy."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from export_cases import classes_of, mixed_table, spoil, with_tree
from onnx_sessions import open_session, run
from scorecard_cases import with_scorecard

from otree import ObliqueTreeClassifier, ObliqueTreeRegressor, explain, export_text, save
from otree._model.ensemble import Ensemble
from otree._model.links import Link
from otree._model.terms import TermKind

X, SCORE = mixed_table()
ROWS = pd.concat([X[:40], spoil(mixed_table(60, seed=1)[0])])
TARGETS = {"identity": SCORE, "log": SCORE, "logit": SCORE > 3, "softmax": classes_of(SCORE)}
AGE = 0  # the column, and the feature, that serves as the offset
# An offset adds to the only score, so a softmax model has none.
CASES = [(link, "base offset scale") for link in ("identity", "log", "logit")]
CASES += [(link, "base scale") for link in TARGETS]
CASES += [("logit", "offset"), ("identity", ""), ("softmax", "")]
every_case = pytest.mark.parametrize(("link", "parts"), CASES)


@cache
def members(link):
    """An estimator to carry them, and trees with each kind of leaf."""
    kind = ObliqueTreeRegressor if link in ("identity", "log") else ObliqueTreeClassifier
    first, second, third = (
        kind(max_depth=depth, prune=None, splitter=splitter).fit(X, TARGETS[link])
        for depth, splitter in [(3, "lda"), (2, "axis"), (1, "lda")]
    )
    cards = [with_scorecard(each, X, link).tree_ for each in (second, third)]
    constants = np.random.default_rng(0).normal(size=(first.tree_.node_count, cards[0].n_scores))
    trees = [with_tree(first, compact_constant=constants).tree_, *cards]
    if link != "softmax":
        linear = ObliqueTreeRegressor(leaf_model="linear", max_depth=1, prune=None)
        trees.append(linear.fit(X, SCORE / 4).tree_)
    return first, tuple(trees)


@cache
def made_up(link, parts):
    carrier, trees = members(link)
    model = copy.copy(carrier)
    # The base takes back the usual age, so that probabilities stay away from 0 and 1.
    base = np.array([0.5, -1, 0.25])[: trees[0].n_scores] - 40 * ("offset" in parts)
    given = {"base": base, "offset": AGE, "scale": 0.3}
    model._ensemble = Ensemble(trees, Link(link), **{key: given[key] for key in parts.split()})
    return model


def naive_member(tree, x):
    node, score = 0, np.zeros(tree.n_scores)
    while True:
        for term in tree.terms.of([node]) if tree.terms else ():
            value = 1.0 if term.kind == TermKind.INTERCEPT else x[term.feature]
            if term.kind == TermKind.RAMP:
                value = np.interp(value, [term.low, term.high], [0, 1])
            score[term.output] += term.weight * value
        if tree.children_left[node] < 0:
            score += tree.constant[node]
            return score if tree.limits is None else score.clip(*tree.limits[node])
        own = slice(*tree.term_start[node : node + 2])
        is_left = sum(tree.term_weight[own] * x[tree.term_feature[own]]) <= tree.threshold[node]
        node = (tree.children_left if is_left else tree.children_right)[node]


@cache
def naive(link, parts):
    """The scores, and the probabilities or predictions."""
    model = made_up(link, parts)
    ensemble, encoder = model._ensemble, model.encoder_.set_params(sparse_output=False)
    features = pd.DataFrame(encoder.transform(ROWS), columns=encoder.get_feature_names_out())
    features = features[model._schema.feature_names].to_numpy()
    scores = np.array([sum(naive_member(tree, x) for tree in ensemble.members) for x in features])
    scores *= ensemble.scale
    scores += ensemble.base if "base" in parts else 0
    scores += features[:, [AGE]] if "offset" in parts else 0
    if link in ("identity", "log"):
        return scores[:, 0], (np.exp(scores) if link == "log" else scores)[:, 0]
    powers = np.exp(scores * [0, 1] if link == "logit" else scores)
    return scores * [-1, 1] if link == "logit" else scores, powers / powers.sum(1, keepdims=True)


def assert_as_naive(link, parts, prediction, probabilities):
    model, expected = made_up(link, parts), naive(link, parts)[1]
    if expected.ndim == 1:
        np.testing.assert_allclose(prediction, expected, 1e-12, 1e-12 * (link == "identity"))
    else:
        np.testing.assert_allclose(probabilities, expected, 1e-12)
        np.testing.assert_array_equal(prediction, model.classes_[expected.argmax(axis=1)])


@every_case
def test_predict(link, parts):
    model = made_up(link, parts)
    probabilities = model.predict_proba(ROWS) if hasattr(model, "classes_") else None
    assert_as_naive(link, parts, model.predict(ROWS), probabilities)


@every_case
def test_sql(database, link, parts):
    model = made_up(link, parts)
    database.store(ROWS)
    result = database.score(model, ["prediction", *["probabilities"] * hasattr(model, "classes_")])
    assert_as_naive(link, parts, result["prediction"].to_numpy(), result.iloc[:, 1:].to_numpy())
    assert database.predict(model) == result["prediction"].tolist()


@every_case
def test_onnx(link, parts):
    result = run(open_session(made_up(link, parts)), ROWS)
    prediction = result.get("label", result.get("prediction"))
    assert_as_naive(link, parts, prediction, result.get("probabilities"))


@every_case
def test_explain(link, parts):
    why, (scores, prediction) = explain(made_up(link, parts), ROWS), naive(link, parts)
    np.testing.assert_allclose(why.prediction, prediction, 1e-12, 1e-12)
    np.testing.assert_allclose(why.score, scores, 0, 1e-12)
    np.testing.assert_allclose(why.baseline + why.contributions.sum(axis=1), scores, 0, 1e-8)
    assert "baseline" in why.describe(0)


def test_the_offset_is_explained_by_its_own_column_and_the_base_by_none():
    full = explain(made_up("identity", "base offset scale"), X)
    plain = explain(made_up("identity", ""), X)
    expected = 0.3 * plain.contributions
    expected[:, AGE] += X["age"].fillna(X["age"].median())
    np.testing.assert_allclose(full.contributions, expected, 0, 1e-12)
    assert full.baseline == pytest.approx(0.3 * plain.baseline + 0.5 - 40)


@pytest.mark.parametrize("change", [{"scale": 2.0}, {"base": np.ones(1)}, {"offset": AGE}])
def test_what_shows_or_stores_one_tree_does_not_drop_the_rest_in_silence(change, tmp_path):
    model = ObliqueTreeRegressor(max_depth=1).fit(X, SCORE)
    model._ensemble = replace(model._ensemble, **change)
    with pytest.raises(TypeError, match="single tree"):
        export_text(model)
    with pytest.raises(ValueError, match="single tree"):
        save(model, tmp_path / "model.json")
