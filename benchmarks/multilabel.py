"""Compare oblique with univariate trees as the base learner of each multilabel method.

One tree and one forest for all the labels stand beside them, and beside scikit-learn's.
With no arguments it runs offline, on generated data.
"""

import argparse
import math
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from data_sources import Datasets, add_data_arguments, has_data, load_datasets, one_hot, pd
from report import Measure, add_report_arguments, report
from scipy import sparse
from sklearn.datasets import make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import f1_score, hamming_loss, label_ranking_loss, make_scorer
from sklearn.tree import DecisionTreeClassifier

from otree import ObliqueForestClassifier, ObliqueTreeClassifier
from otree.multilabel import (
    BinaryRelevance,
    LabelPowerset,
    OutputCodes,
    PairwiseRanking,
    RandomLabelsets,
)
from otree.stats import Evaluation, compare, evaluate

METHODS = {
    "relevance": BinaryRelevance,
    "powerset": LabelPowerset,
    "labelsets": RandomLabelsets,
    "codes": OutputCodes,
    "ternary": partial(OutputCodes, code="ternary"),
    "pairwise": PairwiseRanking,
}
# These take all the labels at once. Each is otree's estimator and scikit-learn's.
WHOLE = {
    "tree": (ObliqueTreeClassifier, DecisionTreeClassifier),
    "forest": (partial(ObliqueForestClassifier, 50), partial(RandomForestClassifier, 50)),
}
SPLITTERS = {"oblique": "lda", "axis": "axis"}
BASELINE = "relevance, scikit-learn"
GAINS = {
    "Micro-F1": make_scorer(f1_score, average="micro", zero_division=0),
    "Macro-F1": make_scorer(f1_score, average="macro", zero_division=0),
    "Subset accuracy": "accuracy",
}


def ranking_loss(model: Any, X: Any, Y: Any) -> float:
    if hasattr(model, "decision_function"):
        return label_ranking_loss(Y, model.decision_function(X))
    # A label that is always absent, or always present, has one class.
    pairs = zip(model.predict_proba(X), model.classes_, strict=True)
    return label_ranking_loss(Y, np.column_stack([shares @ classes for shares, classes in pairs]))


LOSSES = {"Hamming loss": make_scorer(hamming_loss), "Ranking loss": ranking_loss}


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="An ARFF file in Mulan or MEKA form names its own labels. For any other file give "
        "--labels, or let the target column list each row's labels, as in 'jazz|live'.",
    )
    add = parser.add_argument
    add(
        "--methods",
        nargs="+",
        choices=METHODS | WHOLE,
        default=list(METHODS | WHOLE),
        metavar="NAME",
        help=f"compare only these of {', '.join(METHODS | WHOLE)}",
    )
    add("--labels", type=int, metavar="N", help="the last N columns of each file are its labels")
    add(
        "--max-labels",
        type=int,
        default=100,
        metavar="N",
        help="skip data sets with more labels, on which pairwise ranking is slow (default: 100)",
    )
    add("--folds", type=int, default=5, help="of the cross-validation (default: 5)")
    add("--seed", type=int, default=0, help="of the folds and the models (default: 0)")
    add("--jobs", type=int, default=1, help="folds at once; more than 1 blurs the times")
    add("--cache", metavar="FOLDER", help="keep results there, to resume a run")
    add_data_arguments(parser)
    add_report_arguments(parser, "multilabel")
    args = parser.parse_args(argv)
    for name in ("folds", "labels", "max_labels"):
        if (value := getattr(args, name)) is not None and value < 2:
            parser.error(f"--{name.replace('_', '-')} must be at least 2")
    if args.labels and args.target:
        parser.error("give either --labels or --target")
    if (args.labels or args.target or args.decimal) and not (args.data or args.openml):
        parser.error("--labels, --target and --decimal need --data or --openml")
    return args


def generated_sets() -> Datasets:
    """Return six sets: two each with slanted borders, upright borders, and counts of words."""
    rng = np.random.default_rng(0)
    sets: Datasets = {}
    for n_labels in (5, 12):
        X = rng.normal(size=(800, 12))
        noise = rng.normal(scale=0.3, size=(800, n_labels))
        # A few hidden causes make the labels go together, as real ones do.
        sums = X @ rng.normal(size=(12, 4)) @ rng.normal(size=(4, n_labels))
        sets[f"planes {n_labels}"] = X, (sums / sums.std(axis=0) + noise > 0.6).astype(int)
        first, second = X[:, :n_labels], np.roll(X, 1, axis=1)[:, :n_labels]
        sets[f"boxes {n_labels}"] = X, (np.minimum(first, second) + noise > 0).astype(int)
        sets[f"topics {n_labels}"] = make_multilabel_classification(
            800, 60, n_classes=n_labels, length=100, sparse=True, random_state=n_labels
        )
    return sets


