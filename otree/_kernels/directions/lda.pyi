from otree._kernels.directions.base import Direction
from otree._kernels.workspace import Workspace

class Discriminant(Direction):
    def __init__(self, work: Workspace, groupings: int = ...) -> None: ...
