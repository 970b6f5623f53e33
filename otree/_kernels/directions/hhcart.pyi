from typing import final

from otree._kernels.directions.direct import DirectSearch
from otree._kernels.workspace import Workspace

@final
class Householder(DirectSearch):
    def __init__(self, work: Workspace, eigenvectors: int) -> None: ...
