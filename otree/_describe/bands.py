"""A sum that several splits test is printed once with a name, and its thresholds as bands."""

from collections import Counter
from itertools import pairwise

from otree._describe.facts import Bound
from otree._describe.outline import Entry
from otree._describe.rules import RuleWriter
from otree._describe.words import group_terms

_LEAST_TERMS = 3  # a shorter sum is as quick to read as its name


class NamedSums:
    """Names for the long sums that come up more than once among the splits that are shown."""

    def __init__(self, rules: RuleWriter, entries: list[Entry]) -> None:
        self._rules = rules
        self._bounds: dict[int, Bound] = {}
        for node in (entry.node for entry in entries if entry.role == "split"):
            rule = rules.split(node)
            if rule.printed_sum is not None and len(group_terms(rule.test)) > _LEAST_TERMS:
                bound = rule.facts[0][0]
                assert isinstance(bound, Bound)
                self._bounds[node] = bound
        uses = Counter(bound.subject for bound in self._bounds.values())
        repeated = [text for text, count in uses.items() if count > 1]
        columns = {rules.words.name(column) for column in range(rules.schema.n_columns)}
        names = [f"score_{index}" for index in range(1, len(repeated) + 1)]
        while columns.intersection(names):
            names = [f"_{name}" for name in names]
        self._names = dict(zip(repeated, names, strict=True))

    def definitions(self) -> list[str]:
        return [f"let {name} = {text}" for text, name in self._names.items()]

    def _name(self, node: int) -> str | None:
        return self._names.get(self._bounds[node].subject) if node in self._bounds else None

    def test(self, node: int) -> str:
        words = self._rules.split(node).test
        return " ".join(words if (name := self._name(node)) is None else [name, words[-1]])

    def bands(self, node: int) -> list[tuple[int, int]]:
        """The splits for one chain of if and elif, by rising threshold, ending with this one.

        They are the splits on its yes side that test the same sum. Each comes with the node for
        the rows that pass its test and no earlier one.
        """
        rules, name = self._rules, self._name(node)
        alone = [(node, rules.split(node).yes)]
        if name is None:
            return alone
        bands: list[tuple[int, int]] = []
        waiting, at = [node], rules.split(node).yes
        while waiting:
            if self._name(at) == name:
                waiting.append(at)
                at = rules.split(at).yes
            else:
                bands.append((cut := waiting.pop(), at))
                at = rules.split(cut).no
        limits = (self._bounds[cut].limit for cut, _ in bands)
        return bands if all(low < high for low, high in pairwise(limits)) else alone
