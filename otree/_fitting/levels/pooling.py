"""A table whose many-level columns are replaced by their groups."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from otree._constants import COARSE, MANY_LEVELS, N_FOLDS
from otree._fitting.config import FitConfig
from otree._fitting.levels.grouping import LevelSums, group_levels
from otree._fitting.training_set import TrainingSet
from otree._input.repeats import case_keys
from otree._input.training import prepare_piece
from otree._input.weights import Weights
from otree._kernels.data import number_keys
from otree._model.schema import Encoded, Schema
from otree._typing import Array, Floats, Ints, Mask


def many_level_columns(schema: Schema) -> Mask:
    """By categorical column."""
    return np.diff(schema.level_start) > MANY_LEVELS


def needs_pooling(config: FitConfig) -> bool:
    """An unpruned tree is meant to tell all its rows apart."""
    is_whole = config.prune is None and config.has_constant_leaves
    return not (is_whole or config.is_pooled) and bool(many_level_columns(config.schema).any())


@dataclass(frozen=True, eq=False)
class Pooling:
    """Features of levels are counted here from the first of them, in either schema."""

    schema: Schema
    pooled_schema: Schema
    group: Ints  # of each level: without each fold in turn, and last with all the rows
    share: Floats  # of each level in a many-level column, among all the rows

    @classmethod
    def of(cls, schema: Schema, sums: list[LevelSums], multiple: float = 1) -> Self:
        """`sums` has an entry for each many-level column. `multiple` is as in `group_levels`."""
        levels, each_sums, groups, shares, first = dict(schema.levels), iter(sums), [], [], 0
        columns = schema.categorical_columns.tolist()
        for column, is_many in zip(columns, many_level_columns(schema), strict=True):
            size, last = len(levels[column]), levels[column][-1]
            group: Ints = np.tile(np.arange(size), (N_FOLDS + 1, 1))
            share = np.zeros(size)
            if is_many:
                own = next(each_sums)
                group = group_levels(own, last is None, multiple)
                share = own.weight.sum(axis=1) / own.weight.sum()
                levels[column] = (*range(group.max()), None if last is None else int(group.max()))
            groups.append(group + first)
            shares.append(share)
            first += len(levels[column])
        group = np.hstack(groups).astype(np.int32)
        return cls(schema, replace(schema, levels=levels), group, np.concatenate(shares))

    @cached_property
    def _features(self) -> Ints:
        return self.group + np.int32(self.schema.n_numeric)

    def table(self, table: Encoded, fold: Ints) -> Encoded:
        """A row's `fold` is left out of its groups. N_FOLDS leaves out nothing."""
        assert table.codes is not None
        start, pooled_start = self.schema.level_start, self.pooled_schema.level_start
        codes = table.codes + (pooled_start - start)[:-1]
        first = fold * self.group.shape[1] - self.schema.n_numeric
        for j in np.flatnonzero(many_level_columns(self.schema)):
            codes[:, j] = self._features.take(first + table.codes[:, j])
        return Encoded(table.numeric, codes, pooled_start)

    def new_table(self, table: Encoded) -> Encoded:
        """For rows that were not trained on. An unseen level joins the ordinary ones."""
        assert table.codes is not None
        start, schema = self.pooled_schema.level_start, self.schema
        if_unseen = np.where(many_level_columns(schema), start[:-1], start[-1])
        known = self._features[-1].take(table.codes - schema.n_numeric, mode="clip")
        return Encoded(
            table.numeric, np.where(table.codes < schema.n_features, known, if_unseen), start
        )

    def config(self, config: FitConfig) -> FitConfig:
        schema = self.pooled_schema
        return replace(config, schema=schema, sign=self.resized(config.sign, 0), is_pooled=True)

    def resized(self, by_feature: Array, of_a_level: float) -> Array:
        """For the features of the pooled schema, which can be more than before."""
        n, size = self.schema.n_numeric, self.pooled_schema.n_features
        return np.pad(by_feature[:n], (0, size - n), constant_values=of_a_level)


def pool_levels(training: TrainingSet) -> tuple[TrainingSet, Pooling, Ints]:
    """The training set that a fit sees, the way back from it, and the codes that its rows had."""
    weights, outputs = training.weights, training.outputs
    y = training.y if outputs is None else outputs.fingerprints()
    key = case_keys(training.table.row_keys, y) if weights.key is None else weights.key
    rows, fold, weights = spread_over_folds(weights, key)
    if rows is not None:
        training = _take(training, rows, weights)
    table, schema = training.table, training.table.schema
    sums = add_up_levels(schema, table.raw, fold, _targets(training), weights)
    pooling = Pooling.of(schema, sums)
    raw = pooling.table(table.raw, fold)
    cleaned = raw if table.cleaned is table.raw else replace(raw, numeric=table.cleaned.numeric)
    by_feature: dict[str, Any] = {
        "scale": pooling.resized(table.scale, 1),
        "shift": pooling.resized(table.shift, 0),
    }
    pooled = replace(table, schema=pooling.pooled_schema, raw=raw, cleaned=cleaned, **by_feature)
    assert table.raw.codes is not None
    return replace(training, table=pooled), pooling, table.raw.codes


