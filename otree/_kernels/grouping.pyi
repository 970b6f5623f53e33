from typing import final

from otree._kernels.stepwise import Stepwise

@final
class Grouping:
    def __init__(self, stepwise: Stepwise) -> None: ...
