"""One tree or forest for several outputs."""

import pickle
import tracemalloc

import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import EXACT, REGRESSION_SPLITTERS, mixed, mostly_zeros
from scipy.special import entr
from sklearn.metrics import accuracy_score, r2_score

from otree import (
    ObliqueForestClassifier,
    ObliqueForestRegressor,
    ObliqueTreeClassifier,
    ObliqueTreeRegressor,
)


def table(n=500, seed=0):
    """A frame, three outputs of classes, and two of numbers on unlike scales."""
    X, y, score = mixed(n, seed)
    classes = np.column_stack([y, X["a"] + X["d"] > 0, X["shape"] == "flat"])
    return X, classes, np.column_stack([1e6 * score, X["a"] + X["d"]])


X, CLASSES, VALUES = table()
NEW, NEW_CLASSES, NEW_VALUES = table(seed=1)
quick = settings(max_examples=30, deadline=None, derandomize=True)


def naive_cost(y, w, criterion, is_rarer):
    """Of one output on one side. `is_rarer` marks a binary output's rarer class in the node."""
    if criterion != "entropy":
        return naive.cost(y, w, criterion)
    if is_rarer is None:
        return naive.cost(y, w, criterion) * np.log(2)
    share = np.average(is_rarer, weights=w)
    return w.sum() * (entr(share) + share * (1 - share))


@quick
@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([15, 151]),
    criterion=st.sampled_from(["gini", "entropy", "squared_error"]),
    container=st.sampled_from([np.asarray, sp.csr_array]),
    is_weighted=st.booleans(),
)
def test_axis_split_is_the_best_for_all_outputs(seed, n, criterion, container, is_weighted):
    random = np.random.default_rng(seed)
    rows = (3 * random.normal(size=(n, 3))).round() * (random.random((n, 3)) < 0.7)
    noisy = rows + random.normal(size=(n, 3))
    Y = np.column_stack([noisy[:, 0] > 2, noisy[:, 1] > -1, np.digitize(noisy[:, 2], [-1, 1])])
    Y[:3] = [[0, 0, 0], [1, 1, 1], [0, 1, 2]]
    w = random.uniform(0.5, 2, n) if is_weighted else np.ones(n)
    kind, judged = ObliqueTreeClassifier, Y
    if criterion == "squared_error":
        kind, Y = ObliqueTreeRegressor, noisy * [1, 1000, 0.001]
        judged = naive.standardise(Y, w)[0]
    is_rarer = (np.average(Y, axis=0, weights=w) > 0.5) != Y

    def cost(is_left):
        return sum(
            naive_cost(judged[side, k], w[side], criterion, is_rarer[side, k] if k < 2 else None)
            for side in (is_left, ~is_left)
            for k in range(3)
        )

    tree = kind(criterion=criterion, splitter="axis", max_depth=1, prune=None)
    found = cost(naive.root_sides(tree.fit(container(rows), Y, w), rows))
    least = min(cost(column <= value) for column in rows.T for value in np.unique(column)[:-1])
    assert found == pytest.approx(least)


def test_direction_is_that_of_reduced_rank_regression():
    random = np.random.default_rng(0)
    rows = random.normal(size=(5000, 4)) + random.normal(size=(5000, 1))
    Y = np.outer(rows @ [1, -2, 0.5, 1], [1, -1, 2, 0]) + 2 * random.normal(size=(5000, 4))
    Y[:, 3] += 0.3 * rows[:, 0]
    tree = ObliqueTreeRegressor(max_depth=1, feature_selection=None, **EXACT).fit(rows, Y)
    centred = rows - rows.mean(axis=0)
    slopes = np.linalg.lstsq(centred, naive.standardise(Y)[0], rcond=None)[0]
    expected = slopes @ np.linalg.svd(centred @ slopes, full_matrices=False)[2][0]
    assert naive.cosine(naive.root_weights(tree), expected) > 0.999


def test_a_subset_of_levels_serves_all_outputs():
    town = np.random.default_rng(0).choice(list("abcdefgh"), 400)
    is_in = np.isin(town, list("bdg"))
    Y = np.column_stack([is_in, ~is_in, town == "d"])
    tree = ObliqueTreeClassifier(splitter="axis", max_depth=1).fit(town[:, None], Y)
    assert set(tree.get_splits()[0].weights) == {"x0=b", "x0=d", "x0=g"}