def spread_over_folds(weights: Weights, case_key: Array) -> tuple[Ints | None, Ints, Weights]:
    """Give each observation a fold at random, so that neither row order nor counting matters.

    Copies stay together, and a row that counts several observations is split among their folds.
    Returns the row that each part comes from, or None if there is no split; its fold; its weights.
    """
    key = case_key if weights.key is None else weights.key
    fold = (key - key // N_FOLDS * N_FOLDS).astype(np.intp)  # many times quicker than %
    if weights.key is not None or (weights.count.max() <= 1 and np.diff(np.sort(case_key)).all()):
        return None, fold, weights
    case = number_keys(case_key)[1]
    total = np.bincount(case, weights.count)
    n_units = np.ceil(total.clip(1, 2.0**53)).astype(np.int64)
    in_fold = np.random.default_rng(0).multinomial(n_units, [1 / N_FOLDS] * N_FOLDS)
    # The rows of a case divide the range from 0 to 1 among them, and so do its folds.
    edges = np.pad(in_fold.cumsum(axis=1) / n_units[:, None], ((0, 0), (1, 0)))
    edges[edges == 1] = np.inf
    order, size, start = np.argsort(case, kind="stable"), weights.count / total[case], 0.0 * case
    start[order] = (size[order].cumsum() - size[order] - case[order]).clip(0)
    end = np.maximum(start + size, np.nextafter(start, 2))
    overlap = np.diff(edges[case].clip(start[:, None], end[:, None]))
    rows, fold = np.nonzero(overlap > COARSE * (end - start)[:, None])
    if len(rows) == len(case):
        return None, fold, weights
    share = overlap[rows, fold] / np.bincount(rows, overlap[rows, fold])[rows]
    whole = weights.weight, weights.evidence, weights.count
    return rows, fold, Weights(*(each[rows] * share for each in whole))


def add_up_levels(
    schema: Schema, table: Encoded, fold: Ints, targets: Any, weights: Weights
) -> list[LevelSums]:
    assert table.codes is not None
    start, evidence = schema.level_start.tolist(), weights.evidence * (weights.weight > 0)
    return [
        LevelSums.of(
            table.codes[:, j] - start[j],
            start[j + 1] - start[j],
            fold,
            targets,
            evidence,
            weights.count,
        )
        for j in np.flatnonzero(many_level_columns(schema)).tolist()
    ]


def class_targets(y: Ints, n_classes: int) -> Any:
    """Indicators of the classes. Of two, the second says all."""
    if n_classes <= 2:
        return y[:, None].astype(float)
    return sp.csr_array((np.ones(len(y)), y, np.arange(len(y) + 1)), (len(y), n_classes))


def bulk_of(y: Floats, count: Floats, n_rows: float) -> tuple[float, float]:
    """Limits that hold back the few most extreme targets, lest each make a group of its own."""
    order = np.argsort(y)
    rows = count[order].cumsum()
    few = min(int(n_rows ** (1 / 3)), int(rows[-1] / 10 + COARSE)) + 0.5
    low, high = y[order.take(rows.searchsorted([few, rows[-1] - few]), mode="clip")].tolist()
    return (low, high) if low < high else (float(y.min()), float(y.max()))


def numeric_targets(y: Floats, low: float, high: float) -> Floats:
    """From 0 to 1, so that outputs count alike."""
    scaled: Floats = (y.clip(low, high) / 2 - low / 2) / (high / 2 - low / 2 or 1)
    return scaled


def _targets(training: TrainingSet) -> Any:
    if training.n_classes:
        return class_targets(training.y, training.n_classes)
    if training.outputs is not None and training.has_classes:
        return training.outputs.matrix
    count, n_rows = training.of_rows(training.weights.count), training.weights.evidence.sum()
    columns = [(x.y, *bulk_of(x.of_rows(x.y), count, n_rows)) for x in training.each_output()]
    return np.column_stack([numeric_targets(*column) for column in columns])


def _take(training: TrainingSet, rows: Ints, weights: Weights) -> TrainingSet:
    table, outputs = training.table, training.outputs
    raw = table.raw.take(rows)
    weight = table.weight[rows] * weights.count / training.weights.count[rows]
    table = prepare_piece(table.schema, raw, weight, rows, keep_rows_apart=False)
    if outputs is not None:
        matrix = outputs.matrix[rows] if training.has_classes else outputs.matrix[:, rows].copy()
        outputs = replace(outputs, matrix=matrix)
    return TrainingSet(training.y[rows], training.n_classes, weights, table, outputs)
