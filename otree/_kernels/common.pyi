from collections.abc import Callable
from typing import Final, final

from otree._typing import Array, Floats, Ints

LEAF: Final[int]
KEEP_ALL: Final[int]
FORWARD: Final[int]
BACKWARD: Final[int]
UNCONSTRAINED: Final[int]
ALIGNED: Final[int]
UPHILL: Final[int]
AVOIDED: Final[int]

@final
class Monitor:
    def __init__(
        self,
        report: Callable[[float], None] | None = ...,
        pool_map: Callable[..., object] | None = ...,
    ) -> None: ...
    def leave_pool(self) -> None: ...
    def check(self) -> int: ...

def shortest(low: Floats, high: Floats, near: Floats) -> Floats: ...
def split_penalties(
    penalty: dict[str, float],
    n_terms: Ints,
    n_classes: Floats,
    evidence: Floats,
    is_inherited: Array,
) -> Floats: ...
def effective_classes(expected_rows: Floats) -> Floats: ...
