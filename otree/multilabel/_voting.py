"""Adding up duels: all of them, or only those that can change the prediction."""

from collections.abc import Callable

import numpy as np

from otree._typing import Floats, Ints, Mask
from otree.multilabel._members import Members

# What each outcome of a duel gives its first label: second wins, first wins, both or neither.
_VOTE_OF_OUTCOME = np.array([0.0, 1.0, 0.5])
# Votes on this grid add up exactly, so a total does not depend on the order of play.
_GRID = 2.0**32


class Tournament:
    """The votes that each label has won and lost so far, as arrays of labels by rows.

    Every duel shares out one vote. The duels against the virtual label are played at once.
    """

    def __init__(self, members: Members, pairs: Ints, n_labels: int, voting: str) -> None:
        self.members, self.pairs, self.voting = members, pairs, voting
        self.won, self.lost = np.zeros((2, n_labels, members.n_rows))
        self.n_played = np.zeros(members.n_rows, np.int64)
        self.virtual: Floats | None = None
        self.real = np.flatnonzero(pairs[:, 1] < n_labels)
        self.n_duels = n_labels - 1  # of each label
        if len(self.real) < len(pairs):
            self.won[:] = list(members.map(self._vote, range(len(self.real), len(pairs))))
            self.lost[:] = 1 - self.won
            self.virtual = self.lost.sum(axis=0)
            self.n_played += n_labels
            self.n_duels += 1

    def _vote(self, duel: int, rows: Ints | None = None) -> Floats:
        outcomes = self.members.outcomes[duel]
        votes = _VOTE_OF_OUTCOME[outcomes if len(outcomes) else [2]]  # without rows, a draw
        if len(votes) == 1:
            return np.full(self.members.n_rows if rows is None else len(rows), votes[0])
        hard = self.voting == "hard" or (self.voting == "mixed" and duel < len(self.real))
        vote = self.members.expect(duel, votes, rows, hard=hard)
        return vote if hard else np.rint(vote * _GRID) / _GRID

    def _play(self, games: list[tuple[int, Ints | None]]) -> None:
        votes = self.members.map(lambda game: self._vote(*game), games)
        for (duel, rows), vote in zip(games, votes, strict=True):
            first, second = self.pairs[duel]
            where = slice(None) if rows is None else rows
            for winner, loser, share in ((first, second, vote), (second, first, 1 - vote)):
                self.won[winner][where] += share
                self.lost[loser][where] += share
            self.n_played[where] += 1

    def play_all(self) -> None:
        self._play([(duel, None) for duel in self.real.tolist()])

    def scores(self, votes: Floats | None = None) -> Floats:
        """Votes on a scale from 0 to 1 whose middle is the virtual label, as rows by labels."""
        votes = self.won if votes is None else votes
        if self.virtual is not None:
            return (0.5 + (votes - self.virtual) / (2 * self.n_duels)).T
        return (votes / self.n_duels if self.n_duels else votes + 0.5).T

    def play_to_thresholds(self, thresholds: Floats | float, frequency: Floats) -> None:
        """Play until each label is sure to end above its threshold, or sure not to."""

        def is_open(is_done: Mask) -> Mask:
            may_pass = self.scores(self.n_duels - self.lost) > thresholds
            return np.logical_and(may_pass, self.scores() <= thresholds).T

        self._qweighted(is_open, frequency)

    def play_to_top(self, k: int, frequency: Floats) -> None:
        """Play until k labels have finished with fewer losses than any other has so far."""

        def is_open(is_done: Mask) -> Mask:
            kth_loss = np.partition(np.where(is_done, self.lost, np.inf), k - 1, axis=0)[k - 1]
            may_enter: Mask = self.lost <= kth_loss
            return may_enter

        self._qweighted(is_open, frequency)

    def _qweighted(self, is_open: Callable[[Mask], Mask], frequency: Floats) -> None:
        """In each round, a row's open labels with the least loss play their remaining duels.

        Their wins are losses for the rest, most of which drop out without meeting each other.
        The rounds grow by half, so that a member is asked a few times and about many rows.
        """
        by_frequency = np.argsort(-frequency, kind="stable")
        is_done = np.zeros(self.won.shape, bool)
        n_led = 0
        while (is_left := is_open(is_done) & ~is_done).any():
            n_leaders = max(n_led // 2, 1)
            loss = np.where(is_left, self.lost, np.inf)[by_frequency]
            leaders = by_frequency[np.argsort(loss, axis=0, kind="stable")[:n_leaders]]
            leads = np.zeros_like(is_done)
            np.put_along_axis(leads, leaders, True, axis=0)
            leads &= is_left
            self._play_round(leads, is_done)
            is_done |= leads
            n_led += n_leaders

    def _play_round(self, leads: Mask, is_done: Mask) -> None:
        active = np.flatnonzero(leads.any(axis=0))
        leads, is_free = leads[:, active], ~is_done[:, active]
        n_labels, start = len(leads), 0
        for first in range(n_labels - 1):  # the duels of one label with the later ones are a run
            later = slice(first + 1, None)
            is_due = (leads[first] & is_free[later]) | (is_free[first] & leads[later])
            due = np.flatnonzero(is_due.any(axis=1)).tolist()
            self._play([(start + index, active[is_due[index]]) for index in due])
            start += len(is_due)
