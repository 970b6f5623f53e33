"""Results of single folds on disk, under keys made from everything that they depend on."""

import hashlib
import io
import os
import pickle
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from scipy import sparse


def open_cache(folder: str | os.PathLike[str]) -> Callable[..., dict[str, Any]]:
    """Return a function `entry(key, result=None)` that joblib memoises by `key` in the folder.

    It returns the stored result of a fold. If that is absent or damaged, it stores `result`, or
    raises KeyError if none is given.
    """
    path = Path(folder).expanduser()
    if path.exists() and not path.is_dir():
        raise ValueError(f"cache must be a folder, but {str(path)!r} is a file.")

    # Defined anew for each call: joblib sets up a folder only for a function that it has not met.
    def entry(key: str, result: dict[str, Any] | None = None) -> dict[str, Any]:
        if result is None:
            raise KeyError(key)
        return result

    # In a folder of its own, because joblib adds a .gitignore that would hide the user's files.
    memory = joblib.Memory(path / "otree-folds", verbose=0)
    return memory.cache(entry, ignore=["result"])  # type: ignore[no-any-return]


def data_fingerprint(data: Any) -> str:
    """Hash the values, types and names in an array, a frame or a sparse matrix."""
    if sparse.issparse(data):
        # The matrix itself gains attributes as it is used.
        data = (data.format, data.shape, data.data, data.indices, data.indptr)
    return str(joblib.hash(data))


def fingerprint(value: Any, parents: tuple[int, ...] = ()) -> str:
    """Hash an estimator or a scorer, with the code of the user's own functions and classes.

    A pickle alone will not do: it refuses lambdas, and knows a function only by its name, which
    stays the same when the function is edited.
    """
    stream = io.BytesIO()
    pickler = _CodePickler(stream, protocol=5)
    pickler.parents, pickler.seen = parents, {}
    # Without the memo, equal values give equal bytes whether or not they are the same object.
    pickler.fast = True
    pickler.dump(value)
    return hashlib.sha256(stream.getvalue()).hexdigest()


class _CodePickler(pickle.Pickler):
    parents: tuple[int, ...]
    seen: dict[int, tuple[int, Any]]

    def persistent_id(self, obj: Any) -> str | None:
        if id(obj) in self.parents:
            return "recursion"
        if isinstance(obj, np.ndarray) and obj.dtype != object:
            return data_fingerprint(obj)
        if (description := _describe(obj)) is not None:
            return fingerprint(description, (*self.parents, id(obj)))
        # Instances can refer to each other in a circle. Holding them keeps their ids unique.
        if id(obj) in self.seen:
            return f"instance {self.seen[id(obj)][0]}"
        if hasattr(obj, "__dict__"):
            self.seen[id(obj)] = len(self.seen), obj
        return None


def _describe(obj: Any) -> list[Any] | None:
    """Return what stands for `obj` in a hash, or None if its pickle will do."""
    if isinstance(obj, set | frozenset):
        return sorted(map(fingerprint, obj))
    if isinstance(obj, types.ModuleType):
        return [obj.__name__, _version(obj.__name__)]
    if isinstance(obj, types.CodeType):
        return [obj.co_code, obj.co_consts, obj.co_names]
    if not isinstance(obj, type | types.FunctionType):
        return None
    version = _version(obj.__module__ or "")
    identity = [obj.__module__, obj.__qualname__, version]
    if version is not None and "<" not in obj.__qualname__:
        return identity
    if isinstance(obj, type):
        methods = {
            name: (member.__code__, member.__defaults__, member.__kwdefaults__)
            for name, attribute in vars(obj).items()
            if isinstance(member := _unwrap(attribute), types.FunctionType)
        }
        return [*identity, obj.__bases__, methods]
    captured = [cell.cell_contents for cell in obj.__closure__ or ()]
    used = {name: obj.__globals__[name] for name in _names(obj.__code__) if name in obj.__globals__}
    return [*identity, obj.__code__, obj.__defaults__, obj.__kwdefaults__, captured, used]


def _unwrap(attribute: Any) -> Any:
    """Return the function behind a property, a static method or a decorator."""
    if isinstance(attribute, property):
        return attribute.fget
    return getattr(attribute, "__wrapped__", attribute)


def _names(code: types.CodeType) -> list[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return [*code.co_names, *(name for nested in inner for name in _names(nested))]


def _version(module: str) -> str | None:
    """Return the version of the library that holds `module`, or None for the user's own code."""
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:
        return "standard library"
    version = getattr(sys.modules.get(package), "__version__", None)
    return None if version is None or package == "__main__" else str(version)
