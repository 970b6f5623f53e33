"""The one form of model: link(base + offset + scale * sum of members)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from otree._kernels.common import Monitor
from otree._kernels.predict import add_leaf_values
from otree._model.links import Link
from otree._model.schema import Encoded
from otree._model.skeleton import Arrays, Skeleton
from otree._model.stack import Stack
from otree._model.terms import Term, TermKind, Terms
from otree._model.tree import FlatTree
from otree._typing import Floats, Ints


@dataclass(frozen=True, eq=False)
class Ensemble(Arrays):
    """Trees whose scores are added up before the link. A single tree is an ensemble of one.

    A booster has thousands of members with constant leaves. Those stand in `stack`, after the rest.
    """

    members: tuple[FlatTree, ...]
    link: Link = Link.IDENTITY
    base: Floats | None = None  # for each score; None is zero
    offset: int | None = None  # a numeric feature that is added to the only score
    scale: float = 1.0
    stack: Stack | None = None
    # By feature and for an unseen level, the feature that it is read as. One level then stands for
    # its whole group in the trees, which would otherwise grow with levels times splits.
    read_as: Ints | None = None

    @cached_property
    def trees(self) -> tuple[FlatTree, ...]:
        """All the members, in the order in which they are added."""
        return self.members + (() if self.stack is None else self.stack.trees)

    @property
    def n_trees(self) -> int:
        return len(self.members) + (0 if self.stack is None else len(self.stack.root))

    @property
    def n_scores(self) -> int:
        return self.members[0].n_scores if self.stack is None else self.stack.constant.shape[1]

    @property
    def width(self) -> int:
        """The number of classes, numeric outputs or indicator columns that it predicts."""
        return self.n_scores + (self.link is Link.LOGIT)

    def regrouped(self, table: Encoded) -> Encoded:
        """The table as the trees read it."""
        if self.read_as is None or table.codes is None:
            return table
        return replace(table, codes=self.read_as[table.codes])

    @cached_property
    def start(self) -> FlatTree | None:
        """base + offset as a tree of one leaf, so that exports and explanations need no more."""
        if self.base is None and self.offset is None:
            return None
        base, terms = np.zeros(self.n_scores) if self.base is None else self.base, None
        if self.offset is not None:
            terms = Terms.from_lists([[Term(TermKind.SLOPE, 1.0, self.offset, mean=0.0)]])
        return replace(FlatTree.of_scores(Skeleton.leaf(), base[None]), terms=terms)

    @cached_property
    def is_single_tree(self) -> bool:
        return self.n_trees == len(self.members) == 1 and self.start is None and self.scale == 1

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is one tree, whose leaves hold the predictions themselves."""
        return self.is_single_tree and self.link is Link.IDENTITY and self.members[0].terms is None

    def staged_scores(
        self, table: Encoded, rows: Ints, stages: Iterable[int | None], monitor: Monitor
    ) -> Iterator[Floats]:
        """Before the link, with more and more of the trees in `stack`. None stands for all."""
        table, leaf, done = self.regrouped(table), np.empty(table.n_rows, np.int32), 0
        total, kernel = np.zeros((len(rows), self.n_scores)), table.kernel()
        for member in self.members:
            member.router.route(kernel, rows, leaf, monitor)
            total += member.scores(table, rows, leaf[rows])
        start = 0.0 if self.start is None else self.start.scores(table, rows, 0 * rows)
        for end in stages:
            if (stack := self.stack) is not None:
                roots, done = stack.root[done:end], end or 0
                stack.router.add_leaves(kernel, rows, roots, stack.constant, total, monitor)
            yield total * self.scale + start

    def scores(self, table: Encoded, rows: Ints, monitor: Monitor) -> Floats:
        """Before the link."""
        return next(self.staged_scores(table, rows, [None], monitor))

    def predict(self, table: Encoded, n_jobs: int | None = 1) -> Floats:
        """Rows by classes, numeric outputs or indicator columns. Threads serve one tree."""
        if self.is_plain:
            return self.members[0].constants(self.members[0].apply(table, n_jobs))
        rows = np.arange(table.n_rows, dtype=np.int32)
        if not self.is_single_tree:
            return self.link.inverse(self.scores(table, rows, Monitor()))
        tree = self.members[0]
        return self.link.inverse(tree.scores(table, rows, tree.apply(table, n_jobs)))

    def predict_classes(self, table: Encoded, n_jobs: int | None = 1) -> Ints:
        """The index of each row's most probable class."""
        if self.is_plain:
            return self.members[0].majority[self.members[0].apply(table, n_jobs)]
        best: Ints = self.predict(table, n_jobs).argmax(axis=1)
        return best

    def add_predictions(self, table: Encoded, rows: Ints, total: Floats, monitor: Monitor) -> None:
        """Add what `predict` gives for these rows to the same rows of `total`."""
        if not self.is_plain:
            total[rows] += self.link.inverse(self.scores(table, rows, monitor))
            return
        tree, leaf = self.members[0], np.empty(table.n_rows, np.int32)
        tree.router.route(table.kernel(), rows, leaf, monitor)
        add_leaf_values(*tree.constant_table(leaf[rows]), rows, total)

    def importances(self, column_of: Ints, n_columns: int) -> Floats:
        """Each input column's share of the members' gains. They sum to 1, or are all 0."""
        parts = self.members + (() if self.stack is None else (self.stack,))
        total: Floats = np.sum([each.gains(column_of, n_columns) for each in parts], 0)
        return total / total.sum() if total.any() else total
