"""`prune="auto"` against its recipe, followed node by node."""

from unittest import mock

import naive
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import mixed
from scipy.stats import entropy, norm

from otree import ObliqueTreeClassifier, ObliqueTreeRegressor

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
cases = given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([60, 300, 1200]),
    confidence=st.sampled_from([0.001, 0.05, 0.5]),
)


class Nodes:
    """A fitted tree as the targets in each node, with the charges of its splits."""

    def __init__(self, model, X, y, confidence):
        self.reaches = model.decision_path(X).toarray().T == 1
        self.y, self.splits = [y[rows] for rows in self.reaches], {}
        self.charge, self.parent, last_sum = {}, {}, {0: {}}
        base = max(1.2 * np.log(len(y)) + np.log(0.05 / confidence), 0)
        for split in model.get_splits():
            node, terms = split.node, split.weights
            is_again = len(terms) > 1 and terms.items() <= last_sum[node].items()
            fresh = base + min(2 * (len(terms) - 1), len(self.y[node]) / 4)
            share = min(len(self.y[split.left]), len(self.y[split.right])) / len(self.y[node])
            expected = share * np.bincount(self.y[node]) if y.dtype == int else 0
            n_classes = np.sqrt(np.minimum(4 * expected, 1)).sum()
            self.charge[node] = (0.6 * base if is_again else fresh) + 0.8 * max(n_classes - 2, 0)
            self.splits[node] = split.left, split.right
            for child in self.splits[node]:
                self.parent[child] = node
                last_sum[child] = last_sum[node] if is_again or len(terms) == 1 else terms

    def cheapest(self, leaf_cost, split_cost, node=0):
        """The least cost of a subtree, and the splits that it keeps."""
        own = leaf_cost(self.y[node])
        if node in self.splits:
            (a, left), (b, right) = (
                self.cheapest(leaf_cost, split_cost, child) for child in self.splits[node]
            )
            if (below := a + b + split_cost(node)) < own * (1 - 1e-9):
                return below, {node} | left | right
        return own, set()

    def leaves(self, kept):
        return {0, *(child for node in kept for child in self.splits[node])} - kept

    def parts(self, kept=None):
        """The rows of each leaf."""
        leaves = self.leaves(set(self.splits) if kept is None else kept)
        return sorted(np.flatnonzero(self.reaches[leaf]).tolist() for leaf in leaves)

    def below(self, node, kept):
        """The targets of each leaf under a node."""
        if node not in kept:
            return [self.y[node]]
        return [y for child in self.splits[node] for y in self.below(child, kept)]

    def contrast(self, node, kept):
        """The squared difference of the children's means, over the plain and robust variances."""
        a, b = (self.y[child] for child in self.splits[node])
        noise = sum(len(y) * y.var() for y in self.below(node, kept)) / len(self.y[node])
        plain, sandwich = noise * (1 / len(a) + 1 / len(b)), 0
        for child in self.splits[node]:
            for y in self.below(child, kept):
                others = (y.sum() - y) / (len(y) - 1)
                sandwich += np.sum((y - others) ** 2) / len(self.y[child]) ** 2
        return (a.mean() - b.mean()) ** 2 / np.array([plain, max(plain, sandwich)])

    def predictions(self, means, trust, reach, low, high):
        found = {0: means[0]}
        for node, children in self.splits.items():
            changes = means[list(children)] - means[node]
            room = np.where(changes > 0, high, low) - found[node]
            limit = np.min(room[changes != 0] / changes[changes != 0], initial=np.inf)
            step = min(trust(node), limit * reach(node))
            found |= zip(children, found[node] + step * changes, strict=True)
        return np.array([found[node] for node in range(len(self.y))])

    def noise(self):
        kept = self.cheapest(log_loss, self.charge.get)[1]
        return sum(log_loss(self.y[leaf]) for leaf in self.leaves(kept)) / log_loss(self.y[0])


def log_loss(y):
    return len(y) * entropy(np.bincount(y))


