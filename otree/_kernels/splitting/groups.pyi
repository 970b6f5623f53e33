from typing import final

from otree._kernels.context import Context
from otree._kernels.moments.shortlist import Shortlist

@final
class IndicatorGroups:
    def __init__(self, context: Context, shortlist: Shortlist) -> None: ...
