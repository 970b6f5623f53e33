from typing import final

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
        self, rows: Ints, depth: int, parent_order: int, seed: int, defer_below: int = ...
    ) -> tuple[Array, Array]: ...
