"""Printed rules are tested by following them."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from export_cases import (
    MIXED_MODELS,
    SHARED_SETS,
    awkward_table,
    chain,
    classes_of,
    mixed_model,
    mixed_table,
    on_the_threshold,
    shared_case,
    spoil,
    stump,
    with_split,
    with_tree,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from rule_reader import RuleReader
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline

from otree import ObliqueForestClassifier, ObliqueTreeClassifier, ObliqueTreeRegressor, export_text


def assert_rules_are_the_model(model, X, **options):
    ends, said = RuleReader(export_text(model, **options), X).run()
    leaves = model.apply(X)
    assert len(set(zip(ends, leaves, strict=True))) == len(set(ends)) == len(set(leaves))
    if hasattr(model, "classes_"):
        assert said.tolist() == [str(label) for label in model.predict(X)]
    else:
        error = 2e-4 * np.sqrt(model.tree_.impurity[0])
        np.testing.assert_allclose(said.astype(float), model.predict(X), atol=error, rtol=0)


@pytest.mark.parametrize("name", MIXED_MODELS)
def test_rules_route_the_training_rows_of_every_kind_of_column(name):
    assert_rules_are_the_model(mixed_model(name), mixed_table()[0])


@pytest.mark.parametrize("name", MIXED_MODELS)
def test_rules_tell_where_new_gaps_and_unseen_levels_go(name):
    assert_rules_are_the_model(mixed_model(name), spoil(mixed_table(seed=1)[0]), precision=17)


@pytest.mark.parametrize("column", mixed_table()[0].columns[:-1])
@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("splitter", ["lda", "axis"])
def test_rules_on_one_column_hold_for_gaps_too(column, gaps, splitter):
    X, score = mixed_table(120, gaps=gaps)
    model = ObliqueTreeClassifier(prune=None, max_depth=4, splitter=splitter)
    assert_rules_are_the_model(model.fit(X[[column]], classes_of(score)), spoil(X[[column]]))


@pytest.mark.parametrize(
    "options",
    [{"splitter": "oc1"}, {"splitter": "random-projection"}, {"splitter": "hhcart"}, {"refine": 2}],
)
def test_rules_hold_however_the_splits_were_found(options):
    X, score = mixed_table(150)
    model = ObliqueTreeClassifier(prune=None, random_state=0, **options)
    assert_rules_are_the_model(model.fit(X, classes_of(score)), X)


@pytest.mark.parametrize("path", SHARED_SETS)
def test_rules_route_the_public_data_sets(path):
    models, X = shared_case(path)
    for model in models:
        assert_rules_are_the_model(model, X)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    scales=st.lists(st.sampled_from([1e-12, -1e-3, 1, 7, 1e12]), min_size=3, max_size=3),
    offsets=st.lists(st.sampled_from([0, 1, -1e6, 1e13]), min_size=3, max_size=3),
    sentinel=st.booleans(),
)
def test_rounding_keeps_every_training_row_on_its_path(seed, scales, offsets, sentinel):
    rng = np.random.default_rng(seed)
    z = np.round(rng.normal(size=(80, 3)), seed % 4)
    y = z.sum(axis=1) + 0.5 * rng.normal(size=80) > 0
    X = (z + offsets) * scales
    X[rng.random(X.shape) < 0.05] = np.nan
    X[0, 0] = 1e30 if sentinel else X[0, 0]
    assert_rules_are_the_model(ObliqueTreeClassifier(prune=None).fit(X, y), X)


def test_rows_on_the_threshold_get_the_exact_sum():
    assert_rules_are_the_model(*on_the_threshold())


@pytest.mark.parametrize("weight", [0.1, -0.1, 3.0, -7.0])
def test_a_weighted_single_column_is_cut_at_the_same_bit(weight):
    X = (0.3 + np.spacing(0.3) * np.arange(-6, 7))[:, None]
    assert_rules_are_the_model(with_split(stump(X), {"x0": weight}, weight * 0.3), X)


def test_a_column_that_was_empty_is_a_constant():
    X = pd.DataFrame({"a": [1.0, 2, 3, 4], "b": [1.0, 0, 1, 0], "blank": np.nan})
    model = with_split(stump(X), {"a": 1, "b": 2, "blank": 5, "blank is missing": 2}, 5.5, 0.5)
    assert "blank" not in export_text(model)
    assert_rules_are_the_model(model, X.assign(blank=9.0))


@pytest.mark.parametrize(
    ("cells", "rule"),
    [
        ([1.0, 1.2, 3.7, 4.0], "if c <= 2:"),
        ([1.0, 2.0, None, None], "if c is missing:"),
        ([False, False, True, True], "if c is True:"),
        (pd.to_datetime(["2020-01-01"] * 2 + ["2020-01-05"] * 2), "if c <= 2020-01-03:"),
        (pd.to_timedelta([1, 1, 5, 5], "h"), "if c <= 3 hours:"),
        (pd.Categorical(list("zyxw"), list("zyxw"), ordered=True), "if c in {z, y}:"),
    ],
)
def test_one_column_is_worded_in_its_own_terms(cells, rule):
    X = pd.DataFrame({"c": cells})
    model = ObliqueTreeClassifier(prune=None, splitter="axis").fit(X, [0, 0, 1, 1])
    assert export_text(model).split("\n")[0] == rule


@pytest.mark.parametrize(("weight", "words"), [(-9, "or missing"), (9, "and not missing")])
def test_a_gap_that_has_its_own_weight_is_named_in_the_split(weight, words):
    X = pd.DataFrame({"c": [1.0, 2.0, 3.0, None]})
    model = with_split(stump(X), {"c": 2, "c is missing": weight}, 5, margin=1)
    assert export_text(model).split("\n")[0] == f"if c <= 2.5 {words}:"
    assert_rules_are_the_model(model, X)


def test_the_largest_term_comes_first_whatever_its_unit():
    z = np.random.default_rng(0).normal(size=(2000, 3))
    X = pd.DataFrame(z * [1e-3, 1e6, 1], columns=["weak", "strong", "middling"])
    model = ObliqueTreeClassifier(max_depth=1).fit(X, z @ [1, 4, 2] > 0)
    first_line = export_text(model).split("\n")[0]
    assert re.findall("weak|strong|middling", first_line) == ["strong", "middling", "weak"]


def test_a_sum_that_is_cut_again_keeps_the_order_of_its_terms():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(20_000, 5)), columns=list("vwxyz"))
    y = X.sum(axis=1) + random.logistic(size=20_000) > 0
    sums = re.findall(r"if (.*) <=", export_text(ObliqueTreeClassifier().fit(X, y)))
    same_terms = [each for each in sums if sorted(each.split()) == sorted(sums[0].split())]
    assert len(same_terms) > 4
    assert set(same_terms) == {sums[0]}


def test_too_few_digits_are_not_silent():
    model = mixed_model("oblique")
    assert "rounded" in export_text(model, precision=2)
    assert "rounded" not in export_text(model)


def test_awkward_names_and_levels_cannot_be_mistaken_for_the_rule():
    X, y = awkward_table()
    assert_rules_are_the_model(ObliqueTreeClassifier().fit(X, y), X)


def test_sparse_input():
    X = sp.random(200, 6, density=0.4, random_state=0, format="csr")
    model = ObliqueTreeClassifier(prune=None).fit(X, X @ np.arange(-3, 3) > 0)
    assert_rules_are_the_model(model, X.toarray())


def test_leaves_use_the_given_names():
    iris = load_iris()
    model = ObliqueTreeClassifier(max_depth=1).fit(iris.data, iris.target)
    text = export_text(model, feature_names=iris.feature_names, class_names=iris.target_names)
    assert "petal" in text
    assert re.search(r"predict setosa  \(leaf \d: 50 rows, 33.3% of all; setosa: 9[\d.]+%", text)


@pytest.mark.parametrize("rare", ["a", "z"])
def test_class_weights_do_not_change_which_class_is_the_rarer(rare):
    X, score = mixed_table()
    model = ObliqueTreeClassifier(class_weight="balanced").fit(X, np.where(score > 5, rare, "m"))
    assert export_text(model).count(f"; {rare}: ") == model.get_n_leaves()


@pytest.mark.parametrize("rare", ["a", "z"])
def test_a_leaf_shows_its_number_its_share_and_the_rate_of_the_rarer_class(rare):
    X, score = mixed_table(2000)
    model = ObliqueTreeClassifier().fit(X, np.where(score > 5, rare, "m"))
    leaves, risk = model.apply(X), model.predict_proba(X)[:, int(rare == "z")]
    pattern = rf"\(leaf (\d+): (\d+) rows?, ([\d.]+)% of all; {rare}: ([\d.]+)%\)"
    found = np.array(re.findall(pattern, export_text(model)), float)
    assert sorted(found[:, 0]) == np.unique(leaves).tolist()
    for leaf, rows, share, rate in found:
        assert rows == (leaves == leaf).sum()
        assert (share, rate) == pytest.approx((rows / 20, 100 * risk[leaves == leaf][0]), abs=0.051)
        assert 0 < rate < 100


def test_weights_are_not_passed_off_as_rows():
    X, y = [[0]] * 3, ["a", "b", "b"]
    assert "weighted by class" in export_text(
        ObliqueTreeClassifier(class_weight={"a": 3}).fit(X, y)
    )
    text = export_text(ObliqueTreeClassifier(prune=None).fit([[0], [1], [1]], y, [0.4, 0.2, 0.2]))
    assert "1 row, 50% of the weight" in text
    assert "weighted by class" not in text


@pytest.mark.parametrize(
    "wrap",
    [
        lambda tree: FixedThresholdClassifier(tree, threshold=0.03, pos_label="bad"),
        lambda tree: FixedThresholdClassifier(tree, threshold=0.1),
        lambda tree: TunedThresholdClassifierCV(tree, cv=2),
    ],
)
def test_leaves_predict_by_the_threshold_of_a_wrapper(wrap):
    X, score = mixed_table(1000)
    y = np.where(score + 2 * np.random.default_rng(0).normal(size=1000) > 4, "bad", "good")
    model = wrap(ObliqueTreeClassifier()).fit(X, y)
    text = export_text(model)
    assert RuleReader(text, X).run()[1].tolist() == model.predict(X).tolist()
    assert "where its probability is at least" in text


def test_max_depth_marks_what_it_leaves_out():
    model = mixed_model("axis")
    text = export_text(model, max_depth=2)
    hidden = sum(map(int, re.findall(r"(\d+) leaves not shown", text)))
    assert hidden + text.count("predict") == model.get_n_leaves()
    assert text.count("if ") <= 3


def test_a_tree_thousands_of_levels_deep():
    model, X = chain(3000)
    assert export_text(model).count("predict") == 3001
    assert_rules_are_the_model(model, X[::500])


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"feature_names": ["a"]}, ValueError),
        ({"feature_names": "abcdefghij"}, TypeError),
        ({"class_names": ["a", "a", "b"]}, ValueError),
        ({"precision": 0}, ValueError),
        ({"max_depth": -1}, ValueError),
    ],
)
def test_a_bad_option_is_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        export_text(mixed_model("axis"), **options)


def test_other_models_are_refused_with_advice():
    with pytest.raises(NotFittedError):
        export_text(ObliqueTreeClassifier())
    with pytest.raises(TypeError, match=r"estimators_\[0\]"):
        export_text(ObliqueForestClassifier())
    with pytest.raises(TypeError, match="last step"):
        export_text(make_pipeline(ObliqueTreeClassifier()))
    with pytest.raises(ValueError, match="regressor"):
        export_text(mixed_model("regressor"), class_names=["a"])


def banded_tree(names):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3)), columns=names)
    y = np.digitize(X @ [1, 2, 3], [-4, -2, 0, 2, 4])
    return ObliqueTreeRegressor(max_leaf_nodes=6).fit(X, y), X


@pytest.mark.parametrize(("column", "name"), [("c", "score_1"), ("score_1", "_score_1")])
def test_a_sum_that_is_cut_again_is_named_once_and_reads_as_bands(column, name):
    model, X = banded_tree(["a", "b", column])
    text = export_text(model)
    assert text.startswith(f"let {name} = ")
    limits = re.findall(rf"^(?:el)?if {name} <= (.*):$", text, re.MULTILINE)
    assert len(limits) == text.count(f"{name} <= ") > 3
    assert limits == sorted(limits, key=float)
    assert_rules_are_the_model(model, X)
    assert export_text(model, max_depth=1).startswith("if ")


def test_cuts_that_do_not_rise_stay_nested():
    model, X = banded_tree(["a", "b", "c"])
    threshold = model.tree_.threshold.copy()
    threshold[1] = threshold[0] + abs(threshold).max()
    with_tree(model, threshold=threshold)
    assert "\n    if score_1 <= " in export_text(model)
    assert_rules_are_the_model(model, X)
