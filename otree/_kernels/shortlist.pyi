from typing import Any, final

from otree._kernels.sorting import Sorter
from otree._kernels.survey import Survey
from otree._kernels.table import Features

@final
class Shortlist:
    def __init__(
        self, features: Features, survey: Survey, sorter: Sorter, rules: dict[str, Any], size: int
    ) -> None: ...
