"""Binary relevance: one classifier for each label."""

import numpy as np

from otree._typing import Floats, Ints, Mask
from otree.multilabel._base import ProbabilisticDecomposition
from otree.multilabel._members import Members
from otree.multilabel._thresholds import MIDDLE, agree


class BinaryRelevance(ProbabilisticDecomposition):
    """One binary classifier for each label.

    A label's score is its member's probability, and by default a label is predicted when the
    member's own `predict` says so. On a vector of classes this is one-against-all.

    Parameters
    ----------
    estimator : classifier or None, default=None
        The base learner, which is copied and never changed. None is `ObliqueTreeClassifier`.
        Where labels are rare, the other wrappers grow a tree with ``prune="auto"`` whole if they
        then do better on held-out rows.
    threshold : float, array, dict, {"tuned", "cardinality"} or None, default=None
        A label is relevant when its score, from 0 to 1, is strictly above this. Give one number,
        or one for each label in order or by name. "tuned" finds the threshold with the best F1
        for each label, and "cardinality" the one threshold that predicts as many labels for a
        row as Y has. Both use out-of-fold scores.
    top_k : int or None, default=None
        Predict the k best labels of each row, instead of using a threshold.
    cv : int, splitter or list of folds, default=5
        The folds for "tuned" and "cardinality". A number gives shuffled folds.
    n_jobs : int or None, default=None
        Members fitted or asked at once. The result does not depend on it.
    random_state : int, random generator or None, default=None
        Fixes the folds, and seeds each `random_state` of the base learner that is None.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray
        The label names, in the order of the columns of every output.
    multilabel_ : bool
        False if y was a vector of classes.
    label_frequency_ : ndarray
        The weighted share of the training rows that have each label.
    thresholds_ : ndarray or None
        The threshold of each label, if they were learnt by "tuned" or "cardinality".
    estimators_ : list
        The member for each subproblem, or None if its rows had fewer than two outcomes. A
        vector of two classes has one member, for the second class.
    outcomes_ : list of ndarray
        What the classes 0, 1, ... of each member stand for. Here 1 is "has the label".
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Present if X had column names.

    Notes
    -----
    These hold for all five methods. Lists of numbers that all have one length are read as a matrix,
    so give numbered labels as sets. A `class_weight` of the base learner refers to a member's own
    classes 0, 1, and so on. Under metadata routing, the base learner and `cv` get what they
    request.

    Numbers for `threshold`, and `top_k`, `voting`, `qweighted` and `n_jobs`, can be changed after a
    fit. The other parameters, and a change to "tuned" or "cardinality", take a new one. With
    "tuned", a label whose best F1 is below 0.1 keeps 0.5.

    Examples
    --------
    >>> from otree.multilabel import BinaryRelevance
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]] * 10
    >>> Y = [set(), {"wet"}, {"cold"}, {"cold", "wet"}] * 10
    >>> model = BinaryRelevance().fit(X, Y)
    >>> model.predict([[1, 0], [1, 1]]).tolist()
    [[1, 0], [1, 1]]
    >>> model.predict_label_sets([[0, 1]])
    [{'wet'}]
    """

    def _is_binary(self) -> bool:
        return not self.multilabel_ and len(self.classes_) == 2

    def _may_need_whole_trees(self, Y: Mask) -> bool:
        """No vote averages a label's one tree, so the pruning of a single tree suits it."""
        return False

    def _plan(self, Y: Mask, weight: Floats, rng: np.random.RandomState) -> int:
        return 1 if self._is_binary() else Y.shape[1]

    def _subproblem(self, Y: Mask, index: int) -> Ints:
        return Y[:, 1 if self._is_binary() else index].astype(np.int8)

    def _scores(self, members: Members, *, hard: bool = False) -> Floats:
        def ask(index: int) -> Floats:
            return members.expect(index, self.outcomes_[index].astype(np.float64), hard=hard)

        scores = np.column_stack(list(members.map(ask, range(len(self.estimators_)))))
        return np.hstack([1 - scores, scores]) if self._is_binary() else scores

    def _default_margins(self, members: Members) -> Floats:
        scores, says_yes = self._scores(members), self._scores(members, hard=True) > 0
        margins = agree(scores - MIDDLE, says_yes)
        if self.multilabel_:
            return margins
        # If every member says no, the class may hang on differences that the shift rounds away.
        return np.where(says_yes.any(axis=1, keepdims=True), margins, scores)

    def _choose(self, members: Members) -> Mask:
        if self.multilabel_ and self.threshold is None and self.top_k is None:
            return self._scores(members, hard=True) > 0
        return super()._choose(members)
