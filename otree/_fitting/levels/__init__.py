"""Columns of many levels. A fit sees groups of them, and the model names the levels again."""
