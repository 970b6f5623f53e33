"""The scoring plan: what to add up and in which order. SQL and ONNX are both written from it."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from otree._deploy.values import foreign_labels
from otree._describe.models import column_names, tree_or_forest
from otree._describe.outputs import find_output
from otree._model.fitted import Decision, FittedModel
from otree._model.links import Link
from otree._model.schema import Schema
from otree._model.terms import TermKind, Terms
from otree._model.tree import FlatTree
from otree._typing import Array, Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Sums:
    """Weighted sums, whose entries must be added in order to give the bits of `predict`.

    An entry is a term as in `_model/terms.py`. At most one level of a column is on, so the entries
    for its levels are added as one, by a look-up.
    """

    start: Ints  # the entries of sum i are start[i]:start[i + 1]
    kind: Ints
    feature: Ints
    weight: Floats
    low: Floats
    high: Floats
    opens_term: Mask  # false for an entry that joins the look-up of the one before

    @staticmethod
    def empty(n_sums: int) -> "Sums":
        whole, none = np.empty(0, np.int32), np.empty(0)
        return Sums(np.zeros(n_sums + 1, np.int64), whole, whole, none, none, none, none > 0)

    def terms(self, index: int) -> Iterator[slice]:
        first, last = self.start[index : index + 2].tolist()
        edges = (first + np.flatnonzero(self.opens_term[first:last])).tolist()
        return itertools.starmap(slice, itertools.pairwise([*edges, last]))


@dataclass(frozen=True, eq=False)
class Member:
    """One tree. For score k, each node on a row's path adds sum `node * n_scores + k` of `models`.

    Then the leaf adds its `constant`, and the total is kept within the leaf's limits, if any.
    """

    tree: FlatTree
    splits: Sums  # by node
    models: Sums | None
    constant: Floats  # nodes by scores

    @property
    def n_scores(self) -> int:
        return int(self.constant.shape[1])


@dataclass(frozen=True, eq=False)
class Predictor:
    """One ensemble: link(scale * sum of members + start)."""

    members: list[Member]
    start: list[Member]  # base + offset as one more member, or empty
    scale: float
    link: Link


@dataclass(frozen=True, eq=False)
class Target:
    """One output, and its place among the columns that the predictors give.

    As in `predict_proba`, two classes may have one column, which is that of the second. The first
    then gets 1 minus its mean.
    """

    suffix: str  # of the names of its results: empty if it is the only one
    labels: list[Any]  # empty for a number
    columns: slice

    @property
    def implies_first(self) -> bool:
        return bool(len(self.labels) > self.columns.stop - self.columns.start)


@dataclass(frozen=True, eq=False)
class Plan:
    """The predictors' results are added in order, and divided by their number."""

    fitted: FittedModel
    names: list[str]  # of the input columns
    targets: list[Target]
    decision: Decision | None  # with a finite threshold
    # With several outputs, the trees' columns that are scored. -1 stands for a column of ones.
    taken: Ints | None

    @property
    def width(self) -> int:
        return int(self.targets[-1].columns.stop)

    @cached_property
    def predictors(self) -> list[Predictor]:
        """They hold `width` numbers for each node, so check the size of an export before asking."""
        return [
            Predictor(
                [self._member(tree) for tree in each.members],
                [] if each.start is None else [self._member(each.start)],
                each.scale,
                each.link,
            )
            for each in self.fitted.ensembles
        ]

    def _member(self, tree: FlatTree) -> Member:
        schema, constant = self.fitted.schema, tree.constant
        if self.taken is not None:
            constant = np.c_[constant, np.ones(tree.node_count)][:, self.taken]
        models = _model_sums(schema, tree.terms, *constant.shape) if tree.terms else None
        return Member(tree, _split_sums(schema, tree), models, constant)

    def used_features(self) -> Ints:
        members = (x for each in self.predictors for x in (*each.members, *each.start))
        sums = (each for member in members for each in (member.splits, member.models) if each)
        return np.unique(np.concatenate([x.feature[x.kind != TermKind.INTERCEPT] for x in sums]))


def make_plan(model: Any, caller: str, feature_names: Any, output: Any) -> Plan:
    fitted = tree_or_forest(model, caller, thresholds=True)
    decision = fitted.decision
    if decision is not None:  # SQL has no constant for infinity, and no probability reaches 2
        decision = replace(decision, threshold=min(max(decision.threshold, 0.0), 2.0))
    names = column_names(fitted, feature_names)
    places = range(len(fitted.outputs)) if output is None else [find_output(fitted, output)]
    if fitted.outputs:
        targets, taken = _lay_out(fitted, places)
        return Plan(fitted, names, targets, decision, taken)
    labels = [] if fitted.classes is None else foreign_labels(fitted.classes)
    return Plan(fitted, names, [Target("", labels, slice(0, len(labels) or 1))], decision, None)


def _lay_out(fitted: FittedModel, places: Sequence[int]) -> tuple[list[Target], Ints]:
    """These outputs side by side, and the trees' columns that they take."""
    counts = fitted.trees[0].indicators
    start = np.arange(len(fitted.outputs) + 1) if counts is None else counts.output_start
    targets, taken = [], list[int]()
    for place in places:
        output, first = fitted.outputs[place], len(taken)
        taken += range(start[place], start[place + 1]) or [-1]
        labels = [] if output.classes is None else foreign_labels(output.classes)
        suffix = f"_{output.name}" if len(places) > 1 else ""
        targets.append(Target(suffix, labels, slice(first, len(taken))))
    return targets, np.array(taken)


def _split_sums(schema: Schema, tree: FlatTree) -> Sums:
    feature, ones = tree.term_feature, np.ones(len(tree.term_feature))
    kind = np.where(feature < len(schema.fill), TermKind.SLOPE, TermKind.INDICATOR)
    return _sums(schema, tree.term_start, kind, feature, tree.term_weight, 0 * ones, ones)


def _model_sums(schema: Schema, terms: Terms, n_nodes: int, n_scores: int) -> Sums:
    """A sum for each node and score. The scores do not meet, so sorting by them changes no bit."""
    index = terms.node * n_scores + terms.output
    order = np.argsort(index, kind="stable")
    start = np.searchsorted(index[order], np.arange(n_nodes * n_scores + 1))
    arrays: tuple[Array, ...] = terms.kind, terms.feature, terms.weight, terms.low, terms.high
    return _sums(schema, start, *(each[order] for each in arrays))


def _sums(
    schema: Schema,
    start: Ints,
    kind: Ints,
    feature: Ints,
    weight: Floats,
    low: Floats,
    high: Floats,
) -> Sums:
    column = np.where(feature >= schema.n_numeric, schema.column_of[feature], -1)
    opens: Mask = (column < 0) | (np.diff(column, prepend=-1) != 0)
    opens[start[start < len(feature)]] = True
    return Sums(start, kind, feature, weight, low, high, opens)
