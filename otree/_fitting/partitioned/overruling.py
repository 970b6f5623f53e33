"""The warning of an overruled monotone constraint, from a sample of a Dask table."""

from collections.abc import Callable
from typing import Any

from otree._fitting.overruling import warn_of_overruling
from otree._fitting.partitioned.pieces import Order, fetch_piece
from otree._fitting.partitioned.source import Source
from otree._model.schema import Encoded
from otree._model.skeleton import Skeleton
from otree._typing import Floats


def warn_of_overruling_in_sample(
    estimator: Any, source: Source, predict: Callable[[Encoded], Floats]
) -> None:
    if source.config.sign.any():
        piece = fetch_piece(source, source.totals(Skeleton.leaf()), Order(0, source.seed))
        warn_of_overruling(estimator, piece.as_table(source.survey), source.survey.classes, predict)
