"""Logs a line for each failed request, up to a limit, on a thread of its own."""

import json
import logging
import queue
import threading
import time
from collections import Counter
from contextlib import suppress

from widedeep.core import logger, printable
from widedeep.serving.runtime import Code, StatusError
from widedeep.serving.server.reasons import reason_of
from widedeep.serving.server.request_record import RequestRecord

# For each status, so that a flood of bad rows does not hide an internal error.
LINES_A_PERIOD, PERIOD_SECONDS = 100, 60
_NAME_CHARACTERS, _REASON_CHARACTERS = 100, 400
_CLOSE_SECONDS = 1  # a log that nobody reads must not keep the server from stopping
_SERVER_FAULTS = {Code.INTERNAL, Code.UNKNOWN, Code.DATA_LOSS}

_logger = logger.getChild("requests")  # so that a host program can route or silence these alone


class FailureLog:
    """No request waits for the log. While the log is stuck no period ends, so few lines queue."""

    def __init__(self) -> None:
        self._lock, self._counts = threading.Lock(), Counter[Code]()
        self._lines = queue.SimpleQueue[tuple[int, str] | None]()
        self._thread = threading.Thread(target=self._loop, name="widedeep-log", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._lines.put(None)
        self._thread.join(_CLOSE_SECONDS)

    def add(self, record: RequestRecord, error: StatusError) -> None:
        with self._lock:
            self._counts[error.code] += 1
            count = self._counts[error.code]
        if count <= LINES_A_PERIOD:
            level = logging.ERROR if error.code in _SERVER_FAULTS else logging.WARNING
            self._lines.put((level, _line(record, error)))
        elif count == LINES_A_PERIOD + 1:
            notice = f"More than {LINES_A_PERIOD} requests failed with {error.code.name}."
            notice += f" For up to {PERIOD_SECONDS} s, further ones are only counted."
            self._lines.put((logging.WARNING, notice))

    def _loop(self) -> None:
        is_open = True
        while is_open:
            is_open = self._write_until(time.monotonic() + PERIOD_SECONDS)
            with self._lock:
                counts, self._counts = self._counts, Counter()
            for code, count in counts.items():
                if count > LINES_A_PERIOD:
                    message = "Left out of the log: %d more requests that failed with %s."
                    _logger.warning(message, count - LINES_A_PERIOD, code.name)

    def _write_until(self, end: float) -> bool:
        """Returns False if the log was closed first."""
        with suppress(queue.Empty):
            while (left := end - time.monotonic()) > 0:
                if (line := self._lines.get(timeout=left)) is None:
                    return False
                _logger.log(*line)
        return True


def _line(record: RequestRecord, error: StatusError) -> str:
    spec, version = record.spec, record.version
    if version is None and spec and spec.HasField("version"):
        version = spec.version.value
    fields = {
        "protocol": record.protocol,
        "call": _quoted(record.call) if record.call else "-",
        "model": _quoted(spec.name) if spec else "-",
        "version": "-" if version is None else version,
        **({"label": _quoted(spec.version_label)} if spec and spec.version_label else {}),
        "status": error.code.name,
        "reason": _quoted(reason_of(error), _REASON_CHARACTERS),
    }
    return "Request failed: " + " ".join(f"{key}={value}" for key, value in fields.items())


def _quoted(text: str, most: int = _NAME_CHARACTERS) -> str:
    """Callers' text, which must neither end its field or line, nor make it long."""
    escaped = printable(json.dumps(text[: most + 1], ensure_ascii=False)[1:-1])
    if len(escaped) > most:
        escaped = escaped[:most].rstrip("\\") + "..."
    return f'"{escaped}"'
