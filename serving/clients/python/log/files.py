"""A log's files. Each grows under a hidden name, and then moves into the folder of its day.

Its writer holds a lock on it. So another process can tell that the writer has died, and move it.
"""

import os
import re
import socket
import sys
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from widedeep.core.tfrecord import HEADER_BYTES, intact_bytes
from widedeep.serving.clients.python.private_files import create_file, make_folder

if sys.platform != "win32":
    import fcntl

_HIDDEN = re.compile(r"\.widedeep-(\d{4}-\d\d-\d\d)-(\d{12}-([0-9a-f]{8})-[0-9a-f]{8})\.open")
# Another host's locks may not show here, so its file must also have been unchanged for this long.
_ABANDONED_SECONDS = 300.0
# A file stays open for as long as the log has existed, within these bounds. So a new log shows
# soon, and a day has few files.
_OPEN_SECONDS = (2.0, 30.0)
_FILE_BYTES = 64 * 2**20


class LogFile:
    """`started` is the time of its first call."""

    def __init__(self, folder: Path, started: float) -> None:
        moment = f"{datetime.fromtimestamp(started, UTC):%Y-%m-%d-%H%M%S%f}"
        self.path = folder / f".widedeep-{moment}-{_host()}-{os.urandom(4).hex()}.open"
        self.size = 0
        self._file = create_file(self.path)
        with suppress(OSError):
            _lock(self._file)

    def append(self, records: Sequence[bytes]) -> None:
        """The first header is written last, so that a kill leaves all of the records or none."""
        data = memoryview(b"".join(records))
        self._write_at(self.size + HEADER_BYTES, data[HEADER_BYTES:])
        self._write_at(self.size, data[:HEADER_BYTES])
        self.size += len(data)

    def publish(self) -> None:
        """If this fails, the file is left to `recover`."""
        _publish(self._file, self.path, self.size)

    def _write_at(self, position: int, data: memoryview) -> None:
        self._file.seek(position)
        while data:  # an unbuffered file may take only a part
            data = data[self._file.write(data) :]


def recover(folder: Path) -> None:
    """Publishes what is whole of the files that have no writer any more."""
    names = []
    with suppress(OSError):
        names = os.listdir(folder)
    for match in filter(None, map(_HIDDEN.fullmatch, names)):
        with suppress(OSError):  # such as a file that its writer still locks, or has just moved
            _recover(folder / match[0], is_local=match[3] == _host())


def _recover(path: Path, is_local: bool) -> None:
    if path.is_symlink() or not path.is_file():
        return
    status = path.stat()
    is_old = time.time() - status.st_mtime > _ABANDONED_SECONDS
    # A file is empty until its writer has locked it.
    if not (is_old or (is_local and status.st_size)):
        return
    with path.open("r+b") as file:
        # A folder that refuses the file would have it read again at every attempt.
        if (_lock(file) or is_old) and os.access(_target(path).parent, os.W_OK):
            _publish(file, path, intact_bytes(file))


def _publish(file: IO[bytes], path: Path, size: int) -> None:
    with file:
        file.truncate(size)
        os.fsync(file.fileno())
    if not size:
        path.unlink(missing_ok=True)
        return
    target = _target(path)
    try:
        path.rename(target)
    except FileNotFoundError:
        if not target.exists():  # else another process has recovered it since it was closed
            raise


def _target(path: Path) -> Path:
    """A hidden file's final name, in a folder that exists."""
    match = _HIDDEN.fullmatch(path.name)
    assert match
    make_folder(day := path.parent / match[1])
    return day / f"{match[2]}.tfrecord"


def _lock(file: IO[bytes]) -> bool:
    """False where there are no locks. Raises BlockingIOError if another holds the lock."""
    if sys.platform == "win32":
        return False
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        return False
    return True


def _host() -> str:
    return f"{zlib.crc32(os.fsencode(socket.gethostname())):08x}"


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
