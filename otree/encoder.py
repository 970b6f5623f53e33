"""The symbolic-to-binary encoder, as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin

from otree._estimators.base import TableEstimator
from otree._input.learning import learn_schema
from otree._input.limits import MAX_DENSE_LEVEL_CELLS, check_size
from otree._input.reading import read_table
from otree._model.columns import in_memory
from otree._model.schema import TIMES, Encoded, Kind, Schema
from otree._parameters import check_choice
from otree._typing import Array, Floats, Ints

_SPARSE_OUTPUTS = ("auto", True, False)


class SymbolicEncoder(TransformerMixin, TableEstimator, BaseEstimator):
    """Turn a raw table into numbers, without imposing an order on categories.

    An unordered column with m values becomes m binary features, named ``colour=red``. An unseen
    level turns on none of them. Numbers and booleans pass through, dates and durations become
    seconds, and an ordered categorical becomes the index of its level.

    A column that has missing values in training gets one more feature, named ``age is missing``.
    A missing number is replaced by the training median.

    Parameters
    ----------
    categorical_features : "from_dtype", list or None, default="from_dtype"
        Text and unordered categorical columns are categorical. A list of names, column numbers or
        booleans makes further columns categorical. None allows no categorical column.
    sparse_output : bool or "auto", default="auto"
        Whether `transform` returns a CSR matrix. "auto" does for sparse input. It can be changed
        after `fit`.

    Attributes
    ----------
    categories_ : dict
        The levels of each categorical or ordered column, by its name.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Present if X had column names.

    Examples
    --------
    >>> from otree import SymbolicEncoder
    >>> encoder = SymbolicEncoder().fit([["red", 1.5], ["blue", 3.0]])
    >>> encoder.get_feature_names_out(["colour", "size"]).tolist()
    ['colour=blue', 'colour=red', 'size']
    >>> encoder.transform([["red", 2.0], ["green", 4.0]]).tolist()
    [[0.0, 1.0, 2.0], [0.0, 0.0, 4.0]]
    """

    _output: str | None = None  # the choice of `set_output`, which scikit-learn does not give back

    def __init__(
        self, *, categorical_features: Any = "from_dtype", sparse_output: bool | str = "auto"
    ) -> None:
        self.categorical_features = categorical_features
        self.sparse_output = sparse_output

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's kind, levels and median. `y` is there for pipelines."""
        check_choice("sparse_output", self.sparse_output, _SPARSE_OUTPUTS)
        self._set_schema(learn_schema(read_table(X), self.categorical_features)[0])
        return self

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose what `transform` returns: "default", "pandas" or "polars". None keeps it."""
        super().set_output(transform=transform)
        if transform is not None:
            self._output = transform
        return self

    def __sklearn_clone__(self) -> Any:
        return super().__sklearn_clone__().set_output(transform=self._output)

    @property
    def categories_(self) -> dict[str, list[Any]]:
        self._check_fitted()
        return {
            self._schema.column_name(column): [level for level in levels if level is not None]
            for column, levels in sorted(self._schema.levels.items())
        }

    def transform(self, X: Any) -> Any:
        """Return the features of X, in the order of its columns."""
        check_choice("sparse_output", self.sparse_output, _SPARSE_OUTPUTS)
        encoded, schema = self._encode(X), self._schema
        numeric = in_memory(encoded.numeric)
        is_sparse = sp.issparse(numeric)
        if is_sparse if self.sparse_output == "auto" else self.sparse_output:
            parts = [sp.csr_matrix(numeric), _level_matrix(schema, encoded)]
            return sp.hstack(parts, format="csr")[:, _output_order(schema)].sorted_indices()
        check_size(
            "cells for levels in the dense output",
            encoded.n_rows * (schema.n_features - (0 if is_sparse else schema.n_numeric)),
            MAX_DENSE_LEVEL_CELLS,
            "Set sparse_output=True, or drop the columns that hold IDs.",
        )
        index = np.argsort(_output_order(schema))
        out = np.zeros((encoded.n_rows, schema.n_features))
        out[:, index[: schema.n_numeric]] = numeric.toarray() if is_sparse else numeric
        rows, levels = _level_matrix(schema, encoded).nonzero()
        out[rows, index[schema.n_numeric + levels]] = 1
        return out

    def inverse_transform(self, X: Any) -> Any:
        """Return the table that has these features.

        The result is an object array with None for missing cells and unseen levels, and with
        dates in UTC. If all columns were numbers, it is float64 with NaN, and sparse if X is.
        """
        self._check_fitted()
        schema = self._schema
        features = self._read_features(X)
        features = features[:, np.argsort(_output_order(schema))]
        values = features[:, : len(schema.fill)].copy()
        rows, flags = features[:, len(schema.fill) : schema.n_numeric].nonzero()
        if len(rows):
            values = values.tolil() if sp.issparse(values) else values
            values[rows, schema.with_missing[flags]] = np.nan
        if np.isin(schema.kinds, (Kind.NUMBER, Kind.BOOLEAN, Kind.EMPTY)).all():
            return sp.csr_matrix(values) if sp.issparse(values) else values
        values = values.toarray() if sp.issparse(values) else values
        out = np.full((features.shape[0], schema.n_columns), None, object)
        for index, column in enumerate(schema.value_columns.tolist()):
            present = ~np.isnan(values[:, index])
            out[present, column] = _decode(schema, column, values[present, index])
        for index, column in enumerate(schema.categorical_columns.tolist()):
            first, end = schema.level_start[index : index + 2]
            rows, codes = features[:, first:end].nonzero()
            if len(np.unique(rows)) < len(rows):
                raise ValueError(f"A row has several levels of {schema.column_name(column)!r}.")
            out[rows, column] = np.array(schema.levels[column], object)[codes]
        return out

    def _read_features(self, X: Any) -> Any:
        """X as an array or a CSC matrix, if `transform` could have returned it."""
        schema, names = self._schema, self.get_feature_names_out().tolist()
        features = sp.csc_array(X, dtype=float) if sp.issparse(X) else np.asarray(X, np.float64)
        if features.ndim != 2 or features.shape[1] != len(names):
            raise ValueError(f"X must have {len(names)} columns, not shape {features.shape}.")
        given = [str(label) for label in getattr(X, "column_names", getattr(X, "columns", names))]
        if given != names and sorted(given) == sorted(names):
            raise ValueError("The columns of X must be in the order of get_feature_names_out().")
        rows, columns = features.nonzero()
        if len(rows):
            values, is_binary = features[rows, columns], _output_order(schema) >= len(schema.fill)
            for entry in np.flatnonzero(is_binary[columns] & (values != 1))[:1]:
                raise ValueError(
                    f"Feature {names[columns[entry]]!r} must be 0 or 1, but it is "
                    f"{values[entry]} in row {rows[entry]}."
                )
        return features

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the features. `input_features` names the columns of an array."""
        self._check_fitted()
        schema, names = self._schema, self._schema.feature_names
        if input_features is not None:
            given = [str(name) for name in input_features]
            if schema.is_named and tuple(given) != schema.labels:
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(given) != schema.n_columns:
                raise ValueError(f"input_features should have length equal to {schema.n_columns}.")
            names = schema.name_features(given)
        return np.array(names, object)[_output_order(schema)]


