"""Time the default oblique tree against scikit-learn's univariate tree.

With no arguments it runs offline, on generated data. Our tree gets the raw table, and
scikit-learn's gets a one-hot array that is made outside the clock. Where LightGBM is installed, one
of its trees with as many leaves is timed too.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import sklearn
from compare import is_continuous, prepare
from data_sources import (
    Datasets,
    add_data_arguments,
    check_data_arguments,
    has_data,
    load_datasets,
    one_hot,
    pd,
)
from report import Section, add_report_arguments, show_sections
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from otree import ObliqueTreeClassifier
from otree._extras import require
from otree.datasets import make_loans
from otree.stats._tables import TextTable

ROWS = (1000, 3000, 10_000, 30_000)
COLUMNS = (10, 30, 100, 300, 1000)
ROWS_FOR_COLUMNS, COLUMNS_FOR_ROWS = 2000, 50
MIN_ROWS = 100
SINGLE_ROW_CALLS = 50
MAX_LIGHTGBM_LEAVES = 2**17
SECONDS_FOR_REPEATS = 4.0  # a call is not repeated once it has taken this long in all

Pair = tuple[float, float]  # seconds: ours, then scikit-learn's


@dataclass(frozen=True)
class Timing:
    fit: Pair
    predict: Pair
    single_row: Pair
    two_threads: float
    lightgbm: Pair | None  # our fit, and that of its one tree


@dataclass(frozen=True)
class Curve:
    """Fit times as one side of the table grows."""

    axis: str
    title: str
    times: dict[int, Pair]


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--scale",
        type=float,
        default=1.0,
        help="a factor on the rows of all generated data; 0.01 is a quick trial (default: 1)",
    )
    parser.add_argument(
        "--repeats",
        type=int,
        default=5,
        help=f"the most runs behind a median; a call that has used {SECONDS_FOR_REPEATS:g} s "
        "is not run again (default: 5)",
    )
    parser.add_argument("--repeat-all", action="store_true", help="repeat the slow calls as well")
    add_data_arguments(parser)
    add_report_arguments(parser, "speed")
    args = parser.parse_args(argv)
    if not 0 < args.scale <= 100:
        parser.error("--scale must be above 0 and at most 100")
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    check_data_arguments(parser, args)
    return args


def scaled(n_rows: int, scale: float) -> int:
    return max(round(n_rows * scale), MIN_ROWS)


def numeric_set(n_rows: int, n_columns: int, n_classes: int = 4) -> tuple[Any, Any]:
    X, y = make_classification(
        n_rows,
        n_columns,
        n_informative=min(20, n_columns * 2 // 5),
        n_redundant=min(10, n_columns // 5),
        n_classes=n_classes,
        flip_y=0.02,
        random_state=0,
    )
    return X, y


def sparse_set(n_rows: int, n_columns: int = 5000, in_a_row: int = 30) -> tuple[Any, Any]:
    """Like word counts: a few columns are common, and most are rare."""
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(n_rows), in_a_row)
    columns = (n_columns * rng.random(len(rows)) ** 3).astype(int)
    X = sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), (n_rows, n_columns))
    score = X @ rng.normal(size=n_columns) + rng.normal(size=n_rows)
    return X, (score > np.median(score)).astype(int)


def symbolic_set(n_rows: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    columns, score = {}, rng.normal(size=n_rows)
    for number, n_levels in enumerate([2, 3, 5, 8, 12, 30] * 2):
        codes = rng.integers(n_levels, size=n_rows)
        levels = [f"level {level}" for level in range(n_levels)]
        columns[f"category {number}"] = pd.Categorical.from_codes(codes, levels)
        score += rng.normal(size=n_levels)[codes]
    return pd.DataFrame(columns), np.digitize(score, np.quantile(score, [1 / 3, 2 / 3]))


def generated_sets(scale: float) -> Datasets:
    return {
        "tall": numeric_set(scaled(100_000, scale), 50),
        "wide": numeric_set(scaled(1000, scale), 2000),
        "sparse": sparse_set(scaled(10_000, scale)),
        "categorical": symbolic_set(scaled(50_000, scale)),
        "mixed, noisy": make_loans(scaled(30_000, scale)),
        "many classes": numeric_set(scaled(20_000, scale), 30, n_classes=50),
    }


def medians(calls: Sequence[Callable[[], Any]], repeats: int, budget: float) -> list[float]:
    """The median seconds of each call. They take turns, so that all meet the same disturbances."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(repeats):
        for call, taken in zip(calls, times, strict=True):
            if sum(taken) < budget:
                start = time.perf_counter()
                call()
                taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def for_scikit_learn(X: Any) -> Any:
    """Its tree takes NaN in dense input only, so in a sparse table NaN becomes zero."""
    encoded = one_hot(X)
    if sparse.issparse(encoded):
        encoded = sparse.csr_matrix(encoded, copy=True)
        encoded.data[np.isnan(encoded.data)] = 0
    return encoded


