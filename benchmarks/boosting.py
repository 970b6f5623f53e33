"""Compare oblique boosting with LightGBM, CatBoost and ydf, each untuned and on one thread.

With no arguments it runs offline, on scikit-learn's bundled data sets and on generated ones. A
rival that is not installed is left out.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from boosters import LEARNERS, Learner, Predict
from compare import is_continuous, prepare
from data_sources import (
    Datasets,
    add_data_arguments,
    check_data_arguments,
    has_data,
    load_datasets,
    sample_rows,
)
from report import Measure, add_report_arguments, report
from sample_data import classification_sets, regression_sets
from scores import MIN_PROBABILITY, Figures, relative, skill
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits
from tqdm import tqdm

STRONGEST = "LightGBM", "CatBoost"
KEY = [
    "Each model is fitted on two thirds of the rows, and judged on the rest.",
    "Loss is log loss for classes, and squared error for numbers.",
    "Skill is a model's gain in loss over a constant, as a share of the gain of CatBoost or "
    "LightGBM, whichever is better on that data set.",
]


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    usual = [name for name, booster in LEARNERS.items() if booster.module != "dask"]
    add("--learners", nargs="+", choices=LEARNERS, default=usual, help="run only these")
    add("--regression", action="store_true", help="take even a few whole numbers for amounts")
    add("--max-rows", type=int, metavar="N", help="take N random rows of any larger data set")
    add("--seed", type=int, default=0, help="of the split and the models (default: 0)")
    add_data_arguments(parser)
    add_report_arguments(parser, "boosting")
    args = parser.parse_args(argv)
    check_data_arguments(parser, args)
    if args.max_rows is not None and args.max_rows < 30:
        parser.error("--max-rows must be at least 30")
    return args


def choose_data(args: argparse.Namespace) -> tuple[Datasets, list[str]]:
    """A target of floats is a number, and one of integers holds classes."""
    if not has_data(args):
        numbers = {name: (X, y.astype(float)) for name, (X, y) in regression_sets().items()}
        return classification_sets() | numbers, []

    def read(X: Any, y: Any) -> tuple[Any, Any]:
        return prepare(X, y, args.regression or (y.ndim == 1 and is_continuous(y)), 3)

    return load_datasets(args, read)


def split(X: Any, y: Any, seed: int) -> list[Any]:
    """Classes of under three rows are left out, and the others are numbered from 0."""
    divide = partial(train_test_split, test_size=1 / 3, random_state=seed)
    if y.dtype.kind == "f":
        return list(divide(X, y))
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    is_kept = counts[codes] >= 3
    codes = np.unique(codes[is_kept], return_inverse=True)[1]
    return list(divide(X[is_kept], codes, stratify=codes))


def loss(y: Any, predicted: Any) -> float:
    if y.dtype.kind == "f":
        return float(np.mean((y - predicted) ** 2))
    return float(-np.log(predicted[np.arange(len(y)), y].clip(MIN_PROBABILITY, 1)).mean())


def measure(
    datasets: Datasets,
    boosters: dict[str, Learner],
    seed: int,
    inspect: Callable[[str, Predict], None] | None = None,
) -> list[Measure]:
    """`inspect` gets the name and the result of each fit."""
    losses: Figures = {name: {} for name in boosters}
    seconds: Figures = {name: {} for name in boosters}
    constant = {}
    for dataset, (X, y) in (bar := tqdm(datasets.items(), unit="set")):
        train, test, y_train, y_test = split(X, y, seed)
        mean = y_train.mean() if y.dtype.kind == "f" else np.bincount(y_train) / len(y_train)
        constant[dataset] = loss(y_test, np.broadcast_to(mean, (len(y_test), *mean.shape)))
        for name, booster in boosters.items():
            bar.set_postfix_str(f"{name} on {dataset}")
            own_train, own_test = booster.convert(train, test)
            with threadpool_limits(1):
                start = time.perf_counter()
                predict = booster.fit(own_train, y_train, seed)
                seconds[name][dataset] = time.perf_counter() - start
                losses[name][dataset] = loss(y_test, predict(own_test))
            if inspect is not None:
                inspect(name, predict)
    measures = [
        Measure("Loss / constant's", relative(losses, constant)),
        Measure("Fit (s)", seconds, ".2f", geometric=True),
    ]
    if rivals := [losses[name] for name in STRONGEST if name in losses]:
        best = {dataset: min(each[dataset] for each in rivals) for dataset in datasets}
        measures.append(Measure("Skill", skill(losses, constant, best), higher_is_better=True))
    return measures


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    chosen = {name: LEARNERS[name] for name in args.learners}
    absent = {name: x.module for name, x in chosen.items() if find_spec(x.module) is None}
    try:
        datasets, notes = choose_data(args)
        if args.max_rows:
            datasets = sample_rows(datasets, args.max_rows, args.seed)
        notes += [
            f"Left out {x}: it is not installed (pip install {y})." for x, y in absent.items()
        ]
        if not (boosters := {name: x for name, x in chosen.items() if name not in absent}):
            raise ValueError(notes[-1])
        report(args, measure(datasets, boosters, args.seed), notes, KEY)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
