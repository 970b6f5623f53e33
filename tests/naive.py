"""Slow, plain NumPy versions of what the kernels compute."""

import itertools

import numpy as np
from scipy.stats import entropy


def cost(y, w, criterion):
    """Impurity times weight, with entropy in bits."""
    if criterion == "squared_error":
        return np.sum(w * (y - np.average(y, weights=w)) ** 2)
    totals = np.array([w[y == label].sum() for label in np.unique(y)])
    if criterion == "gini":
        return w.sum() * (1 - np.sum((totals / w.sum()) ** 2))
    return w.sum() * entropy(totals, base=2)


def gain(is_left, y, w=None, criterion="entropy"):
    w = np.ones(len(y)) if w is None else w
    sides = sum(cost(y[side], w[side], criterion) for side in (is_left, ~is_left))
    return cost(y, w, criterion) - sides


def best_axis_gain(X, y, w=None, criterion="entropy", min_leaf=1):
    sides = [column <= value for column in X.T for value in np.unique(column)[:-1]]
    allowed = [side for side in sides if min(side.sum(), (~side).sum()) >= min_leaf]
    return max(gain(side, y, w, criterion) for side in allowed)


def best_subset_gain(levels, y, criterion="entropy"):
    distinct = np.unique(levels)
    subsets = (s for k in range(1, len(distinct)) for s in itertools.combinations(distinct, k))
    return max(gain(np.isin(levels, subset), y, None, criterion) for subset in subsets)


def standardise(X, w=None):
    mean = np.average(X, axis=0, weights=w)
    spread = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=w))
    return (X - mean) / spread, spread


def ridge_fit(Z, response, columns, ridge):
    """The weights of the chosen columns, and the penalised sum of squares that they leave."""
    part, centred = Z[:, columns], response - response.mean()
    weights = np.linalg.solve(part.T @ part + ridge * np.eye(len(columns)), part.T @ centred)
    return weights, centred @ centred - centred @ part @ weights


def f_statistic(Z, response, columns, column, ridge):
    """Of one column in the model of all the given columns."""
    without = ridge_fit(Z, response, [j for j in columns if j != column], ridge)[1]
    full = ridge_fit(Z, response, columns, ridge)[1]
    return (without - full) * (len(Z) - len(columns) - 1) / full


def forward_selection(Z, response, ridge, f_to_enter):
    chosen = []
    while rest := [j for j in range(Z.shape[1]) if j not in chosen]:
        scores = [f_statistic(Z, response, [*chosen, j], j, ridge) for j in rest]
        if max(scores) < f_to_enter:
            break
        chosen.append(rest[np.argmax(scores)])
    return sorted(chosen)


def backward_elimination(Z, response, ridge, f_to_stay):
    chosen = list(range(Z.shape[1]))
    while min(scores := [f_statistic(Z, response, chosen, j, ridge) for j in chosen]) < f_to_stay:
        del chosen[np.argmin(scores)]
    return chosen


def root_weights(model):
    """The root's weight on each encoded feature."""
    weights = model.get_splits()[0].weights
    return np.array([weights.get(name, 0) for name in model.encoder_.get_feature_names_out()])


def root_sides(model, X):
    """Whether each row goes left at the root."""
    return model.decision_path(X)[:, [model.get_splits()[0].left]].toarray()[:, 0] == 1


def cosine(a, b):
    return abs(a @ b) / np.linalg.norm(a) / np.linalg.norm(b)


def leaves(model, X):
    """Walk `get_splits` row by row, in Python floats."""
    splits, encoder = {split.node: split for split in model.get_splits()}, model.encoder_
    result = []
    for values in encoder.set_params(sparse_output=False).transform(X).tolist():
        row, node = dict(zip(encoder.get_feature_names_out(), values, strict=True)), 0
        while node in splits:
            total = 0.0
            for name, weight in splits[node].weights.items():
                total += weight * row[name]
            node = splits[node].left if total <= splits[node].threshold else splits[node].right
        result.append(node)
    return np.array(result)


def assert_identical(a, b):
    """The two fitted trees have the same bits."""
    assert a.get_splits() == b.get_splits()
    np.testing.assert_array_equal(a.tree_.value, b.tree_.value)
