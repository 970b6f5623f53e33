"""`compare` and its result."""

from collections.abc import Hashable
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from otree.stats._diagram import draw_diagram, find_groups
from otree.stats._evaluate import Evaluation
from otree.stats._posthoc import TITLES, PairTest, critical_value, pair_tests, standard_error
from otree.stats._ranks import Significance, omnibus_tests, rank_rows, signed_rank_test
from otree.stats._scores import ScoreTable, read_scores
from otree.stats._tables import TextTable, as_latex, as_markdown, as_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Demšar's rule of thumb for the chi-square approximation is more than ten data sets.
_FEW_DATASETS = 10


def compare(
    scores: Any,
    *,
    higher_is_better: bool = True,
    alpha: float = 0.05,
    tie_correction: bool = False,
) -> "Comparison":
    """Rank classifiers over many data sets, and test whether they differ.

    Parameters
    ----------
    scores : frame, dict of columns, 2-D array or Evaluation
        A row for each data set and a column for each classifier. The index, a first column of
        text, or a column with a heading such as "dataset" or "id" names the data sets. Columns
        that are dicts or Series are matched by data set name. The columns of an array are named
        0, 1, 2 and so on.
    higher_is_better : bool, default=True
        Set it to False for errors, sizes and times.
    alpha : float, default=0.05
        The significance level of every verdict.
    tie_correction : bool, default=False
        Whether the Friedman and Iman-Davenport statistics are corrected for ties, as in SciPy
        and R. Demšar (2006) does not correct them.

    Returns
    -------
    Comparison
        The ranks and tests. Print it for a summary.

    Notes
    -----
    Scores within a relative 1e-11 are tied, or 5e-7 for float32. A fully tied table gives p = 1.
    With 10 data sets or fewer the p-values are rough. A missing score, and a column that numbers
    folds or seeds, are refused.

    Nemenyi's test uses the studentized range with infinite degrees of freedom. Bergmann and
    Hommel's follows its definition, so a larger raw p-value can get a smaller adjusted one, which
    R's scmamp does not allow. Wilcoxon's splits the ranks of ties evenly, as SciPy's "zsplit" does.

    Examples
    --------
    >>> from otree.stats import compare
    >>> result = compare({"a": [0.9, 0.8, 0.7], "b": [0.8, 0.8, 0.6], "c": [0.7, 0.5, 0.5]})
    >>> result.win_tie_loss("a", "b")
    (2, 1, 0)
    >>> result.average_ranks["c"]
    3.0
    """
    for name, flag in (("higher_is_better", higher_is_better), ("tie_correction", tie_correction)):
        if not isinstance(flag, bool | np.bool_):
            raise TypeError(f"{name} must be True or False, got {flag!r}.")
    if not isinstance(alpha, Real) or not 0 < float(alpha) < 1:
        raise ValueError(f"alpha must be a number between 0 and 1, got {alpha!r}.")
    table = read_scores(scores.scores if isinstance(scores, Evaluation) else scores)
    return Comparison(table, higher_is_better, float(alpha), tie_correction)


