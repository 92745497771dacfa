"""Hidden folders in which a file or folder is written before it is renamed into place.

A writer holds a lock in its folder, which the system releases however the process ends. So the
next writer beside it can tell a dead writer's folder from a live one's, and removes it.
"""

import errno
import os
import re
import shutil
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

from widedeep.core import StrPath, WideDeepError, logger

ABANDONED_SECONDS = 24 * 3600
_NAME = re.compile(r"\.tmp-[0-9a-f]{12}-(.+)", re.DOTALL)
# What a scratch folder holds. `_HOST` also marks it as widedeep's.
_HOST, _NEW, _OLD = "widedeep-host", "new", "old-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def scratch_in(parent: Path, name: str, target: Path) -> Iterator[Path]:
    """Yields an unused path in a private folder of `parent`, and removes what is left there.

    Unlike `tempfile`, it lets the caller create the path, so permissions follow the umask. A failed
    write is reported as one of `target`.
    """
    folder = parent / f".tmp-{uuid.uuid4().hex[:12]}-{name}"
    with naming_failed_writes(target, folder), ExitStack() as stack:
        parent.mkdir(parents=True, exist_ok=True)
        remove_abandoned(parent)
        folder.mkdir(mode=0o700)
        lock = _lock(folder)
        stack.callback(_discard, folder, lock)
        with suppress(OSError):  # on a disk without locks, the folder is never taken for dead
            lock.acquire()
        if lock.is_locked:
            (folder / _HOST).write_text(socket.gethostname())
        yield folder / _NEW


@contextmanager
def scratch_beside(target: StrPath) -> Iterator[Path]:
    """Yields a path from which a rename reaches `target`."""
    path = Path(os.path.abspath(target))
    with naming_failed_writes(path), scratch_in(path.parent, path.name, path) as scratch:
        yield scratch


@contextmanager
def staged(target: StrPath) -> Iterator[Path]:
    """Yields a path at which to write a file or folder, and renames it to `target` on success."""
    with scratch_beside(target) as scratch:
        yield scratch
        os.replace(scratch, target)


def replace_folder(scratch: Path, target: Path) -> None:
    """Swaps in a folder from `scratch_beside`. If that is cut short, `target` is put back."""
    if target.exists():
        target.rename(scratch.with_name(_OLD + target.name))
    scratch.rename(target)


def scratch_target(path: Path) -> str | None:
    """The name of what was being written, if `path` is named as a scratch folder is."""
    return match[1] if (match := _NAME.fullmatch(path.name)) else None


def remove_abandoned(parent: Path) -> None:
    """Removes the scratch folders in `parent` whose writers are dead."""
    for folder in filter(scratch_target, list(parent.glob(".tmp-*"))):
        with suppress(OSError):  # it is locked, gone, another user's, or not widedeep's
            is_local = (folder / _HOST).read_bytes() == socket.gethostname().encode()
            # Some shared disks do not show one host's locks to another.
            if not folder.is_symlink() and (is_local or _idle_seconds(folder) > ABANDONED_SECONDS):
                lock = _lock(folder)
                lock.acquire()
                _discard(folder, lock)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _lock(folder: Path) -> BaseFileLock:
    return FileLock(folder / "lock", timeout=0, thread_local=False)


def _idle_seconds(folder: Path) -> float:
    return time.time() - max(path.lstat().st_mtime for path in (folder, *folder.rglob("*")))


def _discard(folder: Path, lock: BaseFileLock) -> None:
    """Removes a scratch folder, in an order that can be taken up again after a kill."""
    try:
        for old in list(folder.glob(f"{_OLD}*")):
            target = folder.with_name(old.name.removeprefix(_OLD))
            if not (folder / _NEW).exists():
                remove(old)
            elif os.path.lexists(target):
                logger.warning("%s holds an earlier %s. Remove it if not needed.", old, target)
                return
            else:
                old.rename(target)
                logger.warning("Put back %s, whose replacement was cut short.", target)
        remove(folder / _NEW)
    finally:
        lock.release()
    shutil.rmtree(folder, ignore_errors=True)


class WriteError(WideDeepError, OSError):
    def __str__(self) -> str:
        return f"Cannot write {self.filename}: {self.strerror}."


@contextmanager
def naming_failed_writes(target: StrPath, folder: Path | None = None) -> Iterator[None]:
    """Reports a failure to write `folder`, by default `target` itself, as one of `target`.

    Errors about other paths pass, as the block may read its input too.
    """
    try:
        yield
    except Exception as error:
        if (code := _write_errno(error, Path(os.path.abspath(folder or target)))) is None:
            raise
        raise WriteError(code, os.strerror(code), os.fspath(target)) from error


def _write_errno(error: Exception, folder: Path) -> int | None:
    # Of a copy or a rename, the second name is the one that was being written.
    if isinstance(error, OSError) and isinstance(name := error.filename2 or error.filename, str):
        path = Path(os.path.abspath(name))
        return error.errno if path.is_relative_to(folder) or folder.is_relative_to(path) else None
    if isinstance(error, WideDeepError):
        return None
    # TensorFlow's errors hold the system's reason only as text. An OSError that names no file and
    # denies access may be about the input.
    codes = _NO_ROOM if isinstance(error, OSError) else (*_NO_ROOM, errno.EACCES, errno.EROFS)
    return next((code for code in codes if os.strerror(code) in str(error)), None)
