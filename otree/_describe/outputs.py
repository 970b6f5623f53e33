"""Chooses among a model's several outputs, and among the columns of their targets."""

from itertools import islice
from typing import Any

from otree._input.outputs import TargetColumns, open_columns
from otree._model.fitted import FittedModel
from otree._parameters import is_whole, refuse

_NAMES_IN_A_MESSAGE = 8


def _choices(fitted: FittedModel) -> str:
    outputs = fitted.outputs
    names = [repr(each.name) for each in outputs[:_NAMES_IN_A_MESSAGE]]
    names += ["..."] * (len(outputs) > len(names))
    return f"one of the names {', '.join(names)}, or an index from 0 to {len(outputs) - 1}"


def find_output(fitted: FittedModel, output: Any) -> int:
    """The index of an output that is given by its name or its index."""
    names = [each.name for each in fitted.outputs]
    if not names:
        raise ValueError(
            f"output={output!r} chooses among several outputs, and this {fitted.name} was fitted "
            "on one. Leave the parameter out."
        )
    if isinstance(output, str) and output in names:
        return names.index(output)
    if is_whole(output) and 0 <= output < len(names):
        return int(output)
    raise refuse("output", output, _choices(fitted))


def select_output(fitted: FittedModel, output: Any) -> FittedModel:
    """The model of that output alone. None leaves the model as it is."""
    return fitted if output is None else fitted.output(find_output(fitted, output))


def output_name(fitted: FittedModel, output: Any) -> str | None:
    return None if output is None else fitted.outputs[find_output(fitted, output)].name


def one_output(fitted: FittedModel, output: Any, needed_by: str) -> FittedModel:
    """Like `select_output`, for a caller that cannot handle several outputs."""
    if output is None and fitted.outputs:
        raise ValueError(
            f"{needed_by} is for one output at a time, and this {fitted.name} has "
            f"{len(fitted.outputs):,}. Set the parameter output to {_choices(fitted)}."
        )
    return select_output(fitted, output)


def target_columns(fitted: FittedModel, y: Any) -> TargetColumns:
    """The columns of a y that has all the model's outputs, in their order."""
    columns, names = open_columns(y), [each.name for each in fitted.outputs]
    if columns is None or columns.size != len(names):
        raise ValueError(f"y must have a column for each of the model's {len(names):,} outputs.")
    is_unnamed = names == [f"y{index}" for index in range(len(names))]
    for given, name in zip(columns.names or names, names, strict=True):
        if given != name and not is_unnamed:
            raise ValueError(f"y has the column {given!r} where the model has the output {name!r}.")
    return columns


def target_of(fitted: FittedModel, y: Any, output: Any) -> Any:
    """One output's targets, from a y that has either them alone or those of all the outputs."""
    if output is None or open_columns(y) is None:
        return y
    columns = target_columns(fitted, y).read(lambda column: column)
    return next(islice(columns, find_output(fitted, output), None))
