from typing import final

from otree._kernels.workspace import Workspace

@final
class Trend:
    def __init__(self, work: Workspace) -> None: ...
