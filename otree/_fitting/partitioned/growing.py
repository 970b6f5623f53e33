"""A tree in rounds: large leaves are split on samples, and small ones grown on all their rows."""

import math
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from otree._fitting.config import FitConfig, TableSize, configure
from otree._fitting.driver import complete
from otree._fitting.growing import grow
from otree._fitting.levels.pooling import Pooling
from otree._fitting.partitioned.counted import Counted, PartitionedTree, within_leaf_limit
from otree._fitting.partitioned.pieces import Order, Piece, piece_tasks
from otree._fitting.partitioned.source import Source, Totals
from otree._fitting.penalty import stopping_early
from otree._fitting.thresholds import with_short_thresholds
from otree._fitting.training_set import TrainingSet
from otree._input.survey import Survey
from otree._input.weights import factors_by_class
from otree._kernels.common import LEAF
from otree._model.ensemble import Ensemble
from otree._model.skeleton import Skeleton
from otree._parallel.threads import ThreadPool, count_threads
from otree._typing import Floats, Ints, Mask

_FULLNESS = 0.8  # of the pieces that a sample aims at, which leaves room for its error
_STANDARD_ERRORS = 5  # by which a sample's estimate must clear a limit on the leaves
_FEWEST_SAMPLED = 10  # rows in a leaf of a sample, where there is such a limit


class Growth(NamedTuple):
    skeleton: Skeleton  # in preorder
    is_inherited: Mask
    is_open: Mask  # a leaf that a later round is to grow


@dataclass(frozen=True, eq=False)
class Grower:
    """What a task needs to grow the subtree of one leaf."""

    survey: Survey
    config: FitConfig
    class_factors: Floats | None
    evidence: float  # of the table
    piece_rows: int
    n_threads: int
    depth: Ints | None = None  # of each node so far

    def training_set(self, piece: Piece) -> TrainingSet:
        training = piece.training_set(self.survey, keep_rows_apart=self.config.prune is None)
        if self.class_factors is None:
            return training
        return replace(training, weights=training.weights.times(self.class_factors[piece.y]))

    def config_for(self, piece: Piece, training: TrainingSet) -> FitConfig:
        """A sample only estimates the size of a leaf, so it keeps well clear of the limits."""
        options, weights = dict(self.config.options), training.weights
        limited = {"min_count_leaf": weights.count, "min_weight_leaf": weights.weight}
        for name, by_row in limited.items():
            if piece.rate < 1 and (limit := options[name]):
                one = float((by_row**2).sum() / by_row.sum())
                options[name] += _STANDARD_ERRORS * math.sqrt(limit * one) + _FEWEST_SAMPLED * one
        return replace(self.config, options=options)

    def __call__(self, piece: Piece) -> Growth:
        return self.grow(piece, self.training_set(piece), piece.order.seed, piece.rate == 1)

    def grow(self, piece: Piece, training: TrainingSet, seed: int, is_final: bool) -> Growth:
        """Unless it `is_final`, it stops at leaves of about a piece."""
        assert self.depth is not None
        config = stopping_early(self.config_for(piece, training), self.evidence)
        stops_early = config.prune == "auto"
        options = dict(config.options)
        options["max_depth"] -= int(self.depth[piece.order.leaf])
        options["root_evidence"] *= piece.rate
        if not is_final:
            count_of_a_row = training.weights.count.sum() / piece.stands_for.sum()
            most = _FULLNESS * self.piece_rows * count_of_a_row
            options["min_count_split"] = max(options["min_count_split"], most)
        with ThreadPool(self.n_threads) as pool:
            grown = grow(training, replace(config, options=options), seed, pool)
        grown = grown.in_preorder()
        # A sample of its own would show little more of a leaf that has half of this one.
        share = grown.costs.evidence / grown.costs.evidence[0]
        is_seen = stops_early & (share > max(0.5, self.piece_rows / piece.stands_for.sum()))
        is_open = ~grown.skeleton.is_split & ~is_seen & (not is_final)
        is_open[0] = False
        return Growth(grown.skeleton, grown.costs.is_inherited, is_open)


