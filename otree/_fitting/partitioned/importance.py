"""A sample that favours the rows which a first model gets wrong, since those teach the most.

Half of it is drawn evenly, and half in proportion to the squared residual. So it has the few rows
of a rare, strong effect, which an even sample would miss.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from otree._fitting.partitioned.source import Source
from otree._input.survey import Rows
from otree._model.ensemble import Ensemble
from otree._typing import Floats

_LEAST_EXPONENT, _N_EXPONENTS = -1074, 2100  # of a float, by which residuals are binned
_HALVINGS = 40


def chances_by_residual(
    source: Source, pilot: Ensemble, class_factors: Floats | None
) -> Callable[[Rows], Floats]:
    """Each row's chance, for a sample of one piece. It takes one pass."""
    sizes = partial(_residual_sizes, pilot, source.loss.has_classes, class_factors)
    count, total = source.add_up(partial(_histogram, sizes), None, "Measuring the residuals")
    count, size = count[count > 0], total[count > 0] / count[count > 0]
    largest = size.max() or 1
    unit = largest * np.sqrt(np.average((size / largest) ** 2, weights=count)) or 1
    low, high = 0.0, 1.0  # rows that are certain to be drawn leave room for more of the others
    for _ in range(_HALVINGS):
        rate = (low + high) / 2
        is_over = count @ _chance(rate, unit, size) > source.piece_rows
        low, high = (low, rate) if is_over else (rate, high)
    return partial(_chances, sizes, low, unit)


def _residual_sizes(
    pilot: Ensemble, has_classes: bool, class_factors: Floats | None, rows: Rows
) -> Floats:
    predicted, weight = pilot.predict(rows.table), rows.weights.weight
    if class_factors is not None:
        weight = weight * class_factors[rows.y]
    if has_classes:
        residual = 1 - predicted[np.arange(len(rows.y)), rows.y]
    else:
        residual = rows.y - predicted[:, 0]
    sizes: Floats = weight * abs(residual)
    return sizes


def _histogram(sizes: Callable[[Rows], Floats], rows: Rows) -> Sequence[Any]:
    size = sizes(rows)
    index = np.where(size > 0, np.frexp(size)[1] - _LEAST_EXPONENT, 0)
    return np.bincount(index, minlength=_N_EXPONENTS), np.bincount(index, size, _N_EXPONENTS)


def _chance(rate: float, unit: float, size: Floats) -> Floats:
    return np.minimum(rate * (1 + (size / unit) ** 2), 1)


def _chances(sizes: Callable[[Rows], Floats], rate: float, unit: float, rows: Rows) -> Floats:
    return _chance(rate, unit, sizes(rows))
