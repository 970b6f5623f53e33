from collections.abc import Iterable
from typing import Any, final

import numpy as np

from otree._kernels.monitor import Monitor
from otree._typing import Array, Floats, Ints

TYPES: dict[np.dtype[Any], int]

@final
class ColumnReader:
    def __init__(
        self, arrays: Iterable[Array], n_rows: int, rules: Floats, has_rule: Array
    ) -> None: ...
    def read_rows(self, rows: Ints) -> Floats: ...
    def read_columns(self, start: int, out: Floats) -> None: ...
    def count_gaps(self, monitor: Monitor) -> tuple[Ints, tuple[int, int] | None]: ...
