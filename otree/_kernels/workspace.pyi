from typing import Any, final

from otree._kernels.pace import Pace
from otree._kernels.sample import Targets
from otree._kernels.table import Features

@final
class Workspace:
    def __init__(
        self, features: Features, targets: Targets, rules: dict[str, Any], capacity: int, pace: Pace
    ) -> None: ...
    @property
    def max_candidates(self) -> int: ...
