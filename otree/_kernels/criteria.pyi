from typing import Any, final

from otree._kernels.common import Monitor
from otree._kernels.data import Targets
from otree._typing import Floats, Ints, Mask

class Criterion:
    def __init__(self, n_classes: int) -> None: ...
    def derivatives(
        self, targets: Targets, rows: Ints, scores: Floats
    ) -> tuple[float, float, Floats, Floats, Floats]: ...
    def losses(self, target: Floats, prediction: Floats) -> Floats: ...
    def describe_slices(
        self, targets: Targets, rows: Ints, start: Ints, end: Ints, monitor: Monitor
    ) -> Floats: ...

class Quadratic(Criterion): ...

@final
class Gini(Quadratic): ...

@final
class SquaredError(Quadratic): ...

@final
class AbsoluteError(Quadratic): ...

class Deviance(Criterion): ...

@final
class Poisson(Deviance): ...

@final
class Gamma(Deviance): ...

@final
class Entropy(Criterion): ...

ENTRIES_FOR_AN_ENTRY: int

class SeveralClasses(Criterion):
    def __init__(
        self, matrix: Any, is_binary: Mask, is_entropy: bool, inflation: float
    ) -> None: ...

class SeveralValues(Criterion):
    def __init__(
        self, loss_of_one: Criterion, values: Floats, factor: Floats, n_effective: float
    ) -> None: ...
