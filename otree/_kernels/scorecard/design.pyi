from typing import Any, Final, final

import numpy as np

from otree._kernels.data.table import Table
from otree._kernels.monitor import Monitor
from otree._typing import Array, Floats, Ints

INTERCEPT: Final[int]
NO_GROUP: Final[int]
RAMP: np.dtype[np.void]

@final
class Design:
    flags: Final[Any]
    def __init__(self, table: Table, monitor: Monitor, flags: Array | None = ...) -> None: ...
    def scores(self, rows: Ints, terms: Array, offset: Floats) -> Floats: ...
    def moments(self, rows: Ints, terms: Array, weight: Floats) -> Floats: ...
    def derivatives(
        self, rows: Ints, terms: Array, pull: Floats, curvature: Floats, coupling: Floats
    ) -> tuple[Floats, Floats]: ...
