from typing import final

from otree._kernels.directions.base import Direction
from otree._kernels.pace import BlockJob
from otree._kernels.workspace import Workspace

@final
class SplitSearch(BlockJob):
    def __init__(self, work: Workspace, direction: Direction | None) -> None: ...
