from typing import final

@final
class Split:
    def __init__(self, max_terms: int) -> None: ...
