"""The steps of a fit with several outputs: grow, prune, `ccp_alpha`, shrink."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import xlogy

import otree._constants as constants
from otree._fitting import automatic, holdout, pruning
from otree._fitting.config import FitConfig
from otree._fitting.growing import Grown, grow
from otree._fitting.node_statistics import route, with_sizes, with_statistics
from otree._fitting.outputs.counts import Counts
from otree._fitting.thresholds import with_short_thresholds
from otree._fitting.training_set import TrainingSet
from otree._input.outputs import Outputs
from otree._model.indicators import Indicators
from otree._model.tree import FlatTree, Skeleton
from otree._parallel.threads import ThreadPool
from otree._typing import Floats, Ints, Mask

_RATES_AT_ONCE = 2**22


def fit_outputs_tree(
    training: TrainingSet, config: FitConfig, seed: int, pool: ThreadPool
) -> FlatTree:
    def grow_on(part: TrainingSet) -> _Candidate:
        pool.expect(len(part.rows))
        grown = grow(part, config, seed, pool).in_preorder()
        return _Candidate(grown, part, config, pool)

    assert training.outputs is not None
    if not training.outputs.start[-1]:  # every output has one class
        root = Skeleton.leaf()
        return _finish(root, training, config, route(root, training, pool), pool)
    if config.prune in ("cv", "reduced_error"):
        full, keeps_split = holdout.prune(training, config, grow_on, seed)
    else:
        full = grow_on(training)
        keeps_split = full.worthy_splits() if config.is_pruned else full.skeleton.is_split
    if config.ccp_alpha:
        skeleton, old = full.skeleton.subtree(keeps_split)
        tree = _finish(skeleton, training, config, route(skeleton, training, pool), pool)
        keeps_split = np.zeros(len(keeps_split), bool)
        keeps_split[old] = tree.is_split & (pruning.alphas(tree, tree.risk) > config.ccp_alpha)
    skeleton, old = full.skeleton.subtree(keeps_split)
    saw_all_rows = len(full.grown.rows) == len(training.rows)
    routes = full.grown.routes(skeleton, old) if saw_all_rows else route(skeleton, training, pool)
    tree = _finish(skeleton, training, config, routes, pool)
    if not config.shrinks:
        return tree
    if training.has_classes:
        chance = automatic.noise(full.judged, full.charge) * full.charge
        return automatic.lean_on_parents(tree, full.judged.log_loss[old], chance[old], config)
    shrunk = [
        automatic.shrink_values(tree.output(place), training.output(place), config.loss, pool).value
        for place in range(tree.n_outputs)
    ]
    return replace(tree, kept_value=np.hstack(shrunk))


def _finish(
    skeleton: Skeleton,
    training: TrainingSet,
    config: FitConfig,
    routes: tuple[Ints, Floats],
    pool: ThreadPool,
) -> FlatTree:
    """Give a skeleton its final thresholds and its statistics."""
    (leaf, gap), outputs, loss = routes, training.outputs, config.loss
    assert outputs is not None
    if config.options["weight_digits"]:
        skeleton = with_short_thresholds(skeleton, gap, training.table.schema)
    if outputs.classes is None:
        parts = [
            with_statistics(skeleton, training.output(place), loss, leaf, gap, pool)
            for place in range(outputs.size)
        ]
        own = np.column_stack([part.impurity for part in parts])
        impurity = (own * training.output_factors(loss)).mean(axis=1)
        value = np.hstack([part.value for part in parts])
        return replace(parts[0], kept_value=value, impurity=impurity, output_impurity=own)
    counts = Counts.of(skeleton, training, leaf, training.weights.weight)
    tree = with_sizes(
        skeleton,
        training,
        leaf,
        gap,
        counts.total,
        kept_value=np.empty((skeleton.node_count, 0)),
        impurity=counts.impurity(loss),
        indicators=Indicators.of(outputs.start, counts.matrix),
    )
    # So little is lent that a leaf of one row keeps its classes.
    lent = constants.PRIOR_ROWS * constants.EVEN_ROWS
    return replace(tree, shrinkage=lent / (lent + tree.evidence))


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A whole tree in preorder, and the rows that it was grown on."""

    grown: Grown
    part: TrainingSet
    config: FitConfig
    pool: ThreadPool

    @property
    def skeleton(self) -> Skeleton:
        return self.grown.skeleton

    @property
    def _outputs(self) -> Outputs:
        assert self.part.outputs is not None
        return self.part.outputs

    @cached_property
    def _routes(self) -> tuple[Ints, Floats]:
        return self.grown.routes(self.skeleton, np.arange(self.skeleton.node_count))

    @cached_property
    def _counts(self) -> Counts:
        return Counts.of(self.skeleton, self.part, self._routes[0], self.part.weights.weight)

    @cached_property
    def judged(self) -> Grown:
        """With the log loss and the number of classes by which one output would be judged."""
        grown, weights = self.grown, self.part.weights
        if not self.part.has_classes:
            return grown._replace(n_classes=grown.n_classes / self._outputs.inflation + 1)
        counts = Counts.of(self.skeleton, self.part, self._routes[0], weights.evidence)
        return grown._replace(
            log_loss=counts.log_loss(), n_classes=counts.freedom(self.skeleton) + 1
        )

    @cached_property
    def charge(self) -> Floats:
        grown = self.judged
        return automatic.charges(
            self.skeleton, grown.evidence, grown.n_classes, grown.is_inherited, self.config
        )

    def worthy_splits(self) -> Mask:
        """By `prune="auto"` or `"pessimistic"`. Each output of a row is a chance to err."""
        grown, size = self.judged, self._outputs.size
        if self.part.has_classes:
            grown = grown._replace(error=self._counts.errors_on(self._counts))
            chances = grown._replace(weight=grown.weight * size, evidence=grown.evidence * size)
        if self.config.prune == "pessimistic":
            return pruning.pessimistic(chances if self.part.has_classes else grown, self.config)
        if not self.part.has_classes:
            return automatic.prune_values(grown, self.charge)
        noise = automatic.noise(grown, self.charge)
        return automatic.prune_classes(grown, self.charge, noise, self.config, size)

    @property
    def risk(self) -> Floats:
        if self.config.prune_metric == "log_loss":
            return self.judged.log_loss / float(self.grown.evidence[0])
        error = self._counts.errors_on(self._counts) if self.part.has_classes else self.grown.error
        return error / float(self.grown.weight[0])

    def held_out_errors(self, training: TrainingSet, is_out: Mask) -> Floats:
        held_out, loss = training.only(is_out), self.config.loss
        tree = _finish(self.skeleton, self.part, self.config, self._routes, self.pool)
        if training.has_classes:
            leaf = route(self.skeleton, held_out, self.pool)[0]
            unseen = Counts.of(self.skeleton, held_out, leaf, held_out.weights.weight)
            if self.config.prune_metric == "error":
                return self._counts.errors_on(unseen)
            return _log_loss(tree, unseen)

        def losses(rows: Ints, nodes: Ints) -> Floats:
            total = np.zeros(len(rows))
            for place, factor in enumerate(self.part.output_factors(loss)):
                y, predicted = self._outputs.matrix[place, rows], tree.value[nodes, place]
                total += factor * loss.kernel(0).losses(y, predicted)
            return total * held_out.weights.weight[rows]

        return holdout.add_along_paths(self.skeleton, held_out, losses)


def _log_loss(tree: FlatTree, unseen: Counts) -> Floats:
    """Of each node's probabilities, on the held-out rows that pass through it."""
    lent = constants.SHRINKAGE_ROWS / (constants.SHRINKAGE_ROWS + tree.evidence)
    tree, loss = replace(tree, shrinkage=lent), np.zeros(tree.node_count)
    reached = np.flatnonzero(unseen.total)
    for nodes in np.array_split(reached, 1 + len(reached) * tree.width // _RATES_AT_ONCE):
        rates = tree.rates(nodes).clip(constants.ROUNDING, 1 - constants.ROUNDING)
        marked = unseen.matrix[nodes].toarray()
        others = (unseen.total[nodes, None] - marked) * unseen.outputs.is_binary
        loss[nodes] = -(xlogy(marked, rates) + xlogy(others, 1 - rates)).sum(axis=1)
    return loss
