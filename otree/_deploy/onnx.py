"""Trees, forests and boosters as ONNX models."""

from typing import TYPE_CHECKING, Any

import numpy as np

from otree._deploy.onnx_graph import Graph, check_bytes
from otree._deploy.onnx_inputs import Inputs
from otree._deploy.onnx_walk import average
from otree._deploy.plan import Target, make_plan
from otree._model.fitted import Decision
from otree._version import __version__

if TYPE_CHECKING:
    from onnx import ModelProto

_OPSETS = {"": 20, "ai.onnx.ml": 4}
_IR_VERSION = 9


def export_onnx(
    model: Any, *, feature_names: Any = None, output: str | int | None = None
) -> "ModelProto":
    """Return a fitted model as an ONNX model over the raw columns. Needs the `onnx` extra.

    There is one input of shape [N, 1] for each column, under its name. A column whose levels are
    text is a string, with "" for missing. Any other is a double, with NaN for missing. Dates are
    seconds since 1970 in UTC, and durations are seconds.

    A classifier has the outputs `label` [N] and `probabilities` [N, classes]. A regressor has
    `prediction` [N]. A model with several outputs has these for each, as in `label_<output>`.

    Parameters
    ----------
    model : tree, forest or booster
        A fitted model from otree, or scikit-learn's `FixedThresholdClassifier` or
        `TunedThresholdClassifierCV` around one, whose threshold then decides `label`.
    feature_names : list of str or None, default=None
        A name for each input. None takes those of the training table, or x0, x1, ...
    output : str, int or None, default=None
        One of several outputs, by name or index, to export as if it were the only one.

    Returns
    -------
    onnx.ModelProto

    Notes
    -----
    The model uses the opsets ai.onnx 20 and ai.onnx.ml 4, and is tested in onnxruntime. It has
    loops, so a runtime with only the tree operators cannot run it. Text that `fit` read as numbers
    or dates counts as those. Dates as levels are strings in ISO 8601, and so are the digits of
    whole-number levels beyond 2**53. A column with the name of an output needs another in
    `feature_names`.

    Examples
    --------
    >>> from otree import ObliqueTreeClassifier, export_onnx
    >>> tree = ObliqueTreeClassifier().fit([[20, "a"], [70, "b"]] * 9, ["young", "old"] * 9)
    >>> proto = export_onnx(tree, feature_names=["age", "group"])
    >>> [value.name for value in [*proto.graph.input, *proto.graph.output]]
    ['age', 'group', 'label', 'probabilities']
    """
    plan = make_plan(model, "export_onnx", feature_names, output)
    names, results = plan.names, [name for each in plan.targets for name in _result_names(each)]
    for name in {"", *results}.intersection(names):
        raise ValueError(
            f"An ONNX input cannot be named {name!r}, which is empty or the name of an output. "
            "Give that column another name in feature_names."
        )
    check_bytes(8 * plan.width * sum(tree.node_count for tree in plan.fitted.trees))
    graph = Graph(names)
    inputs = Inputs(graph, plan)
    mean = average(graph, inputs, plan)
    outputs = [x for each in plan.targets for x in _results(graph, mean, each, plan.decision)]
    helper = graph.onnx.helper
    proto: ModelProto = helper.make_model(
        helper.make_graph(
            graph.nodes, plan.fitted.name, inputs.declarations(), outputs, graph.constants
        ),
        opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="otree-learn",
        producer_version=__version__,
    )
    return proto


def _result_names(target: Target) -> list[str]:
    kinds = ["label", "probabilities"] if target.labels else ["prediction"]
    return [kind + target.suffix for kind in kinds]


def _results(op: Graph, mean: str, target: Target, decision: Decision | None) -> list[Any]:
    """Take one output from the mean of all the columns, and declare its results."""
    names = _result_names(target)
    own = op("Slice", mean, [target.columns.start], [target.columns.stop], [1])
    if not target.labels:
        return [op.declare(op("Squeeze", own, [1], name=names[0]), float, ["N"])]
    if target.implies_first:
        own = op("Concat", op("Sub", 1.0, own), own, axis=1)
    labels = np.array(target.labels, object)
    labels = labels if isinstance(labels[0], str) else np.array(labels.tolist())
    label = op("Gather", labels, _choose_class(op, own, decision), name=names[0])
    return [
        op.declare(label, labels.dtype, ["N"]),
        op.declare(op("Identity", own, name=names[1]), float, ["N", len(labels)]),
    ]


def _choose_class(op: Graph, probabilities: str, decision: Decision | None) -> str:
    if decision is None:
        return op("ArgMax", probabilities, axis=1, keepdims=0)
    positive = op("Gather", probabilities, decision.positive, axis=1)
    passes = op("GreaterOrEqual", positive, decision.threshold)
    return op("Where", passes, decision.positive, 1 - decision.positive)
