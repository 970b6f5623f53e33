import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import mixed, mostly_zeros, rare_risk
from sklearn.datasets import make_classification
from sklearn.metrics import roc_auc_score

from otree import ObliqueTreeClassifier, ObliqueTreeRegressor

MODELS = [
    ObliqueTreeClassifier(),
    ObliqueTreeRegressor(),
    ObliqueTreeRegressor(leaf_model="linear"),
]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    model=st.sampled_from(MODELS),
    splitter=st.sampled_from(["lda", "axis", "random-projection"]),
    max_terms=st.sampled_from([None, 1, 2]),
    prune=st.sampled_from([None, "pessimistic", "reduced_error"]),
    is_sparse=st.booleans(),
)
def test_passes_never_raise_the_training_error(seed, model, splitter, max_terms, prune, is_sparse):
    X, labels, score = (mostly_zeros if is_sparse else mixed)(200, seed=seed)
    X = sp.csr_array(X) if is_sparse else X
    y, w = labels if model is MODELS[0] else score, np.random.default_rng(seed).random(200)
    model.set_params(
        splitter=splitter, max_terms=max_terms, prune=prune, max_depth=5, random_state=0
    )
    scores = [model.set_params(refine=n).fit(X, y, w).score(X, y, w) for n in (0, 1, 2, 5)]
    assert (np.diff(scores) >= -1e-9).all()
    widest = max((len(split.columns) for split in model.get_splits()), default=0)
    assert widest <= (1 if splitter == "axis" else max_terms or 30)
    assert len(np.unique(model.apply(X))) == model.get_n_leaves()


@pytest.mark.parametrize("kind", [ObliqueTreeClassifier, ObliqueTreeRegressor])
def test_refinement_repairs_a_greedy_root(kind):
    X = np.random.default_rng(0).normal(size=(6000, 2))
    y = ((X[:, 0] + 0.5 * X[:, 1] > -0.3) & (X[:, 0] - X[:, 1] < 0.5)).astype(int)
    greedy, refined = (kind(max_depth=2, refine=n).fit(X[:2000], y[:2000]) for n in (0, 10))
    errors = [np.mean((tree.predict(X[2000:]) > 0.5) != y[2000:]) for tree in (greedy, refined)]
    assert errors[1] < min(0.02, errors[0] / 2)


def test_refined_tree_has_no_split_between_equal_leaves():
    X, y, _ = mixed()
    tree = ObliqueTreeClassifier(prune=None, max_depth=4, refine=2).fit(X, y)
    leaf = tree.apply(X)
    predicted = {each: np.bincount(y[leaf == each]).argmax() for each in set(leaf)}
    for split in tree.get_splits():
        assert predicted.get(split.left, "left") != predicted.get(split.right, "right")


def test_refitted_splits_draw_their_columns_by_random_state():
    X, y = make_classification(1000, 10, n_informative=5, random_state=0)
    stump = ObliqueTreeClassifier(max_features=3, max_depth=1, refine=1, prune=None)
    roots = [stump.set_params(random_state=s).fit(X, y).get_splits()[0].columns for s in range(40)]
    assert len(set(roots)) > 15
    assert stump.set_params(random_state=39).fit(X, y).get_splits()[0].columns == roots[-1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("options", [{}, {"prune": "cv", "prune_metric": "log_loss"}], ids=str)
def test_refinement_keeps_the_ranking_of_a_rare_class(options, seed):
    (X, y, _), (new, outcome, risk) = rare_risk(seed=seed), rare_risk(seed=9)
    tree = ObliqueTreeClassifier(refine=3, random_state=0, **options).fit(X, y)
    found = roc_auc_score(outcome, tree.predict_proba(new)[:, 1])
    assert found > roc_auc_score(outcome, risk) - 0.08
