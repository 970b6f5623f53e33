"""The report that ends a benchmark: tables, ranks, tests and a diagram."""

import argparse
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from otree.stats import Comparison, compare
from otree.stats._tables import TextTable, as_markdown, as_text, escape_markdown

OUTPUT_FOLDER = Path(__file__).resolve().parents[1] / "build" / "benchmarks"
Section = tuple[str, TextTable | str]


@dataclass(frozen=True)
class Measure:
    """One figure for each model and data set, as in the tables of `otree.stats.evaluate`."""

    title: str
    table: dict[str, dict[str, float]]
    format: str = ".3f"
    scale: float = 1.0
    """What the figures are multiplied by for display."""
    higher_is_better: bool = False
    geometric: bool = False
    """Average geometrically, as suits sizes and times, so that no large set outweighs the rest."""

    def get(self, model: str, dataset: str) -> float:
        return self.table.get(model, {}).get(dataset, math.nan)

    def show(self, value: float) -> str:
        return "-" if math.isnan(value) else format(value * self.scale, self.format)

    def average(self, model: str, datasets: list[str]) -> float:
        """Average over those of the data sets on which the measure exists, for any model."""
        values = [
            self.get(model, dataset)
            for dataset in datasets
            if any(math.isfinite(self.get(other, dataset)) for other in self.table)
        ] or [math.nan]
        if not self.geometric or any(map(math.isnan, values)):
            return statistics.fmean(values)
        # A tree that is a single leaf has no terms, which must not zero the average.
        positive = [value for value in values if value > 0]
        return statistics.geometric_mean(positive) if positive else 0.0


def add_markdown_argument(group: Any) -> None:
    group.add_argument(
        "--markdown", type=_output(".md"), metavar="FILE", help="also write the report to FILE"
    )


def add_report_arguments(parser: argparse.ArgumentParser, name: str) -> None:
    """Add the options that `report` reads. `name` names the default diagram."""
    group = parser.add_argument_group("output")
    add_markdown_argument(group)
    group.add_argument(
        "--diagram",
        type=_output(".png", ".svg", ".pdf"),
        default=OUTPUT_FOLDER / f"{name}.png",
        metavar="FILE",
        help=f"where to save the diagram (default: build/benchmarks/{name}.png)",
    )


def _output(*suffixes: str) -> Callable[[str], Path]:
    """Check a name before the long run. The suffix also keeps data files from being overwritten."""

    def check(text: str) -> Path:
        path = Path(text)
        if path.suffix.lower() not in suffixes or path.is_dir():
            raise argparse.ArgumentTypeError(f"{text} must be a {' or '.join(suffixes)} file")
        return path

    return check


def report(
    args: argparse.Namespace,
    measures: Sequence[Measure],
    notes: Sequence[str] = (),
    key: Sequence[str] = (),
) -> None:
    """Print every measure, rank the models by the first one, sum up, and draw the diagram.

    The first model that has results is tested against the others. Averages and tests use only the
    data sets that every model finished. The lines of `key` come first, and `notes` last.
    """
    lead = measures[0]
    datasets = list(dict.fromkeys(name for column in lead.table.values() for name in column))
    models = [m for m in lead.table if any(math.isfinite(lead.get(m, d)) for d in datasets)]
    complete = [d for d in datasets if all(math.isfinite(lead.get(m, d)) for m in models)]
    notes = [
        *notes,
        *(f"{m} has no result and is left out." for m in lead.table if m not in models),
    ]
    if incomplete := [name for name in datasets if name not in complete]:
        notes.append(f"Averages and tests leave out {', '.join(incomplete)}, for missing results.")

    sections: list[Section] = [("Key", "\n".join(key))] if key else []
    sections += [(m.title, by_dataset(m, models, datasets)) for m in measures]
    comparison = None
    if len(models) > 1 and complete:
        scores = {model: {name: lead.get(model, name) for name in complete} for model in models}
        comparison = compare(scores, higher_is_better=lead.higher_is_better)
        scope = f"{len(complete)} of the" if incomplete else "all"
        scope = f"{scope} {len(datasets)} data sets" if len(datasets) > 1 else "the one data set"
        sections += [
            (f"Ranks by {lead.title}", str(comparison)),
            (f"{models[0]} against each other model", _against_control(comparison, models[0])),
            (f"Averages over {scope}", _summary(measures, models, complete)),
        ]
    else:
        notes.append("There are no ranks: they need two models that finished the same data set.")
    if notes:
        sections.append(("Notes", "\n".join(notes)))

    show_sections(sections, args.markdown)
    if comparison is not None:
        _save_diagram(comparison, args.diagram)


def show_sections(sections: Sequence[Section], markdown: Path | None) -> None:
    """Print the sections, and write them to the Markdown file if there is one."""
    for title, body in sections:
        print(f"\n{title}\n{'-' * len(title)}\n{body if isinstance(body, str) else as_text(body)}")
    if markdown:
        markdown.parent.mkdir(parents=True, exist_ok=True)
        markdown.write_text("\n".join(map(_markdown, sections)), encoding="utf-8")
        print(f"\nReport: {markdown}")


def by_dataset(measure: Measure, models: list[str], datasets: list[str]) -> TextTable:
    rows, bold = [], set()
    for i, dataset in enumerate(datasets):
        values = [measure.get(model, dataset) for model in models]
        rows.append([dataset, *map(measure.show, values)])
        best = (max if measure.higher_is_better else min)(
            filter(math.isfinite, values), default=None
        )
        bold |= {(i, j + 1) for j, value in enumerate(values) if value == best}
    return TextTable(["Data set", *models], rows, bold=bold)


def _summary(measures: Sequence[Measure], models: list[str], datasets: list[str]) -> TextTable:
    header = ["Model", *(m.title for m in measures)]
    kinds = ["", *("geom. mean" if m.geometric else "mean" for m in measures)]
    rows = [[model, *(m.show(m.average(model, datasets)) for m in measures)] for model in models]
    return TextTable(header, [kinds, *rows])


def _against_control(comparison: Comparison, control: str) -> TextTable:
    rows = [
        [
            str(test.a),
            *map(str, comparison.win_tie_loss(control, test.a)),
            f"{comparison.wilcoxon(control, test.a).pvalue:.2g}",
            f"{test.adjusted_pvalue:.2g}",
            ("better" if test.z > 0 else "worse") if test.reject else "not shown to differ",
        ]
        for test in comparison.posthoc("holm", control)
    ]
    return TextTable(["Against", "Wins", "Ties", "Losses", "Wilcoxon p", "Holm p", "By Holm"], rows)


def _markdown(section: Section) -> str:
    title, body = section
    text = f"```text\n{body}\n```" if isinstance(body, str) else as_markdown(body)
    return f"## {escape_markdown(title)}\n\n{text}\n"


def _save_diagram(comparison: Comparison, path: Path) -> None:
    try:
        figure: Any = comparison.plot().figure
    except ImportError as error:
        print(f"\nNo diagram. {error}")
        return
    from matplotlib import pyplot

    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=200)
    pyplot.close(figure)
    print(f"\nDiagram: {path}")
