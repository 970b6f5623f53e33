from typing import final

from otree._kernels.context import Context
from otree._kernels.moments.feature_statistics import FeatureStatistics
from otree._kernels.moments.shortlist import Shortlist

@final
class Lookahead:
    def __init__(
        self, context: Context, statistics: FeatureStatistics, shortlist: Shortlist
    ) -> None: ...
