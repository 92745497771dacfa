"""Files and folders at a URI."""

import posixpath
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Self

import fsspec

from widedeep.core import WideDeepError
from widedeep.data.storage import uploads
from widedeep.data.storage.base import Location
from widedeep.data.storage.listing import is_denial, is_folder, is_listed_folder, walk
from widedeep.data.storage.scratch import naming_failed_writes, scratch_in
from widedeep.data.storage.uploads import Upload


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

    def access(self) -> AbstractContextManager[fsspec.AbstractFileSystem]:
        return self._failing_with(f"Cannot reach {self}")

    def writing(self) -> AbstractContextManager[fsspec.AbstractFileSystem]:
        return self._failing_with(f"Cannot write to {self}")

    @contextmanager
    def _failing_with(self, message: str) -> Iterator[fsspec.AbstractFileSystem]:
        self.fs.invalidate_cache()  # fsspec keeps listings, which may be stale
        try:
            yield self.fs
        except WideDeepError:
            raise
        except Exception as error:  # the stores' errors, such as for credentials, share no base
            raise WideDeepError(f"{message}: {error}") from error

    def as_given(self) -> str:
        return self.name

    def at(self, path: str) -> Self:
        # fsspec's own name for a path lacks the host and port, as of an HDFS name node.
        if (name := self.name.rstrip("/")).endswith(self.path):
            return type(self)(name.removesuffix(self.path) + path, self.fs, path)
        return type(self)(self.fs.unstrip_protocol(path), self.fs, path)

    def files(self) -> list[str]:
        return [name for name in super().files() if not name.startswith(f"{uploads.OWN_FOLDER}/")]

    def write(self, content: bytes) -> None:
        with self.writing() as fs:
            uploads.make_parent(fs, self.path)
            fs.pipe_file(self.path, content)

    def check_writable(self) -> None:
        probe = Upload(self.fs, self.path, uuid.uuid4().hex, [])
        with self.writing() as fs:
            self._require_bucket()
            uploads.make_parent(fs, probe.path)
            fs.pipe_file(probe.path, b"")
        probe.discard()

    def _require_bucket(self) -> None:
        """Some stores would create a mistyped bucket at the first write."""
        if bucket := uploads.bucket_of(self.path):
            try:
                try:
                    self.fs.info(bucket)
                except FileNotFoundError:
                    # gcsfs also says so of an empty bucket that the credentials may only list.
                    self.fs.ls(bucket)
            except FileNotFoundError:
                raise FileNotFoundError(f"there is no bucket {bucket!r}.") from None
            except OSError as error:
                if not is_denial(error):  # the credentials may be limited to a prefix
                    raise

    @contextmanager
    def local_copy(self) -> Iterator[Path]:
        with self.scratch_folder() as parent:
            copy = parent / posixpath.basename(self.path)
            with self.access() as fs, naming_failed_writes(copy):
                _download(fs, self.path, copy)
            yield copy

    @contextmanager
    def staged_file(self) -> Iterator[Path]:
        with self.scratch_folder() as folder:
            yield folder / "output"
            with self.writing() as fs:
                fs.put_file(f"{folder}/output", self.path)

    @contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        parent = Path(tempfile.gettempdir())
        with scratch_in(parent, "widedeep", parent) as folder:
            folder.mkdir()
            yield folder

    def taken_numbers(self) -> dict[int, Self]:
        # In this order, a folder that is being copied is never seen without its claim.
        found = self.numbered()
        claimed = {number: self / str(number) for number in (self / uploads.CLAIMS).numbered()}
        if claimed:  # each publisher finishes the last claim before it makes the next
            with (self / str(max(claimed))).writing() as fs:
                uploads.finish_claimed(fs, self.path, max(claimed))
        return claimed | found

    @contextmanager
    def publishing(self, folder: Path, last: str) -> Iterator[Callable[[int], bool]]:
        # An object shows only once it is complete, so the largest is copied while nothing shows.
        files = sorted(_files(folder), key=lambda n: (n == last, -(folder / n).stat().st_size))
        with self.writing() as fs:
            self._require_bucket()
            upload = Upload.send(fs, self.path, folder, files)
        claimed = False

        def take(number: int) -> bool:
            nonlocal claimed
            entry = self / str(number)
            with entry.writing() as fs:
                claimed = not is_folder(fs, entry.path) and upload.claim(number)
            if claimed:
                with self._failing_with(f"Cannot write to {entry}; the next publish finishes it"):
                    upload.finish(number)
                    uploads.remove_abandoned(fs, self.path)
            return claimed

        try:
            yield take
        finally:
            if not claimed:
                upload.discard()

    @contextmanager
    def replacing(self, stale: Callable[[], list[str]], index: str) -> Iterator[Path]:
        self.check_writable()
        with self.scratch_folder() as folder:
            yield folder
            # An index is removed last and copied first, so readers refuse an incomplete folder.
            files = sorted(_files(folder), key=lambda name: not name.endswith(index))
            with self.writing() as fs:
                upload = Upload.send(fs, self.path, folder, files)
                try:
                    for name in sorted(stale(), key=lambda name: name.endswith(index)):
                        fs.rm_file(f"{self.path}/{name}")
                except BaseException:
                    upload.discard()
                    raise
                indexes = [name for name in files if name.endswith(index)]
                upload.copy(self.path, indexes, files[len(indexes) :])
                upload.discard()
                uploads.remove_abandoned(fs, self.path)


def _download(fs: fsspec.AbstractFileSystem, folder: str, copy: Path) -> None:
    """fsspec's recursive `get` would leave out a folder that it fails to list."""
    if not (entries := walk(fs, folder)) and not is_folder(fs, folder):
        raise FileNotFoundError("there is no such folder.")
    copy.mkdir()
    targets = {}
    for path, entry in entries.items():
        target = copy / posixpath.relpath(path, folder)
        if ".." in target.relative_to(copy).parts:
            raise OSError(f"the name {path} leads out of the folder.")
        if is_listed_folder(entry):
            target.mkdir(parents=True, exist_ok=True)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            targets[path] = str(target)
    if targets:
        fs.get(list(targets), list(targets.values()))


def _files(folder: Path) -> list[str]:
    return [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]
