"""The forms of X, Y and the weights."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from multilabel_cases import SMALL_X, SMALL_Y, Prior, build, every_method, sample
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from otree import ObliqueForestClassifier, ObliqueTreeClassifier
from otree.multilabel import BinaryRelevance, PairwiseRanking

NAMES = ["a", "b", "c"]
FRAME = pd.DataFrame(SMALL_Y, columns=NAMES)
LISTS = [[name for name, has in zip(NAMES, row, strict=True) if has] for row in SMALL_Y]
NUMBERED = [
    SMALL_Y,
    SMALL_Y.astype(bool),
    SMALL_Y.astype(np.float32),
    SMALL_Y.astype(object),
    SMALL_Y.tolist(),
    list(SMALL_Y),
    sp.csr_matrix(SMALL_Y),
    sp.lil_array(SMALL_Y),
    sp.coo_array((SMALL_Y.ravel(), np.indices((6, 3)).reshape(2, -1))),  # with stored zeros
    [np.flatnonzero(row) for row in SMALL_Y],
    pd.DataFrame(SMALL_Y),
]
NAMED = [
    FRAME,
    FRAME.astype("boolean"),
    FRAME.astype("category"),
    FRAME.astype(pd.SparseDtype(int, 0)),
    pl.DataFrame(SMALL_Y, schema=NAMES),
    pa.table(FRAME),
    LISTS,
    tuple(map(frozenset, LISTS)),
    pd.Series(list(map(set, LISTS))),
    pd.DataFrame({"tags": LISTS}),
    pl.Series(LISTS),
]


def memoriser():
    return BinaryRelevance(ObliqueTreeClassifier(prune=None))


@pytest.mark.parametrize(
    ("Y", "names"), [(Y, [0, 1, 2]) for Y in NUMBERED] + [(Y, NAMES) for Y in NAMED]
)
def test_every_form_of_y_means_the_same(Y, names):
    model = memoriser().fit(SMALL_X, Y)
    assert model.classes_.tolist() == names
    assert_array_equal(model.predict(SMALL_X), SMALL_Y)
    assert model.predict_label_sets(SMALL_X)[1:3] == [set(names[:2]), set(names[1:])]
    assert model.score(SMALL_X, Y) == 1


def test_lists_of_names_of_one_length_are_label_sets():
    model = memoriser().fit([[0], [1]], [["b", "a"], ["c", "b"]])
    assert model.predict_label_sets([[0], [1]]) == [{"a", "b"}, {"b", "c"}]


def test_long_numbers_stay_distinct_as_labels():
    Y = [{-1, 2**63}, {2**63 + 1}]
    assert memoriser().fit([[0], [1]], Y).predict_label_sets([[0], [1]]) == Y


def test_score_matches_labels_by_name():
    model = memoriser().fit(SMALL_X, FRAME)
    assert model.score(SMALL_X, FRAME[["c", "a", "b"]]) == model.score(SMALL_X, SMALL_Y) == 1
    assert model.score(SMALL_X[:3], [{"a"}, {"a"}, {"b", "c", "new"}], [2, 1, 1]) == 0.5
    assert model.score(SMALL_X[3:5], [set(), set()]) == 0.5
    for other in (FRAME.rename(columns={"a": "z"}), SMALL_Y[:, :2]):
        with pytest.raises(ValueError, match="in fit it had"):
            model.score(SMALL_X, other)


@pytest.mark.parametrize(
    ("Y", "message"),
    [
        (None, "y is None"),
        ({"a": [0, 1] * 3}, "cannot be read from a dict"),
        ([{"a": 1}] * 6, "cannot be read from a dict"),
        (SMALL_Y[:5], "inconsistent numbers of samples: 6 and 5"),
        (LISTS[:5], "inconsistent numbers of samples: 6 and 5"),
        (2 * SMALL_Y - 1, "Label 0 of Y has -1 in row 2"),
        (SMALL_Y / 2, "Label 0 of Y has 0.5 in row 0"),
        (sp.csr_array(2 * SMALL_Y), "Label 0 of Y has 2 in row 0"),
        (sp.coo_array(([1, 1], ([3, 3], [1, 1])), (6, 3)), "Label 1 of Y has 2 in row 3"),
        (FRAME.where(FRAME > 0), "Label 'a' of Y has a missing value in row 2"),
        (FRAME.astype("Int64").where(FRAME > 0), "Label 'a' of Y has a missing value in row 2"),
        (np.ma.masked_equal(SMALL_Y, 0), "Label 0 of Y has a missing value in row 2"),
        (FRAME.astype(str), "Label 'a' of Y has '1' in row 0"),
        (FRAME.set_axis(["a", "b", "a"], axis=1), r"duplicated label names: \['a'\]"),
        ([[0, 2], [1, 3]] * 3, "pass a list of sets"),
        ([[0, 1, 1], [0, 1]] * 3, "rows differ in length"),
        ([["yes", "no"], ["no", "no"]] * 3, "looks like an indicator matrix"),
        ([{"a"}, "b"] * 3, "mixes label sets with single values, such as 'b' in row 1"),
        ([{"a"}, None] * 3, "mixes label sets with single values"),
        ([{"a"}, {1}] * 3, r"mix \['int', 'str'\]"),
        ([{"a"}, {"a", None}] * 3, "missing label .* in row 1"),
        ([[["a"]], []] * 3, "must be names or numbers"),
        ([set()] * 6, "Every label set in Y is empty"),
        (np.zeros((6, 0)), "no columns"),
        (np.zeros((6, 2, 2)), "one or two dimensions"),
        (np.linspace(0, 1, 6), "continuous"),
    ],
)
def test_bad_y_gets_a_clear_error(Y, message):
    with pytest.raises(ValueError, match=message):
        BinaryRelevance().fit(SMALL_X, Y)


@every_method
@pytest.mark.parametrize("base", [None, ObliqueForestClassifier(5, max_features=None)])
def test_a_raw_table_is_taken_and_left_unchanged(method, base):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "colour": rng.choice(["red", "green", "blue"], 200),
            "size": np.where(rng.random(200) < 0.3, np.nan, rng.random(200)),
            "day": pd.date_range("2020-01-01", periods=200),
        }
    )
    Y = pd.DataFrame(
        {"red": X.colour == "red", "missing": X["size"].isna(), "late": X.index >= 120}
    )
    Y = Y.assign(blue=X.colour == "blue")
    before = copy.deepcopy((X, Y))
    # Eight ternary columns tell these label sets apart only if the members are all but certain.
    options = {"code_size": None} if method == "ternary codes" else {}
    model = build(method, base, **options).fit(X, Y)
    # A ternary code says nothing of the rows that have no label.
    assert (model.predict(X) == Y)[Y.any(axis=1)].mean(axis=None) > 0.9
    assert model.feature_names_in_.tolist() == ["colour", "size", "day"]
    assert X.equals(before[0])
    assert Y.equals(before[1])
    with pytest.raises(ValueError, match="another order"):
        model.predict(X[["size", "colour", "day"]])


@pytest.mark.parametrize(
    "wrap",
    [
        np.ndarray.tolist,
        sp.coo_matrix,
        sp.csc_array,
        lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]),
        pl.DataFrame,
    ],
)
def test_another_base_learner_gets_its_rows_from_any_container(wrap):
    X, Y = sample()
    model = PairwiseRanking(
        MultinomialNB(), qweighted=True, threshold="tuned", cv=2, random_state=0
    )
    expected = model.fit(X, Y).predict(X)
    assert_array_equal(model.fit(wrap(X), Y).predict(wrap(X)), expected)


def test_a_pipeline_can_read_texts():
    texts = ["cat purrs", "dog barks", "cat and dog", "it rains"] * 5
    Y = [{"cat"}, {"dog"}, {"cat", "dog"}, set()] * 5
    model = PairwiseRanking(make_pipeline(CountVectorizer(), MultinomialNB())).fit(texts, Y)
    assert model.predict_label_sets(["purrs", "barks"]) == [{"cat"}, {"dog"}]


def test_a_precomputed_kernel_works_only_with_all_rows():
    X, Y = sample(40)
    kernel, linear = SVC(kernel="precomputed"), BinaryRelevance(SVC(kernel="linear")).fit(X, Y)
    assert_array_equal(BinaryRelevance(kernel).fit(X @ X.T, Y).predict(X @ X.T), linear.predict(X))
    with pytest.raises(ValueError, match="precomputed kernel"):
        PairwiseRanking(kernel).fit(X @ X.T, Y)


def test_members_get_the_weights_of_their_rows():
    weight = np.array([0.5, 2, 3, 0, 5, 6])
    model = PairwiseRanking(Prior()).fit(SMALL_X, SMALL_Y, weight)
    members = [member for member in model.estimators_ if member is not None]
    assert [member.rows_.tolist() for member in members[:3]] == [[0, 2], [0, 1, 2], [0, 1, 2, 4, 5]]
    for member in members:
        assert_array_equal(member.weight_, weight[member.rows_])
    assert_allclose(model.label_frequency_, weight @ SMALL_Y / weight.sum())


def test_weights_reach_the_end_of_a_pipeline_or_are_refused():
    model = BinaryRelevance(make_pipeline(StandardScaler(), Prior()))
    assert model.fit(SMALL_X, SMALL_Y, [2] * 6).estimators_[0][-1].weight_.tolist() == [2] * 6
    with pytest.raises(ValueError, match="KNeighborsClassifier does not take sample_weight"):
        BinaryRelevance(KNeighborsClassifier()).fit(SMALL_X, SMALL_Y, [2] * 6)
    with pytest.raises(ValueError, match=r"sample_weight is -1\.0 in row 0"):
        BinaryRelevance(GaussianNB()).fit(SMALL_X, SMALL_Y, [-1] + [1] * 5)


@every_method
def test_whole_weights_are_repeated_rows(method):
    (X, Y), times = sample(), np.arange(120) % 4
    weighted = build(method).fit(X, Y, times)
    repeated = build(method).fit(X.repeat(times, axis=0), Y.repeat(times, axis=0))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-8)


def test_the_type_of_weights_is_decided_before_any_subset():
    """The duel's own rows all weigh 50, which alone would be read as relative weights."""
    model = PairwiseRanking().fit([[0], [1], [2]], [{"a"}, {"b"}, set()], [50, 50, 1])
    assert model.estimators_[0].tree_.n_node_samples.tolist() == [100, 50, 50]
