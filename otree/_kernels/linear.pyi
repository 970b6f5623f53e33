from typing import final

from otree._kernels.predict import Planes
from otree._kernels.workspace import Workspace
from otree._typing import Array, Floats, Ints

@final
class LinearFitter:
    def __init__(self, work: Workspace, y: Floats) -> None: ...
    def fit(self, left: Ints, right: Ints, planes: Planes, rows: Ints) -> tuple[Array, ...]: ...
