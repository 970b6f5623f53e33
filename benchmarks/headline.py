"""Measure the README's table: otree's models against CatBoost and LightGBM, all untuned.

With no arguments it uses the twelve business tables of business_tables.py.
"""

import argparse
import statistics
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from boosters import LEARNERS, Learner, Predict, as_they_are, predictor, together
from boosting import KEY, STRONGEST, choose_data, measure
from data_sources import add_data_arguments, check_data_arguments, has_data, one_hot, sample_rows
from report import Measure, Section, add_markdown_argument, by_dataset, show_sections
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeRegressor
from tuned_tree import TunedTree

import otree
from otree._extras import require
from otree.stats._tables import TextTable

MAX_ROWS = 10_000


def _fit(kinds: tuple[Any, Any], X: Any, y: Any, seed: int, **options: Any) -> Predict:
    """`kinds` has a classifier and a regressor."""
    return predictor(kinds[y.dtype.kind == "f"](random_state=seed, **options).fit(X, y))


def _tuned_regressor(random_state: int) -> GridSearchCV:
    sizes = {"min_samples_leaf": [3, 10, 30, 100, 300]}
    return GridSearchCV(DecisionTreeRegressor(random_state=random_state), sizes, cv=3)


def _ebm(X: Any, y: Any, seed: int) -> Predict:
    from interpret import glassbox

    kinds = glassbox.ExplainableBoostingClassifier, glassbox.ExplainableBoostingRegressor
    with warnings.catch_warnings(action="ignore"):  # of what its plots would leave out
        return _fit(kinds, X, y, seed, n_jobs=1)


_TREES = otree.ObliqueTreeClassifier, otree.ObliqueTreeRegressor
_OBLIQUE_FORESTS = otree.ObliqueForestClassifier, otree.ObliqueForestRegressor
_ONE_HOT = partial(together, one_hot)
QUICK = {
    "otree tree": Learner("otree", as_they_are, partial(_fit, _TREES)),
    "otree scorecard": Learner("otree", as_they_are, partial(_fit, _TREES, leaf_model="additive")),
    "otree booster": LEARNERS["otree"],
    "tuned tree": Learner("sklearn", _ONE_HOT, partial(_fit, (TunedTree, _tuned_regressor))),
    **{name: LEARNERS[name] for name in STRONGEST},
}
EBM = {"EBM": Learner("interpret", LEARNERS["CatBoost"].convert, _ebm)}
FORESTS = {
    "otree forest": Learner("otree", as_they_are, partial(_fit, _OBLIQUE_FORESTS)),
    "random forest": Learner(
        "sklearn", _ONE_HOT, partial(_fit, (RandomForestClassifier, RandomForestRegressor))
    ),
}
READABLE = "otree tree", "otree scorecard", "tuned tree", "EBM"


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--ebm", action="store_true", help="also run InterpretML's EBM, which is slow")
    add("--forests", action="store_true", help="also run otree's and scikit-learn's forests")
    add("--regression", action="store_true", help="take even a few whole numbers for amounts")
    add("--seed", type=int, default=0, help="of the split and the models (default: 0)")
    add_data_arguments(parser)
    add_markdown_argument(parser)
    args = parser.parse_args(argv)
    check_data_arguments(parser, args)
    args.business = args.business or not has_data(args)
    return args


def size(predict: Any) -> str | None:
    """What a reader has to take in: a number and its unit."""
    model = getattr(predict.__self__, "best_estimator_", predict.__self__)
    if hasattr(model, "term_names_"):
        return f"{len(model.term_names_) * np.size(model.intercept_)} plots"
    if getattr(model, "leaf_model", "constant") == "constant":
        return f"{model.get_n_leaves()} leaves"
    table = otree.effects(model).query("column != '(base)'")
    lines = table.filter(["node", "column", "condition", "class"]).drop_duplicates()
    return f"{len(lines) + model.get_n_leaves() - 1} lines"


def summary(skill: Measure, seconds: Measure, sizes: dict[str, list[str]]) -> TextTable:
    """A readable model gets no credit for beating the boosters, which faint tables reward."""
    rows, times = [], seconds.table
    for name, column in skill.table.items():
        skills = [min(x, 1) if name in READABLE else x for x in column.values()]
        ratios = [time / times["LightGBM"][dataset] for dataset, time in times[name].items()]
        amounts = [each.split() for each in sizes.get(name, [])]
        middle = statistics.median(int(x) for x, _ in amounts) if amounts else None
        rows.append(
            [
                name,
                *(f"{of(skills):.2f}" for of in (statistics.fmean, statistics.median, min)),
                "" if middle is None else f"{middle:.0f} {amounts[0][1]}",
                f"{float(f'{statistics.geometric_mean(ratios):.2g}'):g}",
            ]
        )
    header = ["Model", "Mean skill", "Median", "Worst", "Median size", "Fit time / LightGBM's"]
    return TextTable(header, rows)


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    learners = QUICK | (EBM if args.ebm else {}) | (FORESTS if args.forests else {})
    sizes: dict[str, list[str]] = {name: [] for name in learners if name in READABLE}

    def note_size(name: str, predict: Predict) -> None:
        if name in sizes:
            sizes[name].append(size(predict))

    try:
        for learner in learners.values():
            require(learner.module, "rivals")
        datasets, notes = choose_data(args)
        datasets = sample_rows(datasets, MAX_ROWS, args.seed)
        _, seconds, skill = measure(datasets, learners, args.seed, note_size)
        if not (judged := list(skill.table["LightGBM"])):
            raise ValueError("No rival beats a constant on these data, so skill has no meaning.")
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    key = [
        *KEY,
        f"A table is cut to {MAX_ROWS:,} random rows. Each model runs on one thread.",
        f"In the summary, the skill of {', '.join(sizes)} counts as at most 1 for each table.",
        *notes,
    ]
    sections: list[Section] = [
        ("Key", "\n".join(key)),
        ("Skill by table", by_dataset(skill, list(learners), list(datasets))),
        (f"Summary of {len(judged)} tables", summary(skill, seconds, sizes)),
    ]
    show_sections(sections, args.markdown)


if __name__ == "__main__":
    main()
