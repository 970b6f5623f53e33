"""An estimator's state as the JSON object that docs/saving.md describes, and back."""

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import numpy as np

from otree._io.json_forests import FOREST_KEYS, read_forest, write_forest
from otree._io.json_schemas import read_schema, write_schema
from otree._io.json_targets import StoredTargets, has_same_targets, read_targets, write_targets
from otree._io.json_trees import count_outputs, read_tree, write_tree
from otree._io.json_values import (
    FormatError,
    expect,
    inside,
    read_list,
    read_record,
    read_value,
    write_value,
)
from otree._io.json_wrappers import read_wrapper, wrapper_keys, write_wrapper
from otree._io.layout import (
    FITTED_WITH,
    FORESTS,
    LINK,
    MEMBERS,
    MODELS,
    OUTPUT,
    SCHEMA,
    TREE,
    TREES,
    VERSION,
    VERSION_KEY,
    WRAPPERS,
    State,
)
from otree._loss.losses import LOSSES

Names: TypeAlias = Mapping[str, Collection[str]]  # of the parameters, by class

BASE_LEARNERS = ("ObliqueTreeClassifier", "ObliqueForestClassifier")
_OUTPUTS = ("default", "pandas", "polars")


def _has_classes(name: str) -> bool:
    return name in BASE_LEARNERS or name in WRAPPERS


def _may_have_outputs(name: str) -> bool:
    return name in (*TREES, *FORESTS)


def _member_names(name: str) -> tuple[str, ...]:
    return BASE_LEARNERS if name in WRAPPERS else (TREES[FORESTS.index(name)],)


def write_model(name: str, state: State, names: Names, left_out: dict[str, str]) -> dict[str, Any]:
    """Parameters that JSON cannot hold are left out, and noted in `left_out` with the reason."""
    record = {"class": name, "parameters": _write_parameters(name, state, names, left_out)}
    if SCHEMA in state:
        record["schema"] = write_schema(state[SCHEMA])
        record |= write_targets(state)
    if name in TREES:
        changed = {x: y for x, y in state["_fitted_with"].items() if not _is_same(y, state[x])}
        record["fitted_with"] = {key: write_value(value) for key, value in changed.items()}
        return record | {"link": state[LINK], "tree": write_tree(state[TREE])}
    if name == "SymbolicEncoder":
        return record | {"output": state[OUTPUT]}
    record |= write_wrapper(name, state) if name in WRAPPERS else write_forest(state)
    members = []
    for index, member in enumerate(state[MEMBERS]):
        if member is not None:
            is_alike = isinstance(member, dict) and (
                name in WRAPPERS or has_same_targets(member["state"], state)
            )
            expect(
                is_alike, f"estimators_[{index}] is of another class, or was fitted on other data"
            )
            member = write_model(member["class"], member["state"], names, left_out)
        members.append(member)
    return record | {"members": members}


def _is_same(first: Any, second: Any) -> bool:
    return first is second or (type(first) is type(second) and np.array_equal(first, second))


def _write_parameters(
    name: str, state: State, names: Names, left_out: dict[str, str]
) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for key in names[name]:
        value = state[key]
        if key == "estimator" and value is not None:
            inner = type(value).__name__
            parameters[key] = {
                "class": inner,
                "parameters": _write_parameters(inner, dict(vars(value)), names, left_out),
            }
            continue
        try:
            parameters[key] = write_value(value)
        except FormatError as error:
            left_out[key] = str(error)
    return parameters


def _read_parameters(name: str, data: Any, names: Names) -> State:
    """A wrapper's `estimator` comes as the name of its class and its state."""
    parameters = {}
    with inside("parameters"):
        for key, value in read_record(data, (), names[name]).items():
            with inside(key):
                if key == "estimator" and value is not None:
                    inner = _read_class(read_record(value, ("class", "parameters")), BASE_LEARNERS)
                    state = _read_parameters(inner, value["parameters"], names)
                    value = inner, state | {VERSION_KEY: VERSION}
                else:
                    value = read_value(value)
            parameters[key] = value
    return parameters


