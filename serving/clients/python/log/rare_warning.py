"""A warning that may have cause on every call."""

import math
import threading
import time
from contextlib import suppress

from widedeep.core import logger

_INTERVAL_SECONDS = 60.0


class RareWarning:
    """Is given at most once a minute. `message` may use the keys `count` and `reason`."""

    def __init__(self, message: str, **values: object) -> None:
        self._message, self._values = message, values
        self._lock = threading.RLock()
        self._count, self._reason = 0, ""
        self._given_at = -math.inf

    def add(self, reason: str, count: int = 1) -> None:
        with self._lock:
            self._count, self._reason = self._count + count, reason
        self.give()

    def give(self, at_once: bool = False) -> None:
        """Reports what was added since the last warning, if anything."""
        with self._lock:
            now = time.monotonic()
            if not self._count or not (at_once or now - self._given_at >= _INTERVAL_SECONDS):
                return
            values = self._values | {"count": self._count, "reason": self._reason}
            self._count, self._given_at = 0, now
        with suppress(Exception):  # a handler may write to the same full disk
            logger.warning(self._message, values)
