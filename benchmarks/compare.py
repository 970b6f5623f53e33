"""Compare oblique with univariate decision trees on accuracy, size and time.

With no arguments it runs offline, on scikit-learn's bundled data sets and on generated ones.
"""

import argparse
import logging
import math
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from csv_values import MAX_NUMERIC_CLASSES
from data_sources import Datasets, add_data_arguments, load_datasets, one_hot
from peers import PEERS, evaluate_peers
from report import Measure, add_report_arguments, report
from sample_data import classification_sets, regression_sets
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import otree
from otree.stats import Evaluation, evaluate

log = logging.getLogger(__name__)

SPLITTERS = ("lda", "axis", "logistic", "gradient", "cart-lc", "oc1", "hhcart", "random-projection")
KINDS: dict[tuple[bool, bool], tuple[Any, Any]] = {  # ours and theirs, by forests and regression
    (False, False): (otree.ObliqueTreeClassifier, DecisionTreeClassifier),
    (False, True): (otree.ObliqueTreeRegressor, DecisionTreeRegressor),
    (True, False): (otree.ObliqueForestClassifier, RandomForestClassifier),
    (True, True): (otree.ObliqueForestRegressor, RandomForestRegressor),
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
    if not 0 < args.time_limit <= 1e6:
        parser.error("--time-limit must be above 0 and at most 1000000")
    if (args.target or args.decimal) and not (args.data or args.openml):
        parser.error("--target and --decimal need --data or --openml")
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
    if not (args.data or args.openml):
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


def choose_trees(args: argparse.Namespace) -> dict[str, Any]:
    """Return our trees by name, starting with the one that the others are tested against."""
    tree = partial(KINDS[args.forests, args.regression][0], random_state=args.seed)
    if args.splitters is not None:
        return {name: tree(splitter=name) for name in args.splitters or SPLITTERS}
    if args.regression:
        return {
            "oblique": tree(),
            "oblique, linear leaves": tree(leaf_model="linear"),
            "axis": tree(splitter="axis"),
        }
    return {"oblique": tree(), "axis": tree(splitter="axis")}


def count_terms(model: Any, X: Any, y: Any) -> float:
    """Count the columns in all splits. It takes a scorer's arguments, for `evaluate` to call it."""
    if hasattr(model, "estimators_"):
        return sum(count_terms(tree, X, y) for tree in model.estimators_)
    if hasattr(model, "get_splits"):
        return sum(len(split.columns) for split in model.get_splits())
    if isinstance(model, DecisionTreeClassifier | DecisionTreeRegressor):
        return float(model.get_n_leaves() - 1)
    return math.nan


def measure(args: argparse.Namespace, datasets: Datasets) -> tuple[Evaluation, list[str]]:
    """Run all models. The folds depend only on the seed and the target, so they are shared."""
    metric = "r2" if args.regression else "accuracy"
    scoring = {metric: metric, "terms": count_terms}
    options = {"cv": args.folds, "random_state": args.seed, "cache": args.cache, "scoring": scoring}
    run = partial(evaluate, n_jobs=args.jobs)
    baseline = KINDS[args.forests, args.regression][1]
    # Encoding is left out of the others' times, while our trees' times include their own.
    encoded = {name: (one_hot(X), y) for name, (X, y) in datasets.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitFailedWarning)
        folds = run(choose_trees(args), datasets, **options).folds
        folds += run({"scikit-learn": baseline(random_state=args.seed)}, encoded, **options).folds
    notes: list[str] = []
    if args.peers:
        theirs, notes = evaluate_peers(encoded, args.regression, args.time_limit, **options)
        folds += theirs.folds
    return Evaluation(folds), notes


def explain(args: argparse.Namespace) -> list[str]:
    """Return what a newcomer needs to read the tables."""
    lines = [f"Figures are means over {args.folds} folds."]
    if args.forests:
        lines.append("Each model is a forest of 100 trees, whose sizes are added up.")
    if args.splitters is None:
        lines.append("'oblique' is our default tree: a split tests a weighted sum of columns.")
    if "axis" in choose_trees(args):
        lines.append("'axis' is our tree with one column in each split, as in scikit-learn's tree.")
    lines.append("Terms are the columns that a split uses, summed over all splits of a tree.")
    if not (args.data or args.openml):
        lines.append(
            "These data sets are tiny, so fixed costs weigh on the times. "
            "benchmarks/speed.py measures speed."
        )
    return lines


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    try:
        datasets, skipped = choose_data(args)
        result, notes = measure(args, datasets)
        failures = [f"{f.estimator} failed on {f.dataset}: {f.error}" for f in result.failures]
        score = Measure("Accuracy (%)", result.scores, ".1f", scale=100, higher_is_better=True)
        if args.regression:
            score = Measure("R2", result.scores, higher_is_better=True)
        measures = [
            score,
            Measure("Leaves", result.sizes, ".1f", geometric=True),
            Measure("Terms", result.metrics["terms"], ".1f", geometric=True),
            Measure("Fit (ms)", result.fit_times, ".2f", scale=1000, geometric=True),
            Measure("Predict (ms)", result.predict_times, ".2f", scale=1000, geometric=True),
        ]
        report(args, measures, [*skipped, *notes, *dict.fromkeys(failures)], explain(args))
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
