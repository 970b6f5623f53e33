from typing import final

from otree._kernels.directions.climbing import HillClimb
from otree._kernels.workspace import Workspace

@final
class Perturbation(HillClimb):
    def __init__(self, work: Workspace, restarts: int, jumps: int) -> None: ...
