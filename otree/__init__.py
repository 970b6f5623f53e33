"""Oblique decision trees for scikit-learn."""

from importlib.util import find_spec as _find_spec

if _find_spec("otree._kernels._shared") is None:
    raise ImportError(
        f"otree was imported from {__path__[0]}, a source folder without its compiled kernels. "
        "Run `pip install .` in the folder above it, and then start Python from another folder. "
        "To work on otree itself, see docs/contributing.md."
    )

from otree._base import publish as _publish
from otree._encoder import SymbolicEncoder
from otree._forest import ObliqueForestClassifier, ObliqueForestRegressor
from otree._tree import ObliqueTreeClassifier, ObliqueTreeRegressor
from otree.export._explain import explain
from otree.export._graphviz import export_graphviz
from otree.export._onnx import export_onnx
from otree.export._plot_regions import plot_regions
from otree.export._plot_tree import plot_tree
from otree.export._sql import export_sql
from otree.export._storage import load, save
from otree.export._text import export_text

__version__ = "0.1.0"

__all__ = [
    "ObliqueForestClassifier",
    "ObliqueForestRegressor",
    "ObliqueTreeClassifier",
    "ObliqueTreeRegressor",
    "SymbolicEncoder",
    "explain",
    "export_graphviz",
    "export_onnx",
    "export_sql",
    "export_text",
    "load",
    "plot_regions",
    "plot_tree",
    "save",
]

_publish(globals())
