"""The words and the colour of each box in a picture of a tree."""

import textwrap
from typing import NamedTuple

import numpy as np

from otree._describe.outline import Entry
from otree._describe.rules import RuleWriter
from otree._describe.words import group_terms, with_commas, wrap
from otree._model.terms import TermKind
from otree._plot.colours import node_colour

_LINE_LENGTH = 32  # in characters
_LONGEST_PIECE = 48
_LEAF_LENGTH = 20
_COLUMNS_IN_A_BOX = 3


class NodeBox(NamedTuple):
    entry: Entry
    lines: list[str]
    colour: str
    is_shortened: bool = False


def _wrap(pieces: list[str], length: int = _LINE_LENGTH) -> list[str]:
    """Break lines between pieces, and inside one only if it is very long."""
    longest, parts = max(length, _LONGEST_PIECE), []
    for piece in pieces:
        is_long = len(piece) > longest
        parts += textwrap.wrap(piece, longest, break_on_hyphens=False) if is_long else [piece]
    return wrap(parts, length)


def _scorecard_lines(rules: RuleWriter, node: int) -> list[str]:
    """The columns that a node's own terms read, from the greatest gain down."""
    terms = [term for term in rules.terms(node) if term.kind != TermKind.INTERCEPT]
    if not (rules.tree.is_scorecard and terms):
        return []
    read = rules.schema.column_of[[term.feature for term in terms]]
    columns, index = np.unique(read, return_inverse=True)
    order = np.argsort(-np.bincount(index, [term.gain for term in terms]), kind="stable")
    names = with_commas([rules.words.name(j) for j in columns[order[:_COLUMNS_IN_A_BOX]]])
    more = [f"and {len(columns) - len(names)} more"] * (len(columns) > len(names))
    opening = "adjusts" if node else "scorecard on" if rules.tree.is_split[0] else "on"
    return _wrap([opening, *names, *more])


def _wrap_terms(terms: list[list[str]]) -> list[str]:
    """A line breaks inside a term only if that is very long."""
    whole = ([" ".join(term)] if len(" ".join(term)) <= _LONGEST_PIECE else term for term in terms)
    return _wrap([piece for term in whole for piece in term])


def _split_lines(rules: RuleWriter, node: int, most_lines: int | None) -> tuple[list[str], bool]:
    """The test, and whether it is shortened. A sum keeps its first terms and its threshold."""
    rule = rules.split(node)
    if rule.printed_sum is None:
        lines = _wrap(rule.test)
        if most_lines is None or len(lines) <= most_lines:
            return lines, False
        return [*lines[: most_lines - 1], "..."], True
    *terms, (limit,) = group_terms(rule.test)
    lines = _wrap_terms([*terms, [limit]])
    above = rules.split(int(rules.tree.parent[node])).printed_sum if node else None
    if above == rule.printed_sum and len(terms) > 2:
        return ["the sum above", limit], False
    if most_lines is None or len(lines) <= most_lines:
        return lines, False
    for count in range(min(len(terms) - 1, _LINE_LENGTH * most_lines), 0, -1):
        if len(first := _wrap_terms(terms[:count])) < most_lines:
            return [*first, f"... {len(terms) - count} more {limit}"], True
    return [*lines[: most_lines - 1], f"... {limit}"], True


def _end_lines(rules: RuleWriter, entry: Entry) -> list[str]:
    node = entry.node
    if entry.role == "cut":
        said = entry.marker()
    else:
        length = _LEAF_LENGTH if rules.classes or rules.tree.n_outputs > 1 else _LINE_LENGTH
        said = [f"leaf {node}", *_wrap(["predict", *rules.outcome(node)], length)]
    said += _scorecard_lines(rules, node)
    if rules.needs_level(node):
        said += [line.removesuffix(",") for line in _wrap(rules.level(node), _LEAF_LENGTH)]
    return [*said, rules.share(node)]


def make_boxes(
    rules: RuleWriter, entries: list[Entry], most_lines: int | None = None
) -> list[NodeBox]:
    """Splits are white, and have at most `most_lines` for their test."""
    boxes = []
    for entry in entries:
        node = entry.node
        if entry.role != "split":
            boxes.append(NodeBox(entry, _end_lines(rules, entry), node_colour(rules, node)))
            continue
        test, is_shortened = _split_lines(rules, node, most_lines)
        terms = _scorecard_lines(rules, node)
        lines = [*terms, *["then splits on"] * bool(terms), *test, rules.rows(node)]
        boxes.append(NodeBox(entry, lines, "#ffffff", is_shortened))
    return boxes


def caption(rules: RuleWriter, boxes: list[NodeBox], length: int) -> list[str]:
    notes = rules.notes(box.entry.node for box in boxes if box.entry.role != "cut")
    if any(box.is_shortened for box in boxes):
        notes.insert(0, ['A split with "..." is shortened,', "and export_text has all of it."])
    return [line for note in notes for line in _wrap(note, length)]
