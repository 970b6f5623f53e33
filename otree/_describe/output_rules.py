"""The wording of the leaves of a tree with several outputs."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from otree._describe.outputs import one_output, output_name, select_output
from otree._describe.rules import RuleWriter, word_rates
from otree._describe.words import MOST_LEVELS, in_brackets, percent, quote, with_commas
from otree._model.fitted import FittedModel, Output
from otree._model.indicators import with_first_class
from otree._typing import Floats

_MOST_LISTED = 20


def rule_writer(
    fitted: FittedModel,
    feature_names: Any = None,
    class_names: Any = None,
    precision: int | None = None,
    output: Any = None,
    most_listed: int = _MOST_LISTED,
    max_levels: int | None = MOST_LEVELS,
) -> RuleWriter:
    """Words for one output or for all. A leaf names at most `most_listed` of several."""
    needs_one = class_names is not None and fitted.has_classes
    shown = (
        one_output(fitted, output, "class_names") if needs_one else select_output(fitted, output)
    )
    options = feature_names, class_names, precision, output_name(fitted, output), max_levels
    if not shown.outputs:
        return RuleWriter(shown, *options)
    writer: type[OutputsWriter] = ClassesWriter if fitted.has_classes else NumbersWriter
    if all(map(_is_label, fitted.outputs)):
        writer = LabelsWriter
    return writer(fitted, most_listed, *options)


def _is_label(output: Output) -> bool:
    return output.classes is not None and all(x in (0, 1) for x in output.classes.tolist())


class OutputsWriter(RuleWriter):
    """The splits read as in any tree. A leaf lists its outputs, up to a limit."""

    def __init__(self, fitted: FittedModel, most_listed: int, *options: Any) -> None:
        super().__init__(fitted, *options)
        self._outputs, self._most = fitted.outputs, most_listed
        self._names = [quote(each.name) for each in fitted.outputs]
        self._shortened: set[int] = set()

    def all_texts(self) -> list[str]:
        classes = (each.classes for each in self._outputs if each.classes is not None)
        return [*super().all_texts(), *self._names, *(str(x) for each in classes for x in each)]

    def _listed(self, node: int, first: list[str], total: int) -> list[str]:
        if total > len(first):
            self._shortened.add(node)
            first = [*first, f"... {total - len(first)} more"]
        return with_commas(first)

    def needs_level(self, node: int) -> bool:
        return bool(self.tree.is_split[node])

    def level(self, node: int) -> list[str]:
        return ["overall", *self.outcome(node)]

    def notes(
        self, nodes: Iterable[int], row: Floats | None = None, filled: Iterable[int] = ()
    ) -> list[list[str]]:
        nodes = list(nodes)
        notes = super().notes(nodes, row, filled)
        if self._shortened.intersection(nodes):
            notes.append(['A leaf with "..." is shortened,', "and segments has all its outputs."])
        return notes


class NumbersWriter(OutputsWriter):
    """`width = 3.5, height = 12`."""

    def outcome(self, node: int) -> list[str]:
        pairs = enumerate(zip(self._names[: self._most], self.tree.constant[node], strict=False))
        pieces = [f"{name} = {self.amount(value, index)}" for index, (name, value) in pairs]
        return self._listed(node, pieces, len(self._names))


class ClassesWriter(OutputsWriter):
    """`colour = red (91%), size = 3 (80%)`."""

    def outcome(self, node: int) -> list[str]:
        assert self.tree.indicators is not None
        rates, start = self.tree.constants(np.array([node])), self.tree.indicators.output_start
        pieces = []
        for index, output in enumerate(self._outputs[: self._most]):
            assert output.classes is not None
            (own,) = with_first_class(rates[:, start[index] : start[index + 1]], 1)
            label = quote(str(output.classes[own.argmax()]))
            pieces.append(f"{self._names[index]} = {label} ({percent(own.max())})")
        return self._listed(node, pieces, len(self._names))


class LabelsWriter(OutputsWriter):
    """Outputs of 0 and 1 as a set, such as `{calm, sad}`, and the highest rates of 1."""

    def __init__(self, fitted: FittedModel, *options: Any) -> None:
        super().__init__(fitted, *options)
        classes: list[Any] = [each.classes for each in fitted.outputs]
        self._varies = np.array([len(each) == 2 for each in classes])
        self._is_always_on = np.array([bool(each[0]) for each in classes])

    def rates(self, node: int) -> Floats:
        """The probability of each label. A constant one gets 0, as it says nothing of the node."""
        rates = np.zeros(len(self._varies))
        rates[self._varies] = self.tree.constants(np.array([node]))[0]
        return rates

    def outcome(self, node: int) -> list[str]:
        rates = self.rates(node)
        on = np.flatnonzero((rates > 1 - rates) | self._is_always_on)
        if not len(on):
            return ["no label"]
        first = np.sort(on[np.argsort(-rates[on], kind="stable")[: self._most]])
        return in_brackets(self._listed(node, [self._names[k] for k in first], len(on)), "{}")

    def needs_level(self, node: int) -> bool:
        return bool(self.rates(node).any())

    def level(self, node: int) -> list[str]:
        return word_rates(self._names, self.rates(node))
