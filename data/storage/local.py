"""Local files and folders, written by renaming, so that a reader sees all of one or none of it."""

import errno
import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Self

import fsspec

from widedeep.core import WideDeepError
from widedeep.data.storage.base import Location
from widedeep.data.storage.scratch import (
    WriteError,
    naming_failed_writes,
    replace_folder,
    scratch_beside,
    scratch_in,
    staged,
)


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

    def writing(self) -> AbstractContextManager[None]:
        return naming_failed_writes(self.path)

    def write(self, content: bytes) -> None:
        with staged(self.path) as scratch, open(scratch, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def check_writable(self) -> None:
        nearest = next(filter(os.path.exists, (self.local, *self.local.parents)))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise WideDeepError(f"Cannot write to {self}: {nearest} is no writable folder.")

    def local_copy(self) -> AbstractContextManager[Path]:
        return nullcontext(self.local)

    def staged_file(self) -> AbstractContextManager[Path]:
        return staged(self.path)

    @contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        with scratch_in(self.local, "version", self.local) as folder:
            folder.mkdir()
            yield folder

    def publishing(self, folder: Path, last: str) -> AbstractContextManager[Callable[[int], bool]]:
        def take(number: int) -> bool:
            try:
                folder.rename(self.local / str(number))
            except OSError as error:
                if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                    raise WriteError(error.errno, error.strerror, self.path) from error
                return False
            return True

        return nullcontext(take)

    @contextmanager
    def replacing(self, stale: Callable[[], list[str]], index: str) -> Iterator[Path]:
        target = self.local.resolve()
        if Path.cwd().is_relative_to(target) or os.path.ismount(target):
            raise WideDeepError(f"{self} cannot be replaced in one step. Give a folder inside it.")
        with scratch_beside(target) as fresh:
            yield fresh
            stale()
            replace_folder(fresh, target)
