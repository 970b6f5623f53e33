"""What class weights did to a tree's rates, and how to take them out again."""

import numpy as np

from otree._model.fitted import FittedModel
from otree._typing import Floats


def is_proportional(first: Floats, second: Floats) -> bool:
    return bool(np.allclose(first / first.sum(), second / second.sum(), rtol=1e-6, atol=0))


class ClassWeighting:
    """For a single tree. `inverse` multiplies each class's weight back to that of its rows."""

    def __init__(self, fitted: FittedModel) -> None:
        tree, shares = fitted.trees[0], fitted.class_shares
        self.inverse: Floats | None = None  # None if there is nothing to undo, or no way to
        if shares is not None:
            weights = _root_weights(fitted)
            self.is_weighted = not is_proportional(weights, shares)
            if self.is_weighted and weights.all():
                self.inverse = shares / weights
        else:  # several outputs, or an older file
            is_even = is_proportional(tree.weighted_n_node_samples, tree.sample_weight)
            self.is_weighted = fitted.has_classes and not is_even
            if self.is_weighted and fitted.classes is not None and len(fitted.classes) == 2:
                self.inverse = _solve_for_inverse(tree.value, tree.sample_weight)
        self.shares = shares
        if shares is None and fitted.classes is not None:
            weights = _root_weights(fitted)
            self.shares = weights if self.inverse is None else weights * self.inverse

    @property
    def can_undo(self) -> bool:
        return not self.is_weighted or self.inverse is not None

    def undo(self, rates: Floats) -> Floats:
        """Rates, with classes on the last axis, as the rows have them. NaN if that is not known."""
        if not self.is_weighted:
            return rates
        rates = rates * (np.nan if self.inverse is None else self.inverse)
        return np.asarray(rates / rates.sum(axis=-1, keepdims=True))


def _root_weights(fitted: FittedModel) -> Floats:
    tree = fitted.trees[0]
    root = tree.compact_value[[0]]
    return np.ravel(root.toarray() if tree.is_sparse else root)


def _solve_for_inverse(value: Floats, sample_weight: Floats) -> Floats | None:
    """A node's sample_weight is the sum over the classes of their weight times their inverse.

    With enough nodes these linear equations have one solution. They have none if the other outputs
    of the tree had class weights too.
    """
    if not value[0].all():
        return None
    sizes, _, rank, _ = np.linalg.lstsq(value / value[0], sample_weight, rcond=1e-9)
    inverse: Floats = sizes / value[0]
    is_solved = rank == 2 and (sizes > 0).all() and is_proportional(value @ inverse, sample_weight)
    return inverse if is_solved else None