@pytest.mark.parametrize("make", [ObliqueTreeClassifier, lambda: ObliqueForestClassifier(5)])
def test_classes_follow_scikit_learns_conventions(make):
    Y = np.column_stack([CLASSES * 10 - 5, np.full(len(X), 7)])
    model = make().set_params(random_state=0).fit(X, Y)
    assert model.n_outputs_ == 4
    assert [each.tolist() for each in model.classes_] == [[-5, 5, 15], [-5, 5], [-5, 5], [7]]
    assert list(model.n_classes_) == [3, 2, 2, 1]
    predicted, probabilities = model.predict(NEW), model.predict_proba(NEW)
    assert predicted.dtype == Y.dtype
    for place, (classes, own) in enumerate(zip(model.classes_, probabilities, strict=True)):
        assert own.min() > 0
        np.testing.assert_allclose(own.sum(axis=1), 1, rtol=1e-12)
        np.testing.assert_array_equal(predicted[:, place], classes[own.argmax(axis=1)])
        np.testing.assert_array_equal(model.predict_log_proba(NEW)[place], np.log(own))
    assert (predicted[:, :3] == NEW_CLASSES * 10 - 5).mean() > 0.82
    assert model.score(X, Y) == (model.predict(X) == Y).all(axis=1).mean()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(NEW), predicted)
    assert model.fit(X, Y[:, 0]).n_outputs_ == 1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_keeps_its_names_and_kinds(frame):
    Y = frame({"grade": np.array(list("ABC"))[CLASSES[:, 0]], "late": CLASSES[:, 1]})
    tree = ObliqueTreeClassifier(prune=None).fit(X, Y)
    assert tree.output_names_.tolist() == ["grade", "late"]
    assert tree.predict(X).tolist() == Y.to_numpy().tolist()
    assert tree.score(X, Y) == 1
    with pytest.raises(ValueError, match=r"in fit it had \['grade', 'late'\]"):
        tree.score(X, Y[["late", "grade"]])
    assert not hasattr(tree.fit(X, CLASSES), "output_names_")


def test_the_probabilities_of_all_outputs_take_one_step_from_the_parent():
    Y = CLASSES[:, 1:]
    tree = ObliqueTreeClassifier().fit(X, Y)
    is_in, expected = tree.decision_path(X).toarray().T > 0, {0: Y.mean(axis=0)}
    for split in tree.get_splits():
        for node in (split.left, split.right):
            change = Y[is_in[node]].mean(axis=0) - Y[is_in[split.node]].mean(axis=0)
            expected[node] = expected[split.node] + tree.tree_.compact_constant.step[node] * change
    found = np.column_stack([each[:, 1] for each in tree.predict_proba(NEW)])
    np.testing.assert_allclose(found, [expected[leaf] for leaf in tree.apply(NEW)])


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson", "gamma"])
def test_each_numeric_output_has_its_own_leaf_value(criterion):
    Y = np.exp(VALUES / VALUES.std(axis=0))
    tree = ObliqueTreeRegressor(criterion=criterion, prune=None, max_depth=3).fit(X, Y)
    summary = "median" if criterion == "absolute_error" else "mean"
    expected = pd.DataFrame(Y).groupby(tree.apply(X)).transform(summary)
    np.testing.assert_allclose(tree.predict(X), expected)
    assert r2_score(np.log(Y), np.log(tree.predict(X)), multioutput="raw_values").min() > 0.3


def test_an_outputs_unit_does_not_matter():
    tree, units = ObliqueTreeRegressor(), np.array([1e-40, 1e30])
    plain = tree.fit(X, VALUES).predict(NEW)
    assert r2_score(NEW_VALUES, plain, multioutput="raw_values").min() > 0.55
    np.testing.assert_allclose(tree.fit(X, VALUES * units).predict(NEW) / units, plain)


