from typing import final

from otree._kernels.table import Table

@final
class Projector:
    def __init__(self, table: Table) -> None: ...
