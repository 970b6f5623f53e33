"""Threads that take turns at their Python, and overlap only in long kernels."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_held: ContextVar["threading.Lock | None"] = ContextVar("held", default=None)


class Turns:
    """NumPy gives up the GIL even for a short array, and passing it on costs more than that work.

    So threads with many such calls finish sooner if only one of them makes any at a time.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process has its own."""
        return Turns, ()

    @contextmanager
    def take(self) -> Iterator[None]:
        with self._lock:
            token = _held.set(self._lock)
            try:
                yield
            finally:
                _held.reset(token)


@contextmanager
def out_of_turn() -> Iterator[None]:
    """Let the next thread have its turn meanwhile, if this one has taken one."""
    if (lock := _held.get()) is None:
        yield
        return
    lock.release()
    try:
        yield
    finally:
        lock.acquire()
