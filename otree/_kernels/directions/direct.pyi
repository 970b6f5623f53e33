from otree._kernels.directions.base import Direction
from otree._kernels.workspace import Workspace

class DirectSearch(Direction):
    def __init__(self, work: Workspace) -> None: ...
