"""Multilabel classification by decomposition into ordinary classification problems."""

from otree._base import publish as _publish
from otree.multilabel._output_codes import OutputCodes
from otree.multilabel._pairwise import PairwiseRanking
from otree.multilabel._powerset import LabelPowerset
from otree.multilabel._random_labelsets import RandomLabelsets
from otree.multilabel._relevance import BinaryRelevance

__all__ = ["BinaryRelevance", "LabelPowerset", "OutputCodes", "PairwiseRanking", "RandomLabelsets"]

_publish(globals())