def error_bound(y, confidence):
    """As in C4.5."""
    n, errors, z = len(y), len(y) - np.bincount(y).max(), norm.isf(confidence)
    if errors == 0:
        return n * (1 - confidence ** (1 / n))
    e = errors + 0.5
    return (e + z * z / 2 + z * np.sqrt(e * (1 - e / n) + z * z / 4)) / (1 + z * z / n)


def grow(kind, seed, n, confidence, **whole_options):
    """The table, the whole tree, and what pruning makes of it if growth does not stop early.

    Exact weights tell a sum that is cut again from a new one that rounds to the same.
    """
    X, labels, score = mixed(n, seed)
    X, y = X[["a", "b", "d"]], labels if kind is ObliqueTreeClassifier else score
    whole = kind(prune=None, weight_digits=None, **whole_options).fit(X, y)
    with mock.patch("otree._fitting.constant.stopping_early", lambda config, _: config):
        pruned = kind(prune_confidence=confidence, weight_digits=None).fit(X, y)
    return X, y, Nodes(whole, X, y, confidence), pruned


@quick
@cases
def test_classes_keep_what_improves_the_probabilities_or_the_labels(seed, n, confidence):
    X, y, whole, pruned = grow(ObliqueTreeClassifier, seed, n, confidence)
    noise = whole.noise()

    def unless_tiny(cost):
        return lambda y: np.inf if len(y) < 8 * noise else cost(y)

    kept = whole.cheapest(unless_tiny(log_loss), whole.charge.get)[1]
    if noise < 1:
        kept |= whole.cheapest(
            unless_tiny(lambda y: error_bound(y, confidence)),
            lambda node: whole.charge[node] * noise**2 / (1 - noise**2),
        )[1]
    assert Nodes(pruned, X, y, confidence).parts() == whole.parts(kept)


@quick
@cases
def test_values_keep_what_saves_more_than_the_charge(seed, n, confidence):
    X, y, whole, pruned = grow(ObliqueTreeRegressor, seed, n, confidence, min_samples_leaf=3)
    kept = whole.cheapest(
        lambda y: len(y) * y.var(), lambda node: 2 * whole.y[node].var(ddof=1) * whole.charge[node]
    )[1]
    clear = [node for node in kept if whole.contrast(node, kept)[1] > 2.5**2]
    kept = {
        node for node in kept if any(whole.reaches[node, whole.reaches[x]].all() for x in clear)
    }
    assert Nodes(pruned, X, y, confidence).parts() == whole.parts(kept)


@quick
@cases
def test_probabilities_move_apart_as_far_as_the_gain_exceeds_chance(seed, n, confidence):
    X, y, whole, pruned = grow(ObliqueTreeClassifier, seed, n, confidence)
    tree, noise = Nodes(pruned, X, y, confidence), whole.noise()

    def trust(node):
        children = [tree.y[child] for child in tree.splits[node]]
        gain = log_loss(tree.y[node]) - sum(map(log_loss, children))
        return 1 / (1 + noise * tree.charge[node] / gain + min(3 / min(map(len, children)), 0.5))

    shares = np.array([np.bincount(labels, minlength=3) / len(labels) for labels in tree.y])
    expected = tree.predictions(shares, trust, lambda node: (1 + trust(node)) / 2, 0, 1)
    np.testing.assert_allclose(pruned.predict_proba(X), expected[naive.leaves(pruned, X)])


@quick
@cases
def test_means_move_apart_by_the_standard_error_of_their_difference(seed, n, confidence):
    X, y, _, pruned = grow(ObliqueTreeRegressor, seed, n, confidence)
    tree = Nodes(pruned, X, y, confidence)

    def trust(node):
        plain, robust = tree.contrast(node, tree.splits)
        return max(
            robust**4 / (robust**4 + 2.5**8), (robust / plain) ** 2 * robust / (robust + 2.5**2)
        )

    means = np.array([values.mean() for values in tree.y])
    expected = tree.predictions(means, trust, trust, means.min(), means.max())
    np.testing.assert_allclose(pruned.predict(X), expected[naive.leaves(pruned, X)])
