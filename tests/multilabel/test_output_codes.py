import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from multilabel_cases import SMALL_X, SMALL_Y, Prior, dictate, subproblems
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from otree import ObliqueTreeClassifier
from otree.multilabel import OutputCodes

BINARY = [[1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 1]]
TERNARY = [[1, 1, 0], [-1, -1, 1], [0, -1, -1]]
# The exhaustive code of four classes. Its words differ in four bits, so it corrects one error.
EXHAUSTIVE = np.array(
    [[1, 1, 1, 1, 1, 1, 1], [0, 0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 0, 0, 1], [0, 1, 0, 1, 0, 1, 0]]
)


def test_a_binary_bit_is_the_or_of_its_labels():
    model = OutputCodes(Prior(), code=BINARY).fit(SMALL_X, SMALL_Y)
    bits = [*SMALL_Y.T, [1, 1, 1, 1, 0, 1]]
    assert subproblems(model) == [dict(enumerate(column)) for column in bits]


def test_a_ternary_column_keeps_the_rows_that_touch_one_side():
    model = OutputCodes(Prior(), code=[[1, 1], [-1, -1], [0, -1]]).fit(SMALL_X, SMALL_Y)
    assert subproblems(model) == [{0: 1, 2: 0, 3: 1}, {0: 1, 2: 0, 3: 1}]
    Y = np.vstack([SMALL_Y[:5], [0, 0, 1]])
    model = OutputCodes(Prior(), code=TERNARY).fit(SMALL_X, Y)
    assert subproblems(model) == [{0: 1, 2: 0, 3: 1}, {0: 1, 2: 0, 3: 1, 5: 0}, {1: 1, 5: 0}]


def trusted(p):
    return 0.005 + 0.99 * np.array(p)


@pytest.mark.parametrize("code", ["binary", "ternary"])
def test_trees_without_a_split_give_each_label_its_rate(code):
    Y = np.random.default_rng(0).random((200, 8)) < np.linspace(0.03, 0.3, 8)
    model = OutputCodes(code=code, random_state=0).fit(np.zeros((200, 1)), Y)
    assert_allclose(model.predict_proba([[0]])[0], Y.mean(axis=0))


def test_a_ternary_code_can_answer_no_label():
    Y = np.eye(8, 4)[np.arange(200) % 8]
    assert OutputCodes(code="ternary", random_state=0).fit(Y, Y).score(Y, Y) == 1


def test_binary_decoding_hand_worked():
    model = dictate(OutputCodes(code=BINARY), [{"a"}, {"a"}, {"b"}, {"b", "c"}])
    answers = [0.6, 0.7, 0.9, 0.8]
    p, q = trusted(answers), 1 - trusted(answers)
    # The words are 1001, 0100 and 0111, and the first was seen twice.
    a, b, bc = 2 * p[0] * q[1] * q[2] * p[3], q[0] * p[1] * q[2] * q[3], q[0] * p[1:].prod()
    assert_allclose(model.predict_proba([answers])[0], np.array([a, b + bc, bc]) / (a + b + bc))
    assert model.predict_label_sets([answers]) == [{"b", "c"}]
    assert model.predict_ranking([answers]).tolist() == [[1, 2, 0]]


def test_ternary_decoding_hand_worked():
    model = dictate(OutputCodes(code=TERNARY), [{"a"}, {"b"}, {"a", "c"}])
    answers = [0.9, 0.4, 0.2]
    p, q = trusted(answers), 1 - trusted(answers)
    # The words are 11?, 001 and 1?0. A column that leaves a set out counts as a coin toss.
    a, b, ac = p[0] * p[1] * 0.5, q[0] * q[1] * p[2], p[0] * 0.5 * q[2]
    assert_allclose(model.predict_proba([answers])[0], np.array([a + ac, b, ac]) / (a + b + ac))


@pytest.mark.parametrize("code", [EXHAUSTIVE, 2 * EXHAUSTIVE - 1])
def test_one_label_a_row_is_classical_error_correction(code):
    y = np.array([0] * 1000 + [1, 2, 3])
    for target in (y, np.eye(4)[y]):
        model = OutputCodes(Prior(), code=code).fit(np.arange(len(y))[:, None], target)
        assert subproblems(model) == [dict(enumerate(bits)) for bits in EXHAUSTIVE[y].T]
        words = np.array(list(itertools.product((0, 1), repeat=7)))
        distance = cdist(words, EXHAUSTIVE, "cityblock")
        best = dictate(model, target).predict_ranking(words)[:, 0]
        assert_array_equal(distance[np.arange(128), best], distance.min(axis=1))


