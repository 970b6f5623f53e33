"""A table of a tree's leaves, for reading, validating and monitoring it."""

from collections.abc import Iterable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from otree._describe.class_weights import ClassWeighting
from otree._describe.intervals import rate_interval, value_interval
from otree._describe.models import class_labels, one_tree, read_target
from otree._describe.outputs import select_output, target_columns, target_of
from otree._describe.paths import leaf_rules
from otree._describe.rules import RuleWriter
from otree._describe.words import MOST_LEVELS
from otree._input.encoding import encode
from otree._input.frames import is_dask
from otree._input.partitions import Part, Partitions
from otree._input.weights import WeightTotals, given_weights
from otree._model.fitted import FittedModel
from otree._typing import Floats, Ints

_ROWS_OF_AN_EMPTY_LEAF = 0.5  # the usual correction, without which the index would be infinite
_NamedColumns: TypeAlias = Iterator[tuple[str, Any]]


def segments(
    model: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    output: str | int | None = None,
    max_levels: int | None = MOST_LEVELS,
) -> Any:
    """Return a frame with a row for each leaf: its rule, its size and its rates.

    Parameters
    ----------
    model : ObliqueTreeClassifier or ObliqueTreeRegressor
        A fitted tree, or a threshold classifier from scikit-learn around one.
    X : table or None, default=None
        New rows, to compare with the training rows. A Dask table is added up by its partitions.
    y : array-like or None, default=None
        Their targets, with a column for each of several outputs.
    sample_weight : array-like or None, default=None
        Their weights.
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

    Examples
    --------
    >>> from otree import ObliqueTreeClassifier, segments
    >>> X, y = [["Jan"], ["Feb"], ["Jun"], ["Jul"], ["Aug"]] * 9, ["ski", "ski", *["swim"] * 3] * 9
    >>> table = segments(ObliqueTreeClassifier().fit(X, y), X, y)
    >>> table[["rule", "rows", "observed_ski"]].sort_values("rows").values.tolist()
    [['x0 in {Feb, Jan}', 18, 1.0], ['x0 not in {Feb, Jan}', 27, 0.0]]
    """
    fitted = one_tree(model, "segments", thresholds=True)
    for name, given in (("y", y), ("sample_weight", sample_weight)):
        if X is None and given is not None:
            raise ValueError(f"{name} belongs to the rows of X, and X is None.")
    y, fitted = target_of(fitted, y, output), select_output(fitted, output)
    tree = fitted.trees[0]
    leaves = np.flatnonzero(~tree.is_split)
    rule_of = dict(leaf_rules(RuleWriter(fitted, max_levels=max_levels)))
    rows = tree.n_node_samples[leaves]
    columns: dict[str, Any] = {
        "leaf": leaves,
        "rule": [rule_of[leaf] for leaf in leaves.tolist()],
        "rows": rows.astype(np.int64) if (rows % 1 == 0).all() and rows.max() < 2**63 else rows,
        "share": tree.sample_weight[leaves] / tree.sample_weight[0],
        "weight": tree.weighted_n_node_samples[leaves],
    }
    views = {f"_{each.name}": fitted.output(k) for k, each in enumerate(fitted.outputs)}
    views = views or {"": fitted}
    more = [pair for suffix, view in views.items() for pair in _estimates(view, suffix, leaves)]
    if X is not None:
        more += _new_data(fitted, views, leaves, Part(0, X, y, sample_weight))
    for name, column in more:
        if name in columns:
            raise ValueError(
                f"Two outputs would both have the column {name!r}. Choose one with the parameter "
                "output, or rename one and fit again."
            )
        columns[name] = column
    return nw.from_dict(columns, backend=_backend(X)).to_native()


def _backend(X: Any) -> Any:
    frame = None if is_dask(X) else nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame.implementation
    for library in filter(find_spec, ("pandas", "polars", "pyarrow")):
        return library
    raise ModuleNotFoundError("segments returns a frame, so it needs pandas, polars or pyarrow.")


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
        low, high = (each[:, None] for each in value_interval(tree, leaves, view.criterion))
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
    arrays = {name: centre, "low": low, "high": high, "lift": _ratio(centre, overall)}
    yield from _by_class(view, suffix, arrays | weighted)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    ratio: Floats = top / np.where(bottom == 0, np.nan, bottom)
    return ratio


