"""A tree in which a split stays only if its children's added terms pay for it."""

import heapq
import math
from dataclasses import dataclass, field

import numpy as np

import otree._constants as constants
from otree._fitting.penalty import Penalty
from otree._fitting.scorecard.evidence import robust_nats
from otree._fitting.scorecard.splits import Cut, CutFinder
from otree._fitting.scorecard.terms import NodeModel, TermFitter
from otree._kernels.common import LEAF, effective_classes
from otree._kernels.growing import TERM
from otree._model.skeleton import Skeleton
from otree._typing import Array, Ints, Mask


@dataclass
class _GrowingNode:
    model: NodeModel
    depth: int
    path: list[NodeModel]  # from the root to its parent
    seed: int
    cut: Cut | None = None
    children: list["_GrowingNode"] = field(default_factory=list)


def grow_scorecard(
    fitter: TermFitter, seed: int, penalty_share: float
) -> tuple[Skeleton, list[NodeModel]]:
    """Best first. A split must pay `penalty_share` of its penalty. Nodes come in preorder."""
    options, finder = fitter.config.options, CutFinder(fitter)
    start = fitter.begin(None)
    root = _GrowingNode(fitter.fit_root(start), 0, [], seed)
    parts = Penalty.of(fitter.config, fitter.training.weights.evidence.sum())
    least_share = constants.SEGMENT_SHARE * math.exp(fitter.config.strictness / 2)
    if fitter.config.is_piecewise_linear:  # it follows a curve by many small gains
        penalty_share, least_share = penalty_share * constants.LINEAR_PENALTY, 0
    least_nats = penalty_share * parts.base * constants.ROBUST_SHARE
    explained = start.state.loss - root.model.state.loss
    waiting: list[tuple[float, int, _GrowingNode, Cut, list[NodeModel]]] = []
    n_leaves, n_seen, fresh = 1, 0, [root]
    room = fitter.config.max_effects  # for the branches' lines, which may displace the root's
    while n_leaves != options["max_leaf_nodes"] and room > 0:
        for node in fresh:
            n_seen += 1
            if node.depth >= options["max_depth"]:
                continue
            of_one_term = split_penalty(parts, fitter, node.model, 1)
            if cut := finder.around_outliers(node.model, node.path, of_one_term):
                starts = _sides(fitter, node.model, cut.is_left, cut.terms["feature"])
                sides = [fitter.improve(start, constants.CHILD_ROUNDS) for start in starts]
                heapq.heappush(waiting, (-math.inf, n_seen, node, cut, sides))
            elif found := _best_split(node, fitter, finder, parts):
                cut, sides, saved = found
                penalty = split_penalty(parts, fitter, node.model, len(cut.terms))
                penalty += least_share * explained
                fall = node.model.state.loss - sides[0].state.loss - sides[1].state.loss
                if (
                    saved > max(penalty_share * penalty, constants.TIE * start.state.loss)
                    and fall >= fitter.least_fall
                    and _robust_nats(fitter, node.model, cut, sides) >= least_nats
                ):
                    heapq.heappush(waiting, (-saved, n_seen, node, cut, sides))
        if not waiting:
            break
        _, _, node, node.cut, sides = heapq.heappop(waiting)
        explained += node.model.state.loss - sides[0].state.loss - sides[1].state.loss
        seeds = np.random.SeedSequence(node.seed).generate_state(2).tolist()
        fresh = node.children = [
            _GrowingNode(side, node.depth + 1, [*node.path, node.model], seed)
            for side, seed in zip(sides, seeds, strict=True)
        ]
        n_leaves += 1
        room -= 1 + sum(len(set(fitter.basis.lines(side.terms))) - 1 for side in sides)
    return _flatten(root)


def split_penalty(parts: Penalty, fitter: TermFitter, node: NodeModel, n_terms: int) -> float:
    """In units of the loss. Each class gets a free intercept, and so gains by chance."""
    evidence = fitter.training.weights.evidence[node.rows].sum(keepdims=True)
    n_classes = np.zeros(1)
    if fitter.n_scores > 1:  # a class counts by the information in half of the rows
        n_classes += effective_classes(node.state.hessian.sum(0) / node.state.dispersion / 2).sum()
    nats = parts.of_splits(np.array([n_terms]), n_classes, evidence, np.zeros(1, bool))
    return nats.item() * node.state.dispersion


