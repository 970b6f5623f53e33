"""A table of a scorecard's bands, with the evidence for each."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from otree._describe.line_conditions import read_condition, word_condition
from otree._describe.models import one_tree
from otree._describe.new_rows import (
    Groups,
    NewTable,
    add_up,
    as_counts,
    as_frame,
    given_rows,
    ratio,
    stability,
)
from otree._describe.rules import RuleWriter
from otree._describe.scales import PointScale
from otree._describe.words import MOST_LEVELS, number
from otree._input.partitions import Part
from otree._input.reading import missing_cells
from otree._model.card_lines import (
    BASE,
    CardLine,
    TableColumns,
    levels_of,
    locate,
    missing_feature,
    read_lines,
)
from otree._model.fitted import FittedModel
from otree._model.links import Link
from otree._model.schema import Kind
from otree._model.tree import BandStatistics
from otree._typing import Floats, Ints, Mask


def effects(
    model: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    points: dict[str, Any] | None = None,
    max_levels: int | None = MOST_LEVELS,
) -> Any:
    """Return a frame with a row for each band of each line of a scorecard.

    A band is a level or a group of levels, a step, the stretch between two knots, a special code
    or the missing values. Each node's base has a row too.

    Parameters
    ----------
    model : ObliqueTreeClassifier or ObliqueTreeRegressor
        A fitted scorecard, or a threshold classifier from scikit-learn around one.
    X, y, sample_weight
        New rows, as in `segments`.
    points, max_levels
        As in `export_text`.

    Returns
    -------
    DataFrame
        Of the same library as in `segments`.

        - ``node``, ``column``, ``condition``, ``band``, and with three classes or more ``class``.
        - ``rows``, ``share``: of the node's training rows. The share follows `sample_weight`.
        - ``effect``: the printed amount. For a stretch it is taken at the mean of its rows.
        - ``std_error``: against the line's zero, or NaN if no training row had the band. It
          ignores that the same rows chose the terms.
        - ``factor`` under a log link, and ``points`` if they were asked for.
        - With X, ``new_rows``, ``new_share``, ``psi``, whose sum over a line is its population
          stability index, and ``expected``: the mean prediction, or the mean probability of the
          second class or of the line's own.
        - With y, ``observed``.

    Notes
    -----
    Standard errors are those of a generalised linear model with the same terms. A held amount has
    an error of 0, and a card of over 2,000 amounts has none. A card that was stored in format 1 or
    2 must be fitted again to have this table.

    Examples
    --------
    >>> from otree import ObliqueTreeClassifier, effects
    >>> from otree.datasets import make_loans
    >>> X, y = make_loans()
    >>> card = ObliqueTreeClassifier(leaf_model="additive", bins={"age": [25]}).fit(X, y)
    >>> effects(card).query("column == 'age'")[["band", "rows"]].values.tolist()
    [['up to 25', 828], ['above 25', 5172]]
    """
    fitted, given = one_tree(model, "effects", thresholds=True), given_rows(X, y, sample_weight)
    if not fitted.trees[0].is_scorecard:
        raise ValueError(
            "effects lists the lines of a scorecard, and this tree is none. Fit it with "
            "leaf_model='additive', or use segments."
        )
    table = BandTable(RuleWriter(fitted, max_levels=max_levels))
    return as_frame(table.columns(fitted, given, points)[0], X, "effects")


class BandTable:
    """Arrays are by band, one line after another. Many bands are empty, and are not shown."""

    def __init__(self, rules: RuleWriter) -> None:
        assert rules.tree.terms is not None
        self._rules, self.lines = rules, read_lines(rules.schema, rules.tree.terms)
        self.cells = [np.unique(line.band, return_index=True)[1] for line in self.lines]
        sizes = list(map(len, self.cells))
        self.line, self.start = np.arange(len(sizes)).repeat(sizes), np.cumsum([0, *sizes])
        unknown = np.full(len(self.line), np.nan)
        found = rules.tree.bands or BandStatistics(unknown, unknown, unknown, unknown)
        self.rows, self.position = found.rows, np.nan_to_num(found.position, nan=0.5)
        self.share = ratio(found.sample_weight, self._of_line(found.sample_weight))
        self.std_error = np.where(
            (found.std_error >= 0) & (found.rows > 0), found.std_error, np.nan
        )

    def _of_line(self, by_band: Floats) -> Floats:
        return np.bincount(self.line, by_band)[self.line].astype(float)

    def own(self, index: int) -> slice:
        """The bands of a line."""
        return slice(*self.start[index : index + 2])

    def amounts(self, lines: list[CardLine]) -> Floats:
        each = enumerate(zip(lines, self.cells, strict=True))
        return np.concatenate([x.amount(y, self.position[self.own(i)]) for i, (x, y) in each])

    def condition(self, line: CardLine) -> str:
        terms = self._rules.tree.terms
        if line.test is None or terms is None or terms.conditions is None:
            return ""
        found = read_condition(self._rules.schema, terms.conditions.of([line.condition]))
        return " ".join(word_condition(self._rules.words, *found))

    def _words(self, line: CardLine) -> list[str]:
        if line.column == BASE:
            return ["all", "", "", ""]
        schema, words, column = self._rules.schema, self._rules.words, line.column
        if line.has_levels:
            groups: dict[int, list[Any]] = {}
            for band, level in zip(line.band.tolist(), levels_of(schema, column), strict=False):
                groups.setdefault(band, []).append(level)
            ordinary = [" ".join(words.level_set(column, levels)) for levels in groups.values()]
        elif edges := [words.value(column, knot) for knot in line.knots.tolist()]:
            inner = (f"{low} to {high}" for low, high in pairwise(edges))
            ordinary = [f"up to {edges[0]}", *inner, f"above {edges[-1]}"]
        else:
            ordinary = ["present"]
        missing = "missing or unseen" if schema.kinds[column] == Kind.ORDERED else "missing"
        codes = (f"code {number(code)}" for code in line.codes.tolist())
        return [*ordinary, *codes, missing, "unseen", "condition fails"]

    def _has_an_amount(self) -> Mask:
        """The bands that the card itself speaks of."""
        parts = []
        for line, cell in zip(self.lines, self.cells, strict=True):
            is_own, n = cell < line.n_cells - 3, line.n_ordinary
            is_own &= ~(
                line.is_curve & np.isin(cell, (0, n)) & (self._rules.tree.bands is not None)
            )
            is_own[-1] = line.test is not None
            if self._rules.tree.bands is None and line.column != BASE:
                is_own[-3] = missing_feature(self._rules.schema, line.column) is not None
            parts.append(is_own & (line.column != BASE or not line.node or line.amounts[0] != 0))
        return np.concatenate(parts)

    def _groups(self, new: NewTable) -> Iterator[Groups]:
        schema, tree = self._rules.schema, self._rules.tree
        used = sorted({line.column for line in self.lines} - {BASE})
        columns = TableColumns(schema, new.table, missing_cells(new.X, used))
        found = locate(tree, self.lines, columns, tree.apply(new.table))
        for line, cells, (rows, cell, _) in zip(self.lines, self.cells, found, strict=True):
            yield Groups(rows, line.band[cell], len(cells))

    def columns(
        self, fitted: FittedModel, given: Part | None, points: Any
    ) -> tuple[dict[str, Any], Ints]:
        """Those that `effects` describes, and the line of each row."""
        rules, lines, effect = self._rules, self.lines, self.amounts(self.lines)

        def by_line(values: list[Any]) -> Any:
            return np.array(values, object)[self.line]

        names = [
            "(base)" if x.column == BASE else rules.schema.column_name(x.column) for x in lines
        ]
        output = np.array([line.output for line in lines])[self.line]
        columns: dict[str, Any] = {"node": np.array([line.node for line in lines])[self.line]}
        if rules.tree.n_scores > 1:
            columns["class"] = np.array(rules.class_names, object)[output]
        columns |= {
            "column": by_line(names),
            "condition": by_line(list(map(self.condition, lines))),
            "band": np.array([text for line in lines for text in self._words(line)], object),
            "rows": as_counts(self.rows),
            "share": self.share,
            "effect": effect,
            "std_error": self.std_error,
        }
        if rules.link is Link.LOG:
            columns["factor"] = rules.link.inverse(effect)
        if points is not None:
            columns["points"] = self.amounts(PointScale(rules, points).rounded(lines))
        is_shown = self._has_an_amount() | ((self.rows > 0) & (columns["column"] != "(base)"))
        if given is not None:
            new = add_up(fitted, self._groups, given, expects=True)
            share, sizes = ratio(new.weight, self._of_line(new.weight)), (self.rows, new.n_rows)
            columns |= {"new_rows": new.n_rows.astype(np.int64), "new_share": share}
            psi = stability(self.share, share, *map(self._of_line, sizes))
            columns["psi"] = np.where(np.isnan(self.share + share), np.nan, psi)
            index = np.arange(len(output)), output + (rules.link is Link.LOGIT)
            columns |= {name: each[index] for name, each in new.means().items()}
            is_shown |= (new.n_rows > 0) & (columns["column"] != "(base)")
        shown = {name: each[is_shown] for name, each in columns.items()}
        return {x: y.tolist() if y.dtype == object else y for x, y in shown.items()}, self.line[
            is_shown
        ]
