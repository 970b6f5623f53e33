"""The whole path to a leaf as one rule, without the conditions that others imply."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from otree._describe.conditions import word_groups
from otree._describe.facts import AnyOf, Bound, Fact, negate
from otree._describe.logic import LevelTest
from otree._describe.rules import RuleWriter
from otree._describe.words import Vocabulary
from otree._model.schema import Kind


def _both(a: LevelTest, b: LevelTest) -> LevelTest:
    """The conjunction of two tests on the same column, as one test."""
    if a.holds or b.holds:
        listed, other = (a, b) if a.holds else (b, a)
        levels = set(other.levels)
        return listed._replace(levels=[x for x in listed.levels if (x in levels) == other.holds])
    return a._replace(levels=list(dict.fromkeys([*a.levels, *b.levels])))


@dataclass
class _PathFacts:
    """The merged facts of a path, in the order in which they first came up."""

    facts: dict[object, Fact] = field(default_factory=dict)

    def add(self, fact: Fact) -> None:
        if isinstance(fact, LevelTest):
            known = self.facts.get(fact.column)
            self.facts[fact.column] = _both(known, fact) if isinstance(known, LevelTest) else fact
        elif isinstance(fact, AnyOf):
            self.facts[repr(fact)] = fact
        else:
            key = fact.subject, fact.is_upper
            if isinstance(known := self.facts.get(key), Bound):
                tighter = (min if fact.is_upper else max)(known, fact, key=lambda each: each.limit)
                fact = tighter._replace(takes_missing=known.takes_missing and fact.takes_missing)
            self.facts[key] = fact

    def _rules_out(self, test: LevelTest) -> bool:
        known = self.facts.get(test.column)
        both = _both(known, test) if isinstance(known, LevelTest) else test
        return both.holds and not both.levels

    def settle_one(self) -> bool:
        """Simplify one disjunction by what the plain tests imply. False if none can be."""
        for key, fact in self.facts.items():
            if not isinstance(fact, AnyOf):
                continue
            groups = [
                [test for test in group if not self._rules_out(negate(test))]
                for group in fact.groups
                if not any(map(self._rules_out, group))
            ]
            if len(groups) == 1 or not all(groups):
                del self.facts[key]
                for test in groups[0] if all(groups) else ():
                    self.add(test)
                return True
            if groups and groups != fact.groups:
                self.facts[key] = AnyOf(groups)
                return True
        return False

    def word(self, words: Vocabulary) -> str:
        ranges: dict[str, list[Bound]] = {}
        for fact in self.facts.values():
            if isinstance(fact, Bound):
                ranges.setdefault(fact.subject, []).append(fact)
        bounded = {bounds[0].column for bounds in ranges.values()}
        parts: list[tuple[str, bool]] = []  # the words, and whether they hold an "and" or an "or"
        for fact in self.facts.values():
            if isinstance(fact, AnyOf):
                parts.append((" ".join(word_groups(words, fact.groups)), True))
            elif isinstance(fact, LevelTest):
                is_boolean = words.schema.kinds[fact.column] == Kind.BOOLEAN
                if is_boolean or fact.column not in bounded:  # else its range says if it is missing
                    parts.append((" ".join(word_groups(words, [[fact]])), False))
            elif fact.subject in ranges:
                parts.append(self._word_range(ranges.pop(fact.subject)))
        texts = (f"({text})" if is_joined and len(parts) > 1 else text for text, is_joined in parts)
        return " and ".join(texts) or "all rows"

    def _word_range(self, bounds: list[Bound]) -> tuple[str, bool]:
        bounds = sorted(bounds, key=lambda bound: bound.is_upper)
        first, last = bounds[0], bounds[-1]
        text = f"{last.subject} {'<=' if last.is_upper else '>'} {last.words}"
        text = f"{first.words} < {text}" if len(bounds) == 2 else text
        missing_test = self.facts.get(last.column)
        takes_missing = first.takes_missing and last.takes_missing
        if isinstance(missing_test, LevelTest) and missing_test.levels == [None]:
            if missing_test.holds:
                return f"{last.subject} is missing", False
            takes_missing = False
        if takes_missing is None:
            return text, False
        if takes_missing and len(bounds) == 2 and first.limit >= last.limit:
            return f"{last.subject} is missing", False
        return f"{text} {'or' if takes_missing else 'and not'} missing", True


def leaf_rules(rules: RuleWriter) -> Iterator[tuple[int, str]]:
    """Each leaf, with the rule that its rows meet and no others do."""
    stack = [(0, _PathFacts())]
    while stack:
        node, known = stack.pop()
        if not rules.tree.is_split[node]:
            yield node, known.word(rules.words)
            continue
        rule = rules.split(node)
        for child, facts in zip((rule.yes, rule.no), rule.facts, strict=True):
            below = _PathFacts(dict(known.facts))
            for fact in facts:
                below.add(fact)
            while below.settle_one():
                pass
            stack.append((child, below))