@pytest.mark.parametrize("code", ["binary", "ternary"])
def test_codes_correct_the_errors_of_a_tree(code):
    X, y = load_digits(return_X_y=True)
    models = OutputCodes(code=code, code_size=3, random_state=0), ObliqueTreeClassifier()
    codes, tree = (model.fit(X[::4], y[::4]).score(X[1::4], y[1::4]) for model in models)
    assert codes > max(tree, 0.85)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    n=st.integers(3, 24),
    kind=st.sampled_from(["binary", "ternary"]),
    size=st.sampled_from([None, 1, 1.5]),
    n_in_a_row=st.integers(1, 2),
    seed=st.integers(0, 2**32 - 1),
)
def test_generated_codes_are_sound(n, kind, size, n_in_a_row, seed):
    Y = [[1] * n_in_a_row + [0] * (n - n_in_a_row)]
    code = OutputCodes(Prior(), code=kind, code_size=size, random_state=seed).fit([[0]], Y).code_
    sides = 2 * code - 1 if kind == "binary" else code
    n_columns = code.shape[1]
    assert n <= n_columns <= np.ceil(n * (size or 6))
    assert n < 8 or n_columns == np.ceil(n * (size or 6))
    assert ((sides == 1).any(axis=0) & (sides == -1).any(axis=0)).all()
    assert len(np.unique(np.hstack([sides, -sides]), axis=1).T) == 2 * n_columns
    assert all((a * b == -1).any() for a, b in itertools.combinations(sides, 2))
    assert_array_equal(OutputCodes(Prior(), code=code).fit([[0]], Y).code_, code)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("dense", "must be 'binary', 'ternary', or a matrix"),
        ([[1, 0], [0, 2], [1, 1]], "a matrix of 0 and 1"),
        ([[1, 0], [0], [1, 1]], "a matrix of 0 and 1"),
        ([[1, 0], [0, 1]], "a row for each of the 3 labels"),
        ([[1, 0, 1], [0, 1, 1], [0, 0, 1]], "Column 2 of code is constant"),
        ([[1, -1], [-1, 0], [0, -1]], "Column 1 of code is constant"),
        ([[1, 0, 1], [0, 1, 0], [1, 1, 1]], "Columns 0 and 2 of code are duplicates"),
        ([[1, -1, 1], [-1, 1, 0], [0, 0, -1]], "Columns 0 and 1 of code are duplicates"),
        ([[1, 0], [0, 1], [0, 1]], "cannot tell the labels 1 and 2 apart"),
        ([[1, 0], [0, 1], [0, 0]], "Label 2 is in no column"),
    ],
)
def test_a_bad_code_is_refused(code, message):
    with pytest.raises(ValueError, match=message):
        OutputCodes(code=code).fit(SMALL_X, SMALL_Y)


def test_settings_that_make_no_code_are_refused():
    with pytest.raises(ValueError, match="code_size is for generated codes"):
        OutputCodes(code=BINARY, code_size=2).fit(SMALL_X, SMALL_Y)
    with pytest.raises(ValueError, match="ternary code needs two labels"):
        OutputCodes(code="ternary").fit(SMALL_X, SMALL_Y[:, :1])


def test_the_users_code_is_copied():
    code = np.array(BINARY, np.int8)
    assert not np.shares_memory(OutputCodes(code=code).fit(SMALL_X, SMALL_Y).code_, code)


def test_a_ternary_code_for_two_labels_can_answer_both_and_neither():
    Y = np.array(list(itertools.product((0, 1), repeat=2)) * 10)
    model = OutputCodes(code="ternary", random_state=0).fit(Y, Y)
    assert_array_equal(model.predict(Y), Y)
    assert_array_equal(OutputCodes(code=model.code_).fit(Y, Y).predict(Y), Y)


def test_a_ternary_code_for_classes_needs_both_sides_in_each_column():
    with pytest.raises(ValueError, match="Column 1 of code is constant"):
        OutputCodes(code=[[1, 1], [-1, 0], [0, 1]]).fit(SMALL_X, [0, 1, 2] * 2)


def test_the_rows_of_a_frame_are_matched_to_the_labels_by_name():
    Y, code = pd.DataFrame(SMALL_Y, columns=[*"abc"]), pd.DataFrame(BINARY, index=[*"abc"])
    assert_array_equal(OutputCodes(code=code.loc[[*"cab"]]).fit(SMALL_X, Y).code_, BINARY)
    for index in ("abd", "abb"):
        with pytest.raises(ValueError, match=r"index of code and Y must name the same .*'c'"):
            OutputCodes(code=code.set_axis([*index])).fit(SMALL_X, Y)
