from typing import final

from otree._kernels.pace import BlockJob, Pace
from otree._kernels.sample import Node
from otree._kernels.table import Table

@final
class Survey(BlockJob):
    def __init__(self, table: Table, node: Node, capacity: int, pace: Pace) -> None: ...
