from typing import final

from otree._kernels.directions.climbing import HillClimb
from otree._kernels.workspace import Workspace

@final
class LinearCombination(HillClimb):
    def __init__(self, work: Workspace, max_iter: int) -> None: ...