def time_lightgbm(
    ours: ObliqueTreeClassifier, X: Any, y: Any, clock: Callable[..., list[float]]
) -> Pair | None:
    """It regresses on the class numbers, since its classifier grows a tree for each class."""
    if find_spec("lightgbm") is None:
        return None
    table, numbers = X, np.unique(y, return_inverse=True)[1]
    if isinstance(X, pd.DataFrame):  # it takes only plain names, and text as categories
        others = X.select_dtypes(exclude=["number", "bool"]).columns
        table = X.astype(dict.fromkeys(others, "category")).set_axis(range(X.shape[1]), axis=1)
    n_leaves = min(max(ours.get_n_leaves(), 2), MAX_LIGHTGBM_LEAVES)
    theirs = import_module("lightgbm").LGBMRegressor(
        n_estimators=1, num_leaves=n_leaves, n_jobs=1, verbose=-1
    )
    first, second = clock([partial(ours.fit, table, y), partial(theirs.fit, table, numbers)])
    return first, second


def time_set(X: Any, y: Any, clock: Callable[..., list[float]]) -> Timing:
    encoded = for_scikit_learn(X)
    ours, theirs = ObliqueTreeClassifier(n_jobs=1), DecisionTreeClassifier(random_state=0)
    threaded = ObliqueTreeClassifier(n_jobs=2)
    fit = clock(
        [partial(ours.fit, X, y), partial(theirs.fit, encoded, y), partial(threaded.fit, X, y)]
    )

    def predict(model: Any, table: Any, n_calls: int) -> None:
        for _ in range(n_calls):
            model.predict(table)

    def time_predictions(raw: Any, array: Any, n_calls: int) -> Pair:
        calls = [partial(predict, ours, raw, n_calls), partial(predict, theirs, array, n_calls)]
        first, second = clock(calls)
        return first / n_calls, second / n_calls

    single_row = time_predictions(X[:1], encoded[:1], SINGLE_ROW_CALLS)
    all_rows = time_predictions(X, encoded, 1)
    return Timing((fit[0], fit[1]), all_rows, single_row, fit[2], time_lightgbm(ours, X, y, clock))


def time_curves(scale: float, clock: Callable[..., list[float]]) -> list[Curve]:
    def time_fits(n_rows: int, n_columns: int) -> Pair:
        X, y = numeric_set(n_rows, n_columns)
        models = ObliqueTreeClassifier(n_jobs=1), DecisionTreeClassifier(random_state=0)
        first, second = clock([partial(model.fit, X, y) for model in models])
        return first, second

    sizes, n_rows = sorted({scaled(n, scale) for n in ROWS}), scaled(ROWS_FOR_COLUMNS, scale)
    by_rows = {n: time_fits(n, COLUMNS_FOR_ROWS) for n in sizes}
    return [
        Curve("Rows", f"Fit time on {COLUMNS_FOR_ROWS} columns", by_rows),
        Curve(
            "Columns", f"Fit time on {n_rows:,} rows", {n: time_fits(n_rows, n) for n in COLUMNS}
        ),
    ]


