"""Oblique decision trees for scikit-learn."""
