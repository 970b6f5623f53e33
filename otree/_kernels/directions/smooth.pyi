from otree._kernels.directions.lda import Discriminant
from otree._kernels.workspace import Workspace

class SmoothFit(Discriminant):
    def __init__(
        self, work: Workspace, regularization: float, max_iter: int, groupings: int
    ) -> None: ...