def _read_fitted_with(data: Any, parameters: State) -> State:
    """The parameters of a tree that `set_params` has changed since its fit, as they were then."""
    with inside("fitted_with"):
        given = read_record(data["fitted_with"], (), FITTED_WITH)
        fitted_with = {key: read_value(value) for key, value in given.items()}
    criterion = (parameters | fitted_with).get("criterion", "entropy")
    expect(isinstance(criterion, str) and criterion in LOSSES, "criterion is not a known loss")
    return fitted_with


def _read_class(data: Any, allowed: tuple[str, ...]) -> str:
    name = data.get("class") if isinstance(data, dict) else None
    expect(name in allowed, f"expected an object whose class is {' or '.join(allowed)}")
    return str(name)


def _keys(name: str, *, is_member: bool) -> tuple[list[str], list[str]]:
    """The required and the optional keys of a model's object."""
    keys = ["class", "parameters"]
    if not is_member:
        keys += ["schema", "classes"] if _has_classes(name) else ["schema"]
    if name in WRAPPERS:
        return [*keys, "members", *wrapper_keys(name)], []
    names = ["output_names"] * (_may_have_outputs(name) and not is_member)
    if name in FORESTS:
        return [*keys, "members"], [*names, *FOREST_KEYS]
    return [*keys, *(("tree", "link", "fitted_with") if name in TREES else ["output"])], names


def read_model(data: Any, names: Names) -> tuple[str, dict[str, Any]]:
    """The name of the class, and its checked state."""
    name = _read_class(data, MODELS)
    read_record(data, *_keys(name, is_member=False))
    with inside("schema"):
        schema = read_schema(data["schema"])
    targets = read_targets(data, may_be_several=_may_have_outputs(name))
    state = _read_state(name, data, names, schema, targets)
    return name, state | {SCHEMA: schema, VERSION_KEY: VERSION}


def _read_state(name: str, data: Any, names: Names, schema: State, targets: StoredTargets) -> State:
    state = _read_parameters(name, data["parameters"], names) | targets.attributes()
    if name in BASE_LEARNERS:
        state["n_classes_"] = targets.n_classes
    if name in TREES:
        with inside("tree"):
            tree = read_tree(data["tree"], data["link"], schema, targets.classes)
        is_named = targets.names is None or len(targets.names) == count_outputs(tree)
        expect(is_named, "output_names must have a name for each output")
        return state | {
            TREE: tree,
            LINK: data["link"],
            "_fitted_with": _read_fitted_with(data, state),
        }
    if name == "SymbolicEncoder":
        expect(data["output"] in (None, *_OUTPUTS), "output is not a kind of table")
        expect(state.get("sparse_output", "auto") in ("auto", True, False), "bad sparse_output")
        return state | {OUTPUT: data["output"]}

    members = read_list(data["members"])
    if name in WRAPPERS:
        state |= read_wrapper(name, data, state, targets.n_classes)
        expect(len(members) == len(state["outcomes_"]), "members must have one for each subproblem")
    else:
        expect(members, "members is empty")
    state[MEMBERS] = []
    for index, member in enumerate(members):
        with inside(f"members[{index}]"):
            if name in WRAPPERS:
                targets = StoredTargets(np.arange(len(state["outcomes_"][index])))
            if name in WRAPPERS and len(state["outcomes_"][index]) < 2:
                expect(member is None, "a subproblem with one outcome has no member")
            else:
                inner = _read_class(member, _member_names(name))
                read_record(member, *_keys(inner, is_member=True))
                inner_state = _read_state(inner, member, names, schema, targets)
                member = {"class": inner, "state": inner_state}
        state[MEMBERS].append(member)
    if name in FORESTS:
        size, *others = {count_outputs(member["state"][TREE]) for member in state[MEMBERS]}
        expect(not others, "the members differ in their number of outputs")
        state |= read_forest(data, targets, size)
    return state
