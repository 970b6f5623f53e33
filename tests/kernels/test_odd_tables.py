"""Small, odd tables under every mix of settings. On a checked build this hunts memory errors."""

import warnings

import naive
import numpy as np
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import REGRESSION_SPLITTERS, SPLITTERS

from otree import ObliqueTreeClassifier, ObliqueTreeRegressor


def odd_column(random, n):
    normal = random.normal(size=n)
    return [
        normal,
        np.zeros(n),
        np.round(normal),
        normal * (random.random(n) < 0.1),
        np.where(random.random(n) < 0.3, np.nan, normal),
        np.where(random.random(n) < 0.2, np.sign(normal) * 1.7e308, normal),
        normal * 1e-310,
        np.tanh(normal) * 1.7e308,
        1 + random.integers(0, 3, n) * 2.0**-52,
        np.exp(normal * 60),
    ][random.integers(10)]


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1))
def test_any_table_gives_a_sound_tree(seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    n, n_categorical = pick(1, 2, 3, 9, 33, 70, 200), pick(0, 0, 1, 3)
    columns = [random.integers(0, pick(1, 2, 6, 40), n) * 1.0 for _ in range(n_categorical)]
    columns += [odd_column(random, n) for _ in range(pick(0, 1, 2, 5, 9, 70) or not n_categorical)]
    X = np.column_stack(columns)
    w = pick(None, None, random.integers(1, 4, n), np.exp(random.normal(size=n) * pick(1, 30)))
    y = random.integers(0, pick(2, 3, 30), n)
    if pick(True, False):
        model = ObliqueTreeClassifier(criterion=pick("entropy", "gini"))
        model.set_params(splitter=pick("axis", "lda", *SPLITTERS))
    else:
        model = ObliqueTreeRegressor(leaf_model=pick("constant", "linear"))
        model.set_params(splitter=pick("axis", *REGRESSION_SPLITTERS))
    limits = pick({}, {}, {"min_samples_leaf": 3}, {"max_leaf_nodes": 5}, {"refine": 2})
    model.set_params(
        feature_selection=pick("forward", "backward", None),
        max_terms=pick(None, None, 1, 2),
        max_features=pick(None, None, 1, 0.5),
        prune=pick(None, None, "pessimistic", "cv", "reduced_error"),
        categorical_features=list(range(n_categorical)),
        random_state=0,
        **limits,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=UserWarning)
        model.fit(pick(np.asarray, sp.csr_array)(X), y, w)

    leaf, tree = model.apply(X), model.tree_
    np.testing.assert_array_equal(leaf, naive.leaves(model, X))
    counts = np.bincount(
        leaf, w if w is not None and w.dtype.kind == "i" else None, tree.node_count
    )
    assert counts[~tree.is_split].all()
    if w is None:
        np.testing.assert_array_equal(counts[~tree.is_split], tree.n_node_samples[~tree.is_split])
    for numbers in (tree.threshold, tree.term_weight, tree.term_mean, tree.term_spread):
        assert np.isfinite(numbers).all()
    assert np.isfinite(model.predict(X)).all()
    assert np.isfinite(model.feature_importances_).all()
    if model.prune is None and model.leaf_model == "constant" and not limits:
        features = model.encoder_.transform(X)
        for node in np.unique(leaf):
            assert (
                len(set(y[leaf == node])) == 1
                or (features[leaf == node] == features[leaf == node][0]).all()
            )
