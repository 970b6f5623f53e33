"""Fits on a Dask table, of which no process holds more than a bounded piece."""
