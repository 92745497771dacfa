"""Keeps a forked child away from its parent's connections, threads and locks."""

import _strptime
import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_inherited: list[object] = []


class PerProcess(Generic[T]):
    """Returns the calling process's own value, which is made on first use.

    It goes by process id, since a server that forks from C may run none of Python's fork hooks.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}

    def __call__(self) -> T:
        pid = os.getpid()
        if pid not in self._values:
            self._values.setdefault(pid, self._make())
        return self._values[pid]

    def __del__(self, getpid: Callable[[], int] = os.getpid) -> None:
        # A finalizer of the parent's value could wait for a lock that was held at the fork.
        self._values.pop(getpid(), None)
        if self._values:
            _inherited.append(self._values)


def _free_date_parser() -> None:
    """strptime has one lock for all threads, which Python does not release in a child."""
    _strptime._cache_lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_date_parser)
