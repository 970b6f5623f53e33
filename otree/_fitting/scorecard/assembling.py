"""From the nodes' terms to the stored scorecard: one joint fit, and then round broken lines."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

import otree._constants as constants
from otree._fitting.scorecard.terms import NodeModel, TermFitter
from otree._kernels.data import Targets
from otree._kernels.scorecard import CANDIDATE, NO_GROUP, Design
from otree._loss.base import Loss
from otree._model.columns import read_features
from otree._model.schema import Schema
from otree._model.skeleton import Skeleton
from otree._model.terms import Term, TermKind, Terms
from otree._model.tree import Distribution
from otree._typing import Array, Floats, Ints, Mask

_MOST_JOINT_TERMS = 1200  # the solver takes the cube of their number


class Measured(NamedTuple):
    """The loss of some terms. Its gradient and Hessian are worked out if they are asked for."""

    loss: float
    derivatives: Callable[[], tuple[Floats, Floats]]


# Takes the fitter, the splits, the terms and the node of each.
Measure = Callable[[TermFitter, Skeleton, Array, Ints], Measured]


def measure_leaves(
    design: Design,
    loss: Loss,
    targets: Targets,
    start: Floats,
    skeleton: Skeleton,
    rows_by_leaf: dict[int, Ints],
    terms: Array,
    node: Ints,
) -> Measured:
    is_on_path = skeleton.paths(np.array(list(rows_by_leaf), np.int32)).toarray() > 0
    states = []
    for rows, is_on in zip(rows_by_leaf.values(), is_on_path, strict=True):
        indices = np.flatnonzero(is_on[node])
        scores = design.scores(rows, terms[indices], np.tile(start, (len(rows), 1)))
        states.append((rows, indices, loss.derivatives(targets, rows, scores)))

    def derivatives() -> tuple[Floats, Floats]:
        gradient, hessian = np.zeros(len(terms)), np.zeros((len(terms), len(terms)))
        for rows, indices, found in states:
            parts = design.derivatives(
                rows, terms[indices], found.gradient, found.hessian, found.coupling
            )
            gradient[indices] += parts[0]
            hessian[np.ix_(indices, indices)] += parts[1]
        return gradient, hessian

    return Measured(sum(found.loss for *_, found in states), derivatives)


def refit_jointly(
    fitter: TermFitter, skeleton: Skeleton, models: list[NodeModel], measure: Measure | None = None
) -> list[Array]:
    """Newton steps on all the terms at once. Those that others have made needless are dropped.

    The loss is that of the fitter's rows, unless `measure` gives another.
    """
    terms = np.concatenate([model.terms for model in models])
    if len(terms) > _MOST_JOINT_TERMS:
        return [model.terms for model in models]
    node = np.repeat(np.arange(len(models)), [len(model.terms) for model in models])
    by_node = [fitter.penalties(model, model.terms) for model in models]
    ridge, penalty = np.concatenate(by_node, axis=1)
    rows = {leaf: models[leaf].rows for leaf in np.flatnonzero(~skeleton.is_split).tolist()}
    common = fitter.design, fitter.loss, fitter.targets, fitter.start
    own = partial(measure_leaves, *common, skeleton, rows)
    at = own if measure is None else partial(measure, fitter, skeleton)

    def evaluate(kept: Array, is_kept: Mask) -> tuple[Measured, float]:
        moved = at(kept, node[is_kept])
        return moved, moved.loss

    state = at(terms, node)
    for _ in range(constants.JOINT_ROUNDS):
        n = len(terms)
        step = fitter.newton(terms, state.derivatives(), (ridge, penalty), n, (n, n))
        if (moved := step.take(state.loss, evaluate)) is None:
            break
        state, terms, is_kept, saved = moved
        node, ridge, penalty = node[is_kept], ridge[is_kept], penalty[is_kept]
        if saved < constants.CONVERGED_NATS * models[0].state.dispersion:
            break
    return [terms[node == each] for each in range(len(models))]


def assemble(fitter: TermFitter, models: list[NodeModel], by_node: list[Array]) -> Terms:
    """`by_node` has the final terms of the nodes whose first fits are `models`."""
    config, n_scores, decimals = fitter.config, fitter.loss.n_scores, None
    if config.options["weight_digits"] and not config.has_leaf_equations:
        decimals = constants.SCORE_DECIMALS - math.floor(math.log10(fitter.scale))
    lists = []
    for model, terms in zip(models, by_node, strict=True):
        intercepts = _rounded(terms["weight"][:n_scores] + fitter.start * model.is_root, decimals)
        ramps = _disjoint(fitter, terms[n_scores:])
        ramps["weight"] = _rounded(ramps["weight"], decimals)
        _round_missing(ramps, config.schema, decimals)
        ramps = ramps[ramps["weight"] != 0]
        means, spread = fitter.design.moments(model.rows, ramps, fitter.training.weights.weight)
        size = abs(ramps["weight"]) * spread
        before = fitter.loss.derivatives(fitter.targets, model.rows, model.offset).loss
        saved = max(before - model.state.loss, 0) / fitter.loss.loss_per_impurity
        gains = size / (size.sum() or 1) * saved
        own = zip(_as_terms(ramps, config.schema), means, gains, strict=True)
        lists.append(
            [Term(TermKind.INTERCEPT, weight, output=k) for k, weight in enumerate(intercepts)]
            + [term._replace(mean=mean, gain=gain) for term, mean, gain in own]
        )
    return Terms.from_lists(lists)


def _as_terms(ramps: Array, schema: Schema) -> list[Term]:
    """The kernels treat an indicator as a ramp from 0 to 1."""
    fields = ramps[["weight", "feature", "output", "low", "high"]].tolist()
    is_value = ramps["feature"] < len(schema.fill)
    kinds = np.where(is_value, TermKind.RAMP, TermKind.INDICATOR).tolist()
    return [Term(kind, *each) for kind, each in zip(kinds, fields, strict=True)]


def _rounded(weights: Floats, decimals: int | None) -> Floats:
    return weights if decimals is None or decimals > 300 else np.round(weights, decimals) + 0.0


def _round_missing(ramps: Array, schema: Schema, decimals: int | None) -> None:
    """Round the effect of a missing value: its indicator's weight plus the effect of the fill."""
    flag = ramps["feature"] - len(schema.fill)
    for index in np.flatnonzero((flag >= 0) & (flag < len(schema.with_missing))):
        feature = schema.with_missing[flag[index]]
        line = ramps[(ramps["feature"] == feature) & (ramps["output"] == ramps["output"][index])]
        height = np.sum([term.at(schema.fill[feature]) for term in _as_terms(line, schema)])
        ramps["weight"][index] += _rounded(height, decimals) - height


