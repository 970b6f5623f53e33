"""From the nodes' terms to the stored scorecard: one joint fit, and then round broken lines."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

import otree._constants as constants
from otree._fitting.scorecard.terms import NodeModel, TermFitter
from otree._kernels.scorecard.design import NO_GROUP, RAMP, Design
from otree._kernels.scorecard.likelihood import Likelihood
from otree._model.columns import read_features
from otree._model.schema import Schema
from otree._model.scorecard import Scorecard
from otree._model.tree import Skeleton
from otree._typing import Array, Floats, Ints, Mask

_MOST_JOINT_TERMS = 1200  # the solver takes the cube of their number
_STORED = "feature", "output", "low", "high", "weight"


class Measured(NamedTuple):
    """The loss of some terms. Its gradient and Hessian are worked out if they are asked for."""

    loss: float
    derivatives: Callable[[], tuple[Floats, Floats]]


# Takes the fitter, the splits, the terms and the node of each.
Measure = Callable[[TermFitter, Skeleton, Array, Ints], Measured]


def measure_leaves(
    design: Design,
    likelihood: Likelihood,
    start: Floats,
    skeleton: Skeleton,
    rows_by_leaf: dict[int, Ints],
    terms: Array,
    node: Ints,
) -> Measured:
    is_on_path = skeleton.paths(np.array(list(rows_by_leaf), np.int32)).toarray() > 0
    states = []
    for rows, is_on in zip(rows_by_leaf.values(), is_on_path, strict=True):
        places = np.flatnonzero(is_on[node])
        scores = design.scores(rows, terms[places], np.tile(start, (len(rows), 1)))
        states.append((rows, places, likelihood.at(rows, scores)))

    def derivatives() -> tuple[Floats, Floats]:
        gradient, hessian = np.zeros(len(terms)), np.zeros((len(terms), len(terms)))
        for rows, places, found in states:
            parts = design.derivatives(rows, terms[places], *found[2:])
            gradient[places] += parts[0]
            hessian[np.ix_(places, places)] += parts[1]
        return gradient, hessian

    return Measured(sum(found[0] for *_, found in states), derivatives)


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
    ridge, charge = np.concatenate(by_node, axis=1)
    rows = {leaf: models[leaf].rows for leaf in np.flatnonzero(~skeleton.is_split).tolist()}
    own = partial(measure_leaves, fitter.design, fitter.likelihood, fitter.start, skeleton, rows)
    at = own if measure is None else partial(measure, fitter, skeleton)

    def evaluate(kept: Array, is_kept: Mask) -> tuple[Measured, float]:
        moved = at(kept, node[is_kept])
        return moved, moved.loss

    state = at(terms, node)
    for _ in range(constants.JOINT_ROUNDS):
        n = len(terms)
        step = fitter.newton(terms, state.derivatives(), (ridge, charge), n, (n, n))
        if (moved := step.take(state.loss, evaluate)) is None:
            break
        state, terms, is_kept, saved = moved
        node, ridge, charge = node[is_kept], ridge[is_kept], charge[is_kept]
        if saved < constants.CONVERGED_NATS * models[0].dispersion:
            break
    return [terms[node == each] for each in range(len(models))]


def assemble(fitter: TermFitter, models: list[NodeModel], by_node: list[Array]) -> Scorecard:
    """`by_node` has the final terms of the nodes whose first fits are `models`."""
    decimals = None
    if fitter.config.options["weight_digits"]:
        decimals = constants.SCORE_DECIMALS - math.floor(math.log10(fitter.scale))
    intercept = np.array([terms["weight"][: fitter.n_outputs] for terms in by_node])
    intercept[0] += fitter.start
    parts, means, gains = [], [], []
    weight = fitter.training.weights.weight
    for model, terms in zip(models, by_node, strict=True):
        ramps = _disjoint(fitter, terms[fitter.n_outputs :])
        ramps["weight"] = _rounded(ramps["weight"], decimals)
        _round_gaps(ramps, fitter.training.table.schema, decimals)
        ramps = ramps[ramps["weight"] != 0]
        mean, spread = fitter.design.moments(model.rows, ramps, weight)
        size = abs(ramps["weight"]) * spread
        saved = max(fitter.likelihood.at(model.rows, model.offset)[0] - model.loss, 0)
        parts.append(ramps)
        means.append(mean)
        gains.append(size / (size.sum() or 1) * saved * fitter.impurity_of_loss)
    ramps = np.concatenate(parts)
    spread_feature, spread = _spread(fitter, ramps["feature"])
    return Scorecard(
        fitter.link,
        _rounded(intercept, decimals),
        np.cumsum([0, *map(len, parts)], dtype=np.int64),
        **{f"term_{name}": ramps[name].copy() for name in _STORED},
        term_mean=np.concatenate(means),
        term_gain=np.concatenate(gains),
        spread_feature=spread_feature,
        spread=spread,
    )


def _rounded(weights: Floats, decimals: int | None) -> Floats:
    return weights if decimals is None or decimals > 300 else np.round(weights, decimals) + 0.0


def _round_gaps(ramps: Array, schema: Schema, decimals: int | None) -> None:
    """A gap gets its flag's weight and the line's height at the fill. Their sum is printed."""
    flag = ramps["feature"] - len(schema.fill)
    for place in np.flatnonzero((flag >= 0) & (flag < len(schema.gappy))):
        feature = schema.gappy[flag[place]]
        line = ramps[(ramps["feature"] == feature) & (ramps["output"] == ramps["output"][place])]
        within = schema.fill[feature].clip(line["low"], line["high"]) - line["low"]
        height = (line["weight"] * (within / (line["high"] - line["low"]))).sum()
        ramps["weight"][place] += _rounded(height, decimals) - height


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
    return np.array(pieces, RAMP)


def _spread(fitter: TermFitter, used: Ints) -> tuple[Ints, Floats]:
    """How the training data lie in each feature of the columns that have terms."""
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
    for place in np.flatnonzero(np.isin(schema.symbolic_columns, schema.column_of[used])):
        assert table.codes is not None
        shares += np.bincount(table.codes[:, place], weight, len(shares))
    spread[~is_value] = (shares[features[~is_value], None] / weight.sum()).clip(0, 1)
    return features, spread
