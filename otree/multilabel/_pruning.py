"""Whether the members should be pruned trees or whole ones.

Pruning judges one tree alone. Where a label has few rows, no single split is more than chance, so
every member shrinks to its root. A vote averages the errors of whole trees away, as a forest does,
but it cannot make up for splits that are gone. Held-out rows show which serves the wrapper better.
"""

import copy
from typing import Any

import numpy as np

from otree._constants import CLEAR_Z, N_HOLDOUT_PARTS, ROWS_OF_A_RARE_LABEL
from otree._typing import Floats, Ints, Mask
from otree.multilabel._members import Members
from otree.multilabel._training import NativeLearner, take_rows
from otree.tree import ObliqueTreeClassifier

_ENOUGH_HELD_OUT_ROWS = 300  # further folds would cost time, and seldom change the choice


def has_rare_labels(Y: Mask) -> bool:
    return bool(np.median(Y.sum(axis=0)) < ROWS_OF_A_RARE_LABEL)


def choose_pruning(model: Any, pruned: NativeLearner, Y: Mask, seed: int) -> NativeLearner:
    """Return the learner, or a copy that grows whole trees if the model does better with those.

    Only a tree that leaves its pruning to the defaults is ever changed.
    """
    usual, names = ObliqueTreeClassifier(), ("prune", "prune_confidence", "leaf_model")
    is_automatic = type(pruned.template) is type(usual) and all(
        getattr(pruned.template, name) == getattr(usual, name) for name in names
    )
    if not is_automatic:
        return pruned
    # Copies of a row count once and share a fold, or a whole tree would be tested on its own rows.
    _, first, copy_of = np.unique(pruned.table.row_keys, return_index=True, return_inverse=True)
    firsts, group = np.unique(first[copy_of], return_inverse=True)
    if len(firsts) < N_HOLDOUT_PARTS or not model._may_need_whole_trees(Y[firsts]):
        return pruned
    whole = copy.copy(pruned)
    whole.template = copy.copy(pruned.template).set_params(prune=None)
    answers = _held_out(model, whole, Y, group, seed)
    if not model._beats_no_model(*answers):
        return pruned
    return whole if _f1(*answers) > _f1(*_held_out(model, pruned, Y, group, seed)) else pruned


def _held_out(
    model: Any, learner: NativeLearner, Y: Mask, group: Ints, seed: int
) -> tuple[Floats, Mask, Floats]:
    """The margins of held-out rows, their labels, and weights that add up to the distinct rows."""
    model = copy.copy(model)
    model.verbose, model.threshold, model.top_k = 0, None, None
    fold, margins, rows = group % N_HOLDOUT_PARTS, [], np.empty(0, np.intp)
    for number in range(N_HOLDOUT_PARTS):
        model._fit_members(learner, Y, fold != number, seed, "")
        test = np.flatnonzero(fold == number)
        margins.append(model._margins(Members(model, take_rows(learner.table.raw, test))))
        rows = np.r_[rows, test]
        if (n_distinct := len(np.unique(group[rows]))) >= _ENOUGH_HELD_OUT_ROWS:
            break
    weight = learner.weight[rows]
    return np.vstack(margins), Y[rows], weight * (n_distinct / weight.sum())


def _f1(margins: Floats, Y: Mask, weight: Floats) -> float:
    predicted, true, hits = _counts(margins, Y, weight).sum(axis=1)
    return float(2 * hits / (predicted + true)) if hits else 0.0


def _counts(margins: Floats, Y: Mask, weight: Floats) -> Floats:
    """For each label, the weight of the rows where it is predicted, true, and both."""
    return np.array([weight @ each for each in (margins > 0, Y, (margins > 0) & Y)])


def beats_label_rates(margins: Floats, Y: Mask, weight: Floats) -> bool:
    """By squared error, for margins that are probabilities less a half."""
    errors = margins + 0.5 - Y, np.average(Y, axis=0, weights=weight) - Y
    own, of_rates = (weight @ (each**2).sum(axis=1) for each in errors)
    return bool(own < of_rates)


def beats_chance(margins: Floats, Y: Mask, weight: Floats) -> bool:
    """Whether clearly more labels are right than if the predictions were shuffled."""
    predicted, true, hits = _counts(margins, Y, weight) / weight.sum()
    variance = (predicted * (1 - predicted) * true * (1 - true)).clip(0).sum() / weight.sum()
    return bool((hits - predicted * true).sum() > CLEAR_Z * np.sqrt(variance))
