"""Label powerset: each label set is a class."""

import numpy as np
import scipy.sparse as sp

from otree._constants import ROWS_OF_A_RARE_SET
from otree._input.labels import distinct_sets
from otree._typing import Floats, Ints, Mask
from otree.multilabel._base import ProbabilisticDecomposition
from otree.multilabel._members import Members
from otree.multilabel._pruning import beats_chance
from otree.multilabel._thresholds import MIDDLE, agree


def marginals(probability: Floats, label_sets: Mask) -> Floats:
    """Each label's probability, from that of each label set."""
    total: Floats = probability @ sp.csr_array(label_sets, dtype=np.float64)
    return total.clip(0, 1)


class LabelPowerset(ProbabilisticDecomposition):
    """One multiclass classifier, whose classes are the label sets seen in training.

    By default it predicts the most probable set, and so never a new combination. A label's score
    is the total probability of the sets that have it.

    Parameters
    ----------
    estimator, threshold, top_k, cv, n_jobs, random_state, verbose
        See `BinaryRelevance`.

    Attributes
    ----------
    label_sets_ : ndarray of bool
        The distinct rows of Y. Row i is class i of the one member in `estimators_`.
    classes_, multilabel_, label_frequency_, thresholds_, estimators_, outcomes_
        See `BinaryRelevance`.

    Examples
    --------
    >>> from otree.multilabel import LabelPowerset
    >>> X, Y = [[0], [1], [2]] * 10, [[0, 0], [1, 0], [1, 1]] * 10
    >>> model = LabelPowerset().fit(X, Y)
    >>> len(model.label_sets_), model.predict([[2]]).tolist()
    (3, [[1, 1]])
    """

    _beats_no_model = staticmethod(beats_chance)

    def _plan(self, Y: Mask, weight: Floats, rng: np.random.RandomState) -> int:
        # Class numbers follow `classes_` on a vector of classes, as the base learner's own would.
        self.label_sets_ = distinct_sets(Y[:, ::-1])[0][:, ::-1].copy()
        return 1

    def _may_need_whole_trees(self, Y: Mask) -> bool:
        """Pruning cannot see that two rare sets share a label, however common the label is."""
        return bool(np.median(np.bincount(distinct_sets(Y)[1])) <= ROWS_OF_A_RARE_SET)

    def _subproblem(self, Y: Mask, index: int) -> Ints:
        # A fold's rows may lack some sets. Such rows are not fitted on, so any number will do.
        n_sets = len(self.label_sets_)
        _, ranks = distinct_sets(np.vstack([self.label_sets_, Y])[:, ::-1])
        return np.searchsorted(ranks[:n_sets], ranks[n_sets:])

    def _scores(self, members: Members) -> Floats:
        def ask(rows: Ints) -> Floats:
            return marginals(members.support(0, rows), self.label_sets_)

        return np.vstack(list(members.map(ask, members.blocks(len(self.label_sets_)))))

    def _default_margins(self, members: Members) -> Floats:
        return agree(self._scores(members) - MIDDLE, self.label_sets_[members.choice(0)])
