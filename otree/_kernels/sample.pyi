from typing import final

from otree._typing import Array, Floats

@final
class Targets:
    def __init__(
        self, y: Array, n_classes: int, weight: Floats, evidence: Floats, count: Floats
    ) -> None: ...

class Sample:
    def __init__(self, capacity: int, n_classes: int, criterion: int) -> None: ...

@final
class Node(Sample):
    def __init__(self, targets: Targets, capacity: int, criterion: int) -> None: ...
