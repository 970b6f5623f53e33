"""From the nodes' terms to the stored scorecard: one joint fit, and then round broken lines."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

import otree._constants as constants
from otree._fitting.scorecard.newton import MAX_NEWTON_STEPS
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

_MAX_DENSE_TERMS = 1200  # a dense Hessian costs the cube of their number, but shows needless terms
_LAST_STEP_NATS = 1e-4  # a Newton step that promises less is too short to fail, and ends the fit


class Measured(NamedTuple):
    """The loss of some terms. Its gradient and Hessian are worked out if they are asked for."""

    loss: float
    derivatives: Callable[[], tuple[Floats, Any]]


# Takes the fitter, the splits, the terms and the node of each.
Measure = Callable[[TermFitter, Skeleton, Array, Ints], Measured]


def _leaf_scores(
    design: Design,
    start: Floats,
    skeleton: Skeleton,
    rows_by_leaf: dict[int, Ints],
    terms: Array,
    node: Ints,
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """For each leaf: its rows, the indices of the terms on its path, and the rows' scores."""
    is_on_path = skeleton.paths(np.array(list(rows_by_leaf), np.int32)).toarray() > 0
    for rows, is_on in zip(rows_by_leaf.values(), is_on_path, strict=True):
        indices = np.flatnonzero(is_on[node])
        yield rows, indices, design.scores(rows, terms[indices], np.tile(start, (len(rows), 1)))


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
    states = [
        (rows, indices, loss.derivatives(targets, rows, scores))
        for rows, indices, scores in _leaf_scores(
            design, start, skeleton, rows_by_leaf, terms, node
        )
    ]

    def derivatives() -> tuple[Floats, Any]:
        n, entries = len(terms), []
        gradient, hessian = np.zeros(n), np.zeros((n, n)) if n <= _MAX_DENSE_TERMS else None
        for rows, indices, found in states:
            own, block = design.derivatives(rows, terms[indices], *found[2:])
            gradient[indices] += own
            if hessian is None:
                entries.append((block.ravel(), *np.reshape(np.meshgrid(indices, indices), (2, -1))))
            else:
                hessian[np.ix_(indices, indices)] += block
        if hessian is None:
            values, *at = map(np.concatenate, zip(*entries, strict=True))
            return gradient, sp.csr_array((values, at), (n, n))
        return gradient, hessian

    return Measured(sum(found.loss for *_, found in states), derivatives)


def refit_jointly(
    fitter: TermFitter, skeleton: Skeleton, models: list[NodeModel], measure: Measure | None = None
) -> list[Array]:
    """Fit all the terms at once, to convergence. Those that others have made needless are dropped.

    The loss is that of the fitter's rows, unless `measure` gives another.
    """
    terms = np.concatenate([model.terms for model in models])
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

    state, dispersion = at(terms, node), models[0].state.dispersion
    for _ in range(MAX_NEWTON_STEPS):
        step = fitter.newton(terms, state.derivatives(), (ridge, penalty))
        if not step.drops and step.promise < _LAST_STEP_NATS * dispersion:
            terms["weight"] = step.weights
            break
        if (moved := step.take(state.loss, evaluate)) is None:
            break
        state, terms, is_kept, saved, is_full = moved
        node, ridge, penalty = node[is_kept], ridge[is_kept], penalty[is_kept]
        if not is_full and saved < constants.CONVERGED_NATS * dispersion:
            penalty[:] = 0  # the terms that still look needless are not
    if fitter.loss.power > 1:
        terms["weight"][0] += _imbalance(fitter, skeleton, rows, terms, node)
    return [terms[node == each] for each in range(len(models))]


def _imbalance(
    fitter: TermFitter, skeleton: Skeleton, rows_by_leaf: dict[int, Ints], terms: Array, node: Ints
) -> float:
    """The logarithm of the factor that makes a gamma model's predictions add up to the targets.

    Its best fit only makes target / prediction 1 on average. If the rows are a sample of those that
    were fitted, that average differs from 1 by chance, and corrects the factor.
    """
    totals = np.zeros(4)
    for rows, _, scores in _leaf_scores(
        fitter.design, fitter.start, skeleton, rows_by_leaf, terms, node
    ):
        weight, y = fitter.training.weights.weight[rows], fitter.training.y[rows]
        mean = fitter.loss.link.inverse(scores)[:, 0]
        totals += [(weight * each).sum() for each in (y, mean, y / mean, 1)]
    return math.log(totals[0] / totals[1] * (totals[3] / totals[2]))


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
    weight, table = training.weights.sample_weight, training.table.raw
    shares = np.zeros(schema.n_features + 1)
    flags = features[~is_value & (features < schema.n_numeric)]
    for flag in flags:
        shares[[flag]] = weight @ read_features(table.numeric, [flag])
    for index in np.flatnonzero(np.isin(schema.categorical_columns, schema.column_of[used])):
        assert table.codes is not None
        shares += np.bincount(table.codes[:, index], weight, len(shares))
    spread[~is_value] = (shares[features[~is_value], None] / weight.sum()).clip(0, 1)
    return Distribution(features, spread)
