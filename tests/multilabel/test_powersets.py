"""Label powerset and random labelsets."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from multilabel_cases import SMALL_X, SMALL_Y, Prior, sample, subproblems
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.metrics import f1_score
from sklearn.svm import SVC

from otree import ObliqueTreeClassifier
from otree.multilabel import BinaryRelevance, LabelPowerset, RandomLabelsets


def test_powerset_hand_worked_case():
    model = LabelPowerset(Prior()).fit(SMALL_X, SMALL_Y)
    assert model.label_sets_.tolist() == [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 1], [1, 1, 1]]
    assert subproblems(model) == [{0: 1, 1: 2, 2: 3, 3: 1, 4: 0, 5: 4}]
    assert_allclose(model.predict_proba([[0]]), [[4 / 6, 3 / 6, 2 / 6]])
    assert model.predict([[0]]).tolist() == [[1, 0, 0]]


def test_powerset_predicts_the_most_probable_set_against_the_marginals():
    Y = [{"a"}, {"b", "c"}, {"b", "d"}]
    model = LabelPowerset(Prior()).fit(np.zeros((3, 1)), Y, sample_weight=[4, 3, 3])
    assert_allclose(model.predict_proba([[0]]), [[0.4, 0.6, 0.3, 0.3]])
    assert model.predict_label_sets([[0]]) == [{"a"}]
    assert (model.decision_function([[0]]) > 0).tolist() == [[True, False, False, False]]
    assert model.predict_ranking([[0]]).tolist() == [[0, 1, 2, 3]]
    assert model.set_params(threshold=0.5).predict_label_sets([[0]]) == [{"b"}]


@pytest.mark.parametrize("base", [ObliqueTreeClassifier(), SVC(decision_function_shape="ovo")])
def test_powerset_of_a_class_vector_is_the_base_learner(base):
    X, y = load_wine(return_X_y=True)
    model = LabelPowerset(base).fit(X[::2], y[::2])
    assert_array_equal(model.predict(X), base.fit(X[::2], y[::2]).predict(X))


def test_powerset_tells_apart_sets_of_many_labels():
    Y = np.zeros((30, 100), int)
    Y[:10, 70] = Y[10:20, 99] = 1
    X = np.arange(30)[:, None] // 10
    assert_array_equal(LabelPowerset().fit(X, Y).predict(X), Y)


def test_labelsets_hand_worked_case():
    model = RandomLabelsets(Prior(), labelset_size=2).fit(SMALL_X, SMALL_Y, [1, 2, 4, 1, 1, 1])
    assert model.labelsets_.tolist() == [[0, 1], [0, 2], [1, 2]]
    outcomes = [list(each.values()) for each in subproblems(model)]
    assert outcomes == [[1, 3, 2, 1, 0, 3], [1, 1, 2, 1, 0, 3], [0, 1, 3, 0, 0, 3]]
    assert_allclose(model.predict_proba([[0]]), [[0.5, 0.7, 0.5]])
    # The members choose {b}, {a} (in a tie with {c}) and {b, c}. Half the votes are too few.
    model.set_params(voting="hard")
    assert model.predict_proba([[0]]).tolist() == [[0.5, 1, 0.5]]
    assert model.predict([[0]]).tolist() == [[0, 1, 0]]
    assert model.predict_ranking([[0]]).tolist() == [[1, 0, 2]]


@pytest.mark.parametrize(("size", "twin"), [(1, BinaryRelevance()), (9, LabelPowerset())])
def test_labelsets_span_binary_relevance_to_powerset(size, twin):
    X, Y = sample()
    model = RandomLabelsets(labelset_size=size).fit(X, Y)
    assert_allclose(model.predict_proba(X), twin.fit(X, Y).predict_proba(X))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 12), st.integers(1, 5), st.integers(0, 20), st.integers(0, 2**32 - 1))
def test_groups_are_distinct_and_cover_every_label(n_labels, size, extra, seed):
    count = math.ceil(n_labels / size) + extra
    model = RandomLabelsets(Prior(), labelset_size=size, n_labelsets=count, random_state=seed)
    groups = model.fit([[0]], [[1] * n_labels]).labelsets_
    size = min(size, n_labels)
    assert len(set(map(frozenset, groups))) == len(groups) == min(count, math.comb(n_labels, size))
    assert all(len(set(group)) == size for group in groups)
    assert set(groups.ravel()) == set(range(n_labels))


def test_groups_that_cannot_work_are_refused():
    with pytest.raises(ValueError, match="Raise n_labelsets to at least 2"):
        RandomLabelsets(labelset_size=2, n_labelsets=1).fit(SMALL_X, SMALL_Y)
    with pytest.raises(ValueError, match="labelset_size is at most 62"):
        RandomLabelsets(labelset_size=63).fit(SMALL_X, np.eye(6, 70))


def test_rare_label_sets_are_learnt_where_most_rows_have_none():
    def sample(seed):
        rows = np.random.default_rng(seed).normal(size=(600, 12))
        return rows, (rows + 0.3 * np.random.default_rng(seed + 9).normal(size=(600, 12)) > 1.6) * 1

    (rows, labels), (new, truth) = sample(0), sample(1)
    learners = None, ObliqueTreeClassifier(), ObliqueTreeClassifier(prune=None)
    models = (LabelPowerset(learner).fit(rows, labels) for learner in learners)
    default, pruned, whole = (f1_score(truth, m.predict(new), average="micro") for m in models)
    assert default in (pruned, whole)
    assert min(pruned, whole) > 0.4


def test_the_default_tree_stays_whole_where_pruning_would_leave_only_the_empty_set():
    random = np.random.default_rng(0)
    labels = (random.random((600, 16)) < 0.15) & (random.random((600, 1)) < 0.5)
    rows = 2 * labels.repeat(4, axis=1) + random.normal(size=(600, 64))
    models = LabelPowerset(), LabelPowerset(ObliqueTreeClassifier(prune_confidence=0.04))
    predicted = (model.fit(rows[:300], labels[:300]).predict(rows[300:]) for model in models)
    default, pruned = (f1_score(labels[300:], each, average="micro") for each in predicted)
    assert default > pruned + 0.1
    assert models[0].estimators_[0].prune is None
