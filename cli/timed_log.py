"""Starts each log line with its UTC time and its level, as a server's log needs."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from widedeep.core import logger, printable


def stamped(text: str, level: str, when: datetime) -> str:
    """Each line of `text`, such as a traceback's, as `2030-01-31T09:30:00.123Z INFO line`."""
    time = when.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return "\n".join(f"{time} {level} {printable(line)}" for line in text.rstrip().split("\n"))


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        when = datetime.fromtimestamp(record.created, UTC)
        return stamped(super().format(record), record.levelname, when)


@contextmanager
def timed_log() -> Iterator[None]:
    """Covers other libraries' logging and Python's warnings too."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    saved = logging.root.handlers, logger.handlers, logger.propagate
    logging.root.handlers, logger.handlers, logger.propagate = [handler], [], True
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        logging.root.handlers, logger.handlers, logger.propagate = saved
