from typing import Final, final

from otree._kernels.stepwise import Stepwise

MAX_GROUPINGS: Final[int]

@final
class Grouping:
    def __init__(self, stepwise: Stepwise) -> None: ...