def _disjoint(fitter: TermFitter, terms: Array) -> Array:
    """The same sum in ramps that do not overlap, with a ramp for each level of a group."""
    flags, schema = np.asarray(fitter.design.flags), fitter.training.table.schema
    lines: dict[tuple[int, int], list[tuple[float, float, float]]] = {}
    names = ["feature", "output", "group", "low", "high", "weight"]
    for first, output, group, low, high, weight in terms[names].tolist():
        features = [first]
        if group != NO_GROUP:
            n_levels = len(schema.levels[int(schema.column_of[first])])
            features = (first + np.flatnonzero(flags[group : group + n_levels])).tolist()
        for feature in features:
            lines.setdefault((feature, output), []).append((low, high, weight))
    pieces = []
    for (feature, output), line in sorted(lines.items()):
        knots = sorted({knot for low, high, _ in line for knot in (low, high)})
        for start, end in pairwise(knots):
            rise = sum(w * ((end - start) / (b - a)) for a, b, w in line if a <= start < b)
            pieces.append((feature, output, 0, 0, NO_GROUP, start, end, 0.0, rise))
    return np.array(pieces, CANDIDATE)


def distribution(fitter: TermFitter, terms: Terms) -> Distribution:
    used = terms.feature[terms.has_feature]
    training, quantiles = fitter.training, fitter.binned.quantiles
    schema = training.table.schema
    features = np.flatnonzero(np.isin(schema.column_of, schema.column_of[used])).astype(np.int32)
    spread, is_value = np.empty((len(features), quantiles.shape[1])), features < len(schema.fill)
    spread[is_value] = quantiles[features[is_value]]
    weight, table = training.weights.evidence, training.table.raw
    shares = np.zeros(schema.n_features + 1)
    flags = features[~is_value & (features < schema.n_numeric)]
    for flag in flags:
        shares[[flag]] = weight @ read_features(table.numeric, [flag])
    for index in np.flatnonzero(np.isin(schema.categorical_columns, schema.column_of[used])):
        assert table.codes is not None
        shares += np.bincount(table.codes[:, index], weight, len(shares))
    spread[~is_value] = (shares[features[~is_value], None] / weight.sum()).clip(0, 1)
    return Distribution(features, spread)
