"""Files and folders at a URI. An object store cannot rename, so the order of uploads matters."""

import posixpath
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import fsspec

from widedeep.core import WideDeepError
from widedeep.data.storage.base import Location

# An uploader owns a new folder by creating this file in it.
CLAIM_FILE = ".claim"


class RemoteLocation(Location):
    @classmethod
    def parse(cls, name: str) -> Self:
        if (scheme := name.partition("://")[0]) not in fsspec.available_protocols():
            raise WideDeepError(
                f"{name}: the scheme {scheme}:// is not supported. Give a local path, or a URI "
                "that fsspec knows, such as s3://."
            )
        try:
            fs, path = fsspec.core.url_to_fs(name)
        except (ImportError, OSError) as error:
            raise WideDeepError(f"{name}: cannot use {scheme}:// here. {error}") from None
        return cls(name, fs, path.rstrip("/"))

    @contextmanager
    def access(self) -> Iterator[fsspec.AbstractFileSystem]:
        self.fs.invalidate_cache()  # fsspec keeps listings, which may be stale
        try:
            yield self.fs
        except WideDeepError:
            raise
        except Exception as error:  # the stores' errors, such as for credentials, share no base
            raise WideDeepError(f"Cannot reach {self}: {error}") from error

    def as_given(self) -> str:
        return self.name

    def at(self, path: str) -> Self:
        return type(self)(self.fs.unstrip_protocol(path), self.fs, path)

    def check_writable(self) -> None:
        with self.access() as fs:
            if not fs.exists(top := self.path.partition("/")[0] or "/"):
                raise WideDeepError(f"Cannot write to {self}: there is no bucket {top!r}.")

    @contextmanager
    def local_copy(self) -> Iterator[Path]:
        with self.scratch_folder() as parent:
            copy = parent / posixpath.basename(self.path)
            with self.access() as fs:
                fs.get(f"{self.path}/", f"{copy}/", recursive=True)
            (copy / CLAIM_FILE).unlink(missing_ok=True)
            yield copy

    @contextmanager
    def staged_file(self) -> Iterator[Path]:
        with self.scratch_folder() as folder:
            yield folder / "output"
            with self.access() as fs:
                fs.put_file(f"{folder}/output", self.path)

    @contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="widedeep-") as folder:
            yield Path(folder)

    def create_from(self, folder: Path, last: str) -> bool:
        with self.access() as fs:
            try:
                fs.pipe_file(f"{self.path}/{CLAIM_FILE}", b"", mode="create")
            except FileExistsError:
                return False
            try:
                for name in sorted(_files(folder), key=lambda name: name == last):
                    fs.put_file(str(folder / name), f"{self.path}/{name}")
            except BaseException:
                fs.rm(self.path, recursive=True)
                raise
        return True

    @contextmanager
    def replacing(self, stale: Callable[[], list[str]], index: str) -> Iterator[Path]:
        with self.scratch_folder() as folder:
            yield folder
            # An index is removed last and uploaded first, so readers refuse an incomplete folder.
            with self.access() as fs:
                for name in sorted(stale(), key=lambda name: name.endswith(index)):
                    fs.rm_file(f"{self.path}/{name}")
                for name in sorted(_files(folder), key=lambda name: not name.endswith(index)):
                    fs.makedirs(posixpath.dirname(f"{self.path}/{name}"), exist_ok=True)
                    fs.put_file(str(folder / name), f"{self.path}/{name}")


def _files(folder: Path) -> list[str]:
    return [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]
