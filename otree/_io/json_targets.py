"""A model's classes and the names of its outputs in a saved file."""

from typing import Any, NamedTuple

import numpy as np

from otree._io.json_values import expect, inside, read_labels, read_list, write_labels
from otree._io.layout import State
from otree._typing import Array


class StoredTargets(NamedTuple):
    """What a model predicts. A file has it once, and a forest's members share it."""

    classes: Array | list[Array] | None  # a list for several outputs, and None for numbers
    names: Array | None = None  # of several outputs

    def attributes(self) -> State:
        named = {"classes_": self.classes, "output_names_": self.names}
        return {key: value for key, value in named.items() if value is not None}

    @property
    def n_classes(self) -> Any:
        if isinstance(self.classes, list):
            return np.array(list(map(len, self.classes)))
        return 0 if self.classes is None else len(self.classes)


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


def has_same_targets(first: State, second: State) -> bool:
    def arrays(state: State) -> list[Any]:
        classes = state.get("classes_")
        return [state.get("output_names_"), *(classes if isinstance(classes, list) else [classes])]

    a, b = arrays(first), arrays(second)
    return len(a) == len(b) and all(
        x is y or np.array_equal(x, y) for x, y in zip(a, b, strict=True)
    )


def read_targets(data: Any, *, may_be_several: bool) -> StoredTargets:
    classes: Any = None
    if may_be_several and isinstance(data.get("classes"), list):
        classes = []
        expect(len(data["classes"]) > 1, "a list of classes needs two outputs or more")
        for index, each in enumerate(data["classes"]):
            with inside(f"classes[{index}]"):
                classes.append(read_labels(each))
    elif "classes" in data:
        with inside("classes"):
            classes = read_labels(data["classes"])
    if "output_names" not in data:
        return StoredTargets(classes)
    with inside("output_names"):
        names = read_list(data["output_names"], str)
        expect(len(set(names)) == len(names) > 1, "each of several outputs needs its own")
    return StoredTargets(classes, np.array(names, object))
