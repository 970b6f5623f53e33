from collections.abc import Callable, Sequence
from typing import Any, final

import numpy as np

from otree._kernels.common import Monitor
from otree._kernels.criteria import Criterion
from otree._kernels.data import BlockJob, Targets
from otree._kernels.moments import Context, FeatureStatistics, Moments, Shortlist, Stepwise
from otree._typing import Array, Floats, Ints

class Direction:
    def __init__(self, context: Context, moments: Moments) -> None: ...

@final
class Support:
    def __init__(self, context: Context, moments: Moments) -> None: ...

@final
class Scanner:
    def __init__(self, context: Context) -> None: ...

class DirectSearch(Direction):
    def __init__(self, context: Context, moments: Moments) -> None: ...

class HillClimb(DirectSearch):
    def __init__(self, context: Context, moments: Moments) -> None: ...

@final
class LinearCombination(HillClimb):
    def __init__(self, context: Context, moments: Moments, max_iter: int) -> None: ...

@final
class Grouping:
    def __init__(self, moments: Moments, stepwise: Stepwise, monitor: Monitor) -> None: ...

class Response: ...

class Discriminant(Direction):
    def __init__(self, context: Context, moments: Moments, groupings: int = ...) -> None: ...

class SmoothFit(Discriminant):
    def __init__(
        self,
        context: Context,
        moments: Moments,
        regularization: float,
        max_iter: int,
        groupings: int,
    ) -> None: ...

@final
class Gradient(SmoothFit):
    def __init__(
        self,
        context: Context,
        moments: Moments,
        regularization: float,
        max_iter: int,
        groupings: int,
    ) -> None: ...

@final
class Householder(DirectSearch):
    def __init__(self, context: Context, moments: Moments, eigenvectors: int) -> None: ...

@final
class Logistic(SmoothFit):
    def __init__(
        self, context: Context, moments: Moments, regularization: float, max_iter: int
    ) -> None: ...

@final
class Perturbation(HillClimb):
    def __init__(self, context: Context, moments: Moments, restarts: int, jumps: int) -> None: ...

@final
class RandomProjection(DirectSearch):
    def __init__(
        self, context: Context, moments: Moments, projections: int, density: float
    ) -> None: ...

@final
class SplitRecord:
    def __init__(self, max_terms: int) -> None: ...

@final
class IndicatorGroups:
    def __init__(self, context: Context, shortlist: Shortlist) -> None: ...

@final
class Lookahead:
    def __init__(
        self, context: Context, statistics: FeatureStatistics, shortlist: Shortlist
    ) -> None: ...

@final
class Simplifier:
    def __init__(self, context: Context, moments: Moments) -> None: ...

@final
class RowReader(BlockJob):
    def __init__(self, context: Context, max_features: int) -> None: ...

@final
class ObliqueSearch:
    def __init__(
        self,
        context: Context,
        direction: Direction,
        statistics: FeatureStatistics,
        scanner: Scanner,
        reader: RowReader,
    ) -> None: ...

@final
class LinearResiduals:
    def __init__(self, context: Context, moments: Moments, scanner: Scanner) -> None: ...

@final
class SubsetSearch:
    def __init__(self, context: Context, scanner: Scanner) -> None: ...

@final
class UnivariateSearch:
    def __init__(
        self,
        context: Context,
        statistics: FeatureStatistics,
        shortlist: Shortlist,
        scanner: Scanner,
    ) -> None: ...

@final
class SplitSearch:
    def __init__(
        self, context: Context, make_direction: Callable[..., Direction] | None
    ) -> None: ...

RECORD: np.dtype[np.void]
TERM: np.dtype[np.void]

@final
class Builder:
    def __init__(
        self, context: Context, targets: Targets, make_direction: Callable[..., Direction] | None
    ) -> None: ...
    def grow(
        self, rows: Ints, stub: Any, inherited: Array, entry: Array | None, defer_below: int = ...
    ) -> tuple[Array, Array, dict[int, Array]]: ...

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
