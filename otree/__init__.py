"""Oblique decision trees for scikit-learn."""

from importlib.util import find_spec as _find_spec

if _find_spec("otree._kernels._shared") is None:
    raise ImportError(
        f"otree was imported from {__path__[0]}, a source folder without its compiled kernels. "
        "Run `pip install .` in the folder above it, and then start Python from another folder. "
        "To work on otree itself, see CONTRIBUTING.md."
    )

from otree._deploy.onnx import export_onnx
from otree._deploy.sql import export_sql
from otree._describe.evidence import effects
from otree._describe.explain import explain
from otree._describe.segments import segments
from otree._describe.text import export_text
from otree._plot.effects import plot_effects
from otree._plot.graphviz import export_graphviz
from otree._plot.regions import plot_regions
from otree._plot.tree import plot_tree
from otree._report.export import export_report
from otree._saving import load, save
from otree._version import __version__ as __version__
from otree.boosting import ObliqueBoostingClassifier, ObliqueBoostingRegressor
from otree.encoder import SymbolicEncoder
from otree.forest import ObliqueForestClassifier, ObliqueForestRegressor
from otree.tree import ObliqueTreeClassifier, ObliqueTreeRegressor

__all__ = [
    "ObliqueBoostingClassifier",
    "ObliqueBoostingRegressor",
    "ObliqueForestClassifier",
    "ObliqueForestRegressor",
    "ObliqueTreeClassifier",
    "ObliqueTreeRegressor",
    "SymbolicEncoder",
    "effects",
    "explain",
    "export_graphviz",
    "export_onnx",
    "export_report",
    "export_sql",
    "export_text",
    "load",
    "plot_effects",
    "plot_regions",
    "plot_tree",
    "save",
    "segments",
]