def find_labels(X: Any, y: Any, n_labels: int | None) -> tuple[Any, Any]:
    """Return X and a frame of labels, for a file that was read as having one target."""
    if n_labels:
        n_features = X.shape[1] + 1 - n_labels
        if n_features < 1:
            raise ValueError(f"--labels {n_labels} leaves none of its columns as a feature.")
        if sparse.issparse(X):
            return X[:, :n_features], pd.DataFrame(X[:, n_features:].toarray()).assign(last=y)
        return X.iloc[:, :n_features], pd.concat([X.iloc[:, n_features:], y], axis=1)
    lists = y.astype("string").str.strip().str.replace(r"\s*[|;,]\s*", "|", regex=True)
    if not lists.str.contains("|", regex=False).any():
        raise ValueError(f"its target {y.name!r} has one value for each row. Pass --labels.")
    return X, lists.str.get_dummies()


def prepare(X: Any, y: Any, args: argparse.Namespace) -> tuple[Any, Any]:
    """Return X and a matrix of 0 and 1, or say why the data set does not suit."""
    X, Y = find_labels(X, y, args.labels) if y.ndim == 1 else (X, y)
    if args.labels not in (None, Y.shape[1]):
        raise ValueError(f"it declares {Y.shape[1]} labels, but --labels is {args.labels}.")
    if not 2 <= Y.shape[1] <= args.max_labels:
        raise ValueError(
            f"it has {Y.shape[1]} labels, not from 2 to --max-labels {args.max_labels}."
        )
    if len(Y) < 2 * args.folds:
        raise ValueError(f"{len(Y)} rows are too few for {args.folds} folds.")
    text = Y.astype("string").apply(lambda column: column.str.lower())
    is_one = text.isin(["1", "1.0", "true", "yes"])
    for name in Y.columns[~(is_one | text.isin(["0", "0.0", "false", "no"])).all()]:
        raise ValueError(f"the label {name!r} has values other than 0 and 1.")
    return X, is_one.to_numpy(int)


def make_model(method: str, splitter: str, seed: int) -> Any:
    if method in WHOLE:
        return WHOLE[method][0](splitter=splitter, random_state=seed)
    member = None if splitter == SPLITTERS["oblique"] else ObliqueTreeClassifier(splitter=splitter)
    return METHODS[method](member, random_state=seed)


def measure(args: argparse.Namespace, datasets: Datasets) -> Evaluation:
    """Run every method on both base learners, and scikit-learn's tree on the same folds."""
    ours = {
        f"{method}, {kind}": make_model(method, splitter, args.seed)
        for method in args.methods
        for kind, splitter in SPLITTERS.items()
    }
    theirs = {BASELINE: BinaryRelevance(DecisionTreeClassifier(), random_state=args.seed)}
    for method in filter(WHOLE.get, args.methods):
        theirs[f"{method}, scikit-learn"] = WHOLE[method][1](random_state=args.seed)
    encoded = {name: (one_hot(X), Y) for name, (X, Y) in datasets.items()}
    run = partial(
        evaluate,
        cv=args.folds,
        scoring=GAINS | LOSSES,
        n_jobs=args.jobs,
        cache=args.cache,
        random_state=args.seed,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitFailedWarning)
        return Evaluation(run(ours, datasets).folds + run(theirs, encoded).folds)


def head_to_head(scores: dict[str, dict[str, float]], method: str) -> str:
    """Say how the oblique base learner fared against the univariate one within a method."""
    ours, theirs = (scores[f"{method}, {kind}"] for kind in SPLITTERS)
    gains = {name: ours[name] - theirs[name] for name in ours}
    finished = [name for name, gain in gains.items() if math.isfinite(gain)]
    if not finished:
        return f"{method}: no data set has results for both base learners."
    pair = compare({"a": {d: ours[d] for d in finished}, "b": {d: theirs[d] for d in finished}})
    wins, ties, losses = pair.win_tie_loss("a", "b")
    return (
        f"{method}: oblique against axis {np.mean([gains[d] for d in finished]):+.3f} micro-F1; "
        f"won {wins}, tied {ties}, lost {losses}; Wilcoxon p {pair.wilcoxon('a', 'b').pvalue:.2g}."
    )


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    try:
        if has_data(args):
            datasets, skipped = load_datasets(
                args, partial(prepare, args=args), has_lists=not args.labels
            )
        else:
            datasets, skipped = generated_sets(), []
        result = measure(args, datasets)
        tables = result.metrics
        measures = [
            *(Measure(name, tables[name], higher_is_better=True) for name in GAINS),
            *(Measure(name, tables[name], ".4f") for name in LOSSES),
            Measure("Fit (ms)", result.fit_times, ".1f", scale=1000, geometric=True),
            Measure("Predict (ms)", result.predict_times, ".1f", scale=1000, geometric=True),
        ]
        notes = [
            f"Means over {args.folds} folds. 'axis' is our tree with univariate splits.",
            *(head_to_head(tables["Micro-F1"], method) for method in args.methods),
            *skipped,
            *(f"{f.estimator} failed on {f.dataset}: {f.error}" for f in result.failures),
        ]
        report(args, measures, list(dict.fromkeys(notes)))
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
