"""A table of a tree's leaves or of bands of a score, for validating and monitoring a model."""

from collections.abc import Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from otree._describe.class_weights import ClassWeighting
from otree._describe.intervals import rate_interval, value_interval
from otree._describe.models import class_labels, loss_of, one_tree, tree_or_forest
from otree._describe.new_rows import (
    Groups,
    NewTable,
    NewTotals,
    add_up,
    as_counts,
    as_frame,
    given_rows,
    ratio,
    stability,
    views_of,
)
from otree._describe.outputs import select_output, target_of
from otree._describe.paths import leaf_rules
from otree._describe.rules import RuleWriter
from otree._describe.score_bands import ScoreBands
from otree._describe.words import MOST_LEVELS
from otree._input.partitions import Part
from otree._model.fitted import FittedModel
from otree._model.score_bands import N_CELLS
from otree._parameters import is_whole, refuse
from otree._typing import Floats, Ints

USUAL_BANDS = 10
_NamedColumns: TypeAlias = Iterator[tuple[str, Any]]


def segments(
    model: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    bands: int | str | None = "auto",
    output: str | int | None = None,
    max_levels: int | None = MOST_LEVELS,
) -> Any:
    """Return a frame with a row for each leaf or band of the score: its rule, size and rates.

    Parameters
    ----------
    model : tree, forest or booster
        A fitted model from otree, or a threshold classifier from scikit-learn around one.
    X : table or None, default=None
        New rows, to compare with the training rows. A Dask table is added up by its partitions.
    y : array-like or None, default=None
        Their targets, with a column for each of several outputs.
    sample_weight : array-like or None, default=None
        Their weights.
    bands : "auto", int or None, default="auto"
        None lists the leaves of a single tree. A number up to 100 gives so many bands of the
        training score, of about equal weight. "auto" gives ten for a scorecard with one leaf, a
        forest or a booster, and otherwise the leaves.
    output : str, int or None, default=None
        One of several outputs, by name or index, to list as if it were the only one. `y` may then
        hold its targets alone.
    max_levels : int or None, default=25
        As in `export_text`. None gives every level in ``rule``.

    Returns
    -------
    DataFrame
        Of the same library as X. Otherwise the first that is installed of pandas, polars and
        pyarrow. A classifier has each column that is marked * once for each class, as in
        ``low_bad``. Several outputs each have ``prediction`` and the marked columns, as in
        ``prediction_colour`` and ``low_colour_red``.

        - ``leaf``, ``rule``: the number as in `apply`, and the whole path.
        - ``rows``, ``share``, ``weight``: of the training rows. The share follows
          `sample_weight`, and the weight `class_weight` too.
        - ``prediction``, and a classifier's ``rate`` *: what the leaf predicts. A leaf with a
          model has no one class, and its number or rate is that of its training rows.
        - ``low`` *, ``high`` *: a 95% confidence interval from the leaf's own rows, widened if
          need be to hold that number or rate.
        - ``lift`` *: its ratio to that of all training rows.
        - If the model had class weights, they are taken out of the columns of rates, which are NaN
          where that cannot be done. ``weighted_rate`` * then has the rate with them.
        - With X, ``new_rows``, ``new_share`` and ``psi``, whose sum is the population stability
          index. Leaves with models also have ``expected`` *, their mean prediction for X.
        - With y, ``observed`` *: the rate or mean in the new rows, or NaN if there are none.
          A model of quantiles also has ``coverage``, the share at or below its prediction.

        Bands have ``band``, a number from 1, in place of ``leaf``, and no ``weight``. Their
        ``prediction`` * is the mean for their training rows, and ``rate`` * or ``mean`` what those
        rows had. With an offset, every figure is net of it.

    Notes
    -----
    Intervals are Wilson's for rates and Student's for numbers. They ignore that the same rows chose
    the splits. In ``psi``, a leaf with no new rows counts as half a row.

    The score behind the bands is the prediction, the probability of the second class, or with more
    classes that of the likeliest. The model keeps a histogram of it, which a booster makes from
    10,000 training rows and a forest from 4,000. Models of several outputs or over 100 classes have
    none.

    Examples
    --------
    >>> from otree import ObliqueTreeClassifier, segments
    >>> X, y = [["Jan"], ["Feb"], ["Jun"], ["Jul"], ["Aug"]] * 9, ["ski", "ski", *["swim"] * 3] * 9
    >>> table = segments(ObliqueTreeClassifier().fit(X, y), X, y)
    >>> table[["rule", "rows", "observed_ski"]].sort_values("rows").values.tolist()
    [['x0 in {Feb, Jan}', 18, 1.0], ['x0 not in {Feb, Jan}', 27, 0.0]]
    """
    fitted, given = (
        tree_or_forest(model, "segments", thresholds=True),
        given_rows(X, y, sample_weight),
    )
    if isinstance(bands, str) and bands == "auto":
        by_leaf = fitted.is_single_tree and (not fitted.score_cells or fitted.trees[0].is_split[0])
        bands = None if by_leaf else USUAL_BANDS
    elif bands is not None and not (is_whole(bands) and 1 <= int(bands) <= N_CELLS):
        raise refuse("bands", bands, f"'auto', None or a whole number from 1 to {N_CELLS}")
    if bands is None:
        one_tree(model, "segments with bands=None", thresholds=True)
    given = given and given._replace(y=target_of(fitted, y, output))
    fitted = select_output(fitted, output)
    if bands is None:
        return as_frame(leaf_columns(fitted, given, max_levels), X, "segments")
    return as_frame(band_columns(ScoreBands.of(fitted, int(bands)), given), X, "segments")


