"""Reading of data sets."""

from otree.datasets._arff import load_arff

__all__ = ["load_arff"]
