"""Bounds the requests that one port has taken on, by number and by size.

Only predictions are admitted here, so health checks, status, metadata and metrics always get in.
"""

import threading

from widedeep.serving.runtime import Code, StatusError


class Backlog:
    """Each request has an account, which holds first its body and then its reply."""

    def __init__(self, max_requests: int, max_bytes: int) -> None:
        self._max_requests, self._max_bytes = max_requests, max_bytes
        self._lock = threading.Lock()
        self._pending: set[object] = set()
        self._sizes: dict[object, int] = {}
        self._total = 0

    @property
    def excess(self) -> int:
        """The bytes held beyond the limit; negative while there is room."""
        return self._total - self._max_bytes

    def open(self, request: object) -> None:
        with self._lock:
            self._sizes[request] = 0

    def admit(self, request: object, size: int = 0) -> None:
        """Counts a request as pending, if there is room for it and for `size` more bytes."""
        with self._lock:
            if (count := len(self._pending)) >= self._max_requests:
                message = f"{count} requests are pending, which is the limit."
                raise StatusError(message, Code.RESOURCE_EXHAUSTED)
            if self.excess + size > 0:
                raise self._no_room()
            if request in self._sizes:
                self._pending.add(request)

    def hold_body(self, request: object, size: int) -> None:
        self.hold(request, size)
        if self.excess > 0:
            self.hold(request, 0)
            raise self._no_room()

    def hold_reply(self, request: object, size: int) -> None:
        self.hold(request, size)
        self._pending.discard(request)

    def hold(self, request: object, size: int) -> None:
        with self._lock:
            if request in self._sizes:  # another thread may have closed it
                self._total += size - self._sizes[request]
                self._sizes[request] = size

    def close(self, request: object) -> None:
        with self._lock:
            self._pending.discard(request)
            self._total -= self._sizes.pop(request, 0)

    def _no_room(self) -> StatusError:
        message = f"Pending requests fill --max_pending_bytes, which is {self._max_bytes}."
        return StatusError(message, Code.RESOURCE_EXHAUSTED)