def make_grower(
    source: Source,
    tree: Any,
    class_weight: Any,
    totals: Totals,
    pooling: Pooling | None,
    *,
    is_in_forest: bool = False,
) -> Grower:
    """By the parameters of a tree estimator. `totals` are those of the root."""
    found, factors = source.survey, None
    if class_weight is not None:
        factors = factors_by_class(class_weight, found.classes, totals.weight)
    root = Counted(source, factors, Skeleton.leaf(), totals).cells
    count, evidence = (root.of_rows(x).sum() for x in (root.weights.count, root.weights.evidence))
    kind = source.config.schema, source.loss.has_classes, len(found.classes), 1
    size = TableSize(*kind, count, root.weights.weight.sum())
    config = configure(tree, size, is_in_forest=is_in_forest)
    config = config if pooling is None else pooling.config(config)
    return Grower(found, config, factors, evidence, source.piece_rows, count_threads(tree.n_jobs))


def finish(source: Source, grower: Grower, growth: Growth, totals: Totals) -> Ensemble:
    """The driver's steps after growing."""
    skeleton = with_short_thresholds(growth.skeleton, totals.gap, grower.config)
    counted = Counted(source, grower.class_factors, skeleton, totals)
    return complete(PartitionedTree(counted, grower.config, growth.is_inherited))


def grow_in_rounds(source: Source, grower: Grower, totals: Totals) -> tuple[Growth, Totals]:
    """`totals` are those of the root. Also returns those of the grown tree."""
    growth = Growth(Skeleton.leaf(), np.zeros(1, bool), np.ones(1, bool))
    while len(leaves := _leaves_to_grow(source, grower, growth, totals)):
        skeleton = growth.skeleton
        sequence = np.random.SeedSequence([source.seed, skeleton.node_count])
        seeds = sequence.generate_state(len(leaves)).tolist() if leaves[0] else [source.seed]
        orders = [Order(leaf, seed) for leaf, seed in zip(leaves, seeds, strict=True)]
        tasks = piece_tasks(source, skeleton, totals, orders, replace(grower, depth=skeleton.depth))
        title = f"Growing {len(leaves):,} subtrees" if leaves[0] else "Growing the top of the tree"
        subtrees = list(chain.from_iterable(source.partitions.compute(tasks, title)))
        growth, _ = graft(growth, leaves, subtrees)
        if growth.skeleton.node_count > skeleton.node_count:
            totals = source.totals(growth.skeleton)
    return growth, totals


def _leaves_to_grow(source: Source, grower: Grower, growth: Growth, totals: Totals) -> list[int]:
    skeleton, leaf = growth.skeleton, totals.cell // source.width
    if totals.spread is None:
        has_weight = 1 if grower.class_factors is None else grower.class_factors > 0
        counts = np.broadcast_to(has_weight, source.width)[totals.cell % source.width]
        is_impure = np.bincount(leaf, counts, skeleton.node_count) > 1
    else:
        is_impure = np.bincount(leaf, totals.spread.squares, skeleton.node_count) > 0
    may_split = is_impure & (skeleton.depth < grower.config.options["max_depth"])
    if (most := grower.config.options["max_leaf_nodes"]) and skeleton.node_count > 1:
        tree = Counted(source, grower.class_factors, skeleton, totals).tree()
        may_split[1:] &= within_leaf_limit(tree, most)[skeleton.parent[1:]]
    leaves: list[int] = np.flatnonzero(growth.is_open & may_split).tolist()
    return leaves


def graft(top: Growth, leaves: list[int], subtrees: list[Growth]) -> tuple[Growth, Ints]:
    """Put each subtree in the place of its leaf.

    Also returns each node's index among those of the top and then of each subtree.
    """
    parts = [top._replace(is_open=np.zeros_like(top.is_open)), *subtrees]
    skeletons = [part.skeleton for part in parts]
    arrays = {
        each.name: np.concatenate([getattr(skeleton, each.name) for skeleton in skeletons])
        for each in fields(Skeleton)
    }
    sizes = [skeleton.node_count for skeleton in skeletons]
    first = np.cumsum([0, *sizes[:-1]])
    stands_in = np.arange(sum(sizes))
    stands_in[leaves] = first[1:]
    for side in ("children_left", "children_right"):
        child = stands_in[arrays[side] + first.repeat(sizes)]
        arrays[side] = np.where(arrays[side] == LEAF, LEAF, child).astype(np.int32)
    arrays["term_start"] = np.cumsum(np.concatenate([[0], *(each.n_terms for each in skeletons)]))
    whole = Skeleton(**arrays)
    skeleton, old = whole.subtree(whole.is_split, int(stands_in[0]))
    is_inherited = np.concatenate([part.is_inherited for part in parts])
    is_open = np.concatenate([part.is_open for part in parts])
    return Growth(skeleton, is_inherited[old], is_open[old]), old