class Comparison:
    """Ranks and tests of several classifiers over several data sets, made by `compare`.

    Attributes
    ----------
    average_ranks : dict
        The mean rank of each classifier, by name. Rank 1 is best, and ties share their average.
    friedman, iman_davenport : object with `statistic` and `pvalue`
        Two tests of the hypothesis that all classifiers are equivalent. If all data sets agree
        on one order, the Iman-Davenport statistic is infinite, and its p-value is the exact
        probability of such agreement.
    n_datasets : int
        The number of data sets.
    alpha : float
        The significance level.
    """

    def __init__(
        self, table: ScoreTable, higher_is_better: bool, alpha: float, tie_correction: bool
    ) -> None:
        ranks = rank_rows(table, higher_is_better)
        self.average_ranks: dict[Hashable, float] = dict(
            zip(table.classifiers, ranks.mean(axis=0).tolist(), strict=True)
        )
        self.friedman, self.iman_davenport = omnibus_tests(ranks, tie_correction)
        self.n_datasets = len(ranks)
        self.alpha = alpha

        # Everything else works on the columns best first, so their given order cannot matter.
        self._names = sorted(table.classifiers, key=lambda c: (self.average_ranks[c], str(c)))
        order = [table.classifiers.index(name) for name in self._names]
        self._ranks, self._scores = ranks[:, order], table.values[:, order]
        self._datasets, self._noise = table.datasets, table.noise

    def critical_difference(self, test: str = "nemenyi") -> float:
        """Return the smallest significant difference between two average ranks.

        Parameters
        ----------
        test : {"nemenyi", "bonferroni-dunn"}, default="nemenyi"
            Nemenyi's is for all pairs, and Bonferroni-Dunn's is against one control.

        Returns
        -------
        float
            The critical difference at level `alpha`.
        """
        k = len(self._names)
        return critical_value(test, k, self.alpha) * standard_error(self.n_datasets, k)

    def posthoc(self, method: str, control: Hashable | None = None) -> list[PairTest]:
        """Test which classifiers differ, keeping the chance of any false finding to `alpha`.

        Parameters
        ----------
        method : str
            "bonferroni-dunn", "holm", "hochberg" or "hommel", against a control or on all
            pairs; or "nemenyi", "shaffer" or "bergmann-hommel" (up to 12 classifiers), on all
            pairs.
        control : str or int, default=None
            The classifier to test each other one against. None tests all pairs.

        Returns
        -------
        list of frozen dataclasses
            One for each pair, smallest p-value first, with `a`, `b`, `z`, `pvalue`,
            `adjusted_pvalue` and `reject`. `a` is the better of the two, except that a control
            is always `b`. `z` is negative when `a` has the better average rank.
        """
        column = None if control is None else self._column(control, "control")
        return pair_tests(self._ranks, self._names, method, column, self.alpha)

    def wilcoxon(self, a: Hashable, b: Hashable) -> Significance:
        """Test two classifiers with the two-sided Wilcoxon signed-rank test.

        The ranks of tied data sets are split evenly between the two. The p-value is not
        adjusted for other comparisons.

        Parameters
        ----------
        a, b : str or int
            The two classifiers.

        Returns
        -------
        object with `statistic` and `pvalue`
            The statistic is the smaller of the two sums of ranks.
        """
        i, j = self._pair(a, b)
        is_tie = self._ranks[:, i] == self._ranks[:, j]
        return signed_rank_test(self._scores[:, [i, j]], is_tie, self._noise)

    def win_tie_loss(self, a: Hashable, b: Hashable) -> tuple[int, int, int]:
        """Count the data sets on which one classifier beats, ties with and loses to another.

        Parameters
        ----------
        a, b : str or int
            The two classifiers.

        Returns
        -------
        wins, ties, losses : int
            As seen by `a`.
        """
        i, j = self._pair(a, b)
        lead = self._ranks[:, j] - self._ranks[:, i]
        return int((lead > 0).sum()), int((lead == 0).sum()), int((lead < 0).sum())

    def to_markdown(
        self,
        method: str | None = None,
        control: Hashable | None = None,
        *,
        float_format: str = "#.4g",
    ) -> str:
        """Write the scores and ranks, or a post-hoc test, as a Markdown table.

        Parameters
        ----------
        method : str, default=None
            None gives the scores, each with its rank and the best in bold, above the average
            ranks. A method of `posthoc` gives its tests.
        control : str or int, default=None
            As for `posthoc`.
        float_format : str, default="#.4g"
            The format of scores and p-values, as for the built-in `format`.

        Returns
        -------
        str
            The table, with names escaped.
        """
        return as_markdown(self._table(method, control, float_format))

    def to_latex(
        self,
        method: str | None = None,
        control: Hashable | None = None,
        *,
        float_format: str = "#.4g",
    ) -> str:
        """Write the table of `to_markdown` for LaTeX.

        Parameters
        ----------
        method, control, float_format
            As for `to_markdown`.

        Returns
        -------
        str
            A `tabular` environment that needs no package, with names escaped.
        """
        return as_latex(self._table(method, control, float_format))

    def plot(
        self, method: str = "nemenyi", control: Hashable | None = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the critical difference diagram. Needs the `plot` extra.

        Each classifier hangs from its average rank, and a bar joins classifiers among which
        `posthoc` finds no difference.

        Parameters
        ----------
        method : str, default="nemenyi"
            As for `posthoc`. The default is the test that the printed summary reports.
        control : str or int, default=None
            If given, a single bar joins the control to those that do not differ from it.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, a new figure of just the right size.

        Returns
        -------
        matplotlib.axes.Axes
            Save the diagram with ``ax.figure.savefig(path)``.
        """
        tests = self.posthoc(method, control)
        has_ruler = method == ("nemenyi" if control is None else "bonferroni-dunn")
        bars = "Bars join groups with no significant difference"
        if control is not None:
            bars = "The bar joins those that do not differ from the control, in bold"
        return draw_diagram(
            {name: self.average_ranks[name] for name in self._names},
            find_groups(self._names, tests, control),
            critical_difference=self.critical_difference(method) if has_ruler else None,
            control=control,
            caption=f"Average rank on {self._extent()}; Friedman p = {self.friedman.pvalue:.2g}\n"
            f"{bars} ({TITLES[method]}, \N{GREEK SMALL LETTER ALPHA} = {self.alpha:g})",
            ax=ax,
        )

    def __str__(self) -> str:
        ranks = [[str(name), f"{self.average_ranks[name]:.2f}"] for name in self._names]
        parts = [self._verdict(), as_text(TextTable(["Classifier", "Average rank"], ranks))]
        return "\n\n".join([*parts, self._differences()])

    def __repr__(self) -> str:
        return (
            f"<Comparison of {len(self._names)} classifiers on {self._extent()}: "
            f"Friedman p = {self.friedman.pvalue:.3g}>"
        )

    def _extent(self) -> str:
        return f"{self.n_datasets} data set{'s' * (self.n_datasets != 1)}"

    def _verdict(self) -> str:
        differ = self.friedman.pvalue <= self.alpha
        k = len(self._names)
        finding = f"the {k} classifiers differ"
        if not differ:
            finding = f"no significant difference among the {k} classifiers"
        agrees = (self.iman_davenport.pvalue <= self.alpha) == differ
        lines = [
            f"Friedman test: {finding} on {self._extent()} (chi-square = "
            f"{self.friedman.statistic:.2f}, p = {self.friedman.pvalue:.3g}, "
            f"alpha = {self.alpha:g}).",
            f"The Iman-Davenport test {'agrees' if agrees else 'disagrees'} "
            f"(F = {self.iman_davenport.statistic:.2f}, p = {self.iman_davenport.pvalue:.3g}).",
        ]
        if self.n_datasets <= _FEW_DATASETS:
            lines.append(
                f"Warning: too few data sets. With {_FEW_DATASETS} or fewer, the p-values are "
                "rough and real differences are easily missed."
            )
        return "\n".join(lines)

    def _differences(self) -> str:
        beaten: dict[Hashable, list[str]] = {name: [] for name in self._names}
        for test in reversed(self.posthoc("nemenyi")):
            if test.reject:
                beaten[test.a].append(str(test.b))
        lines = [f"  {a} is better than {', '.join(bs)}" for a, bs in beaten.items() if bs]
        if not lines:
            lines = ["  No pair differs significantly."]
        elif self.friedman.pvalue > self.alpha:
            lines.append("  The Friedman test found no difference, so take these as hints only.")
        title = f"Nemenyi test (critical difference {self.critical_difference():.2f}):"
        lines.insert(0, title)
        if len(self._names) == 2:
            a, b = self._names
            wins, ties, losses = self.win_tie_loss(a, b)
            lines.append(
                f"Wilcoxon signed-rank test, the better one for two classifiers: p = "
                f"{self.wilcoxon(a, b).pvalue:.3g}. {a} wins {wins}, ties {ties}, loses {losses}."
            )
        return "\n".join(lines)

    def _table(self, method: str | None, control: Hashable | None, float_format: str) -> TextTable:
        def number(value: float) -> str:
            return format(value, float_format).removesuffix(".")

        try:
            number(0.0)
        except (TypeError, ValueError):
            raise ValueError(
                f"float_format must be a format such as '.3f', got {float_format!r}."
            ) from None
        if method is not None:
            rows = [
                [
                    *(str(test.a), str(test.b), f"{test.z:.3f}"),
                    *(number(test.pvalue), number(test.adjusted_pvalue)),
                    "yes" if test.reject else "no",
                ]
                for test in self.posthoc(method, control)
            ]
            header = ["Classifier", "Against", "z", "p", f"{TITLES[method]} p", "Differ"]
            return TextTable(header, rows, n_names=2)
        if control is not None:
            raise ValueError("control needs a method, such as method='holm'.")
        rows = [
            [str(name), *(f"{number(s)} ({r:g})" for s, r in zip(scores, ranks, strict=True))]
            for name, scores, ranks in zip(self._datasets, self._scores, self._ranks, strict=True)
        ]
        rows.append(["Average rank", *(f"{rank:.2f}" for rank in self._ranks.mean(axis=0))])
        best = np.argwhere(self._ranks == self._ranks.min(axis=1, keepdims=True))
        header = ["Data set", *map(str, self._names)]
        return TextTable(header, rows, bold={(i, j + 1) for i, j in best}, has_footer=True)

    def _column(self, name: Hashable, parameter: str) -> int:
        if name not in self._names:
            known = ", ".join(map(repr, self.average_ranks))
            raise ValueError(f"{parameter}={name!r} is not one of the classifiers: {known}.")
        return self._names.index(name)

    def _pair(self, a: Hashable, b: Hashable) -> tuple[int, int]:
        i, j = self._column(a, "a"), self._column(b, "b")
        if i == j:
            raise ValueError(f"a and b are both {a!r}. Name two different classifiers.")
        return i, j