class _NewTotals(NamedTuple):
    """Totals over new rows, with their weights divided by the greatest."""

    totals: WeightTotals
    n_rows: Floats  # by leaf
    weight: Floats
    outputs: dict[tuple[str, str], Floats]  # leaves by classes, under an output and a name


def _new_data(
    fitted: FittedModel, views: dict[str, FittedModel], leaves: Ints, given: Part
) -> _NamedColumns:
    add_up = partial(_add_up, fitted, views, leaves)
    if is_dask(given.X):
        partitions = Partitions.of(given.X, given.y, given.sample_weight)
        sums: _NewTotals | None = partitions.reduce(add_up, _merge, "Adding up the segments")
    else:
        sums = add_up(given)
    if sums is None:
        raise ValueError("sample_weight is zero in every row. Give some row a positive weight.")
    tree, totals, total = fitted.trees[0], sums.totals, sums.weight.sum()
    old, new = tree.sample_weight[leaves] / tree.sample_weight[0], sums.weight / total
    floored = np.where(new > 0, new, np.minimum(_ROWS_OF_AN_EMPTY_LEAF / totals.n_rows, old))
    yield "new_rows", sums.n_rows.astype(np.int64)
    yield "new_share", new
    yield "psi", (floored - old) * np.log(floored / old)
    for suffix, view in views.items():
        own = {name: each for (output, name), each in sums.outputs.items() if output == suffix}
        means = {name: _ratio(each, sums.weight[:, None]) for name, each in own.items()}
        yield from _by_class(view, suffix, means)


def _add_up(
    fitted: FittedModel, views: dict[str, FittedModel], leaves: Ints, part: Part
) -> _NewTotals | None:
    tree, table = fitted.trees[0], encode(fitted.schema, part.X, fitted.name)
    weight = given_weights(part.sample_weight, table.n_rows)
    if not weight.any():
        return None
    totals, weight = WeightTotals.of(weight), weight / weight.max()
    reached = tree.apply(table, fitted.n_jobs)

    def by_leaf(of_row: Any) -> Floats:
        return np.bincount(reached, of_row, tree.node_count)[leaves].astype(np.float64)

    def weighted(columns: Any) -> Floats:
        return np.column_stack([by_leaf(each * weight) for each in columns])

    rows, sums = np.arange(table.n_rows, dtype=np.int32), {}
    targets = _targets(fitted, views, part.y, table.n_rows)
    for suffix, view in views.items():
        if tree.terms is not None:
            expected = view.ensembles[0].link.inverse(tree.scores(table, rows, reached))
            sums[suffix, "expected"] = weighted(ClassWeighting(view).undo(expected).T)
        if part.y is not None:
            target = next(targets)
            each_class = (target == k for k in range(len(class_labels(view))))
            sums[suffix, "observed"] = weighted(each_class if view.has_classes else [target])
    return _NewTotals(totals, by_leaf(weight > 0), by_leaf(weight), sums)


def _merge(parts: list[_NewTotals]) -> _NewTotals:
    totals = WeightTotals.merge([part.totals for part in parts])
    factors = [part.totals.greatest / totals.greatest for part in parts]

    def add(arrays: Iterable[Floats]) -> Any:
        return sum(factor * array for factor, array in zip(factors, arrays, strict=True))

    outputs = {key: add(part.outputs[key] for part in parts) for key in parts[0].outputs}
    n_rows = np.sum([part.n_rows for part in parts], axis=0)
    return _NewTotals(totals, n_rows, add(part.weight for part in parts), outputs)


def _targets(
    fitted: FittedModel, views: dict[str, FittedModel], y: Any, n_rows: int
) -> Iterator[Any]:
    if not fitted.outputs:
        yield read_target(fitted, y, n_rows)
        return
    each = iter(views.values())
    yield from target_columns(fitted, y).read(lambda x: read_target(next(each), x, n_rows))