@pytest.mark.parametrize("kind", [ObliqueTreeClassifier, ObliqueTreeRegressor])
def test_noise_grows_no_tree_however_many_or_alike_the_outputs_are(kind):
    random = np.random.default_rng(0)
    rows, Y = random.normal(size=(1500, 10)), random.random((1500, 40)) < 0.2
    assert kind().fit(rows, Y).get_n_leaves() <= 2
    assert kind().fit(rows, Y[:, [0] * 20]).get_n_leaves() <= 2


def test_one_output_is_learnt_among_many_of_noise():
    random = np.random.default_rng(0)
    rows, Y = random.normal(size=(1500, 10)), random.random((1500, 30)) < 0.5
    Y[:, 17] = rows[:, 0] + rows[:, 1] > 1
    assert (
        accuracy_score(Y[:, 17], ObliqueTreeClassifier().fit(rows, Y).predict(rows)[:, 17]) > 0.95
    )


@pytest.mark.parametrize(
    "options",
    [
        *({"splitter": name} for name in REGRESSION_SPLITTERS),
        *({"prune": name} for name in ("pessimistic", "cv", "reduced_error")),
        {"ccp_alpha": 0.002},
        {"max_leaf_nodes": 25},
    ],
    ids=str,
)
def test_every_splitter_and_pruning_learns(options):
    tree = ObliqueTreeClassifier(random_state=0, **options).fit(X, CLASSES)
    assert (tree.predict(NEW) == NEW_CLASSES).mean() > 0.8
    assert tree.get_n_leaves() < 75
    if "ccp_alpha" not in options:
        regressor = ObliqueTreeRegressor(random_state=0, **options).fit(X, VALUES)
        assert regressor.score(NEW, NEW_VALUES) > 0.5


def test_held_out_rows_can_judge_by_log_loss():
    random = np.random.default_rng(0)
    rows = random.normal(size=(3000, 3))
    Y = random.random((3000, 2)) < np.where(rows[:, :1] > 0, 0.2, 0.02)
    tree = ObliqueTreeClassifier(prune="reduced_error", prune_metric="log_loss", random_state=0)
    high, low = tree.fit(rows, Y).predict_proba([[1, 0, 0], [-1, 0, 0]])[0][:, 1]
    assert (high, low) == pytest.approx((0.2, 0.02), abs=0.05)


def test_the_pruning_path_ends_at_the_mean_impurity_of_the_outputs():
    path = ObliqueTreeClassifier(criterion="gini").cost_complexity_pruning_path(X, CLASSES)
    ones = np.ones(len(X))
    expected = np.mean([naive.cost(y, ones, "gini") for y in CLASSES.T]) / len(X)
    assert path.impurities[-1] == pytest.approx(expected)
    last = ObliqueTreeClassifier(criterion="gini", ccp_alpha=path.ccp_alphas[-1] * 1.001)
    assert last.fit(X, CLASSES).get_n_leaves() == 1


@settings(quick, max_examples=8)
@given(
    seed=st.integers(0, 10**6), kind=st.sampled_from([ObliqueTreeClassifier, ObliqueTreeRegressor])
)
def test_frequency_weights_are_repeated_rows(seed, kind):
    rows, Y, _ = table(200, seed)
    times = np.random.default_rng(seed).integers(0, 4, 200)
    repeated = kind().fit(rows.loc[rows.index.repeat(times)], Y.repeat(times, axis=0))
    np.testing.assert_allclose(kind().fit(rows, Y, times).predict(NEW), repeated.predict(NEW))


def test_sparse_tables_and_targets_give_the_dense_tree():
    rows, _, score = mostly_zeros()
    Y = np.column_stack([score > 0, rows[:, 7] > 0, rows[:, 8] != 0]).astype(int)
    dense, sparse = (ObliqueTreeClassifier().fit(f(rows), f(Y)) for f in (np.array, sp.csr_array))
    assert dense.get_n_leaves() > 3
    np.testing.assert_allclose(sparse.predict_proba(rows), dense.predict_proba(rows))


def test_threads_do_not_change_the_tree():
    rows, Y, values = table(9000)
    for kind, y in ((ObliqueTreeClassifier, Y), (ObliqueTreeRegressor, values)):
        one, two = (kind(n_jobs=n_jobs, max_depth=6).fit(rows, y) for n_jobs in (1, 2))
        assert one.get_splits() == two.get_splits()
        np.testing.assert_array_equal(one.predict(NEW), two.predict(NEW))


