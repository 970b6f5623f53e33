"""Comparison of classifiers over many data sets.

The methods are those of Demšar (2006) and García and Herrera (2008).
"""

from otree.stats._comparison import Comparison, compare
from otree.stats._evaluate import Evaluation, evaluate

__all__ = ["Comparison", "Evaluation", "compare", "evaluate"]
