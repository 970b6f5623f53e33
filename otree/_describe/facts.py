"""What one side of a split says about a row, in a form that can be merged along a path."""

from typing import NamedTuple, TypeAlias

from otree._describe.logic import Condition, LevelTest


class Bound(NamedTuple):
    """A column or a sum is at most a limit, or above it."""

    subject: str
    is_upper: bool
    limit: float
    words: str  # of the limit
    column: int | None = None  # if the subject is one
    takes_missing: bool | None = None  # None if a missing value is simply imputed


class AnyOf(NamedTuple):
    """A disjunction: a row passes all the tests of at least one group."""

    groups: list[list[LevelTest]]


Fact: TypeAlias = Bound | LevelTest | AnyOf


def negate(test: LevelTest) -> LevelTest:
    return test._replace(holds=not test.holds)


def sides_of(condition: Condition) -> tuple[list[Fact], list[Fact]]:
    """The facts about the rows that meet a condition, and about the others."""
    fails = (AnyOf([[negate(test)] for test in group]) for group in condition.groups)
    return [AnyOf(condition.groups)], list(fails)
