"""Decides when one file of a log ends and the next begins."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from widedeep.serving.clients.python.log.files import LogFile

# A file stays open for as long as the log has existed, within these bounds. So a new log shows
# soon, and a day has few files.
_OPEN_SECONDS = (2.0, 30.0)
_FILE_BYTES = 64 * 2**20


def day_of(moment: float) -> int:
    return int(moment // 86_400)


class RotatingFiles:
    """Its methods raise OSError, and work again once the disk does."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: LogFile | None = None
        self._began: float | None = None
        self._due, self._day = 0.0, 0

    def is_due(self, moment: float) -> bool:
        """Whether the open file should end before a call of that time is written."""
        if not self._file:
            return False
        is_full = self._file.size >= _FILE_BYTES or time.monotonic() >= self._due
        # Whoever clears the folder may have taken the file along.
        return is_full or day_of(moment) != self._day or not os.path.exists(self._file.path)

    def append(self, records: Sequence[bytes], moment: float) -> None:
        """Takes whole calls of one day."""
        self._file = self._file or self._open(moment)
        try:
            self._file.append(records)
        except OSError:
            with suppress(OSError):
                self.publish()
            raise

    def publish(self) -> None:
        file, self._file = self._file, None
        if file:
            file.publish()

    def _open(self, moment: float) -> LogFile:
        now, (least, most) = time.monotonic(), _OPEN_SECONDS
        self._began = self._began or now
        self._due, self._day = now + min(max(now - self._began, least), most), day_of(moment)
        return LogFile(self._folder, moment)
