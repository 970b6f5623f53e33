"""Ranking by pairwise comparison, with a virtual label for calibration."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from otree._input.limits import MAX_MEMBERS, check_size
from otree._parameters import check_choice
from otree._typing import Floats, Ints, Mask
from otree.multilabel._base import LEFT_OUT, Decomposition
from otree.multilabel._members import Members
from otree.multilabel._pruning import beats_chance
from otree.multilabel._thresholds import MIDDLE
from otree.multilabel._voting import Tournament

_DRAW = 2


@dataclass(eq=False, repr=False, kw_only=True)
class PairwiseRanking(Decomposition):
    """A duel for each pair of labels, learnt from the rows that have exactly one of the two.

    Labels are ranked by the votes that they win. By default this is calibrated label ranking: a
    virtual label meets each label in a binary relevance classifier, and the labels with strictly
    more votes than it are relevant. On a vector of classes this is one-against-one.

    Parameters
    ----------
    calibrated : bool, default=True
        Without the virtual label, a label is relevant by default if it wins more than half of
        its votes. A vector of classes needs no virtual label and gets none.
    voting : {"mixed", "hard", "weighted"}, default="mixed"
        A hard vote goes to the label that the duel predicts, and a weighted vote is shared by
        probability. "mixed" is hard between real labels and weighted against the virtual one.
    tri_class : bool, default=False
        Learn each duel from all rows, with "both or neither" as a third outcome. It gives each
        label half a vote, as does a duel without rows.
    qweighted : bool, default=False
        Let `predict` skip the duels that cannot change its result. Scores and rankings always
        come from all duels.
    estimator, threshold, top_k, cv, n_jobs, random_state, verbose
        See `BinaryRelevance`. A score is a label's share of its votes. With calibration it is
        0.5 plus half the lead of that share over the virtual label's.

    Attributes
    ----------
    pairs_ : ndarray of shape (n_duels, 2)
        The label indices of each duel. The virtual label is ``len(classes_)``, and comes last.
    outcomes_ : list of ndarray
        What each member's classes stand for: 1 if the first label wins, 0 if the second does,
        and 2 for both or neither.
    classes_, multilabel_, label_frequency_, thresholds_, estimators_
        See `BinaryRelevance`.

    Notes
    -----
    Both pure forms of voting predict too few labels. With hard votes, a row's only relevant label
    must win every duel. With weighted ones, duels against rare labels hedge, and the small losses
    add up. Mixed votes avoid both.

    Examples
    --------
    >>> from otree.multilabel import PairwiseRanking
    >>> X, Y = [[0], [1], [2]] * 10, [{"a"}, {"b", "c"}, {"c"}] * 10
    >>> model = PairwiseRanking().fit(X, Y)
    >>> model.classes_[model.predict_ranking([[1]])].tolist()
    [['c', 'b', 'a']]
    >>> model.predict([[1]]).tolist()
    [[0, 1, 1]]
    """

    calibrated: bool = True
    voting: str = "mixed"
    tri_class: bool = False
    qweighted: bool = False

    _beats_no_model = staticmethod(beats_chance)  # its scores are no probabilities

    def _check_options(self) -> None:
        check_choice("voting", self.voting, ("mixed", "hard", "weighted"))
        for name in ("calibrated", "tri_class", "qweighted"):
            check_choice(name, getattr(self, name), (False, True))

    def _plan(self, Y: Mask, weight: Floats, rng: np.random.RandomState) -> int:
        self._check_options()
        n_labels = Y.shape[1]
        advice = "Drop rare labels, or use BinaryRelevance or RandomLabelsets."
        check_size("pairs of labels", n_labels * (n_labels - 1) // 2, MAX_MEMBERS, advice)
        self.pairs_ = np.column_stack(np.triu_indices(n_labels, 1))
        if self.calibrated and self.multilabel_:
            virtual = np.column_stack([np.arange(n_labels), np.full(n_labels, n_labels)])
            self.pairs_ = np.vstack([self.pairs_, virtual])
        elif self.multilabel_ and n_labels == 1:
            raise ValueError("Y has one label, so there is no duel unless calibrated=True.")
        return len(self.pairs_)

    def _subproblem(self, Y: Mask, index: int) -> Ints:
        first, second = self.pairs_[index]
        outcome = Y[:, first].astype(np.int8)
        if second < Y.shape[1]:
            outcome[Y[:, first] == Y[:, second]] = _DRAW if self.tri_class else LEFT_OUT
        return outcome

    def _tournament(self, members: Members, *, qweighted: bool) -> Tournament:
        self._check_options()
        tournament = Tournament(members, self.pairs_, len(self.classes_), self.voting)
        if not qweighted:
            tournament.play_all()
            return tournament
        k, cuts = self._rule()
        if k is not None:
            tournament.play_to_top(k, self.label_frequency_)
        else:
            tournament.play_to_thresholds(MIDDLE if cuts is None else cuts, self.label_frequency_)
        return tournament

    def _scores(self, members: Members) -> Floats:
        return self._tournament(members, qweighted=False).scores()

    def _choose(self, members: Members) -> Mask:
        return self._shift(self._tournament(members, qweighted=self.qweighted).scores()) > 0

    def count_duels(self, X: Any) -> Ints:
        """Return how many duels `predict` plays for each row, with those of the virtual label."""
        return self._tournament(self._members_for(X), qweighted=self.qweighted).n_played
