"""Import of optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an ImportError that says how to install `extra`.

    A module that is present but fails to import keeps its own error, because installing the
    extra again would not help.
    """
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        if (error.name or "").partition(".")[0] != package:
            raise
        raise ModuleNotFoundError(
            f"This feature needs the module {package!r}, which comes with the {extra!r} extra. "
            f'Run `pip install "otree-learn[{extra}]"`.',
            name=package,
        ) from error
