"""Folders uploaded beside their place in a store, which cannot rename, and then copied into it.

A numbered folder is claimed only once its upload is whole, and the claim lists the upload's files.
So whoever finds a claim can finish the copy, and need not know whether its writer is alive: both
would copy the same bytes. Claims are kept, so no number is given out twice.
"""

import json
import posixpath
import shutil
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fsspec import AbstractFileSystem

from widedeep.core import FORMAT_VERSION, logger
from widedeep.data.storage.listing import find_files
from widedeep.data.storage.scratch import ABANDONED_SECONDS

OWN_FOLDER = ".widedeep"
UPLOADS, CLAIMS = f"{OWN_FOLDER}/uploads", f"{OWN_FOLDER}/claims"


@dataclass(frozen=True)
class Upload:
    """`files`, in the order of their copying, in a hidden folder below `root`."""

    fs: AbstractFileSystem
    root: str
    name: str
    files: list[str]

    @classmethod
    def send(cls, fs: AbstractFileSystem, root: str, folder: Path, files: list[str]) -> Self:
        upload = cls(fs, root, uuid.uuid4().hex, files)
        try:
            for file in files:
                fs.put_file(str(folder / file), f"{upload.path}/{file}")
        except BaseException:
            upload.discard()
            raise
        return upload

    @classmethod
    def claiming(cls, fs: AbstractFileSystem, root: str, number: int) -> Self | None:
        """The upload that claims a number, if any."""
        try:
            claim = json.loads(fs.cat_file(f"{root}/{CLAIMS}/{number}"))
        except (FileNotFoundError, json.JSONDecodeError):  # HDFS shows half-written files
            return None
        return cls(fs, root, claim["upload"], claim["files"])

    @property
    def path(self) -> str:
        return f"{self.root}/{UPLOADS}/{self.name}"

    def claim(self, number: int) -> bool:
        """Takes a number, unless another upload has it."""
        claim = {"version": FORMAT_VERSION, "upload": self.name, "files": self.files}
        make_parent(self.fs, path := f"{self.root}/{CLAIMS}/{number}")
        try:
            # This needs conditional writes. On HDFS it is not atomic.
            self.fs.pipe_file(path, json.dumps(claim).encode(), mode="create")
        except OSError as error:
            # Stores word the refusal differently, and a retried request may meet its own claim.
            owner = self.claiming(self.fs, self.root, number)
            if not (owner or isinstance(error, FileExistsError)):
                raise
            return owner == self
        return True

    def is_whole(self) -> bool:
        return self._are_in(self.path, self.files)

    def is_copied(self, number: int) -> bool:
        return self._are_in(f"{self.root}/{number}", self.files[-1:])

    def _are_in(self, folder: str, files: list[str]) -> bool:
        self.fs.invalidate_cache()
        return {f"{folder}/{file}" for file in files} <= set(find_files(self.fs, folder))

    def finish(self, number: int) -> None:
        """Copies the files under their number, then removes the upload."""
        try:
            first, rest = self.files[:1], self.files[1:]
            self.copy(f"{self.root}/{number}", first, rest[:-1], rest[-1:])
        except OSError:
            if not self.is_copied(number):  # else another publisher was quicker, and removed it
                raise
        self.discard()

    def copy(self, folder: str, *groups: list[str]) -> None:
        """Copies one group of files after another."""

        def copy(file: str) -> None:
            _copy(self.fs, f"{self.path}/{file}", f"{folder}/{file}")

        # Only the stores with an asynchronous client are known to bear several threads.
        with ThreadPoolExecutor(16 if self.fs.async_impl else 1) as pool:
            for files in groups:
                list(pool.map(copy, files))

    def discard(self) -> None:
        with suppress(Exception):  # `remove_abandoned` tries again
            self.fs.invalidate_cache()
            self.fs.rm(self.path, recursive=True)


def finish_claimed(fs: AbstractFileSystem, root: str, number: int) -> None:
    """Completes a claimed number, unless it is complete or its upload is gone."""
    if (upload := Upload.claiming(fs, root, number)) and upload.is_whole():
        if upload.is_copied(number):
            upload.discard()
        else:
            logger.warning("Finishing version %d, which another publisher began.", number)
            upload.finish(number)


def remove_abandoned(fs: AbstractFileSystem, root: str) -> None:
    """Removes the uploads that nothing has been added to for a day."""
    with suppress(OSError, NotImplementedError):  # gone meanwhile, or not ours to delete
        for upload in fs.ls(f"{root}/{UPLOADS}", detail=False):
            if idle_seconds(fs, upload) > ABANDONED_SECONDS:
                fs.rm(upload, recursive=True)


def idle_seconds(fs: AbstractFileSystem, folder: str) -> float:
    """The time since a file below `folder` was last written."""
    times = [fs.modified(file).timestamp() for file in find_files(fs, folder)]
    return time.time() - max(times, default=time.time())


def bucket_of(path: str) -> str:
    """Empty in a store with real folders, such as HDFS."""
    return path.partition("/")[0]


def make_parent(fs: AbstractFileSystem, path: str) -> None:
    # s3fs would try to create any bucket that the credentials may not list as a whole.
    if not bucket_of(path):
        fs.makedirs(posixpath.dirname(path), exist_ok=True)


def _copy(fs: AbstractFileSystem, source: str, target: str) -> None:
    make_parent(fs, target)
    try:
        fs.cp_file(source, target)
    except NotImplementedError:  # as over SFTP
        with fs.open(source, "rb") as content, fs.open(target, "wb") as copy:
            shutil.copyfileobj(content, copy)
