"""One pass over a Dask table that learns its schema, its classes and the scale of its weights.

A random sample of bounded size gives the medians. To it we add an example row for every level,
class, minimum, maximum and column with missing values, so that the in-memory code, which reads only
these rows, misses none of them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from otree._extras import require
from otree._input.cells import Cells
from otree._input.encoding import encode_training_rows, infinite_error
from otree._input.frames import is_pandas
from otree._input.learning import declared_columns, learn_schema
from otree._input.partitions import Part, Partitions
from otree._input.reading import RawTable, read_table
from otree._input.repeats import Cases, Verdict, case_keys, row_keys
from otree._input.targets import read_classes, read_values
from otree._input.texts import as_booleans, as_quantities
from otree._input.weights import Weights, WeightTotals, given_weights
from otree._model.schema import Encoded, Schema
from otree._typing import Array, Floats, Ints

PIECE_SIZE = "otree.piece-size"  # the key of Dask's configuration
_USUAL_PIECE_SIZE = "64MiB"
_BYTES_TO_GROW_A_ROW = 200
_FEWEST_ROWS = 400
_ROWS_FOR_A_SURVEYED_ROW = 4  # a survey's rows are raw, and four surveys are merged at once
_ROWS_FOR_AN_EXTREME = 4  # the largest and smallest targets show whether any is mistyped
_MOST_EXTREMES = 2000
_EXAMPLE_WEIGHT = 1e-30  # negligible, so that example rows do not bias the medians


def count_piece_rows(n_columns: int) -> int:
    """How many rows one task may grow a tree on."""
    dask = require("dask", "dask")
    given = dask.config.get(PIECE_SIZE, _USUAL_PIECE_SIZE)
    try:
        n_rows = int(dask.utils.parse_bytes(given)) // (8 * n_columns + _BYTES_TO_GROW_A_ROW)
    except (AttributeError, OverflowError, TypeError, ValueError):
        n_rows = 0
    if n_rows < _FEWEST_ROWS:
        raise ValueError(
            f"Dask's setting {PIECE_SIZE!r} is {given!r}. It must be a size such as '256MiB' that "
            f"holds at least {_FEWEST_ROWS} rows of {n_columns} columns."
        )
    return n_rows


@dataclass(frozen=True)
class Reading:
    """The parameters by which the partitions are read."""

    categorical_features: Any
    weight_type: str
    check_values: Callable[[Floats, Array], None] | None  # None for classes
    seed: int


class Rows(NamedTuple):
    """The rows of positive weight in a partition or a piece."""

    table: Encoded
    y: Array  # class numbers, or the numeric target
    weights: Weights  # without class weights


@dataclass(frozen=True, eq=False)
class Survey:
    schema: Schema
    classes: Array  # empty for numbers
    totals: WeightTotals
    weight_type: str
    verdict: Verdict = Verdict()  # noqa: RUF009  (it is immutable)
    copied: Cases | None = None  # those whose copies would together count as several observations
    without_offset: Callable[[Rows], Rows] | None = None
    correct_targets: Callable[[Array, Floats], Floats] | None = None  # given their evidence

    @property
    def has_counts(self) -> bool:
        return self.weight_type == "frequency" or self.verdict.unit is not None

    @property
    def evidence(self) -> float:
        """Of the whole table, roughly, if its target is numeric."""
        n_rows, _, greatest, mean = self.totals
        if self.weight_type == "frequency":
            return n_rows * mean * greatest
        factor = 1 if self.verdict.evidence is None else self.verdict.evidence.item(0)
        return n_rows * factor / (self.verdict.unit or 1)

    def weights(self, table: Encoded, y: Array, weight: Floats) -> Weights:
        """`weight` is scaled already."""
        if self.weight_type == "frequency":
            return Weights(weight, weight, weight)
        if self.copied is None:
            return self.verdict.apply(weight, y)
        key = case_keys(row_keys(table), y)
        index = self.copied.key.searchsorted(key).clip(0, len(self.copied.key) - 1)
        size = np.where(self.copied.key[index] == key, self.copied.weight[index], weight)
        return self.verdict.apply(weight, y, size)

    def read(self, part: Part) -> Rows | None:
        raw = read_table(part.X)
        weight = given_weights(part.sample_weight, raw.shape[0])
        y: Array
        if len(self.classes):
            labels, indices = read_classes(part.y, len(weight), is_quiet=True)
            y = self.classes.searchsorted(labels).take(indices)
        else:
            y = read_values(part.y, len(weight))
        if not weight.all():
            if not weight.any():
                return None
            raw, y, weight = raw.without_zero_weights(weight), y[weight > 0], weight[weight > 0]
        table = encode_training_rows(
            self.schema,
            raw,
            "a level that the first pass did not see. Give it one type in all partitions, and the "
            "same rows in each computation.",
        )
        weights = self.weights(table, y, self.totals.scaled(weight, self.weight_type).weight)
        if self.without_offset is not None:
            table, y, weights = self.without_offset(Rows(table, y, weights))
        if self.correct_targets is not None:
            y = self.correct_targets(y, weights.evidence)
        return Rows(table, y, weights)


class _SurveySample(NamedTuple):
    X: Any
    y: Array
    weight: Floats
    key: Floats  # the rows with the least keys are a random sample
    totals: WeightTotals


def survey(partitions: Partitions, reading: Reading, piece_rows: int) -> tuple[Survey, Rows]:
    """Survey the table. Also return the sampled rows and the example rows, encoded."""
    size = piece_rows // _ROWS_FOR_A_SURVEYED_ROW
    X, y, weight, key, totals = partitions.reduce(
        partial(_sample, reading, size), partial(_merge, reading, size), "Surveying the columns"
    )
    drawn = np.where(_is_drawn(key, size), weight / totals.greatest, _EXAMPLE_WEIGHT)
    raw = _with_booleans(read_table(X), reading) if is_pandas(X) else read_table(X)
    schema, table, _ = learn_schema(raw, reading.categorical_features, drawn)
    classes: Array = np.empty(0)
    if reading.check_values is None:
        classes, y = read_classes(y, len(y))
    else:
        reading.check_values(y, np.ones(len(y), bool))
    rows = Rows(table, y, totals.scaled(weight, reading.weight_type))
    return Survey(schema, classes, totals, reading.weight_type), rows


def _with_booleans(raw: RawTable, reading: Reading) -> RawTable:
    """Dask turns a column of objects into text, and pandas keeps booleans with None as objects."""
    declared = declared_columns(raw, reading.categorical_features)
    cells = {j: x if j in declared else as_booleans(x) or x for j, x in raw.cells.items()}
    return replace(raw, cells=cells)


def _sample(reading: Reading, size: int, part: Part) -> _SurveySample | None:
    weight = given_weights(part.sample_weight, len(part.X))
    if reading.check_values is None:
        labels, indices = read_classes(part.y, len(weight), is_quiet=True)
        y = labels[indices]
    elif (y := read_values(part.y, len(weight)))[weight > 0].any():
        reading.check_values(y, weight > 0)
    if not weight.any():
        return None
    key = np.random.default_rng([reading.seed, part.number]).random(len(weight))
    return _thinned(_SurveySample(part.X, y, weight, key, WeightTotals.of(weight)), reading, size)


def _merge(reading: Reading, size: int, samples: list[_SurveySample]) -> _SurveySample:
    tables, *vectors, totals = zip(*samples, strict=True)
    if len({each.dtype.kind in "biuf" for each in vectors[0]}) > 1:  # NumPy would make all text
        vectors[0] = tuple(each.astype(object) for each in vectors[0])
    y, weight, key = map(np.concatenate, vectors)
    whole = _SurveySample(_join(tables), y, weight, key, WeightTotals.merge(totals))
    return _thinned(whole, reading, size)


def _join(tables: tuple[Any, ...]) -> Any:
    """Concatenate samples of X, whose categorical columns may differ in their categories."""
    if not is_pandas(tables[0]):
        library: Any = np.ma if any(map(np.ma.isMaskedArray, tables)) else np
        return library.concatenate(tables)
    pd = require("pandas", "dask")
    if not all(table.columns.equals(tables[0].columns) for table in tables):
        raise ValueError("The partitions of X differ in their columns, or in their order.")
    columns = []
    for index, name in enumerate(tables[0].columns):
        parts = [table.iloc[:, index] for table in tables]
        types = [part.dtype for part in parts]
        if any(each != types[0] for each in types):
            if any(getattr(each, "ordered", False) for each in types):
                raise ValueError(
                    f"Column {name!r} is ordered, but its partitions differ in their categories. "
                    "Set them all with astype(pandas.CategoricalDtype(levels, ordered=True))."
                )
            parts = [part.astype(object) for part in parts]
        column = pd.concat(parts, ignore_index=True)
        is_categorical = any(isinstance(each, pd.CategoricalDtype) for each in types)
        columns.append(column.astype("category") if is_categorical else column)
    return pd.concat(columns, axis=1).set_axis(tables[0].columns, axis=1)


def _is_drawn(key: Floats, size: int) -> Array:
    return key <= (np.partition(key, size - 1)[size - 1] if len(key) > size else np.inf)


def _thinned(sample: _SurveySample, reading: Reading, size: int) -> _SurveySample:
    """Keep the `size` rows with the least keys, and the example rows."""
    used = np.flatnonzero(sample.weight)
    raw = read_table(sample.X).without_zero_weights(sample.weight)
    is_kept, y = _is_drawn(sample.key[used], size), sample.y[used]
    declared = declared_columns(raw, reading.categorical_features)
    for column in range(raw.shape[1]):
        cells = raw.column(column)
        for row in np.flatnonzero(cells.values.dtype.kind == "f" and np.isinf(cells.values))[:1]:
            raise infinite_error(raw.name(column), raw.row_number(row))
        if column in declared:
            cells = cells.as_levels()
        elif len(cells.levels) > size and (parsed := as_quantities(cells)) is not None:
            is_kept[_one_of_each(np.where(parsed.missing(), cells.values, -1))] = True  # each blank
            cells = parsed
        for rows in _example_rows(cells):
            if len(rows) > size + 1:
                raise ValueError(
                    f"Column {raw.name(column)!r} has more than {size:,} levels. Drop it if it "
                    f"holds IDs, or else raise Dask's setting {PIECE_SIZE!r}."
                )
            is_kept[rows] = True
    if reading.check_values is None:
        is_kept[_one_of_each(read_classes(y, len(y), is_quiet=True)[1])] = True
    else:
        n_extreme = min(size // _ROWS_FOR_AN_EXTREME, _MOST_EXTREMES, len(y))
        is_kept[np.argpartition(y, n_extreme - 1)[:n_extreme]] = True
        is_kept[np.argpartition(-y, n_extreme - 1)[:n_extreme]] = True
    rows = used[is_kept]
    X = sample.X.iloc[rows] if is_pandas(sample.X) else sample.X[rows]
    return _SurveySample(X, sample.y[rows], sample.weight[rows], sample.key[rows], sample.totals)


def _example_rows(cells: Cells) -> Iterator[Ints]:
    if cells.has_levels:
        yield _one_of_each(cells.values)
        return
    is_missing = cells.missing()
    yield np.flatnonzero(is_missing)[:1]
    if not is_missing.all():
        yield np.array([np.nanargmin(cells.values), np.nanargmax(cells.values)])


def _one_of_each(codes: Ints) -> Ints:
    """A row for each code, of which -1 may be one."""
    row = np.full(int(codes.max()) + 2, -1)
    row[codes] = np.arange(len(codes))
    return row[row >= 0]
