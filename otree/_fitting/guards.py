"""The guard against mistyped targets, which every kind of tree and of table goes through.

Beside one target of a million, all that the other rows show would pass for noise. A target is taken
for mistyped, and fitted as the nearest ordinary value, if all of these hold:

1. A wide gap cuts it off from the other targets.
2. Few lie beyond that gap: at most the cube root of the rows. More are part of the distribution.
3. The tail of the others could not reach it, so that a real large loss still counts in full.
4. No rule on the columns finds its row, so that a small, far segment keeps its values.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import otree._constants as constants
from otree._fitting.config import FitConfig, default_tree, make_config
from otree._fitting.driver import fit_tree
from otree._fitting.training_set import TrainingSet
from otree._input.summary import summarise
from otree._input.warn import warn
from otree._parallel.threads import ThreadPool
from otree._typing import Floats, Mask

_ROWS_IN_A_WARNING = 5


class TargetGuard(NamedTuple):
    """Distances are from `centre`.

    A row with less than one row's evidence counts as that much nearer, since one event in a short
    exposure makes a high rate, but not a wrong one.
    """

    centre: float = 0.0
    limits: tuple[float, float] = (-math.inf, math.inf)  # a distance beyond these is mistyped
    edges: tuple[float, float] = (-math.inf, math.inf)  # and is replaced by these

    def mistyped(self, y: Floats, evidence: Floats) -> Mask:
        distance = (y - self.centre) * np.minimum(evidence, 1)
        is_beyond: Mask = (distance < self.limits[0]) | (distance > self.limits[1])
        return is_beyond

    def apply(self, y: Floats, evidence: Floats) -> Floats:
        nearest = self.centre + (y - self.centre).clip(*self.edges)
        return np.where(self.mistyped(y, evidence), nearest, y)


def needs_guard(config: FitConfig) -> bool:
    """A median minds no far target, and an unpruned tree gives it a leaf to itself."""
    is_isolated = config.prune is None and config.has_constant_leaves
    return config.loss.is_smooth and not (config.loss.has_classes or is_isolated)


def guard_targets(training: TrainingSet, tree: Any, is_used: Mask, name: str = "y") -> TrainingSet:
    """`tree` has the parameters. `is_used` marks the user's rows that the training set has."""
    if training.has_classes or not needs_guard(make_config(tree, training)):
        return training
    evidence, outputs, columns = training.weights.evidence, training.outputs, []
    for index, own in enumerate(training.each_output()):
        guard = learn_guard(own, evidence.sum())
        if guard is not None:
            numbers = np.flatnonzero(is_used)
            rows = np.flatnonzero(guard.mistyped(own.y, evidence))
            name = name if outputs is None else f"Output {outputs.name(index)}"
            warn_of_mistyped(name, [f"{own.y[row]:g} in row {numbers[row]}" for row in rows])
        columns.append(own.y if guard is None else guard.apply(own.y, evidence))
    if outputs is None:
        return training if columns[0] is training.y else replace(training, y=columns[0])
    return replace(
        training, outputs=outputs.with_values(np.array(columns), training.weights.weight)
    )


def warn_of_mistyped(name: str, cells: list[str]) -> None:
    listed = cells[:_ROWS_IN_A_WARNING]
    listed += [f"{len(cells) - len(listed)} more"] * (len(cells) > len(listed))
    warn(
        f"{name} has {', '.join(listed)}, far beyond its other values. That is taken for a typing "
        "error, and fitted as the nearest ordinary value. Correct or drop it. If it is real, fit "
        "the logarithm of y, or add a column that explains it."
    )


def learn_guard(training: TrainingSet, total_evidence: float) -> TargetGuard | None:
    """None if no target is mistyped. The rows must include the table's most extreme targets."""
    y, evidence = training.y, training.weights.evidence
    found = summarise(y[:, None], None, has_missing=False)
    if found.low <= found.minimum and found.maximum <= found.high:
        return None
    centre = summarise(y[:, None], evidence, has_missing=False).median.item()
    distance, few = (y - centre) * np.minimum(evidence, 1), total_evidence ** (1 / 3)
    edges = -_edge(-distance, evidence, few), _edge(distance, evidence, few)
    is_ordinary = (edges[0] <= distance) & (distance <= edges[1])
    reach = _reach(abs(distance[is_ordinary]), evidence[is_ordinary], total_evidence**0.5)
    limits = [min(edges[0], -reach), max(edges[1], reach)]
    for side, sign in enumerate((-1, 1)):
        is_beyond = sign * distance > sign * limits[side]
        if not is_beyond.any() or _has_a_rule(training, is_beyond):
            limits[side] = sign * math.inf
    return TargetGuard(centre, (limits[0], limits[1]), edges) if np.isfinite(limits).any() else None


def _edge(distance: Floats, evidence: Floats, few: float) -> float:
    """The greatest distance below a wide gap that few rows lie beyond, or else the greatest."""
    while True:
        edge = summarise(distance[:, None], None, has_missing=False).high.item()
        is_beyond = distance > edge
        if evidence[is_beyond].sum() <= few:
            return float(edge)
        distance, evidence = distance[is_beyond], evidence[is_beyond]


def _reach(distance: Floats, evidence: Floats, n_largest: float) -> float:
    """How far a power-law tail could go, by Hill's (1975) estimate from its largest values.

    The logarithm of the next step out, over that estimate, has an F distribution.
    """
    order = np.argsort(-distance)[: np.count_nonzero(distance)]
    if not len(order):
        return 0.0
    distance, counted = distance[order], evidence[order].cumsum().clip(None, n_largest)
    start = distance[min(int(counted.searchsorted(n_largest)), len(order) - 1)]
    index = np.average(np.log(distance / start), weights=np.diff(counted, prepend=0))
    size = max(float(counted[-1]), 1)
    steps = size * math.expm1(constants.TAIL_NATS / size)
    return float(distance[0]) * math.exp(min(steps * index, 100))


def _has_a_rule(training: TrainingSet, is_far: Mask) -> bool:
    """Whether a default tree picks out most of the far rows."""
    task = replace(training, y=is_far.astype(np.int32), n_classes=2)
    model = fit_tree(task, make_config(default_tree(), task), 0, ThreadPool())
    is_found = model.predict_classes(training.table.raw)[is_far]
    return bool(np.average(is_found, weights=training.weights.evidence[is_far]) > 0.5)
