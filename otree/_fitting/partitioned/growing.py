"""A tree in rounds: large leaves are split on samples, and small ones grown on all their rows."""

import math
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from otree._fitting.config import FitConfig
from otree._fitting.growing import grow
from otree._fitting.partitioned.pieces import Order, Piece, piece_tasks
from otree._fitting.partitioned.source import Source, Totals
from otree._fitting.penalty import stopping_early
from otree._fitting.training_set import TrainingSet
from otree._input.survey import Survey
from otree._kernels.common import LEAF
from otree._model.skeleton import Skeleton
from otree._parallel.threads import ThreadPool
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
        assert self.depth is not None
        training = self.training_set(piece)
        config = stopping_early(self.config_for(piece, training), self.evidence)
        stops_early = config.prune == "auto"
        options = dict(config.options)
        options["max_depth"] -= int(self.depth[piece.order.leaf])
        options["root_evidence"] *= piece.rate
        is_final = piece.rate == 1 or options["max_leaf_nodes"] > 0
        if not is_final:
            count_of_a_row = training.weights.count.sum() / piece.stands_for.sum()
            most = _FULLNESS * self.piece_rows * count_of_a_row
            options["min_count_split"] = max(options["min_count_split"], most)
        with ThreadPool(self.n_threads) as pool:
            grown = grow(training, replace(config, options=options), piece.order.seed, pool)
        grown = grown.in_preorder()
        # A sample of its own would show little more of a leaf that has half of this one.
        share = grown.costs.evidence / grown.costs.evidence[0]
        is_seen = stops_early & (share > max(0.5, self.piece_rows / piece.stands_for.sum()))
        is_open = ~grown.skeleton.is_split & ~is_seen & (not is_final)
        is_open[0] = False
        return Growth(grown.skeleton, grown.costs.is_inherited, is_open)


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
        growth = _graft(growth, leaves, subtrees)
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
    leaves: list[int] = np.flatnonzero(growth.is_open & may_split).tolist()
    return leaves


def _graft(top: Growth, leaves: list[int], subtrees: list[Growth]) -> Growth:
    """Put each subtree in the place of its leaf."""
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
    return Growth(
        skeleton, is_inherited[old], np.concatenate([part.is_open for part in parts])[old]
    )
