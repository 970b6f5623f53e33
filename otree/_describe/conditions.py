"""A condition and its opposite in words."""

from typing import NamedTuple

import numpy as np

from otree._describe.logic import Condition, LevelTest
from otree._describe.words import Vocabulary, in_brackets
from otree._model.schema import Kind


class PrintedCondition(NamedTuple):
    is_left: bool  # the side of the rows that pass `test`
    test: list[str]
    opposite: list[str]
    filled: list[int]  # the value features whose fills the notes must give


def word_condition(words: Vocabulary, condition: Condition) -> PrintedCondition:
    """Word both sides. The test is the one with fewer negations, or else the conjunction."""
    groups = [[_word_test(words, test) for test in group] for group in condition.groups]
    tests = [test for group in groups for test in group]
    side = _join([[test.passes for test in group] for group in groups], "or", "and")
    other = _join([[test.fails for test in group] for group in groups], "and", "or")
    filled = [test.filled for test in tests if test.filled is not None]
    negations = sum(1 if test.is_negated else -1 for test in tests)
    if negations < 0 or (negations == 0 and len(groups) == 1):
        return PrintedCondition(condition.is_left, side, other, filled)
    return PrintedCondition(not condition.is_left, other, side, filled)


def word_groups(words: Vocabulary, groups: list[list[LevelTest]]) -> list[str]:
    """The groups joined by "or", and the tests of each by "and"."""
    return _join(
        [[_word_test(words, test).passes for test in each] for each in groups], "or", "and"
    )


class _PrintedTest(NamedTuple):
    passes: list[str]
    fails: list[str]
    is_negated: bool
    filled: int | None = None


def _word_test(words: Vocabulary, test: LevelTest) -> _PrintedTest:
    schema, (column, levels, holds) = words.schema, test
    name, filled = words.name(column), None
    is_boolean = schema.kinds[column] == Kind.BOOLEAN
    if is_boolean and len(levels) == 2:
        levels, holds = [None], not holds
    feature = int(np.searchsorted(schema.value_columns, column))
    if levels == [None]:
        yes, no = [name, "is missing"], [name, "is not missing"]
    elif is_boolean and feature not in schema.with_missing and schema.fill[feature] in (0, 1):
        # A missing value is imputed, as the notes say, so there are just two cases to name.
        yes, no, filled = [name, "is True"], [name, "is False"], feature
        holds = holds == levels[0]
    else:
        yes, no = (words.membership(column, levels, holds=each) for each in (True, False))
    return _PrintedTest(yes, no, False, filled) if holds else _PrintedTest(no, yes, True, filled)


def _join(groups: list[list[list[str]]], between: str, within: str) -> list[str]:
    """Join with brackets, so that readers need not know that "and" binds before "or"."""
    joined = [_chain(group, within) for group in groups]
    for index, group in enumerate(groups):
        if len(group) > 1 and len(groups) > 1:
            joined[index] = in_brackets(joined[index], "()")
    return _chain(joined, between)


def _chain(parts: list[list[str]], word: str) -> list[str]:
    pieces = list(parts[0])
    for first, *rest in parts[1:]:
        pieces += [f"{word} {first}", *rest]
    return pieces