def band_columns(bands: ScoreBands, given: Part | None) -> dict[str, Any]:
    fitted, sums = bands.fitted, bands.sums
    columns: dict[str, Any] = {
        "band": np.arange(len(sums.rows)) + 1,
        "rule": bands.rules(),
        "rows": as_counts(sums.rows),
        "share": sums.weight / sums.weight.sum(),
    }
    columns.update(_by_class(fitted, "", bands.estimates()))
    if given is not None:
        new = add_up(fitted, bands.groups, given, expects=True)
        columns.update(_new_columns(fitted, columns["share"], new))
    return columns


def leaf_columns(fitted: FittedModel, given: Part | None, max_levels: int | None) -> dict[str, Any]:
    tree = fitted.trees[0]
    leaves = np.flatnonzero(~tree.is_split)
    rule_of = dict(leaf_rules(RuleWriter(fitted, max_levels=max_levels)))
    columns: dict[str, Any] = {
        "leaf": leaves,
        "rule": [rule_of[leaf] for leaf in leaves.tolist()],
        "rows": as_counts(tree.n_node_samples[leaves]),
        "share": tree.sample_weight[leaves] / tree.sample_weight[0],
        "weight": tree.weighted_n_node_samples[leaves],
    }
    views = views_of(fitted).items()
    more = [pair for suffix, view in views for pair in _estimates(view, suffix, leaves)]
    if given is not None:
        new = add_up(fitted, partial(_by_leaf, fitted), given, expects=tree.terms is not None)
        more += _new_columns(fitted, columns["share"], new)
    for name, column in more:
        if name in columns:
            raise ValueError(
                f"Two outputs would both have the column {name!r}. Choose one with the parameter "
                "output, or rename one and fit again."
            )
        columns[name] = column
    return columns


def _by_leaf(fitted: FittedModel, new: NewTable) -> Iterator[Groups]:
    tree = fitted.trees[0]
    number = (~tree.is_split).cumsum()
    yield Groups(slice(None), number[tree.apply(new.table, fitted.n_jobs)] - 1, int(number[-1]))


def _new_columns(fitted: FittedModel, old: Floats, new: NewTotals) -> _NamedColumns:
    share = new.weight / new.weight.sum()
    yield "new_rows", new.n_rows.astype(np.int64)
    yield "new_share", share
    yield "psi", stability(old, share, np.inf, new.totals.n_rows)
    for suffix, view in views_of(fitted).items():
        yield from _by_class(view, suffix, new.means(suffix))


def _by_class(view: FittedModel, suffix: str, arrays: dict[str, Floats]) -> _NamedColumns:
    """Columns from arrays of leaves by classes. `suffix` names the output, if there are several."""
    for k, label in enumerate([f"_{name}" for name in class_labels(view)] or [""]):
        for name, each in arrays.items():
            yield name + suffix + label, each[:, k]


def _estimates(view: FittedModel, suffix: str, leaves: Ints) -> _NamedColumns:
    tree = view.trees[0]
    value, weighted = tree.typical[leaves], {}
    if view.classes is None:
        name, centre, overall = "prediction", value, tree.typical[0]
        low, high = (each[:, None] for each in value_interval(tree, leaves, loss_of(view)))
    else:
        name, overall = "rate", tree.value[0] / tree.value[0].sum()
        seen = tree.value[leaves] / tree.value[leaves].sum(axis=1, keepdims=True)
        centre = seen if tree.is_scorecard else value
        if not tree.is_scorecard:
            yield "prediction" + suffix, view.classes[view.choose_classes(centre)].tolist()
        if (weighting := ClassWeighting(view)).is_weighted:
            weighted["weighted_rate"] = centre
            centre, overall, seen = map(weighting.undo, (centre, overall, seen))
        low, high = rate_interval(seen, tree.evidence[leaves, None])
    low, high = np.minimum(low, centre), np.maximum(high, centre)  # shrinkage may have moved it out
    arrays = {name: centre, "low": low, "high": high, "lift": ratio(centre, overall)}
    yield from _by_class(view, suffix, arrays | weighted)
