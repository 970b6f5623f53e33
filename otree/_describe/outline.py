"""The part of a tree that is shown, in reading order."""

import heapq
from collections.abc import Container
from typing import Any, Literal, NamedTuple

import numpy as np

from otree._describe.rules import RuleWriter
from otree._model.tree import FlatTree
from otree._parameters import check_whole


class Entry(NamedTuple):
    node: int
    depth: int
    role: Literal["split", "leaf", "cut"]  # a cut is a split whose subtree is left out
    is_yes: bool  # the branch that leads here; true for the root
    n_leaves: int

    def marker(self) -> list[str]:
        return [f"... {self.n_leaves} leaves", "not shown"]

    def statement(self, rules: RuleWriter) -> list[str]:
        """The line of a leaf or a cut, in pieces."""
        *seen, last = rules.summary(self.node)
        if self.role == "cut":
            return [*self.marker(), f" ({seen[0]}", *seen[1:], f"{last})"]
        if rules.tree.is_scorecard:
            return [f"leaf {self.node}:", *seen, last]
        return ["predict", *rules.outcome(self.node), f" (leaf {self.node}:", *seen, f"{last})"]


def by_importance(tree: FlatTree, most: int) -> list[int]:
    """The `most` splits whose subtrees reduce impurity most, each listed after its parent."""
    gain = tree.risk - tree.add_up(np.where(tree.is_split, 0.0, tree.risk))
    ranked: list[int] = []
    waiting = [(0.0, 0)] if tree.is_split[0] else []
    while waiting and len(ranked) < most:
        ranked.append(node := heapq.heappop(waiting)[1])
        for child in (int(tree.children_left[node]), int(tree.children_right[node])):
            if tree.is_split[child]:
                heapq.heappush(waiting, (-gain[child], child))
    return ranked


def outline(rules: RuleWriter, max_depth: Any, only: Container[int] | None = None) -> list[Entry]:
    """The nodes down to `max_depth`, each followed by its yes side and then its no side.

    If `only` is given, any other split is cut.
    """
    tree = rules.tree
    limit = check_whole("max_depth", max_depth, 0, if_none=tree.node_count)
    n_leaves = tree.add_up(np.where(tree.is_split, 0.0, 1.0)).astype(int).tolist()
    entries, stack = [], [(0, 0, True)]
    while stack:
        node, depth, is_yes = stack.pop()
        is_shown = depth < limit and (only is None or node in only)
        role: Any = "leaf" if not tree.is_split[node] else "split" if is_shown else "cut"
        entries.append(Entry(node, depth, role, is_yes, n_leaves[node]))
        if role == "split":
            rule = rules.split(node)
            stack += [(rule.no, depth + 1, False), (rule.yes, depth + 1, True)]
    return entries
