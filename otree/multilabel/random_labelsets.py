"""Random k-labelsets (RAkEL): label powersets over small groups of labels."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from otree._parameters import check_choice, check_whole
from otree._typing import Floats, Ints, Mask
from otree.multilabel._base import ProbabilisticDecomposition
from otree.multilabel._members import Members

_VOTING = ("weighted", "hard")
_MAX_SIZE = 62  # an outcome has one bit for each label of its group


def draw_groups(n_labels: int, size: int, count: int, rng: np.random.RandomState) -> Ints:
    """Distinct groups that take the least used labels first, so that all are soon covered."""
    if count >= math.comb(n_labels, size):
        return np.array(list(itertools.combinations(range(n_labels), size)))
    groups: dict[tuple[int, ...], None] = {}
    uses = np.zeros(n_labels)
    while len(groups) < count:
        group = np.sort(np.argsort(uses + rng.random_sample(n_labels))[:size])
        while tuple(group) in groups:
            group = np.sort(rng.permutation(n_labels)[:size])
        groups[tuple(group)] = None
        uses[group] += 1
    return np.array(list(groups))


@dataclass(eq=False, repr=False, kw_only=True)
class RandomLabelsets(ProbabilisticDecomposition):
    """An ensemble of label powersets, each over a small random group of labels (RAkEL).

    A label's score is the mean vote of the members whose group has it. By default it is
    predicted when that is above 0.5.

    Parameters
    ----------
    labelset_size : int, default=3
        The labels in each group, or all of them if there are fewer.
    n_labelsets : int or None, default=None
        The number of groups, or all that exist if there are fewer. None is twice the number of
        labels. Every label is in some group, and the fewest that allow this give disjoint groups
        if the size divides the number of labels.
    voting : {"weighted", "hard"}, default="weighted"
        Whether a member votes with its probabilities or with the one set that it predicts.
    estimator, threshold, top_k, cv, n_jobs, random_state, verbose
        See `BinaryRelevance`. `random_state` also fixes the groups.

    Attributes
    ----------
    labelsets_ : ndarray of shape (n_labelsets, labelset_size)
        The label indices of each group.
    outcomes_ : list of ndarray
        What each member's classes stand for. Bit j of an outcome is label j of the group.
    classes_, multilabel_, label_frequency_, thresholds_, estimators_
        See `BinaryRelevance`.

    Examples
    --------
    >>> from sklearn.datasets import make_multilabel_classification
    >>> from otree.multilabel import RandomLabelsets
    >>> X, Y = make_multilabel_classification(n_classes=6, random_state=0)
    >>> RandomLabelsets(random_state=0).fit(X, Y).labelsets_.shape
    (12, 3)
    """

    labelset_size: int = 3
    n_labelsets: int | None = None
    voting: str = "weighted"

    def _plan(self, Y: Mask, weight: Floats, rng: np.random.RandomState) -> int:
        n_labels = Y.shape[1]
        check_choice("voting", self.voting, _VOTING)
        size = min(check_whole("labelset_size", self.labelset_size, 1), n_labels)
        count = check_whole("n_labelsets", self.n_labelsets, 1, if_none=2 * n_labels)
        if size > _MAX_SIZE:
            raise ValueError(f"labelset_size is at most {_MAX_SIZE}. For more, use LabelPowerset.")
        if count * size < n_labels:
            raise ValueError(
                f"{count} groups of {size} cannot cover {n_labels} labels. Raise n_labelsets to "
                f"at least {math.ceil(n_labels / size)}, or raise labelset_size."
            )
        self.labelsets_ = draw_groups(n_labels, size, count, rng)
        return len(self.labelsets_)

    def _subproblem(self, Y: Mask, index: int) -> Ints:
        group = self.labelsets_[index]
        outcome: Ints = Y[:, group] @ (1 << np.arange(len(group), dtype=np.int64))
        return outcome

    def _scores(self, members: Members) -> Floats:
        check_choice("voting", self.voting, _VOTING)
        bits = np.arange(self.labelsets_.shape[1])

        def ask(index: int) -> Floats:
            has_label = (self.outcomes_[index][:, None] >> bits & 1).astype(np.float64)
            return members.expect(index, has_label, hard=self.voting == "hard")

        total = np.zeros((members.n_rows, len(self.classes_)))
        answers = members.map(ask, range(len(self.labelsets_)))
        for group, votes in zip(self.labelsets_, answers, strict=True):
            total[:, group] += votes
        return total / np.bincount(self.labelsets_.ravel())
