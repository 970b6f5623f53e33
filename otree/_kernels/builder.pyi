from typing import Any, final

import numpy as np

from otree._kernels.directions.base import Direction
from otree._kernels.workspace import Workspace
from otree._typing import Array, Ints

RECORD: np.dtype[np.void]
TERM: np.dtype[np.void]

@final
class Builder:
    def __init__(self, work: Workspace, direction: Direction | None) -> None: ...
    def grow(
        self, rows: Ints, stub: Any, page: Array | None, defer_below: int = ...
    ) -> tuple[Array, Array, dict[int, Array]]: ...
