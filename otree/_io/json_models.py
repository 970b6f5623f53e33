"""An estimator's state as the JSON object that format.md describes, and back."""

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import numpy as np

from otree._io import layout
from otree._io.json_boosters import read_booster, write_booster
from otree._io.json_forests import FOREST_KEYS, read_forest, write_forest
from otree._io.json_schemas import read_schema, write_schema
from otree._io.json_targets import read_loss, read_score_cells, read_targets, write_targets
from otree._io.json_trees import count_outputs, read_tree, write_tree
from otree._io.json_values import (
    FormatError,
    expect,
    inside,
    read_array,
    read_list,
    read_record,
    read_value,
    write_array,
    write_times,
    write_value,
)
from otree._io.json_wrappers import read_wrapper, wrapper_keys, write_wrapper
from otree._io.layout import (
    BOOSTERS,
    FORESTS,
    LINK,
    MEMBERS,
    NO_LOG_ODDS,
    OUTPUT,
    SCHEMA,
    SCORE_CELLS,
    TREE,
    TREES,
    WRAPPERS,
    State,
)

Names: TypeAlias = Mapping[str, Collection[str]]  # of the parameters, by class

BASE_LEARNERS = ("ObliqueTreeClassifier", "ObliqueForestClassifier", "ObliqueBoostingClassifier")
_OUTPUTS = ("default", "pandas", "polars")


def write_model(name: str, state: State, names: Names, left_out: dict[str, str]) -> dict[str, Any]:
    """Parameters that JSON cannot hold are left out, and noted in `left_out` with the reason."""
    parameters = _write_parameters(name, state, names, left_out)
    record: dict[str, Any] = {"class": name, "parameters": parameters}
    if SCHEMA in state:
        record["schema"] = write_schema(state[SCHEMA])
        record |= write_targets(state)
    if SCORE_CELLS in state:
        record["score_cells"] = write_tree(state[SCORE_CELLS])
    if NO_LOG_ODDS in state:
        record["lacks_decision_function"] = True
    if name in TREES:
        changed = {x: y for x, y in state["_fitted_with"].items() if not _is_same(y, state[x])}
        record["fitted_with"] = {key: write_value(value) for key, value in changed.items()}
        if "_class_shares" in state:
            record["class_shares"] = write_array(state["_class_shares"])
        return record | {"link": state[LINK], "tree": write_tree(state[TREE])}
    if name in BOOSTERS:
        return record | write_booster(state)
    if name == "SymbolicEncoder":
        return record | {"output": state[OUTPUT]}
    record |= write_wrapper(name, state) if name in WRAPPERS else write_forest(state)
    members, targets = [], write_targets(state)
    for index, member in enumerate(state[MEMBERS]):
        if member is not None:
            complaint = f"estimators_[{index}] is of another class, or was fitted on other data"
            expect(isinstance(member, dict), complaint)
            expect(name in WRAPPERS or write_targets(member["state"]) == targets, complaint)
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
            own = _write_parameters(inner, dict(vars(value)), names, left_out)
            parameters[key] = {"class": inner, "parameters": own}
            continue
        try:
            parameters[key] = (write_times if key in ("bins", "overrides") else write_value)(value)
        except FormatError as error:
            left_out[key] = str(error)
    return parameters


def _read_parameters(name: str, data: Any, names: Names) -> State:
    """A wrapper's `estimator` is returned as a pair: the name of its class, and its state."""
    parameters = {}
    with inside("parameters"):
        for key, value in read_record(data, (), names[name]).items():
            with inside(key):
                if key == "estimator" and value is not None:
                    inner = _read_class(read_record(value, ("class", "parameters")), BASE_LEARNERS)
                    state = _read_parameters(inner, value["parameters"], names)
                    value = inner, state | layout.VERSION_ENTRY
                else:
                    value = read_value(value)
            parameters[key] = value
    return parameters


def _read_fitted_with(data: Any, parameters: State) -> State:
    """The values at fit time of those parameters that `set_params` has changed since."""
    with inside("fitted_with"):
        given = read_record(data["fitted_with"], (), layout.FITTED_WITH)
        fitted_with = {key: read_value(value) for key, value in given.items()}
    read_loss(parameters | fitted_with, parameters.get("classes_"))
    return fitted_with


def _read_class(data: Any, allowed: tuple[str, ...]) -> str:
    name = data.get("class") if isinstance(data, dict) else None
    expect(name in allowed, f"expected an object whose class is {' or '.join(allowed)}")
    return str(name)


