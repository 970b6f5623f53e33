"""The table of splitters. Each has a kernel in `_kernels/growing/directions`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from otree._constants import F_TO_ENTER, MAX_GROUPINGS
from otree._kernels.growing import (
    Direction,
    Discriminant,
    Gradient,
    Householder,
    LinearCombination,
    Logistic,
    Perturbation,
    RandomProjection,
)
from otree._parameters import check_choice, check_real, check_whole


@dataclass(frozen=True)
class Splitter:
    direction: Callable[..., Direction] | None  # called with a context, moments and the settings
    defaults: Mapping[str, Any] = field(default_factory=dict)
    needs_classes: bool = False


SPLITTERS = {
    "lda": Splitter(Discriminant),
    "axis": Splitter(None),
    "logistic": Splitter(Logistic, {"regularization": 1.0, "max_iter": 20}, needs_classes=True),
    "gradient": Splitter(Gradient, {"regularization": 1.0, "max_iter": 50, "groupings": 4}),
    "cart-lc": Splitter(LinearCombination, {"max_iter": 10}),
    "oc1": Splitter(Perturbation, {"restarts": 1, "jumps": 5}),
    "hhcart": Splitter(Householder, {"eigenvectors": 4}, needs_classes=True),
    "random-projection": Splitter(RandomProjection, {"projections": 50, "density": 3.0}),
}
# scikit-learn's names, with their nearest meanings.
SPLITTERS |= {"best": SPLITTERS["lda"], "random": SPLITTERS["random-projection"]}

_LEAST = {"max_iter": 1, "groupings": 1, "eigenvectors": 1, "projections": 1, "density": 2}


def check_splitter(name: Any, given: Any, *, n_classes: int) -> dict[str, Any]:
    """Check `splitter` and `splitter_params`, and return the settings with their defaults."""
    check_choice("splitter", name, SPLITTERS)
    splitter = SPLITTERS[name]
    if splitter.needs_classes and not n_classes:
        others = [key for key, each in SPLITTERS.items() if not each.needs_classes]
        raise ValueError(
            f"splitter={name!r} needs classes, in one output. For regression or several outputs, "
            f"use one of {others}."
        )
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(f"The parameter splitter_params must be a dict or None, not {given!r}.")
    settings = dict(splitter.defaults, f_to_enter=F_TO_ENTER) if splitter.direction else {}
    for key, value in (given or {}).items():
        if key not in settings:
            raise ValueError(
                f"splitter_params has {key!r}, but splitter={name!r} takes "
                f"{sorted(settings) or 'no settings'}."
            )
        check = check_whole if isinstance(settings[key], int) else check_real
        settings[key] = check(f"splitter_params[{key!r}]", value, _LEAST.get(key, 0))
    check_real("splitter_params['groupings']", settings.get("groupings", 1), 1, MAX_GROUPINGS)
    return settings
