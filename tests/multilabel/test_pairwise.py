import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from multilabel_cases import SMALL_X, SMALL_Y, Prior, dictate, sample, subproblems
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.multiclass import OneVsOneClassifier

from otree import ObliqueForestClassifier
from otree.multilabel import PairwiseRanking

Y = np.vstack([SMALL_Y[:5], [1, 0, 1]])  # a, b and c have the frequencies 4, 2 and 2
# The first label's chance in a-b, a-c and b-c, and then in a, b and c against the virtual label.
ANSWERS = [0.75, 0.375, 0.875, 0.625, 0.75, 0.125]


def test_duels_have_the_rows_with_exactly_one_of_two_labels():
    Y = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 1], [0, 0, 1], [0, 0, 0], [1, 1, 1]])
    model = PairwiseRanking(Prior()).fit(SMALL_X, Y)
    assert model.pairs_.tolist() == [[0, 1], [0, 2], [1, 2], [0, 3], [1, 3], [2, 3]]
    duels = [{0: 1, 2: 0}, {0: 1, 1: 1, 2: 0, 3: 0}, {1: 1, 3: 0}]
    assert subproblems(model) == duels + [dict(enumerate(column)) for column in Y.T]
    assert subproblems(model.set_params(calibrated=False).fit(SMALL_X, Y)) == duels


def test_tri_class_hand_worked_case():
    model = PairwiseRanking(Prior(), calibrated=False, tri_class=True, voting="weighted")
    outcomes = [list(each.values()) for each in subproblems(model.fit(SMALL_X, Y))]
    assert outcomes == [[1, 2, 0, 1, 2, 1], [1, 1, 0, 1, 2, 2], [2, 1, 2, 2, 2, 0]]
    # a takes 3/6 + 1/6 from b and from c, and those two draw.
    assert_allclose(model.decision_function([[0]]), np.array([[8, 5, 5]]) / 12 - 0.5, atol=1e-9)
    assert_allclose(model.set_params(voting="hard").decision_function([[0]]), [[0.5, -0.25, -0.25]])


@pytest.mark.parametrize(
    ("voting", "votes", "virtual", "ranking", "labels"),
    [
        ("hard", [2, 2, 1], 1, [0, 1, 2], [1, 1, 0]),  # c ties with the virtual label
        ("weighted", [1.75, 1.875, 0.875], 1.5, [1, 0, 2], [1, 1, 0]),
        ("mixed", [1.625, 1.75, 1.125], 1.5, [1, 0, 2], [1, 1, 0]),
    ],
)
def test_calibrated_votes_hand_worked(voting, votes, virtual, ranking, labels):
    model = dictate(PairwiseRanking(voting=voting), Y)
    assert_allclose(model.decision_function([ANSWERS])[0], (np.array(votes) - virtual) / 6)
    assert model.predict_ranking([ANSWERS]).tolist() == [ranking]
    assert model.predict([ANSWERS]).tolist() == [labels]


def test_uncalibrated_labels_need_more_than_half_of_their_votes():
    model = dictate(PairwiseRanking(calibrated=False), Y[:, ::-1])
    cycle, chain = [1, 0, 1], [1, 1, 1]
    assert model.decision_function([cycle, chain]).tolist() == [[0, 0, 0], [0.5, 0, -0.5]]
    assert model.predict([cycle, chain]).tolist() == [[0, 0, 0], [1, 0, 0]]
    assert model.predict_ranking([cycle]).tolist() == [[2, 0, 1]]  # the commonest label first


@pytest.mark.parametrize("voting", ["mixed", "hard", "weighted"])
@pytest.mark.parametrize("base", [None, RidgeClassifier()])
def test_labels_that_always_occur_together_draw(voting, base):
    X, Y = sample()
    Y[:, 1] = Y[:, 0]
    model = PairwiseRanking(base, voting=voting).fit(X, Y)
    assert model.estimators_[0] is None
    margins = model.decision_function(X)
    assert_array_equal(margins[:, 0], margins[:, 1])
    assert ((margins[:, 0] > 0) == Y[:, 0]).mean() > 0.7


