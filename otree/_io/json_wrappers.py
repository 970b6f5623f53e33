"""What a multilabel wrapper keeps in a saved file, and the checks that it fits together."""

from typing import Any

import numpy as np

from otree._io.json_values import expect, inside, is_subset, read_array, read_list, write_array
from otree._io.layout import WRAPPER_ARRAYS, State, Stored
from otree._parameters import is_whole

_VOTING = {
    "RandomLabelsets": ("weighted", "hard"),
    "PairwiseRanking": ("mixed", "hard", "weighted"),
}


def wrapper_keys(name: str) -> list[str]:
    arrays = (key.removesuffix("_") for key in WRAPPER_ARRAYS[name])
    return ["multilabel", "thresholds", "outcomes", *arrays]


def write_wrapper(name: str, state: State) -> dict[str, Any]:
    thresholds = state["thresholds_"]
    return {
        "multilabel": bool(state["multilabel_"]),
        "thresholds": None if thresholds is None else write_array(thresholds),
        "outcomes": [write_array(outcomes) for outcomes in state["outcomes_"]],
        **{key.removesuffix("_"): write_array(state[key]) for key in WRAPPER_ARRAYS[name]},
    }


def read_wrapper(name: str, data: Any, parameters: State, n_labels: int) -> State:
    """The fitted attributes, except for the classes and the members."""
    expect(type(data["multilabel"]) is bool, "multilabel must be true or false")
    state: State = {"multilabel_": data["multilabel"], "thresholds_": None}
    arrays = dict(WRAPPER_ARRAYS[name])
    if data["thresholds"] is not None:
        arrays["thresholds_"] = Stored(float)
    for attribute, stored in arrays.items():
        key = attribute.removesuffix("_")
        with inside(key):
            array = state[attribute] = read_array(data[key], stored.dtype, stored.ndim)
            expect(np.isfinite(array).all(), "a number is not finite")
            if key in ("label_frequency", "thresholds"):
                expect(len(array) == n_labels, "each label needs one")
                expect(((array >= 0) & (array < 1 + 1e-9)).all(), "a number is not from 0 to 1")
    expect(data["multilabel"] or state["label_frequency_"].all(), "a class has no rows")
    top_k = parameters.get("top_k")
    expect(top_k is None or (is_whole(top_k) and 1 <= top_k <= n_labels), "top_k is out of range")
    if name in _VOTING and "voting" in parameters:
        expect(parameters["voting"] in _VOTING[name], "voting is not a known rule")

    n_members, n_outcomes = _check_plan(name, state, n_labels)
    with inside("outcomes"):
        state["outcomes_"] = [read_array(each, np.int64) for each in read_list(data["outcomes"])]
        expect(len(state["outcomes_"]) == n_members, f"there must be {n_members} subproblems")
        # Only a pair of labels or a column of a code can have had no training rows.
        least = {"LabelPowerset": n_outcomes, "PairwiseRanking": 0, "OutputCodes": 0}.get(name, 1)
        for outcomes in state["outcomes_"]:
            is_fitting = len(outcomes) >= least and is_subset(outcomes, n_outcomes)
            expect(is_fitting, "they do not fit their subproblem")
    return state


def _check_plan(name: str, state: dict[str, Any], n_labels: int) -> tuple[int, int]:
    """Return the number of subproblems, and of the outcomes that one may have."""
    if "label_sets_" in state:
        n_sets, width = state["label_sets_"].shape
        expect(n_sets and width == n_labels, "label_sets must have a column for each label")
    if name == "BinaryRelevance":
        return 1 if n_labels == 2 and not state["multilabel_"] else n_labels, 2
    if name == "LabelPowerset":
        return 1, n_sets
    if name == "RandomLabelsets":
        groups = state["labelsets_"]
        is_covering = np.array_equal(np.unique(groups), np.arange(n_labels))
        expect(is_covering, "labelsets must cover the labels")
        expect(groups.shape[1] < 63, "a labelset must be short")
        expect((np.diff(groups) > 0).all(), "a labelset must rise")
        return len(groups), 2 ** groups.shape[1]
    if name == "OutputCodes":
        code, prior = state["code_"], state["label_set_prior_"]
        expect(len(code) == n_labels and np.isin(code, (-1, 0, 1)).all(), "code is not a code")
        expect(len(prior) == n_sets and (prior > 0).all(), "each label set needs a positive prior")
        return code.shape[1], 2
    pairs, n_real = state["pairs_"], n_labels * (n_labels - 1) // 2
    expect(pairs.shape in ((n_real, 2), (n_real + n_labels, 2)), "pairs has the wrong shape")
    virtual = np.column_stack([np.arange(n_labels), np.full(n_labels, n_labels)])
    expected = np.vstack([np.column_stack(np.triu_indices(n_labels, 1)), virtual])
    expect(
        np.array_equal(pairs, expected[: len(pairs)]),
        "pairs must list every pair of labels in order",
    )
    return len(pairs), 3
