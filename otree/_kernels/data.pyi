from collections.abc import Iterable
from typing import Any, Final, final

import numpy as np

from otree._kernels.common import Monitor
from otree._typing import Array, Floats, Ints

TYPES: dict[np.dtype[Any], int]

@final
class ColumnReader:
    def __init__(
        self, arrays: Iterable[Array], n_rows: int, rules: Floats, has_rule: Array
    ) -> None: ...
    def read_rows(self, rows: Ints) -> Floats: ...
    def read_columns(self, start: int, out: Floats) -> None: ...
    def count_missing(self, monitor: Monitor) -> tuple[Ints, tuple[int, int] | None]: ...

@final
class Targets:
    def __init__(
        self,
        weight: Floats,
        evidence: Floats,
        count: Floats,
        *,
        label: Ints | None = ...,
        value: Floats | None = ...,
    ) -> None: ...

def summarise_runs(values: Floats, weight: Floats | None, start: Ints, stop: Ints) -> Floats: ...
def summarise_unsorted(values: Floats, out: Floats) -> bool: ...

@final
class Table:
    n_rows: Final[int]
    n_numeric: Final[int]
    n_categorical: Final[int]
    n_features: Final[int]
    def __init__(
        self, numeric: Any, codes: Ints | None = ..., level_start: Ints | None = ...
    ) -> None: ...

@final
class Features:
    raw: Final[Table]
    cleaned: Final[Table]
    n_columns: Final[int]
    def __init__(
        self,
        raw: Table,
        cleaned: Table,
        scale: Floats,
        shift: Floats,
        column_of: Ints,
        unit: Floats,
        family: Ints,
        suspects: Ints,
        outliers: Table | None,
        n_columns: int,
    ) -> None: ...

def is_finite(values: Floats) -> bool: ...
def hash_rows(table: Table, monitor: Monitor) -> Array: ...
def number_keys(keys: Array) -> tuple[Array, Ints]: ...
def hash_pairs(first: Array, second: Array) -> Array: ...
