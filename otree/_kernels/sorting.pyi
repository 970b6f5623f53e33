from typing import final

from otree._kernels.pace import Pace

@final
class Sorter:
    def __init__(self, capacity: int, pace: Pace) -> None: ...
