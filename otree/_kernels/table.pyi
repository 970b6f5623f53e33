from typing import Any, final

from otree._typing import Floats, Ints

@final
class Table:
    def __init__(
        self, numeric: Any, codes: Ints | None = ..., level_start: Ints | None = ...
    ) -> None: ...

@final
class Features:
    def __init__(
        self,
        raw: Table,
        tame: Table,
        scale: Floats,
        shift: Floats,
        column_of: Ints,
        suspects: Ints,
        n_columns: int,
    ) -> None: ...

def is_finite(values: Floats) -> bool: ...