def _robust_nats(fitter: TermFitter, node: NodeModel, cut: Cut, sides: list[NodeModel]) -> float:
    scores = np.empty_like(node.scores)
    scores[cut.is_left], scores[~cut.is_left] = sides[0].scores, sides[1].scores
    return robust_nats(fitter.training, node.rows, node.state, scores - node.scores)


def _sides(fitter: TermFitter, parent: NodeModel, is_left: Mask, features: Ints) -> list[NodeModel]:
    columns = fitter.basis.schema.column_of[features].tolist()
    return [fitter.begin(parent, side, columns) for side in (is_left, ~is_left)]


def _best_split(
    node: _GrowingNode, fitter: TermFitter, finder: CutFinder, parts: Penalty
) -> tuple[Cut, list[NodeModel], float] | None:
    """Each cut is judged by one round of selection, and the winner's sides get the other rounds."""
    best, most, of_one_term = (
        None,
        constants.TIE * node.model.state.loss,
        split_penalty(parts, fitter, node.model, 1),
    )
    for cut in finder.find(node.model, node.path, node.seed):
        starts = _sides(fitter, node.model, cut.is_left, cut.terms["feature"])
        proposals = [fitter.propose(start) for start in starts]
        promise = proposals[0].promise + proposals[1].promise
        promise -= split_penalty(parts, fitter, node.model, len(cut.terms)) - of_one_term
        if promise > most * (1 + constants.TIE):
            best, most = (cut, starts, proposals), promise
    if best is None:
        return None
    cut, starts, proposals = best
    sides = [
        fitter.improve(start, constants.CHILD_ROUNDS, proposal)
        for start, proposal in zip(starts, proposals, strict=True)
    ]
    left = sum(fitter.penalised(side) for side in sides)
    return cut, sides, node.model.state.loss - left


def _flatten(root: _GrowingNode) -> tuple[Skeleton, list[NodeModel]]:
    nodes, stack = [], [root]
    while stack:
        nodes.append(stack.pop())
        stack += nodes[-1].children[::-1]
    number = {id(node): index for index, node in enumerate(nodes)}
    children = [[number[id(child)] for child in node.children] or [LEAF, LEAF] for node in nodes]
    by_node: list[Array] = [node.cut.terms if node.cut else np.empty(0, TERM) for node in nodes]
    terms = np.concatenate(by_node)
    left, right = np.array(children, np.int32).T.copy()
    skeleton = Skeleton(
        left,
        right,
        np.array([node.cut.threshold if node.cut else 0.0 for node in nodes]),
        np.cumsum([0, *map(len, by_node)], dtype=np.int64),
        terms["feature"].astype(np.int32),
        terms["weight"].copy(),
        terms["mean"].copy(),
        terms["spread"].copy(),
    )
    return skeleton, [node.model for node in nodes]


def fit_nodes(fitter: TermFitter, skeleton: Skeleton, leaf: Ints) -> list[NodeModel]:
    """The models for given splits in preorder. `leaf` has that of each of the training rows."""
    rows = fitter.training.rows
    leaf_of = np.empty(rows[-1] + 1, np.int32)
    leaf_of[rows] = leaf
    models = {0: fitter.fit_root(fitter.begin(None))}
    for node in np.flatnonzero(skeleton.is_split).tolist():
        children = int(skeleton.children_left[node]), int(skeleton.children_right[node])
        is_left = leaf_of[models[node].rows] < children[1]
        sides = _sides(
            fitter, models[node], is_left, skeleton.term_feature[skeleton.split_terms(node)]
        )
        for child, side in zip(children, sides, strict=True):
            models[child] = fitter.improve(side, constants.CHILD_ROUNDS)
    return [models[node] for node in range(skeleton.node_count)]
