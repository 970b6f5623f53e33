"""A forest's out-of-bag results and bootstrap settings in a saved file."""

from typing import Any

import numpy as np

from otree._input.limits import MAX_ROWS
from otree._io.json_values import (
    expect,
    inside,
    read_array,
    read_record,
    read_value,
    write_array,
    write_value,
)
from otree._io.layout import State

_OUT_OF_BAG = ("oob_decision_function", "oob_prediction")
FOREST_KEYS = ("oob_score", *_OUT_OF_BAG, "draws")  # all are optional


def write_forest(state: State) -> dict[str, Any]:
    record = {key: write_array(state[key + "_"]) for key in _OUT_OF_BAG if key + "_" in state}
    if "oob_score_" in state:
        record["oob_score"] = write_value(state["oob_score_"])
    if draws := state.get("_draws"):
        record["draws"] = {k: write_array(x) if np.ndim(x) else x for k, x in draws.items()}
    return record


def read_forest(data: Any, n_classes: Any, n_outputs: int) -> State:
    state: State = {}
    if "oob_score" in data:
        with inside("oob_score"):
            state["oob_score_"] = read_value(data["oob_score"])
    for key in data.keys() & _OUT_OF_BAG:
        by_class = [np.max(n_classes)] * (key == "oob_decision_function")
        row = (*by_class, *[n_outputs] * (n_outputs > 1))
        with inside(key):
            state[key + "_"] = array = read_array(data[key], float, 1 + len(row))
            expect(array.shape[1:] == row, "the shape does not fit the classes or the outputs")
    with inside("draws"):
        state["_draws"] = _read_draws(data["draws"]) if "draws" in data else None
    return state


def _read_draws(data: Any) -> State:
    draws = dict(read_record(data, ("n_rows", "n_draws", "chance"), ("count", "copy_of")))
    for key in ("n_rows", *["n_draws"] * (draws["n_draws"] is not None)):
        is_count = type(draws[key]) is int and 0 < draws[key] <= MAX_ROWS
        expect(is_count, f"{key} must be a whole number from 1 to {MAX_ROWS:,}")
    for key in ("chance", "count"):
        if draws.get(key) is not None:
            with inside(key), np.errstate(all="ignore"):
                draws[key] = values = read_array(draws[key], float)
                expect(len(values) == draws["n_rows"], "each row needs one")
                is_usable = (values >= 0).all() and 0 < values.sum() < np.inf
                expect(is_usable, "one is negative or not finite, or all are zero")
    if "copy_of" in draws:
        with inside("copy_of"):
            draws["copy_of"] = first = read_array(draws["copy_of"], np.int64)
            is_row = len(first) == draws["n_rows"] and 0 <= first.min() <= first.max() < len(first)
            expect(is_row, "each row needs the number of a row")
    return draws
