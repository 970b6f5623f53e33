from typing import final

from otree._kernels.directions.smooth import SmoothFit
from otree._kernels.workspace import Workspace

@final
class Gradient(SmoothFit):
    def __init__(
        self, work: Workspace, regularization: float, max_iter: int, groupings: int
    ) -> None: ...
