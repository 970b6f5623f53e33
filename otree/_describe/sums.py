"""A weighted sum in words, with as few digits as a given tolerance allows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from otree._describe.words import (
    ROUND_THRESHOLD_DIGITS,
    ROUND_WEIGHT_DIGITS,
    Quantity,
    Vocabulary,
    in_brackets,
    is_round,
    number,
    shorten,
    to_digits,
)
from otree._model.schema import Kind
from otree._typing import Floats, Ints, Level

_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class PrintedSum:
    """Terms and a constant, whose total stands for the model's sum plus its constant."""

    pieces: list[str]  # "2 * a", "- 3 * b"
    constant: float
    is_faithful: bool  # within the tolerance on every training row
    leeway: dict[int, float]  # by value feature: how far its printed fill may be from the true one


def word_sum(
    words: Vocabulary,
    features: Ints,
    weights: Floats,
    sizes: Floats,
    constant: float,
    tolerance: float,
    precision: int | None,
    *,
    may_scale: bool = False,
) -> PrintedSum:
    """Print the terms from the largest down, rounded so that no training row's sum moves too far.

    Weights that are round in the model are printed as they are. For others, the columns' training
    ranges bound how far rounding can move a sum, and that must be below `tolerance`. If no rounding
    is safe, weights get all their digits. If even the order of addition could matter, the terms
    come in the model's order.
    """
    schema = words.schema
    # A column that was empty in training counts as missing whatever it holds.
    is_fixed = schema.kinds[schema.column_of[features]] == Kind.EMPTY
    for feature, weight in zip(features[is_fixed], weights[is_fixed], strict=True):
        constant += weight * (schema.fill[feature] if feature < len(schema.fill) else 1.0)
    keep = ~is_fixed & (weights != 0)
    features, weights, sizes = features[keep], weights[keep], sizes[keep]

    is_value = features < len(schema.fill)
    quantities = [
        words.quantity(feature) if feature < len(schema.fill) else Quantity("")
        for feature in features.tolist()
    ]
    origin, unit = np.array([(q.origin, q.unit) for q in quantities]).reshape(-1, 2).T
    low, high = np.zeros(len(features)), np.ones(len(features))
    low[is_value] = schema.minimum[features[is_value]]
    high[is_value] = schema.maximum[features[is_value]]
    round_digits = _round_digits(weights, unit)
    # A split whose weights are relative to a second reads better relative to the printed unit.
    scale = unit[np.abs(weights) == 1].max(initial=1) if may_scale else 1.0
    if round_digits and (np.abs(weights) != 1).any():
        scale = 1.0
    keeps_weights = 0 < round_digits <= (precision or round_digits)
    choices = range(3, 18) if precision is None else [precision]
    if keeps_weights:
        choices = [round_digits]
    with np.errstate(over="ignore", invalid="ignore"):
        largest = np.abs(weights) @ np.maximum(np.abs(low), np.abs(high)) + abs(constant)
        noise = 2 * (len(features) + 4) * _EPSILON * largest
        room = (tolerance - noise) / scale
        middle, reach = (low / 2 + high / 2 - origin) / unit, (high / 2 - low / 2) / unit
        scaled = weights * unit / scale
        for digits in choices:
            rounded = np.array([to_digits(weight, digits) for weight in scaled.tolist()])
            # The constant absorbs the rounding error at the middle of the ranges.
            shifted = (constant + weights @ origin) / scale + (scaled - rounded) @ middle
            spare = room - np.abs(scaled - rounded) @ reach
            if spare > 0:
                break
    values = features[is_value].tolist()
    # The note on an ordered column says that an unseen level is missing, for its indicator too.
    indicators = features[~is_value & (features < schema.n_numeric)]
    flagged = schema.with_missing[indicators - len(schema.fill)]
    is_ordered = schema.kinds[schema.column_of[flagged]] == Kind.ORDERED
    noted = dict.fromkeys(flagged[is_ordered].tolist(), np.inf)
    exact_fills = noted | dict.fromkeys(values, 0.0)
    if precision is None and not keeps_weights and not spare > 0:
        pieces = _word_terms(words, features, weights, as_stored=True)
        return PrintedSum(pieces, constant, True, exact_fills)
    is_stored = keeps_weights and (unit == 1).all() and not origin.any()  # the model's own terms
    if precision is not None:
        short = to_digits(shifted, precision)
    elif keeps_weights and is_round(shifted, ROUND_THRESHOLD_DIGITS):
        short = shifted
    else:
        short = shorten(shifted, spare if spare > 0 or is_stored else noise / scale)
    spare = float(spare - abs(short - shifted))
    order = np.argsort(-sizes, kind="stable")
    is_exact = is_stored and short == constant
    if is_exact and not spare > 0:
        # Two terms have one sum in either order. At most one level of a column is on.
        if len(set(zip(schema.column_of[features], is_value, strict=True))) > 2:
            order = np.arange(len(features))
        pieces = _word_terms(words, features[order], weights[order], as_stored=False)
        return PrintedSum(pieces, constant, True, exact_fills)
    pieces = _word_terms(words, features[order], rounded[order], as_stored=False)
    each = spare * scale / max(len(values), 1) if spare > 0 else np.inf
    leeway = {f: each / abs(w) for f, w in zip(values, weights[is_value].tolist(), strict=True)}
    return PrintedSum(pieces, short, spare > 0, noted | leeway)


def _round_digits(weights: Floats, unit: Floats) -> int:
    """The fewest digits that give every weight in its printed unit, or 0 if they are not round."""
    # A time's weight is a round number over its unit, and the product may miss that by a bit.
    pairs = list(zip(weights.tolist(), unit.tolist(), strict=True))
    for digits in range(1, ROUND_WEIGHT_DIGITS + 1):
        if all(
            abs(to_digits(w * u, digits) / u - w) <= (u != 1) * 2 * _EPSILON * abs(w)
            for w, u in pairs
        ):
            return digits
    return 0


def _word_terms(
    words: Vocabulary, features: Ints, weights: Floats, *, as_stored: bool
) -> list[str]:
    # The levels of a column that have the same weight make one term.
    terms: dict[tuple[int, Any, float], tuple[int, list[Level]]] = {}
    for feature, weight in zip(features.tolist(), weights.tolist(), strict=True):
        column, role, level = words.schema.feature(feature)
        terms.setdefault((column, role, weight), (feature, []))[1].append(level)
    pieces: list[str] = []
    for (column, role, weight), (feature, levels) in terms.items():
        if role == "value":
            factor = [words.quantity(feature, as_stored=as_stored).text]
        elif role == "missing":
            factor = [f"[{words.name(column)} is missing]"]
        else:
            name, test, *rest = words.membership(column, levels)
            factor = in_brackets([f"{name} {test}", *rest], "[]")
        sign = ("- " if weight < 0 else "+ ") if pieces else ("-" if weight < 0 else "")
        times = "" if abs(weight) == 1 else f"{number(abs(weight))} * "
        pieces += [sign + times + factor[0], *factor[1:]]
    return pieces or ["0"]