def _keys(name: str, *, is_member: bool) -> tuple[list[str], list[str]]:
    """The required and the optional keys of a model's object."""
    keys = ["class", "parameters"]
    if not is_member:
        keys += ["schema", "classes"] if name in (*BASE_LEARNERS, *WRAPPERS) else ["schema"]
    if name in WRAPPERS:
        return [*keys, "members", *wrapper_keys(name)], []
    if name in BOOSTERS:
        return [*keys, "booster"], ["score_cells"]
    names = ["output_names"] * (name in TREES + FORESTS and not is_member)
    names += ["score_cells"] * (name in TREES + FORESTS)
    names += ["lacks_decision_function"] * (name in BASE_LEARNERS)
    if name in FORESTS:
        return [*keys, "members"], [*names, *FOREST_KEYS]
    names += ["class_shares"] * (name == "ObliqueTreeClassifier")
    return [*keys, *(("tree", "link", "fitted_with") if name in TREES else ["output"])], names


def read_model(data: Any, names: Names) -> tuple[str, dict[str, Any]]:
    """The name of the class, and its checked state."""
    name = _read_class(data, layout.MODELS)
    read_record(data, *_keys(name, is_member=False))
    with inside("schema"):
        schema = read_schema(data["schema"])
    targets = read_targets(data, may_be_several=name in TREES + FORESTS)
    state = _read_state(name, data, names, schema, targets)
    is_plain = "classes_" not in targets and "output_names_" not in targets
    expect(schema["offset"] is None or is_plain, "only a model of one number has an offset")
    return name, state | {SCHEMA: schema} | layout.VERSION_ENTRY


def _read_state(name: str, data: Any, names: Names, schema: State, targets: State) -> State:
    state = _read_parameters(name, data["parameters"], names) | targets
    classes = targets.get("classes_", ())
    n_classes: Any = np.array([*map(len, classes)]) if isinstance(classes, list) else len(classes)
    if name in BASE_LEARNERS:
        state["n_classes_"] = n_classes
    if "score_cells" in data:
        state[SCORE_CELLS] = read_score_cells(data, n_classes)
    if "lacks_decision_function" in data:
        expect(data["lacks_decision_function"] is True, "lacks_decision_function must be true")
        state[NO_LOG_ODDS] = True
    if name in TREES:
        with inside("tree"):
            tree = read_tree(data["tree"], data["link"], schema, targets.get("classes_"))
        n_names = len(targets.get("output_names_", ()))
        expect(n_names in (0, count_outputs(tree)), "output_names must have a name for each output")
        if "class_shares" in data:
            with inside("class_shares"):
                shares = state["_class_shares"] = read_array(data["class_shares"], float)
                is_fitting = np.ndim(n_classes) == 0 and len(shares) == n_classes
                expect(is_fitting and ((shares >= 0) & (shares <= 1)).all(), "each class needs one")
        fitted_with = _read_fitted_with(data, state)
        return state | {TREE: tree, LINK: data["link"], "_fitted_with": fitted_with}
    if name in BOOSTERS:
        return state | read_booster(data, schema, targets.get("classes_"))
    if name == "SymbolicEncoder":
        expect(data["output"] in (None, *_OUTPUTS), "output is not a kind of table")
        expect(state.get("sparse_output", "auto") in ("auto", True, False), "bad sparse_output")
        return state | {OUTPUT: data["output"]}

    members = read_list(data["members"])
    if name in WRAPPERS:
        state |= read_wrapper(name, data, state, n_classes)
        expect(len(members) == len(state["outcomes_"]), "members must have one for each subproblem")
    else:
        expect(members, "members is empty")
    allowed = BASE_LEARNERS if name in WRAPPERS else (TREES[FORESTS.index(name)],)
    state[MEMBERS] = []
    for index, member in enumerate(members):
        with inside(f"members[{index}]"):
            if name in WRAPPERS:
                targets = {"classes_": np.arange(len(state["outcomes_"][index]))}
            if name in WRAPPERS and len(targets["classes_"]) < 2:
                expect(member is None, "a subproblem with one outcome has no member")
            else:
                inner = _read_class(member, allowed)
                read_record(member, *_keys(inner, is_member=True))
                inner_state = _read_state(inner, member, names, schema, targets)
                member = {"class": inner, "state": inner_state}
        state[MEMBERS].append(member)
    if name in FORESTS:
        size, *others = {count_outputs(member["state"][TREE]) for member in state[MEMBERS]}
        expect(not others, "the members differ in their number of outputs")
        state |= read_forest(data, n_classes, size)
    return state
