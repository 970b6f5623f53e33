from collections.abc import Callable
from typing import final

class BlockJob:
    def __call__(self, block: int) -> None: ...

@final
class Pace:
    def __init__(
        self,
        report: Callable[[float], None] | None = ...,
        pool_map: Callable[..., object] | None = ...,
    ) -> None: ...
    def check(self) -> int: ...
