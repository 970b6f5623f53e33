"""A model's classes and the names of its outputs in a saved file."""

from typing import Any

import numpy as np

from otree._io.json_values import expect, inside, read_labels, read_list, write_labels
from otree._io.layout import State


def write_targets(state: State) -> dict[str, Any]:
    record: dict[str, Any] = {}
    with inside("classes"):
        if isinstance(classes := state.get("classes_"), list):
            record["classes"] = list(map(write_labels, classes))
        elif classes is not None:
            record["classes"] = write_labels(classes)
    if "output_names_" in state:
        record["output_names"] = list(state["output_names_"])
    return record


def read_targets(data: Any, *, may_be_several: bool) -> State:
    """Those of the attributes `classes_` and `output_names_` that the model has."""
    targets: State = {}
    if may_be_several and isinstance(data.get("classes"), list):
        expect(len(data["classes"]) > 1, "a list of classes needs two outputs or more")
        targets["classes_"] = []
        for index, each in enumerate(data["classes"]):
            with inside(f"classes[{index}]"):
                targets["classes_"].append(read_labels(each))
    elif "classes" in data:
        with inside("classes"):
            targets["classes_"] = read_labels(data["classes"])
    if "output_names" in data:
        with inside("output_names"):
            names = read_list(data["output_names"], str)
            expect(len(set(names)) == len(names) > 1, "each of several outputs needs its own")
        targets["output_names_"] = np.array(names, object)
    return targets
