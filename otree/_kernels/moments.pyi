from typing import Any, Final, final

from otree._kernels.common import Monitor
from otree._kernels.criteria import Criterion
from otree._kernels.data import BlockJob, Features, Table
from otree._typing import Ints

@final
class Context:
    max_candidates: Final[int]
    def __init__(
        self,
        features: Features,
        criterion: Criterion,
        options: dict[str, Any],
        sign: Ints,
        max_rows: int,
        monitor: Monitor,
    ) -> None: ...

@final
class FeatureStatistics(BlockJob):
    def __init__(self, context: Context, table: Table) -> None: ...

@final
class Moments(BlockJob):
    def __init__(self, context: Context) -> None: ...

@final
class MomentCache:
    def __init__(
        self, context: Context, statistics: FeatureStatistics, moments: Moments
    ) -> None: ...

@final
class Shortlist:
    def __init__(self, context: Context) -> None: ...

@final
class Screening:
    def __init__(self, context: Context) -> None: ...

@final
class Stepwise:
    def __init__(self, moments: Moments, options: dict[str, Any]) -> None: ...
