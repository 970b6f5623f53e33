"""Many trees with constant leaves in one set of arrays, which one call evaluates."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from otree._kernels.common import LEAF
from otree._model.skeleton import Skeleton, ranges
from otree._model.tree import FlatTree
from otree._typing import Floats, Ints

_BY_NODE = "threshold", "constant", "gain"
_BY_TERM = "term_feature", "term_weight", "term_mean", "term_spread"


@dataclass(frozen=True, eq=False)
class Stack(Skeleton):
    """The nodes of a tree follow those of the one before, and are numbered on from them."""

    root: Ints  # int32, of each tree
    constant: Floats  # nodes by scores. A split has the mean over its training rows
    gain: Floats  # by node: the fall in impurity, over all the rows, that its split brought

    @classmethod
    def joined(cls, stacks: Sequence[Self]) -> Self:
        names = (each.name for each in fields(cls))
        arrays = {x: np.concatenate([getattr(each, x) for each in stacks]) for x in names}
        sizes = [each.node_count for each in stacks]
        first = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        arrays["root"] += first.repeat([len(each.root) for each in stacks])
        for side in ("children_left", "children_right"):
            arrays[side] += first.repeat(sizes) * (arrays[side] != LEAF)
        n_terms = np.concatenate([[0], *(each.n_terms for each in stacks)])
        return cls(**arrays | {"term_start": n_terms.cumsum(dtype=np.int64)})

    @cached_property
    def _sizes(self) -> Ints:
        return np.diff(self.root, append=self.node_count)

    def take(self, trees: Ints) -> Self:
        """These trees, in this order."""
        sizes = self._sizes[trees]
        nodes, edges = ranges(self.root[trees], sizes)
        terms, start = ranges(self.term_start[nodes], self.n_terms[nodes])
        shift = (np.arange(len(nodes)) - nodes).astype(np.int32) * self.is_split[nodes]
        return replace(
            self,
            children_left=self.children_left[nodes] + shift,
            children_right=self.children_right[nodes] + shift,
            term_start=start,
            root=edges[:-1].astype(np.int32),
            **{name: getattr(self, name)[nodes] for name in _BY_NODE},
            **{name: getattr(self, name)[terms] for name in _BY_TERM},
        )

    @cached_property
    def trees(self) -> tuple[FlatTree, ...]:
        """Each alone, for exports."""
        each = (self.take(tree) for tree in np.arange(len(self.root))[:, None])
        return tuple(FlatTree.of_scores(x, x.constant) for x in each)

    def gains(self, column_of: Ints, n_columns: int) -> Floats:
        """The fall in impurity that each input column brings."""
        return self.share_out(self.gain, column_of, n_columns)
