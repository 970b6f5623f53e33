from typing import Any, final

from otree._kernels.sorting import Sorter

@final
class Scanner:
    def __init__(self, rules: dict[str, Any], n_classes: int, sorter: Sorter) -> None: ...
