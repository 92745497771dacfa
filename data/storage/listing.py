"""Looks at a file system, and takes only "not found" to mean that a path is absent.

fsspec's own `exists`, `isdir`, `isfile`, `find` and `glob` may take any error to mean that, so a
store that is down or denies access would look empty.
"""

import posixpath
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.utils import glob_translate

# What fsspec knows about each path, such as its "type" and its "size".
Entries = dict[str, dict[str, Any]]

_ABSENT = (FileNotFoundError, NotADirectoryError)
# s3fs and gcsfs find the files at all depths in one listing, and raise its errors.
_FLAT_STORES = {"s3", "gs"}


def is_denial(error: OSError) -> bool:
    """For HTTP 403, gcsfs raises a bare OSError that only its text tells from others."""
    return isinstance(error, PermissionError) or str(error).startswith("Forbidden")


def type_of(fs: AbstractFileSystem, path: str) -> str | None:
    """One of "file", "directory" and "other", or None if there is no such path."""
    try:
        return fs.info(path)["type"]
    except _ABSENT:
        # pyarrow reports any failure of HDFS as "not found", except in a listing.
        if not isinstance(fs, ArrowFSWrapper):
            return None
    except OSError as error:
        # Credentials that are limited to a prefix may list it, but not ask about its own name.
        if not is_denial(error):
            raise
    try:
        listed = {entry["name"]: entry["type"] for entry in fs.ls(path, detail=True)}
    except _ABSENT:
        return None
    return listed.get(path, "directory")


def is_folder(fs: AbstractFileSystem, path: str) -> bool:
    # A store may hold both an object and a folder of one name. Only `isdir` sees the folder then.
    return fs.isdir(path) or type_of(fs, path) == "directory"


def names_in(fs: AbstractFileSystem, folder: str) -> list[str]:
    """The names of a folder's entries. There are none if it is no folder."""
    entries = _children(fs, folder) if is_folder(fs, folder) else {}
    return [posixpath.basename(path.rstrip("/")) for path in entries]


def walk(
    fs: AbstractFileSystem, folder: str, is_unneeded: Callable[[str], bool] = lambda path: False
) -> Entries:
    """The files and folders at any depth below `folder`. Links are not followed.

    A folder that may not be read is an error, unless its path `is_unneeded`.
    """
    if _FLAT_STORES.intersection([fs.protocol] if isinstance(fs.protocol, str) else fs.protocol):
        return _without(folder, fs.find(folder, withdirs=True, detail=True))
    found, waiting = Entries(), [folder] if is_folder(fs, folder) else []
    while waiting:
        try:
            entries = _children(fs, current := waiting.pop())
        except OSError as error:
            if is_denial(error) and is_unneeded(current):
                continue
            raise
        found |= entries
        waiting += [path for path, entry in entries.items() if entry["type"] == "directory"]
    return found


def find_files(fs: AbstractFileSystem, folder: str) -> list[str]:
    """The paths of the files at any depth below `folder`, in order."""
    return sorted(path for path, entry in walk(fs, folder).items() if not is_listed_folder(entry))


def is_listed_folder(entry: dict[str, Any]) -> bool:
    # A store lists a folder's marker as a file whose name ends in a slash.
    return entry["type"] == "directory" or entry["name"].endswith("/")


def glob_matches(
    fs: AbstractFileSystem, pattern: str, is_unneeded: Callable[[str], bool]
) -> list[str]:
    """The paths that match, in order, but for those whose wildcard part `is_unneeded`."""
    root = posixpath.dirname(re.split(r"[*?\[]", pattern)[0])

    def skips(path: str) -> bool:
        return is_unneeded(path.removeprefix(root))

    found: Entries = {root: {"type": "directory"}} if is_folder(fs, root) else {}
    for part in pattern.removeprefix(root).strip("/").split("/"):
        folders = {path: entry for path, entry in found.items() if entry["type"] != "file"}
        if "**" in part:
            below = {p: e for folder in folders for p, e in walk(fs, folder, skips).items()}
            matches = re.compile(glob_translate(pattern)).match
            slashed = (p + "/" * (e["type"] == "directory") for p, e in (folders | below).items())
            paths = {p.rstrip("/") for p in slashed if matches(p) or matches(p.rstrip("/"))}
            return sorted(path for path in paths if not skips(path))
        found = {
            path: entry
            for folder in folders
            for path, entry in _children(fs, folder).items()
            if fnmatchcase(posixpath.basename(path), part) and not skips(path)
        }
    return sorted(found)


def _children(fs: AbstractFileSystem, folder: str) -> Entries:
    try:
        return _without(folder, {entry["name"]: entry for entry in fs.ls(folder, detail=True)})
    except _ABSENT:  # it was removed meanwhile
        return {}


def _without(folder: str, entries: Entries) -> Entries:
    """A store's listing may hold the folder itself."""
    return {path: entry for path, entry in entries.items() if path.rstrip("/") != folder}
