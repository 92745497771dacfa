"""What a file or folder offers, wherever it is."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from fsspec import AbstractFileSystem


@dataclass(frozen=True)
class Location(ABC):
    """`name` is how messages call it, and `path` is where it lies in `fs`."""

    name: str
    fs: AbstractFileSystem
    path: str

    def __str__(self) -> str:
        return self.name

    def __truediv__(self, part: str) -> Self:
        name, path = (posixpath.join(parent, part) for parent in (self.name, self.path))
        return replace(self, name=name, path=path)

    @contextmanager
    def access(self) -> Iterator[AbstractFileSystem]:
        """Yields the file system, for calls whose errors should name this location."""
        yield self.fs

    def exists(self) -> bool:
        with self.access() as fs:
            return fs.exists(self.path)

    def is_file(self) -> bool:
        with self.access() as fs:
            return fs.isfile(self.path)

    def is_dir(self) -> bool:
        with self.access() as fs:
            return fs.isdir(self.path)

    def read(self) -> bytes:
        with self.access() as fs:
            return fs.cat_file(self.path)

    def write(self, content: bytes) -> None:
        with self.access() as fs:
            fs.pipe_file(self.path, content)

    def files(self) -> list[str]:
        """The files at any depth below this folder, relative to it."""
        with self.access() as fs:
            found = fs.find(self.path)
        return [posixpath.relpath(path, self.path) for path in found if not path.endswith("/")]

    def numbered(self) -> dict[int, Self]:
        """The entries of this folder whose names are an int64, perhaps with leading zeros."""
        with self.access() as fs:
            entries = fs.ls(self.path, detail=False) if fs.isdir(self.path) else []
        names = sorted(posixpath.basename(entry.rstrip("/")) for entry in entries)
        return {int(n): self / n for n in names if n.isascii() and n.isdigit() and int(n) < 2**63}

    @property
    def local(self) -> Path | None:
        """The absolute path, if this is on a local or mounted disk."""
        return None

    @property
    def absolute(self) -> str:
        """A name that does not depend on the working directory."""
        return str(self.local or self.name)

    @property
    def identity(self) -> Hashable:
        """Equal for two names of one existing file or folder."""
        return self.fs, self.path

    @abstractmethod
    def as_given(self) -> Path | str:
        """What a result holds: a Path, or a URI."""

    @abstractmethod
    def at(self, path: str) -> Self:
        """Another `path` of this file system, named in the same way."""

    @abstractmethod
    def check_writable(self) -> None:
        """Refuses a folder that plainly cannot be written, ahead of long work."""

    @abstractmethod
    def local_copy(self) -> AbstractContextManager[Path]:
        """Yields this folder on a local disk."""

    @abstractmethod
    def staged_file(self) -> AbstractContextManager[Path]:
        """Yields a local path to write to, which becomes this file on success."""

    @abstractmethod
    def scratch_folder(self) -> AbstractContextManager[Path]:
        """Yields an empty local folder from which `create_from` can make one in this folder."""

    @abstractmethod
    def create_from(self, folder: Path, last: str) -> bool:
        """Makes `folder` this one, unless that is taken. The file `last` shows that it is whole."""

    @abstractmethod
    def replacing(self, stale: Callable[[], list[str]], index: str) -> AbstractContextManager[Path]:
        """Yields a local path to fill, which then replaces this folder.

        `stale` lists the files to be replaced, or raises. Files named `index` list the others.
        """
