from otree._kernels.directions.direct import DirectSearch
from otree._kernels.workspace import Workspace

class HillClimb(DirectSearch):
    def __init__(self, work: Workspace) -> None: ...
