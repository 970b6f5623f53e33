from collections.abc import Callable, Sequence
from typing import Any, Final, final

import numpy as np

from otree._kernels.criteria import Criterion
from otree._kernels.data import Targets
from otree._kernels.moments import Context
from otree._typing import Array, Floats, Ints

TERM: Final[np.dtype[np.void]]

# A kernel makes these, with its own moments and the settings in `_fitting/splitters.py`.
class Direction:
    def __init__(self, context: Context, moments: object, **settings: float) -> None: ...

class Discriminant(Direction): ...
class Gradient(Direction): ...
class Householder(Direction): ...
class LinearCombination(Direction): ...
class Logistic(Direction): ...
class Perturbation(Direction): ...
class RandomProjection(Direction): ...

@final
class Builder:
    def __init__(
        self, context: Context, targets: Targets, make_direction: Callable[..., Direction] | None
    ) -> None: ...
    def grow(
        self, rows: Ints, stub: Any, inherited: Array, entry: Array | None, defer_below: int = ...
    ) -> tuple[Array, Array, dict[int, Array]]: ...

def leaves_of_runs(rows: Ints, first: Ints, leaves: Ints) -> Ints: ...

@final
class Refiner:
    def __init__(
        self,
        context: Context,
        make_direction: Callable[..., Direction] | None,
        judge: Criterion,
        truth: Targets,
        rows: Ints,
        min_count_leaf: float,
        min_weight_leaf: float,
    ) -> None: ...
    def refine(
        self,
        splits: Sequence[Array],
        terms: Sequence[Array],
        prediction: Floats,
        known_losses: Floats | None,
        seed: int,
    ) -> int: ...
