"""A schema and a tree in a saved file. Reading checks all that the kernels take on trust."""

from typing import Any

import numpy as np

from otree._input.limits import MAX_FEATURES
from otree._io.formats import SPARSE_VALUE, Format, Keys, State, Stored
from otree._io.json_values import (
    expect,
    inside,
    read_array,
    read_list,
    read_record,
    read_value,
    write_array,
    write_value,
)
from otree._model.indicators import columns_by_output
from otree._model.schema import Kind
from otree._typing import Array

_MAY_OVERFLOW = ("term_mean", "term_spread")  # and no prediction reads them
_SHARES = ("shrinkage", "monotone_rate")  # by node, or empty
_SPREADS = ("spread_feature", "spread")  # by feature
_OF_SEVERAL_OUTPUTS = ("indicators", "output_impurity")  # the file of one output lacks these
_CHECKED_APART = (*_SHARES, *_SPREADS, *_OF_SEVERAL_OUTPUTS)


def _write_arrays(part: State, keys: Keys) -> State:
    return {
        key: write_array(part[key]) if stored.ndim else np.array(part[key]).item()
        for key, stored in keys.items()
        if stored.dtype and not isinstance(part[key], dict)
    }


def _read_arrays(data: Any, keys: Keys) -> State:
    """Check that the keys are these, and read those that hold arrays or single numbers."""
    read_record(data, keys)
    arrays = {}
    for key, (dtype, ndim, _) in keys.items():
        if dtype:
            with inside(key):
                array = read_array(data[key] if ndim else [data[key]], dtype, ndim)
                expect(key in _MAY_OVERFLOW or np.isfinite(array).all(), "a number is not finite")
                arrays[key] = array if ndim else array.item()
    return arrays


def write_schema(schema: State, form: Format) -> Any:
    levels = [schema["levels"].get(column) for column in range(len(schema["kinds"]))]
    return {
        "labels": None if schema["labels"] is None else list(schema["labels"]),
        "is_named": schema["is_named"],
        "levels": [None if each is None else write_value(list(each)) for each in levels],
        **_write_arrays(schema, form.schema),
    }


def read_schema(data: Any, form: Format) -> State:
    arrays = _read_arrays(data, form.schema)
    kinds, labels, gappy = arrays["kinds"], data["labels"], arrays["gappy"]
    expect(
        len(kinds) and np.isin(kinds, list(Kind)).all(), "kinds is empty, or has an unknown kind"
    )
    expect(type(data["is_named"]) is bool, "is_named must be true or false")
    if labels is not None or data["is_named"]:
        with inside("labels"):
            labels = tuple(read_list(labels, str))
            expect(len(set(labels)) == len(labels) == len(kinds), "each column needs its own")
    n_values = np.count_nonzero(kinds != Kind.SYMBOL)
    low, fill, high = arrays["minimum"], arrays["fill"], arrays["maximum"]
    expect(len(low) == len(fill) == len(high) == n_values, "a fill or a range is absent or extra")
    expect((low <= fill).all() and (fill <= high).all(), "a fill is outside its range")
    is_in_range = ((gappy >= 0) & (gappy < n_values)).all()
    expect(is_in_range and (np.diff(gappy) > 0).all(), "gappy must rise through the value features")
    with inside("levels"):
        expect(len(read_list(data["levels"])) == len(kinds), "each column needs an entry")
        levels = {}
        for column, (kind, given) in enumerate(zip(kinds.tolist(), data["levels"], strict=True)):
            if kind in (Kind.SYMBOL, Kind.ORDERED):
                levels[column] = _read_levels(given, may_be_missing=kind == Kind.SYMBOL)
            else:
                expect(given is None, "a column of quantities has none")
    schema = arrays | {"labels": labels, "is_named": data["is_named"], "levels": levels}
    expect(
        _count_features(schema) <= MAX_FEATURES, f"there are more than {MAX_FEATURES:,} features"
    )
    return schema


