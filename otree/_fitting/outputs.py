"""Trees of constant leaves for several outputs, which differ only in their node statistics."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import xlogy

import otree._constants as constants
from otree._fitting.constant import ConstantTree
from otree._fitting.growing import Built, grow
from otree._fitting.holdout import add_along_paths
from otree._fitting.node_statistics import Routes, route, with_sizes, with_statistics
from otree._fitting.output_counts import OutputCounts
from otree._fitting.shrinkage import for_held_out_rows
from otree._fitting.training_set import TrainingSet
from otree._model.indicators import Indicators
from otree._model.skeleton import Skeleton
from otree._model.tree import FlatTree, Shrinkage
from otree._typing import Floats, Ints, Mask

_RATES_AT_ONCE = 2**22
# To end a branch, each output is tested for interactions. With more, growing on is quicker.
_FEW_OUTPUTS = 4


class _OutputsTree(ConstantTree):
    def _build(self) -> Built:
        assert self.part.outputs is not None
        if self.part.outputs.size <= _FEW_OUTPUTS:
            return super()._build().in_preorder()
        return grow(self.part, self.config, self.seed, self.pool).in_preorder()

    @cached_property
    def _whole(self) -> FlatTree:
        """With the statistics of the rows that it was grown on."""
        routes = self.built.routes(self.skeleton, np.arange(self.skeleton.node_count))
        return self._with_statistics(self.skeleton, self.part, routes)


class NumericOutputsTree(_OutputsTree):
    def _build(self) -> Built:
        assert self.part.outputs is not None
        built = super()._build()
        n_classes = built.costs.n_classes / self.part.outputs.inflation + 1
        return built._replace(costs=built.costs._replace(n_classes=n_classes))

    def _with_statistics(self, skeleton: Skeleton, rows: TrainingSet, routes: Routes) -> FlatTree:
        loss = self.config.loss
        parts = [with_statistics(skeleton, x, loss, routes, self.pool) for x in rows.each_output()]
        own = np.column_stack([part.impurity for part in parts])
        value = np.hstack([part.value for part in parts])
        return replace(
            parts[0],
            compact_value=value,
            compact_constant=value,
            impurity=(own * rows.output_factors(loss)).mean(axis=1),
            output_impurity=own,
        )

    def held_out_loss(self, is_held_out: Mask) -> Floats:
        held_out, loss = self.training.only(is_held_out), self.config.loss
        factors, values = self.part.output_factors(loss), self._whole.value.T

        def losses(rows: Ints, nodes: Ints) -> Floats:
            each = zip(held_out.each_output(), factors, values, strict=True)
            errors = (f * own.errors(loss, rows, value[nodes]) for own, f, value in each)
            return sum(errors, np.zeros(len(rows)))

        return add_along_paths(self.skeleton, held_out, losses)


class ClassOutputsTree(_OutputsTree):
    def _build(self) -> Built:
        """The builder approximates the outputs' losses, so they are counted again exactly."""
        assert self.part.outputs is not None
        if not self.part.outputs.start[-1]:  # every output has one class
            return Built.leaf(self.part)
        built, weights = super()._build(), self.part.weights
        skeleton = built.skeleton
        leaf = built.routes(skeleton, np.arange(skeleton.node_count)).leaf
        counts = OutputCounts.of(skeleton, self.part, leaf, weights.evidence)
        costs = built.costs._replace(
            log_loss=counts.log_loss(), n_classes=counts.n_classes(skeleton)
        )
        if self.config.is_pruned:
            if not np.array_equal(weights.weight, weights.evidence):
                counts = OutputCounts.of(skeleton, self.part, leaf, weights.weight)
            costs = costs._replace(error=counts.errors_on(counts))
        return built._replace(costs=costs)

    def _with_statistics(self, skeleton: Skeleton, rows: TrainingSet, routes: Routes) -> FlatTree:
        counts = OutputCounts.of(skeleton, rows, routes.leaf, rows.weights.weight)
        no_columns, impurity = np.empty((skeleton.node_count, 0)), counts.impurity(self.config.loss)
        tree = with_sizes(skeleton, rows, routes, counts.total, no_columns, impurity, no_columns)
        return replace(
            tree,
            indicators=Indicators.of(counts.outputs.start, counts.matrix),
            compact_constant=Shrinkage.none(*counts.matrix.shape),
        )

    def _stored_counts(self, tree: FlatTree) -> OutputCounts:
        assert self.part.outputs is not None
        assert tree.indicators is not None
        matrix = tree.indicators.matrix()
        return OutputCounts(self.part.outputs, matrix, tree.weighted_n_node_samples)

    def _count(self, skeleton: Skeleton, rows: TrainingSet, weight: Floats) -> OutputCounts:
        return OutputCounts.of(skeleton, rows, route(skeleton, rows, self.pool).leaf, weight)

    def class_costs(self, tree: FlatTree) -> tuple[Floats, Floats]:
        weights, counts = self.training.weights, self._stored_counts(tree)
        if not np.array_equal(weights.weight, weights.evidence):
            counts = self._count(tree, self.training, weights.evidence)
        return counts.log_loss(), counts.n_classes(tree)

    def held_out_loss(self, is_held_out: Mask) -> Floats:
        tree, held_out = self._whole, self.training.only(is_held_out)
        unseen = self._count(tree, held_out, held_out.weights.weight)
        if self.config.prune_metric == "error":
            return self._stored_counts(tree).errors_on(unseen)
        shrinkage = for_held_out_rows(tree.evidence, tree.constants(np.zeros(1, np.int32))[0])
        tree, loss = replace(tree, compact_constant=shrinkage), np.zeros(tree.node_count)
        reached = np.flatnonzero(unseen.total)
        for nodes in np.array_split(reached, 1 + len(reached) * tree.width // _RATES_AT_ONCE):
            rates = tree.constants(nodes).clip(constants.ROUNDING, 1 - constants.ROUNDING)
            marked = unseen.matrix[nodes].toarray()
            others = (unseen.total[nodes, None] - marked) * unseen.outputs.is_binary
            loss[nodes] = -(xlogy(marked, rates) + xlogy(others, 1 - rates)).sum(axis=1)
        return loss
