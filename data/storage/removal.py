"""Removes a numbered folder in steps, each of which can be repeated or shared with another process.

The folder is first withdrawn, in one step, so that no reader takes a part of it for the whole.
"""

import os
import posixpath
import re
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Literal

from widedeep.data.storage.base import Location
from widedeep.data.storage.listing import is_listed_folder, walk
from widedeep.data.storage.scratch import ABANDONED_SECONDS

_WITHDRAWN = re.compile(r"\.removed-[0-9a-f]{12}-([0-9]+)")


def withdraw(entry: Location, first: str) -> Location:
    """Hides a local folder. A store cannot rename, so there the file `first` is deleted.

    Returns where the other files now lie.
    """
    if not entry.local:
        delete_file(entry / first)
        return entry
    hidden = entry.local.with_name(f".removed-{uuid.uuid4().hex[:12]}-{entry.local.name}")
    with suppress(FileNotFoundError):  # another process was quicker
        entry.local.rename(hidden)
    return entry.at(str(hidden))


def hidden_remains(root: Location) -> dict[Location, int]:
    """The folders that `withdraw` has hidden in `root`, each with the number that it had."""
    matches = filter(None, map(_WITHDRAWN.fullmatch, root.names()))
    return {root / match[0]: int(match[1]) for match in matches}


def entries_below(folder: Location) -> dict[str, Literal["file", "folder", "link"]]:
    """By their paths relative to `folder`. Links are not followed."""
    with folder.access() as fs:
        return {
            posixpath.relpath(path, folder.path): (
                "link" if entry.get("islink") else "folder" if is_listed_folder(entry) else "file"
            )
            for path, entry in walk(fs, folder.path).items()
        }


def is_link(location: Location) -> bool:
    return bool(location.local and location.local.is_symlink())


def linked_entries(root: Location) -> dict[str, str]:
    """The names of the entries of `root` that a link elsewhere in it leads into, with that link."""
    linked: dict[str, str] = {}
    if root.local:
        real = root.local.resolve()
        for folder, folders, files in os.walk(real):
            for link in filter(os.path.islink, (Path(folder, name) for name in folders + files)):
                target, name = Path(os.path.realpath(link)), link.relative_to(real)
                if real in target.parents and not target.is_relative_to(real / name.parts[0]):
                    linked[target.relative_to(real).parts[0]] = (root / str(name)).name
    return linked


def read_if_present(file: Location) -> bytes | None:
    with file.access() as fs, suppress(FileNotFoundError, NotADirectoryError):
        return fs.cat_file(file.path)
    return None


def is_abandoned(file: Location) -> bool:
    """Whether it was written so long ago that its writer must have finished or died."""
    with file.access() as fs, suppress(FileNotFoundError):
        return time.time() - fs.modified(file.path).timestamp() > ABANDONED_SECONDS
    return False


def delete_file(file: Location) -> None:
    with file.writing(), suppress(FileNotFoundError):
        file.fs.rm_file(file.path)


def delete_empty_folders(folder: Location) -> None:
    """Also `folder` itself. Most stores have no folders, and so there is nothing to delete."""
    below = [folder / name for name, kind in entries_below(folder).items() if kind == "folder"]
    for each in [*sorted(below, key=lambda each: each.path, reverse=True), folder]:
        if each.is_dir() and not each.names():
            # s3fs refuses a folder for which someone has made a marker.
            with each.writing(), suppress(FileNotFoundError, FileExistsError):
                each.fs.rmdir(each.path)