def _count_features(schema: State) -> int:
    symbolic = np.flatnonzero(schema["kinds"] == Kind.SYMBOL).tolist()
    n_levels = sum(len(schema["levels"][column]) for column in symbolic)
    return len(schema["fill"]) + len(schema["gappy"]) + n_levels


def _read_levels(data: Any, *, may_be_missing: bool) -> tuple[Any, ...]:
    levels = read_list(read_value(data))
    present = levels[:-1] if may_be_missing and levels[-1:] == [None] else levels
    read_list(present, str, int, float, bool)
    expect(0 < len(set(present)) == len(present), "a column has none, or the same one twice")
    expect(all(level != "" and level == level for level in present), "one is empty or NaN")
    return tuple(levels)


def write_tree(tree: State, form: Format) -> Any:
    leaves = tree["linear_leaves"] and _write_arrays(tree["linear_leaves"], form.linear_leaves)
    if card := tree["scorecard"]:
        card = {"link": card["link"], **_write_arrays(card, form.scorecard)}
    record = _write_arrays(tree, form.tree) | {"linear_leaves": leaves, "scorecard": card}
    if isinstance(value := tree["value"], dict):
        record["value"] = {"shape": list(value["shape"]), **_write_arrays(value, SPARSE_VALUE)}
    if count_outputs(tree) == 1:
        return _of_one_output(record)
    counts = tree["indicators"]
    return record | {"indicators": counts and _write_arrays(counts, form.indicators)}


def _of_one_output(entries: Keys | State) -> State:
    return {key: entry for key, entry in entries.items() if key not in _OF_SEVERAL_OUTPUTS}


def count_outputs(tree: State) -> int:
    if counts := tree.get("indicators"):
        return len(counts["output_start"]) - 1
    return max(tree["output_impurity"].shape[1], 1) if "output_impurity" in tree else 1


def read_tree(data: Any, form: Format, schema: State, classes: Array | list[Array] | None) -> State:
    """`classes` is a list for several outputs, and None for a regression tree."""
    is_several = isinstance(classes, list) or (
        classes is None and "output_impurity" in form.tree and _has_any(data, _OF_SEVERAL_OUTPUTS)
    )
    n_classes = len(classes) if isinstance(classes, np.ndarray) else 0
    keys = form.tree if is_several else _of_one_output(form.tree)
    is_sparse = n_classes and form.version > 1 and _has_any(data, ("value",))
    if is_sparse := is_sparse and _has_any(data["value"], ("start",)):
        keys = {**keys, "value": Stored()}
    tree = _read_arrays(data, keys)
    n_features = _count_features(schema)
    left, right = tree["children_left"], tree["children_right"]
    for name in _SHARES:
        share = tree.get(name, np.empty(0))
        is_usual = len(share) in (0, len(left)) and ((share >= 0) & (share <= 1)).all()
        expect(is_usual, f"{name} must be empty, or have a share for each node")
    expect(
        n_classes == 2 or not len(tree.get("monotone_rate", ())), "monotone_rate needs 2 classes"
    )
    n_terms = _check_sums(tree, len(left), n_features)
    splits = np.flatnonzero(left != -1)
    expect(np.array_equal(left == -1, right == -1), "a node has one child")
    children = np.stack([left[splits], right[splits]])
    expect((children > splits).all(), "a child comes before its parent, so there may be a cycle")
    is_whole = len(left) and np.array_equal(np.sort(children, axis=None), np.arange(1, len(left)))
    expect(is_whole, "every node but the root must be the child of exactly one node")
    expect(np.array_equal(n_terms > 0, left != -1), "a split has no terms, or a leaf has some")

    for name in ("impurity", "n_node_samples", "evidence", "margin"):
        expect((tree[name] >= 0).all(), f"{name} is negative")
    expect((tree["weighted_n_node_samples"] > 0).all(), "a node has no weight")
    if is_several:
        return tree | _read_outputs(data, form, tree, classes)
    if is_sparse:
        with inside("value"):
            tree["value"] = _read_sparse_value(data["value"], (len(left), n_classes))
        value = tree["value"]["weight"]
        node = np.arange(len(left)).repeat(np.diff(tree["value"]["start"]))
    else:
        value = tree["value"]
        expect(value.shape[1] == max(n_classes, 1), "value must have a column for each class")
    if n_classes:
        with np.errstate(all="ignore"):
            total = np.bincount(node, value, len(left)) if is_sparse else value.sum(axis=1)
            is_usable = (value >= 0).all() and np.isfinite([total, 1 / total]).all()
        expect(is_usable, "the class weights of a node are negative, zero or too large")
    leaves = data["linear_leaves"]
    if leaves is not None:
        with inside("linear_leaves"):
            expect(not n_classes, "a classifier has none")
            leaves = _read_arrays(leaves, form.linear_leaves)
            expect(
                not _check_sums(leaves, len(left), n_features)[splits].any(), "a split has terms"
            )
            expect((leaves["low"] <= leaves["high"]).all(), "low is above high")
            expect((leaves["term_gain"] >= 0).all(), "term_gain is negative")
    tree["linear_leaves"] = leaves
    if "scorecard" in form.tree:
        with inside("scorecard"):
            card = data["scorecard"]
            expect(card is None or leaves is None, "a tree with linear_leaves has none")
            if card is not None:
                card = _read_scorecard(card, form, schema, len(left), n_classes)
        tree |= {"scorecard": card, "indicators": None, "output_impurity": np.empty((0, 0))}
    return tree


