"""Lets an event loop end a call of `Client` that runs on another thread."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from widedeep.serving.clients.python.protocol import ServingError


class Cancellation:
    """Belongs to one call."""

    def __init__(self) -> None:
        self.requested = threading.Event()
        self._interrupt: Callable[[], object] | None = None

    def cancel(self) -> None:
        self.requested.set()
        if interrupt := self._interrupt:
            interrupt()

    @contextmanager
    def interrupting(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """`interrupt` ends the block's wait. It may be called twice, or just after the block."""
        self._interrupt = interrupt
        try:
            if self.requested.is_set():
                interrupt()
            yield
        finally:
            self._interrupt = None


# None in a call that cannot be cancelled.
CURRENT = ContextVar[Cancellation | None]("widedeep.cancellation", default=None)


def cancelled() -> ServingError:
    return ServingError("CANCELLED", "The call was cancelled, or its client is closed.")


def check() -> None:
    if (current := CURRENT.get()) and current.requested.is_set():
        raise cancelled()


def sleep(seconds: float) -> None:
    if not (current := CURRENT.get()):
        time.sleep(seconds)
    elif current.requested.wait(seconds):
        raise cancelled()
