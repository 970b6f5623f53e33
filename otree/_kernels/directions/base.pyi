from otree._kernels.workspace import Workspace

class Direction:
    def __init__(self, work: Workspace) -> None: ...