def _read_sparse_value(data: Any, shape: tuple[int, int]) -> State:
    value = _read_arrays(data, {**SPARSE_VALUE, "shape": Stored()})
    expect(data["shape"] == list(shape), "the shape must be that of the nodes and the classes")
    _check_entries(value, *shape)
    return value | {"shape": shape}


def _has_any(data: Any, keys: tuple[str, ...]) -> bool:
    return isinstance(data, dict) and any(key in data for key in keys)


def _read_outputs(data: Any, form: Format, tree: State, classes: Any) -> State:
    """The records of a tree with several outputs, whose arrays have been read."""
    records: State = {"linear_leaves": None, "scorecard": None, "indicators": None}
    for key in ("linear_leaves", "scorecard"):
        expect(data[key] is None, f"a tree with several outputs has no {key}")
    value, own = tree["value"], tree["output_impurity"]
    if classes is None:
        expect(data["indicators"] is None, "a regressor has no indicators")
        is_fitting = own.shape == value.shape and own.shape[1] > 1
        expect(is_fitting, "value and output_impurity must have a column for each output")
        expect((own >= 0).all(), "output_impurity is negative")
        return records
    is_empty = not value.size and own.shape == (0, 0)
    expect(is_empty, "value and output_impurity must be empty beside indicators")
    expect(len(tree["shrinkage"]), "shrinkage must have a share for each node")
    with inside("indicators"):
        counts = _read_arrays(data["indicators"], form.indicators)
        _check_indicators(counts, classes, tree["weighted_n_node_samples"])
    return records | {"indicators": counts}


def _check_indicators(counts: State, classes: list[Array], node_weight: Array) -> None:
    edges, weight = columns_by_output(classes), counts["weight"]
    expect(np.array_equal(counts["output_start"], edges), "output_start does not fit the classes")
    node = _check_entries(counts, len(node_weight), edges[-1])
    is_part = (weight >= 0) & (weight * (1 - 1e-6) <= node_weight[node])  # sums are rounded
    expect(is_part.all(), "a weight is negative, or above that of its node")


