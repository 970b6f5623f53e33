"""An estimator's attributes as plain, versioned data: the state behind pickles and saved files.

The state is the estimator's `__dict__`, with a few entries in place of those that hold private
classes. `formats.py` has the keys of these entries. The classes of a model's members come from its
`_member_types`, so that this module needs to import no estimator.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from otree._io.formats import (
    FORMATS,
    MEMBERS,
    MODELS,
    OUTPUT,
    OUTPUT_IN_VERSION_1,
    SCHEMA,
    TREE,
    VERSION_KEY,
    Format,
    Keys,
    State,
    find_format,
)
from otree._model.indicators import Indicators
from otree._model.schema import Schema
from otree._model.scorecard import LINK_NAMES, Scorecard
from otree._model.tree import FlatTree, LinearLeaves

_FROM_SCHEMA = ("_schema", "n_features_in_", "feature_names_in_")
_LINKS = {name: link for link, name in LINK_NAMES.items()}


def is_own(cls: type) -> bool:
    """Whether this is one of the library's estimators, and not a subclass of one."""
    return cls.__name__ in MODELS and cls.__module__.startswith("otree.")


def get_state(model: Any) -> State:
    return _describe(model, is_member=False) | {VERSION_KEY: FORMATS[-1].version}


def set_state(model: Any, state: State) -> None:
    state = dict(state)
    written = find_format(state.pop(VERSION_KEY, 1), f"This pickled {type(model).__name__}")
    _restore(model, state, written.version, {})


def _own_name(model: Any) -> str:
    """The library's class that the model is, or derives from."""
    return next((cls.__name__ for cls in type(model).__mro__ if is_own(cls)), "")


def _by_key(record: Any, keys: Keys) -> State:
    return {key: getattr(record, stored.attribute or key) for key, stored in keys.items()}


def _by_attribute(part: State, keys: Keys) -> State:
    return {stored.attribute or key: part[key] for key, stored in keys.items()}


def _describe_tree(tree: FlatTree, form: Format) -> State:
    part = _by_key(tree, form.tree)
    if sp.issparse(matrix := part["value"]):
        entries = {"start": matrix.indptr, "column": matrix.indices, "weight": matrix.data}
        part["value"] = entries | {"shape": matrix.shape}
    if leaves := part["linear_leaves"]:
        part["linear_leaves"] = _by_key(leaves, form.linear_leaves)
    if card := part["scorecard"]:
        part["scorecard"] = _by_key(card, form.scorecard) | {"link": LINK_NAMES[card.link]}
    if counts := part["indicators"]:
        part["indicators"] = _by_key(counts, form.indicators)
    return part


def _restore_tree(part: State, form: Format) -> FlatTree:
    if leaves := part["linear_leaves"]:
        leaves = LinearLeaves(**_by_attribute(leaves, form.linear_leaves))
    if card := part["scorecard"]:
        card = Scorecard(**_by_attribute(card | {"link": _LINKS[card["link"]]}, form.scorecard))
    if counts := part["indicators"]:
        counts = Indicators(**_by_attribute(counts, form.indicators))
    records = {"linear_leaves": leaves, "scorecard": card, "indicators": counts}
    if isinstance(value := part["value"], dict):
        entries = value["weight"], value["column"], value["start"]
        records["value"] = sp.csr_array(entries, value["shape"])
    return FlatTree(**_by_attribute(part | records, form.tree))


def _describe(model: Any, *, is_member: bool) -> State:
    state, form = dict(vars(model)), FORMATS[-1]
    if isinstance(state.get("tree_"), FlatTree):
        state[TREE] = _describe_tree(state.pop("tree_"), form)
    for key, stored in form.wrappers.get(_own_name(model), {}).items():
        if stored.attribute in state:
            state[key] = state.pop(stored.attribute)
    if _own_name(model) == "SymbolicEncoder":
        state[OUTPUT] = state.pop("_output", None)
    if (schema := state.get("_schema")) is None:
        return state
    for name in _FROM_SCHEMA:
        state.pop(name, None)
    if not is_member:
        state[SCHEMA] = _by_key(schema, form.schema)
    if isinstance(state.get("estimators_"), list):
        # A member that reads the same columns goes without its schema. Any other stays an object.
        state[MEMBERS] = [
            {"class": type(member).__name__, "state": _describe(member, is_member=True)}
            if type(member) in model._member_types and _is_same(vars(member).get("_schema"), schema)
            else member
            for member in state.pop("estimators_")
        ]
    return state


def _is_same(first: Schema | None, second: Schema) -> bool:
    if first is None or first is second:
        return first is second
    keys = FORMATS[-1].schema
    pairs = zip(_by_key(first, keys).values(), _by_key(second, keys).values(), strict=True)
    return all(np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b for a, b in pairs)


def _upgrade(name: str, state: State, version: int) -> State:
    """The state in the latest version, with every parameter. Its members are left as they are."""
    for form in FORMATS[version - 1 :]:
        if form.version > version and form.upgrade:
            state = form.upgrade(name, state)
        state = {**form.parameters.get(name, {}), **state}
    return state


def _restore(model: Any, state: State, version: int, shared: State) -> None:
    """`shared` has the attributes that follow from the schema of an enclosing model."""
    name, form, attributes = _own_name(model), FORMATS[-1], vars(model)
    attributes.update(shared | _upgrade(name, state, version))
    if SCHEMA in attributes:
        model._set_schema(Schema(**_by_attribute(attributes.pop(SCHEMA), form.schema)))
        shared = {key: attributes[key] for key in _FROM_SCHEMA if key in attributes}
    if tree := attributes.pop(TREE, None):
        attributes["tree_"] = _restore_tree(tree, form)
    for key, stored in form.wrappers.get(name, {}).items():
        if stored.attribute and key in attributes:
            attributes[stored.attribute] = attributes.pop(key)
    if name == "SymbolicEncoder":
        older = state.get(OUTPUT_IN_VERSION_1, {}).get("transform")
        if output := attributes.pop(OUTPUT, older):
            model.set_output(transform=output)
    if MEMBERS in attributes:
        classes = {cls.__name__: cls for cls in model._member_types}
        members = attributes["estimators_"] = list(attributes.pop(MEMBERS))
        for place, member in enumerate(members):
            if isinstance(member, dict):
                members[place] = object.__new__(classes[member["class"]])
                _restore(members[place], member["state"], version, shared)
