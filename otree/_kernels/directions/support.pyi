from typing import final

from otree._kernels.workspace import Workspace

@final
class Support:
    def __init__(self, work: Workspace) -> None: ...
