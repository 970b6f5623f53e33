"""Compare oblique trees with their rivals on accuracy, probabilities, size and time.

With no arguments it runs offline, on scikit-learn's bundled data sets and on generated ones.
"""

import argparse
import logging
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import scores
from csv_files import MAX_NUMERIC_CLASSES
from data_sources import (
    Datasets,
    add_data_arguments,
    check_data_arguments,
    has_data,
    load_datasets,
    one_hot,
    pd,
    sample_rows,
)
from learners import LIGHTGBM, NAMES, SPLITTERS, TUNED_TREE, Models, choose_learners
from peers import PEERS, evaluate_peers
from report import Measure, add_report_arguments, report
from sample_data import classification_sets, regression_sets
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning

from otree.stats import Evaluation, evaluate

log = logging.getLogger(__name__)

MEANINGS = {
    "oblique": "is our default tree: a split tests a weighted sum of columns",
    "axis": "is our tree with one column in each split, as in scikit-learn's tree",
    "scikit-learn": "has scikit-learn's defaults, and so is not pruned",
    TUNED_TREE: "is scikit-learn's tree, sized by cross-validation on the training rows",
}
CONTINUOUS = "is continuous. Pass --regression, or another --target."


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--regression", action="store_true", help="compare regression trees, by R2")
    add(
        "--splitters",
        nargs="*",
        choices=SPLITTERS,
        metavar="NAME",
        help=f"compare all splitters, or those named: {', '.join(SPLITTERS)}",
    )
    add(
        "--learners",
        nargs="+",
        choices=NAMES,
        metavar="NAME",
        help=f"run only these, of {', '.join(map(repr, NAMES))}",
    )
    add("--forests", action="store_true", help="compare forests of 100 trees, not single trees")
    add("--peers", action="store_true", help=f"add those installed of {', '.join(PEERS)}")
    add(
        "--time-limit",
        type=float,
        default=60,
        metavar="SECONDS",
        help="for one peer on all folds of one data set (default: 60)",
    )
    add("--folds", type=int, default=5, help="of the cross-validation (default: 5)")
    add("--max-rows", type=int, metavar="N", help="take N random rows of any larger data set")
    add("--seed", type=int, default=0, help="of the folds and the trees (default: 0)")
    add("--jobs", type=int, default=1, help="fits at once; more than 1 blurs the times")
    add(
        "--cache", metavar="FOLDER", help="keep fits there to resume; delete it after editing otree"
    )
    add_data_arguments(parser)
    add_report_arguments(parser, "compare")
    args = parser.parse_args(argv)
    if args.forests and args.peers:
        parser.error("--peers are single trees, and do not go with --forests")
    if args.folds < 2:
        parser.error("--folds must be at least 2")
    if args.max_rows is not None and args.max_rows < 2 * args.folds:
        parser.error("--max-rows must be at least twice --folds")
    if not 0 < args.time_limit <= 1e6:
        parser.error("--time-limit must be above 0 and at most 1000000")
    check_data_arguments(parser, args)
    return args


def is_continuous(y: Any) -> bool:
    """Tell a quantity from classes that are coded as numbers."""
    if y.dtype.kind not in "iuf":
        return False
    n_values = y.nunique()
    has_fractions = n_values > 2 and (y % 1 != 0).any()
    return bool(has_fractions or n_values > min(MAX_NUMERIC_CLASSES, len(y) / 2))


def prepare(X: Any, y: Any, regression: bool, n_folds: int) -> tuple[Any, Any]:
    """Check that the target suits the task, and leave out the rows that lack it."""
    if y.ndim > 1:
        raise ValueError(f"it has {y.shape[1]} labels. Choose one with --target.")
    known = np.flatnonzero(y.notna())
    if len(known) < len(y):
        log.warning("Left out the rows that have no %r: %d.", y.name, len(y) - len(known))
        X, y = X.iloc[known] if hasattr(X, "iloc") else X[known], y.iloc[known]
    target = f"the target {y.name!r}"
    if y.nunique() < 2:
        raise ValueError(f"{target} never varies. Name another with --target.")
    if len(y) < 2 * n_folds:
        raise ValueError(f"{len(y)} rows are too few for {n_folds} folds.")
    if regression:
        if y.dtype.kind not in "iuf":
            raise ValueError(f"{target} is not numeric. Name another with --target.")
        return X, y.to_numpy(float)
    if is_continuous(y):
        raise ValueError(f"{target} {CONTINUOUS}")
    if y.nunique() > len(y) / 2 or y.value_counts().max() < n_folds:
        raise ValueError(
            f"{target} has {y.nunique()} classes in {len(y)} rows, too many for {n_folds} folds. "
            "Name another with --target."
        )
    # Codes spare every model the same work, of sorting strings.
    return X, y.factorize(sort=True)[0]


def choose_data(args: argparse.Namespace) -> tuple[Datasets, list[str]]:
    """Return the data sets and notes on them. Continuous targets alone turn on --regression."""
    if not has_data(args):
        return regression_sets() if args.regression else classification_sets(), []
    try:
        return load_datasets(args, partial(prepare, regression=args.regression, n_folds=args.folds))
    except ValueError as error:
        if CONTINUOUS not in str(error):
            raise
        try:
            datasets, notes = load_datasets(
                args, partial(prepare, regression=True, n_folds=args.folds)
            )
        except ValueError:
            raise error from None
    args.regression = True
    return datasets, ["The target is continuous, so these are regression trees.", *notes]


