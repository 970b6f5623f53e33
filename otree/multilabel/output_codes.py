"""Error-correcting output codes for label sets."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from otree._input.labels import distinct_sets
from otree._parameters import check_real
from otree._typing import Floats, Ints, Mask
from otree.multilabel._base import ProbabilisticDecomposition
from otree.multilabel._codes import check_code, encode, generate
from otree.multilabel._members import Members
from otree.multilabel._training import Learner, NativeLearner
from otree.multilabel.powerset import marginals

_MIN_PROBABILITY = 0.005  # of either bit, so that other members can outvote a wrong one
_CODE_SIZE = 6
# The most labels on one side of a generated column. With several labels in a row, a long side is
# touched by nearly every row, and a ternary column loses the rows that touch both.
_LONGEST_SIDE = {"binary": 6, "ternary": 3}
# The columns that share a label make the same mistakes, so they count as this many at most.
# Ternary columns learn from different rows, and have less in common.
_INDEPENDENT_COLUMNS = {"binary": 5, "ternary": 10}


@dataclass(eq=False, repr=False, kw_only=True)
class OutputCodes(ProbabilisticDecomposition):
    """Error-correcting output codes: a binary classifier for each bit of a label set's code word.

    Every label set seen in training is weighed by how well its code word fits the members'
    probabilities. A label's score is the share of that weight in the sets that have it, and by
    default it is predicted when that is above 0.5.

    Parameters
    ----------
    code : {"binary", "ternary"} or matrix of shape (n_labels, n_columns), default="binary"
        A binary column marks labels with 1, and its bit is whether a row has any of them. A
        ternary column has two sides, 1 and -1, and learns from the rows that touch exactly one
        side. A column is ternary if it holds a -1. The index of a pandas frame names the labels.
    code_size : float or None, default=None
        The columns of a generated code, as a multiple of the number of labels: 1 to 1000, and
        6 if None. A few labels may not allow that many distinct columns.
    estimator, threshold, top_k, cv, n_jobs, random_state, verbose
        See `BinaryRelevance`. `random_state` also fixes the code.

    Attributes
    ----------
    code_ : ndarray of shape (n_labels, n_columns)
        Column i is the subproblem of member i.
    label_sets_ : ndarray of bool
        The distinct rows of Y.
    label_set_prior_ : ndarray
        The weighted share of the training rows that have each of them, adjusted so that it
        cancels the answers of trees without a split. If every row has one label the shares are
        equal, and the nearest code word wins.
    classes_, multilabel_, label_frequency_, thresholds_, estimators_, outcomes_
        See `BinaryRelevance`.

    Notes
    -----
    A set's fit is the product of the members' probabilities of its bits, each kept within [0.005,
    0.995], with 0.5 for a bit that it lacks. Columns that share a label share mistakes, so if the
    average label is in c columns, the fit is raised to the power 5/c for a binary code and 10/c for
    a ternary one, but at most 1. It is then multiplied by the set's share of the training rows.

    A generated binary code has the labels themselves, and ORs of two to six. A ternary one starts
    with columns that put any two labels on opposite sides, and adds the labels' own if the empty
    set is the commonest. Your own code is refused if a column is constant or repeated, two labels
    have equal rows, or a label is in no column.

    Examples
    --------
    >>> from otree.multilabel import OutputCodes
    >>> X, Y = [[0], [1], [2]] * 10, [[1, 0, 0], [0, 1, 1], [0, 0, 1]] * 10
    >>> code = [[1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 1, 0]]
    >>> OutputCodes(code=code).fit(X, Y).predict([[1]]).tolist()
    [[0, 1, 1]]
    """

    code: Any = "binary"
    code_size: float | None = None

    def _plan(self, Y: Mask, weight: Floats, rng: np.random.RandomState) -> int:
        n_labels = Y.shape[1]
        self.label_sets_, index = distinct_sets(Y)
        has_one_label = (self.label_sets_.sum(axis=1) == 1).all()
        prior = np.ones(len(self.label_sets_)) if has_one_label else np.bincount(index, weight)
        self.label_set_prior_ = prior / prior.sum()
        if isinstance(self.code, str) and self.code in ("binary", "ternary"):
            size = _CODE_SIZE if self.code_size is None else self.code_size
            size = check_real("code_size", size, 1, 1000)
            is_ternary = self.code == "ternary"
            if is_ternary and self.multilabel_ and n_labels == 1:
                raise ValueError("A ternary code needs two labels, but Y has one.")
            side = n_labels if has_one_label else _LONGEST_SIDE[self.code]
            n_columns = math.ceil(size * n_labels)
            self.code_ = generate(n_labels, n_columns, rng, is_ternary=is_ternary, side=side)
            # No ternary column can answer "no label", nor the only one of two labels "both".
            is_mostly_empty = not self.label_sets_[prior.argmax()].any()
            is_blind = (n_labels == 2 or is_mostly_empty) and not has_one_label and len(prior) > 1
            if is_ternary and is_blind:
                self.code_ = np.hstack([self.code_, np.eye(n_labels, dtype=np.int8)])
        else:
            self.code_ = check_code(self.code, self.classes_.tolist(), multilabel=self.multilabel_)
            if self.code_size is not None:
                raise ValueError("code_size is for generated codes. Leave it None with your own.")
        return len(self.code_.T)

    def _subproblem(self, Y: Mask, index: int) -> Ints:
        return encode(Y, self.code_[:, index])

    def _fit_members(
        self, learner: Learner, Y: Mask, is_training: Mask, seed: int, title: str
    ) -> None:
        """Take the answers of trees without a split out of the prior.

        They only repeat the rate of a bit, which would count once for each column and drown
        the rare labels.
        """
        super()._fit_members(learner, Y, is_training, seed, title)
        if not isinstance(learner, NativeLearner) or (self.label_sets_.sum(axis=1) == 1).all():
            return
        useful, log_fit = self._decoder()
        p = np.full(len(useful), 0.5)
        for position, index in enumerate(useful):
            tree = getattr(self.estimators_[index], "tree_", None)
            if tree is not None and tree.node_count == 1 and tree.terms is None:
                p[position] = tree.constant[0, 1]
        prior = softmax(np.log(self.label_set_prior_) - log_fit(p))
        self.label_set_prior_ = prior.clip(np.finfo(np.float64).tiny)

    def _decoder(self) -> tuple[list[int], Callable[[Floats], Floats]]:
        """The columns that have a member, and each label set's log fit given their answers."""
        useful = [index for index, member in enumerate(self.estimators_) if member is not None]
        words = np.array([self._subproblem(self.label_sets_, index) for index in useful])
        words = words.reshape(len(useful), len(self.label_sets_))
        is_one, is_zero = (words == 1).astype(np.float64), (words == 0).astype(np.float64)
        columns_by_label = np.count_nonzero(self.code_[:, useful]) / len(self.classes_)
        kind = "ternary" if (self.code_ < 0).any() else "binary"
        temperature = max(columns_by_label / _INDEPENDENT_COLUMNS[kind], 1)

        def log_fit(p: Floats) -> Floats:
            p = _MIN_PROBABILITY + (1 - 2 * _MIN_PROBABILITY) * p
            # The log likelihood ratio to p = 0.5, which is 0 for a set that has no such bit.
            fit: Floats = np.log(2 * p) @ is_one + np.log(2 - 2 * p) @ is_zero
            return fit / temperature

        return useful, log_fit

    def _scores(self, members: Members) -> Floats:
        (useful, log_fit), log_prior = self._decoder(), np.log(self.label_set_prior_)

        def decode(rows: Ints) -> Floats:
            answers = list(members.map(lambda index: members.support(index, rows)[:, 1], useful))
            p = np.reshape(answers, (len(useful), len(rows))).T
            return marginals(softmax(log_fit(p) + log_prior, axis=1), self.label_sets_)

        blocks = members.blocks(max(len(useful), len(log_prior)))
        return np.vstack([decode(rows) for rows in blocks])
