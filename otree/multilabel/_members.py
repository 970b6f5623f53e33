"""Asking the fitted members about the rows of one table."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from scipy.special import expit, softmax
from sklearn import config_context, get_config

from otree._kernels.common import Monitor
from otree._model.schema import Encoded
from otree._parallel.threads import ThreadPool, count_threads
from otree._typing import Floats, Ints
from otree.multilabel._training import as_rows, take_rows

Item = TypeVar("Item")
Result = TypeVar("Result")

_MEMBERS_AT_ONCE = 64  # bounds the answers that wait to be added up
_CELLS_AT_ONCE = 2**22
_ROWS_FOR_THREADS = 256


class Members:
    """A model's fitted members and the table to predict, already encoded for otree's members.

    The classes of member i are indices into `outcomes[i]`. With fewer than two outcomes there was
    nothing to learn, and the member is None.
    """

    def __init__(self, model: Any, X: Any) -> None:
        self.estimators: list[Any] = model.estimators_
        self.outcomes: list[Ints] = model.outcomes_
        self.is_encoded = isinstance(X, Encoded)
        self.n_rows: int
        self.X, self.n_rows = (X, X.n_rows) if self.is_encoded else as_rows(X)
        self._all_rows = np.arange(self.n_rows, dtype=np.int32)
        n_threads = count_threads(model.n_jobs)
        self._n_threads = n_threads if self.n_rows >= _ROWS_FOR_THREADS else 1

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yield the results in order, so that their sum is the same for any number of threads."""
        if self._n_threads == 1:
            yield from map(function, items)
            return
        config = get_config()

        def run(item: Item) -> Result:
            with config_context(**config):
                return function(item)

        with ThreadPool(self._n_threads) as pool:
            for start in range(0, len(items), _MEMBERS_AT_ONCE):
                yield from pool.map(run, items[start : start + _MEMBERS_AT_ONCE])

    def blocks(self, width: int) -> list[Ints]:
        """Split the rows into blocks small enough to hold `width` numbers for each row."""
        size = max(_CELLS_AT_ONCE // width, 1)
        return [self._all_rows[start : start + size] for start in range(0, self.n_rows, size)]

    def choice(self, index: int, rows: Ints | None = None) -> Ints:
        """Return the class that a member's own `predict` gives each row."""
        member, rows = self.estimators[index], self._all_rows if rows is None else rows
        if member is None:
            return np.zeros(len(rows), np.intp)
        if not self.is_encoded:
            return np.asarray(member.predict(self._take(rows))).reshape(len(rows)).astype(np.intp)
        if _has_constant_leaves(member):
            return np.take(member.tree_.majority, self._leaves(member, rows))
        return np.argmax(self.support(index, rows), axis=1)  # type: ignore[no-any-return]

    def support(self, index: int, rows: Ints | None = None) -> Floats:
        """Return a member's class probabilities, or a stand-in made from its scores or labels."""
        member, rows = self.estimators[index], self._all_rows if rows is None else rows
        n_outcomes = len(self.outcomes[index])
        if member is None:
            return np.ones((len(rows), n_outcomes))
        if self.is_encoded and _has_constant_leaves(member):
            return member.tree_.constants(self._leaves(member, rows))  # type: ignore[no-any-return]
        if self.is_encoded:
            support: Floats = member._as_model().predict(self._take(rows))
        else:
            support = self._ask(index, rows)
        if not np.isfinite(support).all():
            raise ValueError(f"Member {index}, a {type(member).__name__}, gave a NaN as a score.")
        return support

    def expect(self, index: int, values: Floats, rows: Ints | None = None, *, hard: bool) -> Floats:
        """Return the expectation of `values`, or if `hard` the value of the predicted outcome.

        `values` has a number or a row of numbers for each of the member's outcomes.
        """
        if hard:
            return values[self.choice(index, rows)]
        # Unlike BLAS, einsum gives a row the same sum whichever rows stand beside it.
        mean: Floats = np.einsum("rk,k...->r...", self.support(index, rows), values)
        return mean.clip(0, 1)

    def _ask(self, index: int, rows: Ints) -> Floats:
        member, n_outcomes = self.estimators[index], len(self.outcomes[index])
        if hasattr(member, "predict_proba"):
            return np.asarray(member.predict_proba(self._take(rows)), np.float64)
        is_by_pair = getattr(member, "decision_function_shape", None) == "ovo" and n_outcomes > 2
        if hasattr(member, "decision_function") and not is_by_pair:
            margin = np.asarray(member.decision_function(self._take(rows)), np.float64)
            if margin.size == len(rows):
                return expit(margin.reshape(-1, 1) * [-1, 1])  # type: ignore[no-any-return]
            if margin.shape[1] == n_outcomes:
                return softmax(margin, axis=1)  # type: ignore[no-any-return]
        return np.equal.outer(self.choice(index, rows), np.arange(n_outcomes)).astype(np.float64)

    def _leaves(self, tree: Any, rows: Ints) -> Ints:
        leaf = np.empty(self.n_rows, np.int32)
        table = self.X.kernel()
        tree.tree_.router.route(table, rows.astype(np.int32, copy=False), leaf, Monitor())
        return leaf[rows]

    def _take(self, rows: Ints) -> Any:
        """Select rows. They ascend without repeats, so a full-length selection needs no copy."""
        return self.X if len(rows) == self.n_rows else take_rows(self.X, rows)


def _has_constant_leaves(member: Any) -> bool:
    return hasattr(member, "tree_") and member._ensemble.is_plain
