from typing import Any, final

from otree._kernels.moments import Moments
from otree._kernels.table import Features

@final
class Stepwise:
    def __init__(self, moments: Moments, features: Features, rules: dict[str, Any]) -> None: ...