def test_a_thousand_sparse_labels_need_no_dense_table_of_nodes_by_labels():
    random = np.random.default_rng(0)
    topic = random.integers(1000, size=4000)
    rows = random.normal(size=(1000, 8))[topic] + 0.01 * random.normal(size=(4000, 8))
    Y = sp.csr_array((np.ones(4000, int), (np.arange(4000), topic)))
    tracemalloc.start()
    tree = ObliqueTreeClassifier(prune=None).fit(rows, Y)
    predicted, peak = tree.predict(rows[:20]), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(predicted, Y[:20].toarray())
    assert peak < tree.tree_.node_count * 1000 * 8


def test_class_weights_of_the_outputs_are_multiplied():
    Y, factors = CLASSES[:, 1:], [{1: 3}, {0: 5}]
    tree = ObliqueTreeClassifier(class_weight=factors, ccp_alpha=10).fit(X, Y)
    expected = np.average(Y, axis=0, weights=np.where(Y[:, 0], 3, 1) * np.where(Y[:, 1], 1, 5))
    np.testing.assert_allclose([each[0, 1] for each in tree.predict_proba(X[:1])], expected)


def test_forests_score_several_outputs_out_of_bag():
    forest = ObliqueForestClassifier(25, oob_score=True, random_state=0).fit(X, CLASSES)
    is_out = [~np.isin(np.arange(len(X)), rows) for rows in forest.estimators_samples_]
    votes = [
        tree.predict_proba(X)[0] * out[:, None] for tree, out in zip(forest, is_out, strict=True)
    ]
    assert forest.oob_decision_function_.shape == (len(X), 3, 3)
    expected = np.sum(votes, axis=0) / np.sum(is_out, axis=0)[:, None]
    np.testing.assert_allclose(forest.oob_decision_function_[:, :, 0], expected)
    is_right = forest.oob_decision_function_.argmax(axis=1) == CLASSES
    assert forest.oob_score_ == is_right.all(axis=1).mean()
    regressor = ObliqueForestRegressor(25, oob_score=True, random_state=0).fit(X, VALUES)
    assert regressor.oob_score_ == pytest.approx(r2_score(VALUES, regressor.oob_prediction_))
    assert regressor.score(NEW, NEW_VALUES) > 0.75


def test_a_warm_start_needs_the_same_outputs():
    forest = ObliqueForestRegressor(2, warm_start=True).fit(X, VALUES).set_params(n_estimators=3)
    with pytest.raises(ValueError, match="same classes and outputs"):
        forest.fit(X, VALUES[:, 0])
    assert len(forest.fit(X, VALUES)) == 3


@pytest.mark.parametrize(
    "kind", [ObliqueTreeClassifier, ObliqueTreeRegressor, ObliqueForestClassifier]
)
def test_constant_outputs_give_one_leaf(kind):
    assert kind().fit(X[:20], [[3, 4]] * 20).predict(NEW[:1]).tolist() == [[3, 4]]


@pytest.mark.parametrize(
    ("options", "Y", "message"),
    [
        ({"leaf_model": "additive"}, CLASSES, "leaf_model needs one output, but y has 3"),
        ({"monotonic_cst": {"a": 1}}, CLASSES, "monotonic_cst needs one output"),
        ({"refine": 1}, CLASSES, "refine needs one output"),
        ({"splitter": "logistic"}, CLASSES, "splitter='logistic' needs classes, in one output"),
        ({"class_weight": {0: 2}}, CLASSES, "class_weight must be .* a list of 3 dicts"),
        ({}, CLASSES[:9], "inconsistent numbers of samples"),
        ({}, X[["shape", "c"]], "Output 'c': y has a missing label"),
        ({}, VALUES, "Output 0: Unknown label type"),
        ({}, X[["shape", "shape"]], "duplicated names"),
    ],
)
def test_what_does_not_go_with_several_outputs_is_named(options, Y, message):
    with pytest.raises(ValueError, match=message):
        ObliqueTreeClassifier(**options).fit(X, Y)
