"""Local files and folders, written by renaming, so that a reader sees all of one or none of it."""

import errno
import os
import shutil
import uuid
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Self

import fsspec

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage.base import Location


class LocalLocation(Location):
    @classmethod
    def parse(cls, name: str) -> Self:
        path = os.path.abspath(os.path.expanduser(name.removeprefix("file://")))
        return cls(name, fsspec.filesystem("file"), path)

    @property
    def local(self) -> Path:
        return Path(self.path)

    @property
    def identity(self) -> Hashable:
        status = os.stat(self.path)
        return status.st_dev, status.st_ino

    def as_given(self) -> Path:
        return Path(self.name) if os.path.abspath(self.name) == self.path else self.local

    def at(self, path: str) -> Self:
        is_absolute = os.path.isabs(self.name.removeprefix("file://"))
        return type(self)(path if is_absolute else os.path.relpath(path), self.fs, path)

    def write(self, content: bytes) -> None:
        with staged(self.path) as scratch, open(scratch, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def check_writable(self) -> None:
        nearest = next(folder for folder in (self.local, *self.local.parents) if folder.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise WideDeepError(f"Cannot write to {self}: {nearest} is no writable folder.")

    def local_copy(self) -> AbstractContextManager[Path]:
        return nullcontext(self.local)

    def staged_file(self) -> AbstractContextManager[Path]:
        return staged(self.path)

    @contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        with scratch_beside(self.local / "version") as folder:
            folder.mkdir()
            yield folder

    def create_from(self, folder: Path, last: str) -> bool:
        try:
            folder.rename(self.path)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                raise
            return False
        return True

    @contextmanager
    def replacing(self, stale: Callable[[], list[str]], index: str) -> Iterator[Path]:
        target = self.local.resolve()
        if Path.cwd().is_relative_to(target) or os.path.ismount(target):
            raise WideDeepError(f"{self} cannot be replaced in one step. Give a folder inside it.")
        with scratch_beside(target) as fresh:
            yield fresh
            stale()
            replace_folder(fresh, target)


@contextmanager
def scratch_beside(target: StrPath) -> Iterator[Path]:
    """Yields an unused hidden path in `target`'s folder, and removes what is left there.

    Unlike `tempfile`, it lets the caller create the path, so permissions follow the umask.
    """
    target = Path(os.path.abspath(target))
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".tmp-{uuid.uuid4().hex[:12]}-{target.name}")
    try:
        yield scratch
    finally:
        remove(scratch)


@contextmanager
def staged(target: StrPath) -> Iterator[Path]:
    """Yields a path at which to write a file or folder, and renames it to `target` on success."""
    with scratch_beside(target) as scratch:
        yield scratch
        os.replace(scratch, target)


def replace_folder(fresh: Path, target: Path) -> None:
    with scratch_beside(target) as old:
        if target.exists():
            target.rename(old)
        try:
            fresh.rename(target)
        except BaseException:
            if old.exists():
                old.rename(target)
            raise


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
