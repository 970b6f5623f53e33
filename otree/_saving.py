"""`save` and `load`: the estimators' side of the files that `_io` writes and reads."""

import os
import warnings
from typing import Any

from sklearn.utils.validation import check_is_fitted

from otree import boosting, encoder, forest, multilabel, tree
from otree._io.json_models import BASE_LEARNERS
from otree._io.layout import MODELS, WRAPPERS, State
from otree._io.state import default_parameters, get_state, is_own, set_state
from otree._io.storage import as_path, read_file, replace_file, serialise

_CLASSES: dict[str, type] = {
    name: cls
    for module in (tree, forest, boosting, encoder, multilabel)
    for name, cls in vars(module).items()
    if name in MODELS
}
_PARAMETERS = {name: default_parameters(cls) for name, cls in _CLASSES.items()}


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a JSON file, which `load` reads in this and every later release.

    The file is replaced in one step, so a failure leaves an earlier file as it was.

    Parameters
    ----------
    model : estimator
        A tree, a forest, a booster, a multilabel wrapper over one of them, or a `SymbolicEncoder`.
    path : str or path

    Raises
    ------
    TypeError
        For any other model, a subclass, or a wrapper over another estimator. Pickle those.

    Warns
    -----
    UserWarning
        If a parameter is code, such as a function for `oob_score` or a splitter for `cv`. The
        loaded model has the default there. Its predictions are the same.

    Examples
    --------
    >>> from otree import ObliqueTreeClassifier, load, save
    >>> tree = ObliqueTreeClassifier().fit([[20], [70]] * 9, ["young", "old"] * 9)
    >>> save(tree, "tree.json")  # doctest: +SKIP
    """
    name, file = _check_model(model), as_path(path)
    left_out: dict[str, str] = {}
    parts = serialise(name, get_state(model), _PARAMETERS, left_out)
    for key, reason in left_out.items():
        message = f"The parameter {key} is not saved, because {reason}. It will have its default."
        warnings.warn(message, stacklevel=2)
    replace_file(file, parts)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Its predictions are those of the saved model.

    No code from the file is run, and all of the file is checked before it is used.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, is over 1 GiB, or has a newer format.

    Examples
    --------
    >>> import tempfile
    >>> from otree import ObliqueTreeClassifier, load, save
    >>> tree = ObliqueTreeClassifier().fit([[20], [70]] * 9, ["young", "old"] * 9)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(tree, f"{folder}/tree.json")
    ...     load(f"{folder}/tree.json").predict([[81]]).tolist()
    ['old']
    """
    return _build(*read_file(as_path(path), _PARAMETERS))


def _build(name: str, state: State) -> Any:
    if state.get("estimator") is not None:
        state["estimator"] = _build(*state["estimator"])
    model: Any = object.__new__(_CLASSES[name])
    set_state(model, state)
    return model


def _check_model(model: Any) -> str:
    name = type(model).__name__
    if not is_own(type(model)):
        raise TypeError(
            "save takes otree's own trees, forests, boosters, encoder and multilabel wrappers, "
            f"not {name}. Use pickle or joblib for other classes and for subclasses."
        )
    if name in WRAPPERS:
        for learner in (model.estimator, *getattr(model, "estimators_", ())):
            inner = type(learner).__name__
            if learner is not None and not (inner in BASE_LEARNERS and is_own(type(learner))):
                raise TypeError(
                    f"This {name} wraps a {inner}, and save takes only wrappers over otree's own "
                    "trees, forests and boosters. Use pickle or joblib."
                )
    check_is_fitted(model)
    if "_schema" not in vars(model):
        raise TypeError(f"This {name} was fitted over another estimator. Use pickle or joblib.")
    return name