def measure(
    args: argparse.Namespace, datasets: Datasets, ours: Models, others: Models
) -> tuple[Evaluation, list[str]]:
    """Run all models. The folds depend only on the seed and the target, so they are shared."""
    scoring: dict[str, Any] = {"r2": "r2"}
    if not args.regression:
        scoring = {"accuracy": "accuracy", "auc": scores.auc, "log loss": scores.log_loss}
    scoring["terms"] = scores.count_terms
    options = {"cv": args.folds, "random_state": args.seed, "cache": args.cache, "scoring": scoring}
    # Encoding is left out of the others' times, while our trees' times include their own.
    encoded = {name: (one_hot(X), y) for name, (X, y) in datasets.items()}
    folds: tuple[Any, ...] = ()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitFailedWarning)
        for models, data in (ours, datasets), (others, encoded):
            if models:
                folds += evaluate(models, data, n_jobs=args.jobs, **options).folds
    notes: list[str] = []
    if args.peers:
        theirs, notes = evaluate_peers(encoded, args.regression, args.time_limit, **options)
        folds += theirs.folds
    return Evaluation(folds), notes


def probability_measures(
    args: argparse.Namespace, datasets: Datasets, result: Evaluation
) -> list[Measure]:
    """Return AUC and log loss, and skill if LightGBM ran."""
    # A fold whose test rows are all of one class has no AUC, so the other folds give the mean.
    failed = {(fold.estimator, fold.dataset) for fold in result.failures}
    by_fold = pd.DataFrame(
        [(fold.estimator, fold.dataset, fold.scores["auc"]) for fold in result.folds]
    )
    areas: scores.Figures = {}
    for (model, name), area in by_fold.groupby([0, 1])[2].mean().items():
        if (model, name) not in failed:
            areas.setdefault(model, {})[name] = area
    losses = result.metrics["log loss"]
    measures = [Measure("AUC", areas, higher_is_better=True), Measure("Log loss", losses)]
    if LIGHTGBM in losses:
        constant = evaluate(
            {"constant": DummyClassifier()},
            datasets,
            cv=args.folds,
            scoring=scores.log_loss,
            random_state=args.seed,
            verbose=False,
        ).scores["constant"]
        skill = scores.skill(losses, constant, losses[LIGHTGBM])
        measures.append(Measure("Skill", skill, higher_is_better=True))
    return measures


def tabulate(args: argparse.Namespace, datasets: Datasets, result: Evaluation) -> list[Measure]:
    """Return the report's measures, starting with the one that ranks the models."""
    if args.regression:
        measures = [Measure("R2", result.scores, higher_is_better=True)]
    else:
        accuracy = Measure("Accuracy (%)", result.scores, ".1f", scale=100, higher_is_better=True)
        measures = [accuracy, *probability_measures(args, datasets, result)]
    measures.append(Measure("Leaves", result.sizes, ".1f", geometric=True))
    if TUNED_TREE in result.sizes:
        ratios = scores.relative(result.sizes, result.sizes[TUNED_TREE])
        measures.append(Measure("Leaves / tuned", ratios, ".2f", geometric=True))
    return [
        *measures,
        Measure("Terms", result.metrics["terms"], ".1f", geometric=True),
        Measure("Fit (ms)", result.fit_times, ".2f", scale=1000, geometric=True),
        Measure("Predict (ms)", result.predict_times, ".2f", scale=1000, geometric=True),
    ]


def explain(args: argparse.Namespace, names: list[str]) -> list[str]:
    """Return what a newcomer needs to read the tables of the models with these names."""
    lines = [f"Figures are means over {args.folds} folds."]
    if args.max_rows:
        lines.append(f"Larger data sets are cut to {args.max_rows:,} random rows.")
    if args.forests:
        lines.append(
            "Ours and 'scikit-learn' are each a forest of 100 trees, whose sizes are added up."
        )
    lines += [f"{name!r} {MEANINGS[name]}." for name in names if name in MEANINGS]
    if LIGHTGBM in names:
        lines.append(
            "Skill is the share of LightGBM's gain in log loss over a constant that a model "
            f"reaches. A set has none if that gain is under {scores.MIN_GAIN:.0%}."
        )
    lines.append("Terms are the columns that a split uses, summed over all splits of a tree.")
    if not has_data(args):
        lines.append(
            "These data sets are tiny, so fixed costs weigh on the times. "
            "benchmarks/speed.py measures speed."
        )
    return lines


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    try:
        datasets, skipped = choose_data(args)
        if args.max_rows:
            datasets = sample_rows(datasets, args.max_rows, args.seed)
        ours, others, left_out = choose_learners(args)
        result, notes = measure(args, datasets, ours, others)
        failures = [f"{f.estimator} failed on {f.dataset}: {f.error}" for f in result.failures]
        notes = [*skipped, *left_out, *notes, *dict.fromkeys(failures)]
        sizes = ", ".join(f"{name} has {len(y):,} rows" for name, (_, y) in datasets.items())
        key = [*explain(args, [*ours, *others]), f"As used, {sizes}."]
        report(args, tabulate(args, datasets, result), notes, key)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