def _check_entries(counts: State, n_nodes: int, width: int) -> Array:
    """Check compressed rows, and return the node of each entry."""
    start, column, weight = counts["start"], counts["column"], counts["weight"]
    expect(len(start) == n_nodes + 1, "start needs an entry for each node, and one more")
    expect(len(weight) == len(column), f"weight has {len(weight)} entries, not {len(column)}")
    is_rising = start[0] == 0 and start[-1] == len(column) and (start[:-1] <= start[1:]).all()
    expect(is_rising, "start must rise from 0 to the number of entries")
    expect(((column >= 0) & (column < width)).all(), "column is out of range")
    node = np.arange(n_nodes, dtype=np.int32).repeat(np.diff(start))
    is_rising = (column[:-1] < column[1:]) | (node[:-1] < node[1:])
    expect(is_rising.all(), "column must rise within each node")
    return node


def _read_scorecard(data: Any, form: Format, schema: State, n_nodes: int, n_classes: int) -> State:
    card, n_features = _read_arrays(data, form.scorecard), _count_features(schema)
    links = {0: ("identity", "log"), 2: ("logit", "softmax")}.get(n_classes, ("softmax",))
    expect(data["link"] in links, f"link must be {' or '.join(links)} in this model")
    n_scores = n_classes if data["link"] == "softmax" else 1
    expect(card["intercept"].shape[1] == n_scores, "intercept must have a column for each score")
    node = np.arange(n_nodes).repeat(_check_terms(card, n_nodes, n_features))
    feature, output, low, high = (card[f"term_{x}"] for x in ("feature", "output", "low", "high"))
    expect(((output >= 0) & (output < n_scores)).all(), "term_output is out of range")
    expect((low < high).all(), "term_low must be below term_high")
    with np.errstate(over="ignore"):
        reach = np.abs(card["intercept"]).sum() + np.abs(card["term_weight"]).sum()
        expect(np.isfinite(high - low).all(), "a ramp is too wide for a number to hold")
        expect(np.isfinite(2 * reach), "the scores could overflow")
    is_flag = feature >= len(schema["fill"])
    is_step = (low == 0) & (high == 1)
    expect(is_step[is_flag].all(), "the ramp of a level or a gap must go from 0 to 1")
    step = np.diff((node * n_features + feature) * n_scores + output)
    expect(
        ((step > 0) | ((step == 0) & (high[:-1] <= low[1:]))).all(),
        "a node's terms must be in order of feature, output and term_low, and must not overlap",
    )
    expect((card["term_gain"] >= 0).all(), "term_gain is negative")
    shown, spread = (card[name] for name in _SPREADS)
    is_in_range = ((shown >= 0) & (shown < n_features)).all()
    expect(is_in_range and (np.diff(shown) > 0).all(), "spread_feature must rise through features")
    expect(np.isin(feature, shown).all(), "spread_feature lacks the feature of a term")
    has_rows = len(spread) == len(shown) and (spread.shape[1] > 1 or not len(shown))
    expect(has_rows, "spread must have a row of quantiles for each spread_feature")
    return card | {"link": data["link"]}


def _check_terms(arrays: dict[str, Any], n_nodes: int, n_features: int) -> Any:
    """Check the length of every array and the terms of every node. Return how many each has."""
    start, feature = arrays["term_start"], arrays["term_feature"]
    for name, array in arrays.items():
        size = n_nodes + 1 if array is start else len(feature) if "term_" in name else n_nodes
        if isinstance(array, np.ndarray) and name not in _CHECKED_APART:
            expect(len(array) == size, f"{name} has {len(array)} entries, not {size}")
    is_rising = start[0] == 0 and start[-1] == len(feature) and (start[:-1] <= start[1:]).all()
    expect(is_rising, "term_start must rise from 0 to the number of terms")
    expect(((feature >= 0) & (feature < n_features)).all(), "term_feature is out of range")
    return np.diff(start)


def _check_sums(arrays: dict[str, Any], n_nodes: int, n_features: int) -> Any:
    """Like `_check_terms`, where a node has at most one term for each feature."""
    n_terms = _check_terms(arrays, n_nodes, n_features)
    key = np.arange(n_nodes, dtype=np.int64).repeat(n_terms) * n_features + arrays["term_feature"]
    expect((np.diff(key) > 0).all(), "term_feature must rise within each node")
    return n_terms
