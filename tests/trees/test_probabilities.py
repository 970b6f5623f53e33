"""What a user can rely on where the data are noisy or a class is rare."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import mixed, plane, rare_risk
from sklearn.metrics import log_loss, roc_auc_score

from otree import ObliqueForestClassifier, ObliqueTreeClassifier, ObliqueTreeRegressor

quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)
X, Y, _ = rare_risk()
NEW, NEW_Y, NEW_RISK = rare_risk(20_000, seed=1)


@pytest.mark.parametrize(
    "options",
    [{}, *({"prune": prune, "prune_metric": "log_loss"} for prune in ("cv", "reduced_error"))],
    ids=str,
)
def test_a_rare_class_is_ranked_though_it_is_never_predicted(options):
    tree = ObliqueTreeClassifier(random_state=0, **options).fit(X, Y)
    risk = tree.predict_proba(NEW)[:, 1]
    assert roc_auc_score(NEW_Y, risk) > roc_auc_score(NEW_Y, NEW_RISK) - 0.07
    assert log_loss(NEW_Y, risk) < 1.08 * log_loss(NEW_Y, NEW_RISK)
    assert tree.predict(NEW).mean() < 0.01
    assert tree.get_n_leaves() < 20


@pytest.mark.parametrize("prune", ["cv", "reduced_error"])
def test_log_loss_sees_a_risk_that_counting_errors_misses(prune):
    by_errors, by_loss = (
        ObliqueTreeClassifier(prune=prune, prune_metric=metric, random_state=0).fit(X, Y)
        for metric in ("error", "log_loss")
    )
    losses = [log_loss(NEW_Y, tree.predict_proba(NEW)) for tree in (by_errors, by_loss)]
    assert losses[1] < losses[0]


@pytest.mark.parametrize("prune", ["cv", "reduced_error"])
@pytest.mark.parametrize("n", [1, 2, 3, 7, 200])
def test_log_loss_takes_a_class_that_is_held_out_whole(prune, n):
    y = np.r_[2, np.arange(n - 1) % 2]
    tree = ObliqueTreeClassifier(prune=prune, prune_metric="log_loss", random_state=0)
    np.testing.assert_allclose(tree.fit(X[:n], y).predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("kind", [ObliqueTreeClassifier, ObliqueForestClassifier])
@pytest.mark.parametrize("prune", ["auto", "pessimistic", None])
def test_log_loss_is_refused_where_no_rows_are_held_out(kind, prune):
    with pytest.raises(ValueError, match=r"prune_metric.*'cv' or 'reduced_error'"):
        kind(prune=prune, prune_metric="log_loss").fit(X[:50], Y[:50])


@pytest.mark.parametrize("n_classes", [0, 2, 3, 10, 26, 100])
def test_noise_grows_no_tree(n_classes):
    sizes = []
    for random in map(np.random.default_rng, range(5)):
        y = random.integers(n_classes, size=3000) if n_classes else random.normal(size=3000)
        tree = ObliqueTreeClassifier() if n_classes else ObliqueTreeRegressor()
        sizes.append(tree.fit(random.normal(size=(3000, 10)), y).get_n_leaves())
    assert np.median(sizes) == 1
    assert max(sizes) <= 5


@pytest.mark.parametrize("kind", [ObliqueTreeClassifier, ObliqueTreeRegressor])
def test_noise_in_hundreds_of_columns_grows_no_tree(kind):
    wide = np.random.default_rng(0).normal(size=(3000, 500))
    assert kind().fit(wide, np.arange(3000) % 2).get_n_leaves() == 1


def test_confidence_steers_the_size_of_a_tree_of_risks():
    trees = [ObliqueTreeClassifier(prune_confidence=c).fit(X, Y) for c in (1e-200, 1e-12, 0.5)]
    assert 1 == trees[0].get_n_leaves() < trees[1].get_n_leaves() < trees[2].get_n_leaves()


def test_class_weights_are_no_evidence():
    noise = np.random.default_rng(0).permutation(Y)
    for class_weight in ("balanced", {0: 1000, 1: 20_000}):
        assert ObliqueTreeClassifier(class_weight=class_weight).fit(X, noise).get_n_leaves() == 1
    plain, heavy = (ObliqueTreeClassifier(class_weight=w).fit(X, Y) for w in (None, {0: 64, 1: 64}))
    np.testing.assert_allclose(heavy.predict_proba(NEW), plain.predict_proba(NEW))


@quick
@given(st.integers(0, 10**6), st.sampled_from([None, "balanced"]))
def test_frequency_weights_give_the_probabilities_of_repeated_rows(seed, class_weight):
    table, y, _ = mixed(200, seed)
    times = np.r_[1, np.random.default_rng(seed).integers(4, size=199)]
    rows = np.arange(200).repeat(times)
    weighted = ObliqueTreeClassifier(class_weight=class_weight).fit(table, y, times)
    repeated = ObliqueTreeClassifier(class_weight=class_weight).fit(table.iloc[rows], y[rows])
    np.testing.assert_allclose(weighted.predict_proba(table), repeated.predict_proba(table))


@quick
@given(st.integers(0, 10**6), st.sampled_from([100, 1000]))
def test_no_leaf_rests_on_one_or_two_noisy_rows(seed, n):
    table, y = plane(n, noise=1.5, seed=seed)
    heavy_tailed = table[:, 0] + np.random.default_rng(seed).standard_cauchy(n)
    for tree, target in ((ObliqueTreeClassifier(), y), (ObliqueTreeRegressor(), heavy_tailed)):
        leaves = tree.fit(table, target).apply(table)
        assert np.unique(leaves, return_counts=True)[1].min() >= 3


@quick
@given(st.integers(0, 10**6), st.sampled_from([None, "balanced"]), st.sampled_from([20, 400]))
def test_predict_is_the_most_probable_class(seed, class_weight, n):
    table, y, _ = mixed(n, seed)
    for model in (ObliqueTreeClassifier(), ObliqueForestClassifier(2, random_state=0)):
        found = model.set_params(class_weight=class_weight).fit(table, y).predict_proba(table)
        np.testing.assert_array_equal(model.predict(table), model.classes_[found.argmax(axis=1)])
        np.testing.assert_allclose(found.sum(axis=1), 1)
        assert found.min() > 0


def test_one_odd_row_at_the_end_does_not_set_the_future():
    day = np.r_[np.arange(2999) // 10, 300]
    y = 100 + 20 * np.sin(day / 30) + np.random.default_rng(0).normal(0, 3, 3000)
    y[-1] = 20
    future = ObliqueTreeRegressor().fit(day[:, None], y).predict([[320]])
    assert future == pytest.approx(100 + 20 * np.sin(10), abs=10)


def test_a_forest_has_better_probabilities_than_without_shrinkage():
    shrunk, plain = (
        ObliqueForestClassifier(20, prune=prune, random_state=0).fit(X[:3000], Y[:3000])
        for prune in ("auto", None)
    )
    best = log_loss(NEW_Y, NEW_RISK)
    excess = [log_loss(NEW_Y, forest.predict_proba(NEW)) - best for forest in (shrunk, plain)]
    assert excess[0] < 0.7 * excess[1]
