"""The terms of a leaf model, gathered into one effect for each column."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from otree._model.schema import Kind, Schema
from otree._model.terms import Term, TermKind
from otree._typing import Level


@dataclass(frozen=True)
class Effect:
    """What one input column adds to one score.

    Attributes
    ----------
    column : str
    output : int
        With three classes or more, the place in `classes_` of the class whose score this is.
        Otherwise 0.
    knots, heights : tuple of float
        For numbers, dates and durations, the last two in seconds. The effect is
        ``numpy.interp(value, knots, heights)``, or 0 if there are no knots.
    levels : dict
        For categorical, ordered and boolean columns, the effect of each level where it is not 0.
    missing : float
        The whole effect of a missing value. An unseen level of an ordered column has it too.
    """

    column: str
    output: int
    knots: tuple[float, ...]
    heights: tuple[float, ...]
    levels: dict[Level, float]
    missing: float


def decimal_sum(values: Iterable[float]) -> float:
    """The sum as on paper, where 0.1 and 0.2 make 0.3."""
    return float(sum(Decimal(repr(float(value))) for value in values))


def intercepts(terms: list[Term], n_scores: int) -> list[float]:
    """The sum of the intercepts among these terms, for each score."""
    own = [term for term in terms if term.kind == TermKind.INTERCEPT]
    return [decimal_sum(x.weight for x in own if x.output == k) for k in range(n_scores)]


def gather(schema: Schema, terms: list[Term]) -> dict[tuple[int, int], Effect]:
    """The summed effects by output and column, in that order."""
    groups: dict[tuple[int, int], list[Term]] = {}
    for term in terms:
        if term.kind != TermKind.INTERCEPT:
            groups.setdefault((term.output, int(schema.column_of[term.feature])), []).append(term)
    return {key: _effect(schema, *key, groups[key]) for key in sorted(groups)}


def _effect(schema: Schema, output: int, column: int, terms: list[Term]) -> Effect:
    name, kind = schema.column_name(column), schema.kinds[column]
    curve = [term for term in terms if term.kind != TermKind.INDICATOR]
    weights: dict[Level, list[float]] = {}  # None stands for a missing value
    for term in sorted(terms, key=lambda term: term.feature):
        if term.kind == TermKind.INDICATOR:
            weights.setdefault(schema.feature(term.feature).level, []).append(term.weight)

    def rise(term: Term, value: float) -> float:
        """A curve starts from 0 at its first knot."""
        return term.at(value) - term.at(term.knots(schema)[0])

    def height(value: float) -> float:
        return decimal_sum(rise(term, value) for term in curve)

    at_fill = (rise(term, schema.fill[term.feature]) for term in curve)
    missing = decimal_sum([*weights.pop(None, []), *at_fill])
    if kind == Kind.CATEGORICAL:
        levels = {level: decimal_sum(own) for level, own in weights.items()}
    elif kind in (Kind.ORDERED, Kind.BOOLEAN):
        in_order = schema.levels.get(column, (False, True))
        levels = {level: height(rank) for rank, level in enumerate(in_order)}
    else:
        knots = tuple(sorted({knot for term in curve for knot in term.knots(schema)}))
        return Effect(name, output, knots, tuple(map(height, knots)), {}, missing)
    return Effect(name, output, (), (), {x: y for x, y in levels.items() if y}, missing)
