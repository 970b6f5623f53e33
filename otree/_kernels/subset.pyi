from typing import final

from otree._kernels.workspace import Workspace

@final
class SubsetSearch:
    def __init__(self, work: Workspace) -> None: ...