def ratio_table(label: str, pairs: dict[str, Pair], names: tuple[str, str, str]) -> TextTable:
    rows = [
        [name, f"{1000 * first:.3f}", f"{1000 * second:.3f}", f"{first / second:.3f}"]
        for name, (first, second) in pairs.items()
    ]
    mean = statistics.geometric_mean(first / second for first, second in pairs.values())
    return TextTable([label, *names], [*rows, ["Geometric mean", "", "", f"{mean:.3f}"]])


def tabulate(timings: dict[str, Timing], curves: list[Curve]) -> list[Section]:
    versus = "otree (ms)", "scikit-learn (ms)", "Ratio"
    threads = "One thread (ms)", "Two threads (ms)", "Speed-up"

    def by_set(pair: Callable[[Timing], Pair], names: tuple[str, str, str]) -> TextTable:
        return ratio_table("Data set", {name: pair(t) for name, t in timings.items()}, names)

    boosted = {name: t.lightgbm for name, t in timings.items() if t.lightgbm}
    names = "otree (ms)", "LightGBM (ms)", "Ratio"
    return [
        ("Fit on one thread", by_set(lambda t: t.fit, versus)),
        *([("Fit one LightGBM tree", ratio_table("Data set", boosted, names))] if boosted else []),
        ("Predict all rows on one thread", by_set(lambda t: t.predict, versus)),
        ("Predict a single row", by_set(lambda t: t.single_row, versus)),
        ("Fit on two threads", by_set(lambda t: (t.fit[0], t.two_threads), threads)),
        *(
            (c.title, ratio_table(c.axis, {f"{n:,}": pair for n, pair in c.times.items()}, versus))
            for c in curves
        ),
    ]


def plot(curves: list[Curve], path: Path) -> None:
    figure = require("matplotlib.figure", "bench").Figure((9, 3.6), layout="constrained")
    lines = ("otree, oblique", "o-"), ("scikit-learn, univariate", "s--")
    for axes, curve in zip(figure.subplots(1, len(curves), sharey=True), curves, strict=True):
        sizes = list(curve.times)
        for side, (label, style) in enumerate(lines):
            axes.loglog(sizes, [pair[side] for pair in curve.times.values()], style, label=label)
        axes.set(title=curve.title, xlabel=curve.axis)
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.set_xticks([], minor=True)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Seconds on one thread")
    figure.legend(handles=list(figure.axes[0].lines), loc="outside lower center", ncols=2)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=150)
    print(f"\nDiagram: {path}")


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    budget = np.inf if args.repeat_all else SECONDS_FOR_REPEATS
    clock = partial(medians, repeats=args.repeats, budget=budget)
    try:
        require("matplotlib", "bench")
        if has_data(args):
            datasets, skipped = load_datasets(args, classification_set)
        else:
            datasets, skipped = generated_sets(args.scale), []
        timings = {}
        with threadpool_limits(1):
            for name, (X, y) in datasets.items():
                print(f"Timing {name}", file=sys.stderr)
                timings[name] = time_set(X, y, clock)
            curves = time_curves(args.scale, clock)
        shapes = [
            [name, *(f"{n:,}" for n in (*X.shape, len(np.unique(y))))]
            for name, (X, y) in datasets.items()
        ]
        notes = [
            f"Medians of up to {args.repeats} runs, taken in turn. Both trees have their defaults.",
            f"scikit-learn {sklearn.__version__}; cores available: {joblib.cpu_count()}.",
            *skipped,
        ]
        data = TextTable(["Data set", "Rows", "Columns", "Classes"], shapes)
        sections = [("Data", data), *tabulate(timings, curves), ("Notes", "\n".join(notes))]
        show_sections(sections, args.markdown)
        plot(curves, args.diagram)
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")


def classification_set(X: Any, y: Any) -> tuple[Any, Any]:
    if y.ndim == 1 and is_continuous(y):
        raise ValueError(f"the target {y.name!r} is continuous. Name classes with --target.")
    return prepare(X, y, regression=False, n_folds=1)


if __name__ == "__main__":
    main()
