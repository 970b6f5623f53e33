"""Members are grown whole where pruning would starve their vote, and nowhere else."""

import numpy as np
import pytest
import scipy.sparse as sp
from multilabel_cases import build, every_method
from sklearn.metrics import f1_score

from otree import ObliqueTreeClassifier


def rare_labels(strength, n_rows=200):
    rng = np.random.default_rng(0)
    Y = rng.random((n_rows + 1000, 8)) < 0.05
    X = rng.normal(size=(len(Y), 96))
    X[:, :32] += strength * Y.repeat(4, axis=1)
    return X[:n_rows], Y[:n_rows], X[n_rows:], Y[n_rows:]


def prunings(model):
    return {member.prune for member in model.estimators_ if member is not None}


@pytest.mark.parametrize("estimator", [None, ObliqueTreeClassifier()], ids=repr)
def test_pruning_does_not_starve_a_vote(estimator):
    X, Y, new, truth = rare_labels(1.5)
    learners = estimator, ObliqueTreeClassifier(prune_confidence=0.049)
    default, pruned = (build("labelsets", each).fit(X, Y) for each in learners)
    assert (prunings(default), prunings(pruned)) == ({None}, {"auto"})
    scores = [f1_score(truth, each.predict(new), average="micro") for each in (default, pruned)]
    assert scores[0] > scores[1] + 0.1
    assert estimator is None or estimator.prune == "auto"


@every_method
def test_noise_gets_pruned_members_and_the_rates_of_the_labels(method):
    X, Y, new, truth = rare_labels(0, 400)
    model = build(method).fit(X, Y)
    assert prunings(model) == {"auto"}
    # A ternary member sees a few dozen rows here, on which a pruned tree still keeps chance splits.
    if hasattr(model, "predict_proba") and method != "ternary codes":
        own, rates = (((p - truth) ** 2).mean() for p in (model.predict_proba(new), Y.mean(axis=0)))
        assert own < 1.05 * rates


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_copies_of_rows_do_not_speak_for_whole_trees(form):
    X, Y, _, _ = rare_labels(0, 100)
    model = build("labelsets").fit(form(X.repeat(3, axis=0)), Y.repeat(3, axis=0))
    assert prunings(model) == {"auto"}
