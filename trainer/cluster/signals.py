"""Puts off Ctrl-C and SIGTERM until there is a checkpoint."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def deferring_signals(on_signal: Callable[[], None] = lambda: None) -> Iterator[list[int]]:
    """Notes Ctrl-C and SIGTERM instead of stopping. A second signal acts as usual."""
    noted: list[int] = []
    previous: dict[int, Any] = {}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(number: int, _frame: object) -> None:
        noted.append(number)
        restore()
        on_signal()

    if threading.current_thread() is threading.main_thread():
        previous.update({n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM)})
    try:
        yield noted
    finally:
        restore()
