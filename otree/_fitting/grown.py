"""What the driver asks of a grown tree, whatever its leaves are and wherever its rows lie."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from otree._fitting.config import FitConfig
from otree._fitting.contrasts import Moments
from otree._model.links import Link
from otree._model.skeleton import Skeleton
from otree._model.tree import FlatTree
from otree._typing import Floats, Ints, Mask


class NodeCosts(NamedTuple):
    """By node, what it would lose as a constant leaf. Pruning reads nothing else."""

    weight: Floats
    evidence: Floats
    error: Floats  # the weight of its wrong labels, or its loss on numbers
    nat: Floats  # for numbers, the fall in that error that is worth one nat
    log_loss: Floats  # of its class shares, in nats, with no class weights
    n_classes: Floats  # the effective number, for the penalty of its split
    is_inherited: Mask  # its split cuts an ancestor's sum again

    def take(self, nodes: Ints) -> "NodeCosts":
        return NodeCosts(*(each[nodes] for each in self))  # type: ignore[arg-type]


class Grown(ABC):
    """A tree at its full size, with the means to measure any part of it on the training rows."""

    config: FitConfig
    skeleton: Skeleton
    costs: NodeCosts | None = None  # None if each split has paid its penalty while it was grown
    link = Link.IDENTITY  # of the finished tree's scores

    @abstractmethod
    def finish(self, skeleton: Skeleton, nodes: Ints | None) -> FlatTree:
        """Give a skeleton its final thresholds, its statistics and its leaves, not yet shrunk.

        `nodes` has the number that each of its nodes has here, or is None after refinement.
        """

    def allowed_splits(self) -> Mask:
        """Those that keep to the limits on the size of a node."""
        return self.skeleton.is_split

    def leaf_risk(self, tree: FlatTree) -> Floats:
        """The impurity that each node would leave as a leaf, times its share of the weight."""
        return tree.risk

    # Pruning and shrinkage ask these of a tree with constant leaves. `nodes` is as in `finish`.

    def class_costs(self, tree: FlatTree) -> tuple[Floats, Floats]:
        """Its `log_loss` and `n_classes`, as in `NodeCosts`."""
        raise NotImplementedError

    def moments(self, skeleton: Skeleton, nodes: Ints | None) -> list[Moments]:
        """Of each numeric output."""
        raise NotImplementedError

    # These need the rows in memory.

    def training_risk(self) -> Floats:
        """Each node's loss by `prune_metric` on the rows that it was grown on, over their total."""
        raise NotImplementedError

    def held_out_loss(self, is_held_out: Mask) -> Floats:
        """Each node's loss by `prune_metric` on the held-out rows that pass through it."""
        raise NotImplementedError

    def refine(self, tree: FlatTree) -> FlatTree:
        raise NotImplementedError

    def is_inherited(self, tree: FlatTree, nodes: Ints | None) -> Mask:
        if nodes is None or self.costs is None:
            return np.zeros(tree.node_count, bool)
        return self.costs.is_inherited[nodes]
