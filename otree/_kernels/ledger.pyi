from typing import final

from otree._kernels.moments import Moments

@final
class Ledger:
    def __init__(self, moments: Moments, n_rows: int) -> None: ...