def test_a_label_that_implies_another_always_loses_to_it():
    model = PairwiseRanking(calibrated=False).fit(SMALL_X[:3], [{"a", "b"}, {"b"}, set()])
    assert model.decision_function([[0]]).tolist() == [[-0.5, 0.5]]


def test_a_class_vector_is_one_against_one():
    X, y = load_digits(n_class=5, return_X_y=True)
    ours = PairwiseRanking(RidgeClassifier()).fit(X[:40], y[:40])
    votes = np.rint(OneVsOneClassifier(RidgeClassifier()).fit(X[:40], y[:40]).decision_function(X))
    assert len(ours.estimators_) == 10
    assert_array_equal(votes[np.arange(len(X)), ours.predict(X)], votes.max(axis=1))


@pytest.mark.parametrize(
    ("voting", "labels"), [("mixed", {0}), ("hard", set()), ("weighted", set())]
)
def test_only_mixed_votes_keep_a_clear_label_among_many_rare_ones(voting, labels):
    model = dictate(PairwiseRanking(voting=voting), np.eye(30))
    answers = np.full(len(model.pairs_), 0.5)
    answers[:29] = [0.4] + [0.9] * 28  # label 0 loses one duel, and the others hedge
    answers[-30:] = [0.99] + [0.02] * 29
    assert model.predict_label_sets([answers]) == [labels]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    n=st.integers(2, 7),
    voting=st.sampled_from(["mixed", "hard", "weighted"]),
    calibrated=st.booleans(),
    rule=st.sampled_from(["default", "number", "numbers", "top", "classes"]),
    seed=st.integers(0, 10**6),
)
def test_qweighted_equals_full_voting(n, voting, calibrated, rule, seed):
    rng = np.random.default_rng(seed)
    options = {
        "number": {"threshold": rng.integers(11) / 10},
        "numbers": {"threshold": rng.uniform(0.3, 0.7, n)},
        "top": {"top_k": rng.integers(1, n + 1)},
    }.get(rule, {})
    y = (
        np.r_[np.arange(n), rng.integers(n, size=9)]
        if rule == "classes"
        else rng.random((9, n)) < 0.4
    )
    model = dictate(PairwiseRanking(voting=voting, calibrated=calibrated, **options), y)
    answers = rng.integers(11, size=(40, len(model.pairs_))) / 10  # coarse, for many ties
    full = model.predict(answers)
    assert (model.count_duels(answers) == len(model.pairs_)).all()
    assert_array_equal(model.set_params(qweighted=True).predict(answers), full)
    assert model.count_duels(answers).max() <= len(model.pairs_)


@pytest.mark.parametrize("base", [None, ObliqueForestClassifier(2)])
@pytest.mark.parametrize("tri_class", [False, True])
def test_qweighted_equals_full_voting_over_trees(base, tri_class):
    X, Y = sample(n_labels=7)
    model = PairwiseRanking(base, voting="weighted", tri_class=tri_class, random_state=0)
    full = model.fit(sp.csr_matrix(X[:80]), Y[:80]).predict(X)
    assert_array_equal(model.set_params(qweighted=True).predict(sp.csr_matrix(X)), full)


@pytest.mark.parametrize("rule", [{}, {"top_k": 1}])
def test_qweighted_asks_few_duels_and_counts_them_truly(rule):
    y = np.r_[np.zeros(40, int), np.arange(30)]
    model = PairwiseRanking(Prior(), qweighted=True, **rule).fit(y[:, None], np.eye(30)[y])
    assert model.predict_label_sets([[0]] * 3) == [{0}] * 3
    asked = sum(sum(member.asked_) for member in model.estimators_)
    # The virtual label plays 30 duels, and the one relevant label beats the other 29.
    assert model.count_duels([[0]] * 3).tolist() == [59] * 3
    assert asked == 59 * 3
