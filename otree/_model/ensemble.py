"""The one form of model: link(base + offset + scale * sum of members)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from otree._kernels.common import Monitor
from otree._kernels.predict import add_leaf_values
from otree._model.links import Link
from otree._model.schema import Encoded
from otree._model.skeleton import Arrays, Skeleton
from otree._model.terms import Term, TermKind, Terms
from otree._model.tree import FlatTree
from otree._typing import Floats, Ints


@dataclass(frozen=True, eq=False)
class Ensemble(Arrays):
    """Trees whose scores are added up before the link. A single tree is an ensemble of one."""

    members: tuple[FlatTree, ...]
    link: Link = Link.IDENTITY
    base: Floats | None = None  # for each score; None is zero
    offset: int | None = None  # a numeric feature that is added to the only score
    scale: float = 1.0

    @cached_property
    def start(self) -> FlatTree | None:
        """base + offset as a tree of one leaf, so that exports and explanations need no more."""
        if self.base is None and self.offset is None:
            return None
        base, one = np.zeros(self.members[0].n_scores), np.ones(1)
        base = base if self.base is None else self.base
        terms = None
        if self.offset is not None:
            terms = Terms.from_lists([[Term(TermKind.SLOPE, 1.0, self.offset, mean=0.0)]])
        names = "weighted_n_node_samples", "n_node_samples", "sample_weight", "evidence"
        sizes = dict.fromkeys(names, one)
        rest = {"compact_value": base[None], "impurity": 0 * one, "margin": 0 * one}
        return FlatTree.of(
            Skeleton.leaf(), **sizes, **rest, compact_constant=base[None], terms=terms
        )

    @cached_property
    def is_single_tree(self) -> bool:
        return len(self.members) == 1 and self.start is None and self.scale == 1

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is one tree, whose leaves hold the predictions themselves."""
        tree = self.members[0]
        return self.is_single_tree and self.link is Link.IDENTITY and tree.terms is None

    def scores(self, table: Encoded, rows: Ints, leaves: Sequence[Ints]) -> Floats:
        """Before the link, for rows that reach `leaves[m]` in member m."""
        first, *others = zip(self.members, leaves, strict=True)
        total = first[0].scores(table, rows, first[1])
        for member, leaf in others:
            total += member.scores(table, rows, leaf)
        total *= self.scale
        if self.start is not None:
            total += self.start.scores(table, rows, np.zeros(len(rows), np.int32))
        return total

    def predict(self, table: Encoded, n_jobs: int | None = 1) -> Floats:
        """Rows by classes, numeric outputs or indicator columns."""
        leaves = [member.apply(table, n_jobs) for member in self.members]
        if self.is_plain:
            return self.members[0].constants(leaves[0])
        return self.link.inverse(self.scores(table, np.arange(table.n_rows), leaves))

    def predict_classes(self, table: Encoded, n_jobs: int | None = 1) -> Ints:
        """The index of each row's most probable class."""
        if self.is_plain:
            return self.members[0].majority[self.members[0].apply(table, n_jobs)]
        best: Ints = self.predict(table, n_jobs).argmax(axis=1)
        return best

    def add_predictions(self, table: Encoded, rows: Ints, total: Floats, monitor: Monitor) -> None:
        """Add what `predict` gives for these rows to the same rows of `total`."""
        leaf, leaves = np.empty(table.n_rows, np.int32), []
        for member in self.members:
            member.router.route(table.kernel(), rows, leaf, monitor)
            leaves.append(leaf[rows])
        if self.is_plain:
            add_leaf_values(*self.members[0].constant_table(leaves[0]), rows, total)
        else:
            total[rows] += self.link.inverse(self.scores(table, rows, leaves))

    def importances(self, column_of: Ints, n_columns: int) -> Floats:
        """Each input column's share of the members' gains. They sum to 1, or are all 0."""
        total: Floats = np.sum([member.gains(column_of, n_columns) for member in self.members], 0)
        return total / total.sum() if total.any() else total
