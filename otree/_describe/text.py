"""A tree as nested if and else."""

from typing import Any

from otree._describe.bands import NamedSums
from otree._describe.models import one_tree
from otree._describe.outline import Entry, outline
from otree._describe.output_rules import rule_writer
from otree._describe.rules import RuleWriter
from otree._describe.scales import PointScale, ScoreScale
from otree._describe.tables import TableWriter
from otree._describe.words import MOST_LEVELS


def export_text(
    model: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = None,
    max_levels: int | None = MOST_LEVELS,
    precision: int | None = None,
    points: dict[str, Any] | None = None,
    output: str | int | None = None,
) -> str:
    """Return a tree's rules as text, in the names, units and levels of the training table.

    The terms of a sum come largest first. A test in square brackets is 1 if it holds and 0 if
    not. A sum over levels alone is given as a condition, if a short one equals it. Notes below the
    rules say what a missing value counts as. A leaf has its number, its share of the rows, and the
    probability of the rarer of two classes, or of the likeliest of more. A long sum that is cut
    several times gets a name in a first line, and its cuts read as bands.

    A tree with a scorecard is printed as tables to add up: the shared one first, and then the
    adjustments of each branch.

    Parameters
    ----------
    model : ObliqueTreeClassifier or ObliqueTreeRegressor
        A fitted tree, or a ``FixedThresholdClassifier`` or ``TunedThresholdClassifierCV`` around
        one.
    feature_names : list of str or None, default=None
        A name for each input column. None takes those of the training table, or x0, x1, ...
    class_names : list of str or None, default=None
        A name for each of ``model.classes_``.
    max_depth : int or None, default=None
        Replace what lies below this many splits with a marker.
    max_levels : int or None, default=25
        A set of more levels names its first three, and counts the others. None prints every level,
        so that the rules can be applied exactly.
    precision : int or None, default=None
        Significant digits. None prints enough of them to send every training row where the model
        does. If a given number may be too few for that, a note says so.
    points : dict or None, default=None
        Print a scorecard of two classes in whole points. ``{"base": 600, "odds": 50, "double":
        20}`` gives 600 points at odds of 50 to 1, and 20 more for each doubling. They favour the
        commoner class, or the one under the key "favour". A note bounds what rounding changes.
    output : str, int or None, default=None
        One of several outputs, by name or index, to print as if it were the only one. With None a
        leaf gives each output's value, or for labels of 0 and 1 their set and the highest rates.

    Returns
    -------
    str

    Notes
    -----
    A condition sends missing values and unseen levels where the model does. A column of the numbers
    0 and 1 could hold any number later, so only a boolean one is read as a condition. A name or a
    level is in quotes if it could pass for a part of the rule.

    Round weights and thresholds are printed as they are. Others get enough digits for every
    training row, so a new row that lies even nearer to a threshold can differ. SQL and ONNX are
    exact.

    Examples
    --------
    >>> from otree import ObliqueTreeClassifier, export_text
    >>> X, y = [["Jan"], ["Feb"], ["Jun"], ["Jul"], ["Aug"]] * 9, ["ski", "ski", *["swim"] * 3] * 9
    >>> tree = ObliqueTreeClassifier().fit(X, y)
    >>> print(export_text(tree, feature_names=["month"]))
    if month in {Feb, Jan}:
        predict ski  (leaf 2: 18 rows, 40% of all; ski: 91.4%)
    else:
        predict swim  (leaf 1: 27 rows, 60% of all; ski: 5.7%)
    """
    fitted = one_tree(model, "export_text", thresholds=True)
    rules = rule_writer(
        fitted, feature_names, class_names, precision, output, max_levels=max_levels
    )
    if rules.tree.is_scorecard:
        scale = ScoreScale(rules) if points is None else PointScale(rules, points)
        return TableWriter(rules, scale).write(outline(rules, max_depth))
    if points is not None:
        raise ValueError(
            "points needs a scorecard: a classifier with leaf_model='additive' or 'linear'."
        )
    entries = outline(rules, max_depth)
    lines = _branches(rules, entries)
    notes = [" ".join(note) for note in rules.notes(entry.node for entry in entries)]
    return "\n".join([*lines, "", *notes] if notes else lines)


def _branches(rules: RuleWriter, entries: list[Entry]) -> list[str]:
    """The stack holds finished lines, and nodes with their indent and whether they follow an if."""
    sums, entry_of = NamedSums(rules, entries), {entry.node: entry for entry in entries}
    lines = sums.definitions()
    stack: list[str | tuple[int, str, bool]] = [(0, "", False)]
    while stack:
        if isinstance(top := stack.pop(), str):
            lines.append(top)
            continue
        node, indent, follows = top
        deeper = indent + "    "
        if entry_of[node].role != "split":
            said = " ".join(entry_of[node].statement(rules))
            lines += [f"{indent}else:", deeper + said] if follows else [indent + said]
            continue
        stack.append((rules.split(node).no, indent, True))
        for index, (cut, inside) in reversed(list(enumerate(sums.bands(node)))):
            word = "elif" if follows or index else "if"
            stack += [(inside, deeper, False), f"{indent}{word} {sums.test(cut)}:"]
    return lines
