"""Turns a path or a URI into a location, and finds the data files that it names."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage.base import Location
from widedeep.data.storage.listing import glob_matches, is_folder, is_listed_folder, type_of, walk
from widedeep.data.storage.local import LocalLocation
from widedeep.data.storage.managed import refuse_tables_below
from widedeep.data.storage.remote import RemoteLocation

_REMOTE = re.compile(r"(?!file://)[A-Za-z][A-Za-z0-9+.-]+://")
# Stores read this far ahead. Their default would fetch 50 MB for a look at a header.
_BLOCK_BYTES = 4 << 20


def locate(path: StrPath | Location) -> Location:
    """The location of a local path or a URI."""
    if isinstance(path, Location):
        return path
    if not (name := os.fspath(path)):
        raise WideDeepError("A path is empty.")
    return (RemoteLocation if _REMOTE.match(name) else LocalLocation).parse(name)


def require_local(path: StrPath, what: str) -> Path:
    if _REMOTE.match(os.fspath(path)):
        raise WideDeepError(f"{what} must be on a local or mounted disk, got {path}.")
    return Path(path)


@dataclass(frozen=True)
class DataFile:
    """A file to read. `name` is how messages call it."""

    location: Location
    name: str
    size: int
    # The path below the folder that was listed; empty for a file that was named itself.
    relative: str
    # Changes when the file does.
    stamp: str

    def open(self) -> IO[bytes]:
        with self.location.access() as fs:
            return fs.open(self.location.path, "rb", block_size=_BLOCK_BYTES)


def list_files(path: StrPath | Location) -> list[DataFile]:
    """The data files of a file, a folder at any depth, or a glob, in order of their names.

    Markers, checksums and unfinished work (`_SUCCESS`, `.part.crc`, `_temporary/`) are skipped.
    """
    given = locate(path)

    def describe(found: str, info: dict[str, Any], relative: str) -> DataFile:
        if info.get("islink"):
            info = fs.info(os.path.realpath(found))
        if info["type"] != "file":
            raise WideDeepError(f"{given} must be a regular file, as data is read more than once.")
        location = given.at(found)
        stamp = [info.get(key) for key in ("size", "mtime", "created", "ETag", "updated")]
        return DataFile(location, location.name, info["size"], relative, repr(stamp))

    def expand(root: str) -> list[DataFile]:
        if not is_folder(fs, root):
            return [describe(root, fs.info(root), "")]
        files, listing = [], walk(fs, root, lambda path: _is_marker(path.removeprefix(root)))
        listing = {found: info for found, info in listing.items() if not is_listed_folder(info)}
        refuse_tables_below(given.at(root), [found.removeprefix(root) for found in listing])
        for found, info in sorted(listing.items()):
            relative = found.removeprefix(root).lstrip("/")
            if _is_marker(relative):
                continue
            linked = info.get("islink") and is_folder(fs, found)
            files += expand(found) if linked else [describe(found, info, relative)]
        return files

    with given.access() as fs:
        if type_of(fs, given.path):
            files = expand(given.path)
        elif glob.has_magic(given.path):
            matches = glob_matches(fs, given.path, _is_marker)
            files = list({file.name: file for m in matches for file in expand(m)}.values())
        else:
            raise WideDeepError(f"{given} does not exist.")
    if not files:
        raise WideDeepError(f"{given} holds no data files.")
    return files


def _is_marker(path: str) -> bool:
    return any(
        name.startswith(("_", ".")) or name.endswith((".crc", "_$folder$")) or name == "lost+found"
        for name in path.split("/")
    )
