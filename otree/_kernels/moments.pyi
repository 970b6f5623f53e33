from typing import Any, Final, final

from otree._kernels.common import Monitor
from otree._kernels.criteria import Criterion
from otree._kernels.data import Features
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
