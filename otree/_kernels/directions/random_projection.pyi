from typing import final

from otree._kernels.directions.direct import DirectSearch
from otree._kernels.workspace import Workspace

@final
class RandomProjection(DirectSearch):
    def __init__(self, work: Workspace, projections: int, density: float) -> None: ...
