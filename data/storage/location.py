"""Local paths and URIs: the one place that knows fsspec."""

import glob
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import fsspec
from fsspec import AbstractFileSystem

from widedeep.core import StrPath, WideDeepError

# Stores read this far ahead. Their default would fetch 50 MB for a look at a header.
_BLOCK_BYTES = 4 << 20
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")


def _scheme(path: StrPath) -> str | None:
    match = _SCHEME.match(os.fspath(path))
    return match[1] if match else None


def is_remote(path: StrPath) -> bool:
    return _scheme(path) not in (None, "file")


def filesystem(path: StrPath) -> tuple[AbstractFileSystem, str]:
    """The file system that holds `path`, and the path within it, absolute if local."""
    path = os.fspath(path)
    if not path:
        raise WideDeepError("A path is empty.")
    if not is_remote(path):
        local = os.path.expanduser(path.removeprefix("file://"))
        return fsspec.filesystem("file"), os.path.abspath(local)
    scheme = _scheme(path)
    if scheme not in fsspec.available_protocols():
        raise WideDeepError(
            f"{path}: the scheme {scheme}:// is not supported. Give a local path, or a URI that "
            "fsspec knows, such as s3://."
        )
    try:
        fs, inner = fsspec.core.url_to_fs(path)
    except (ImportError, OSError) as error:
        raise WideDeepError(f"{path}: cannot use {scheme}:// here. {error}") from None
    fs.invalidate_cache()  # fsspec shares instances, and with them listings that may be stale
    return fs, inner


@contextmanager
def reaching(path: StrPath) -> Iterator[None]:
    """Names `path` in a store's own errors, such as missing credentials, which share no base."""
    try:
        yield
    except WideDeepError:
        raise
    except Exception as error:
        if not is_remote(path):
            raise
        raise WideDeepError(f"Cannot reach {path}: {error}") from error


@dataclass(frozen=True)
class DataFile:
    """A file to read. `name` is how messages call it, and `filesystem` accepts it too."""

    fs: AbstractFileSystem
    path: str
    name: str
    size: int
    # The path below the folder that was listed; empty for a file that was named itself.
    relative: str
    # Changes when the file does.
    stamp: str

    def open(self) -> IO[bytes]:
        with reaching(self.name):
            return self.fs.open(self.path, "rb", block_size=_BLOCK_BYTES)


def list_files(path: StrPath) -> list[DataFile]:
    """The data files of a file, a folder at any depth, or a glob, in order of their names.

    Markers, checksums and unfinished work (`_SUCCESS`, `.part.crc`, `_temporary/`) are skipped.
    """
    fs, inner = filesystem(path)
    given = os.fspath(path)

    def describe(found: str, info: dict[str, Any], relative: str) -> DataFile:
        if info.get("islink"):
            info = fs.info(os.path.realpath(found))
        if info["type"] != "file":
            raise WideDeepError(f"{given} must be a regular file, as data is read more than once.")
        name = fs.unstrip_protocol(found) if is_remote(path) else _short(found, given)
        stamp = [info.get(key) for key in ("size", "mtime", "created", "ETag", "updated")]
        return DataFile(fs, found, name, info["size"], relative, repr(stamp))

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

    with reaching(path):
        if fs.exists(inner):
            files = expand(inner)
        elif glob.has_magic(inner):
            fixed = posixpath.dirname(re.split(r"[*?\[]", inner)[0])
            matches = [
                match
                for match in sorted(fs.glob(inner))
                if not any(map(_is_marker, match.removeprefix(fixed).split("/")))
            ]
            files = list({file.path: file for match in matches for file in expand(match)}.values())
        else:
            raise WideDeepError(f"{given} does not exist.")
    if not files:
        raise WideDeepError(f"{given} holds no data files.")
    return files


def _is_marker(name: str) -> bool:
    return name.startswith(("_", ".")) or name.endswith((".crc", "_$folder$"))


def _short(found: str, given: str) -> str:
    return found if os.path.isabs(given) or _scheme(given) else os.path.relpath(found)
