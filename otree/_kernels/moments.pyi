from typing import final

from otree._kernels.pace import BlockJob
from otree._kernels.survey import Survey
from otree._typing import Floats

@final
class Moments(BlockJob):
    def __init__(self, survey: Survey, n_rows: int, size: int) -> None: ...

def aligned(n_rows: int, width: int) -> Floats: ...