def _output_order(schema: Schema) -> Ints:
    return np.argsort(schema.column_of, kind="stable")


def _level_matrix(schema: Schema, encoded: Encoded) -> Any:
    shape = encoded.n_rows, schema.n_features - schema.n_numeric
    if encoded.codes is None:
        return sp.csr_matrix(shape)
    rows, columns = np.nonzero(encoded.codes < schema.n_features)
    levels = encoded.codes[rows, columns] - schema.n_numeric
    return sp.csr_matrix((np.ones(len(rows)), (rows, levels)), shape)


def _decode(schema: Schema, column: int, values: Floats) -> Array:
    kind = schema.kinds[column]
    cells: Array = values
    if kind == Kind.BOOLEAN:
        cells = values != 0
    elif kind == Kind.ORDERED:
        levels = np.array(schema.levels[column], object)
        cells = levels[np.round(values).astype(int).clip(0, len(levels) - 1)]
    elif kind in TIMES:
        # Convert whole seconds separately: as float microseconds, a far date would lose digits.
        whole, part = np.divmod(values, 1)
        micros = whole.astype(np.int64) * 10**6 + np.round(part * 1e6).astype(np.int64)
        cells = micros.astype("m8[us]" if kind == Kind.DURATION else "M8[us]")
    return cells.astype(object)
