"""Finds the data files that a path, a folder or a glob names."""

import glob
import os
import posixpath
import re
from dataclasses import dataclass
from typing import IO, Any

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage import Location, locate

# Stores read this far ahead. Their default would fetch 50 MB for a look at a header.
_BLOCK_BYTES = 4 << 20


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
        if not fs.isdir(root):
            return [describe(root, fs.info(root), "")]
        files = []
        for found, info in sorted(fs.find(root, detail=True).items()):
            relative = found.removeprefix(root).lstrip("/")
            if found.endswith("/") or any(map(_is_marker, relative.split("/"))):
                continue
            linked = info.get("islink") and fs.isdir(found)
            files += expand(found) if linked else [describe(found, info, relative)]
        return files

    with given.access() as fs:
        if fs.exists(given.path):
            files = expand(given.path)
        elif glob.has_magic(given.path):
            fixed = posixpath.dirname(re.split(r"[*?\[]", given.path)[0])
            matches = [
                match
                for match in sorted(fs.glob(given.path))
                if not any(map(_is_marker, match.removeprefix(fixed).split("/")))
            ]
            files = list({file.name: file for match in matches for file in expand(match)}.values())
        else:
            raise WideDeepError(f"{given} does not exist.")
    if not files:
        raise WideDeepError(f"{given} holds no data files.")
    return files


def _is_marker(name: str) -> bool:
    return name.startswith(("_", ".")) or name.endswith((".crc", "_$folder$"))
