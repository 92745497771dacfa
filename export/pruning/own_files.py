"""Tells the files of a version that widedeep wrote from all others, and deletes only those."""

import re

import google_crc32c

from widedeep.core import WideDeepError, listed
from widedeep.data.storage import Location
from widedeep.data.storage.removal import (
    delete_empty_folders,
    delete_file,
    entries_below,
    is_link,
    read_if_present,
)
from widedeep.serving.server.versions.checksums import CHECKSUMS_FILE, recorded_checksums

# The list of checksums leaves these out.
_VARIABLES_DATA = re.compile(r"variables/variables\.data-[0-9]{5}-of-[0-9]{5}")
# A SavedModel may hold these folders with nothing in them.
_FOLDERS = {"assets", "assets.extra", "variables"}


def why_not_ours(version: Location) -> str | None:
    """None if the folder holds only what widedeep wrote. Some of that may be gone."""
    if is_link(version):
        return "it is a link"
    try:
        entries, recorded = entries_below(version), recorded_checksums(version)
        if not recorded:
            return "it has no list of the files that widedeep wrote, so remove it by hand"
        folders = _FOLDERS | {name[:at] for name in recorded for at in _slashes(name)}
        strangers = [
            name
            for name, kind in sorted(entries.items())
            if not (name in folders if kind == "folder" else _is_own(name, kind, recorded))
        ]
        if strangers:
            return f"widedeep did not write its {listed(strangers, 3)}"
        for name in sorted(entries.keys() & recorded.keys()):
            content = read_if_present(version / name)
            if content is not None and google_crc32c.value(content) != recorded[name]:
                return f"its {name} has changed since widedeep wrote it"
    except (WideDeepError, OSError) as error:
        return f"its files cannot be checked: {str(error).rstrip('.')}"
    return None


def holds_no_files(folder: Location) -> bool:
    return not folder.is_file() and set(entries_below(folder).values()) <= {"folder"}


def delete_own_files(version: Location) -> None:
    """The list of files goes last, so that a removal which was cut short can be finished."""
    try:
        recorded = recorded_checksums(version)
    except (WideDeepError, OSError):
        if holds_no_files(version):  # another process has just deleted the list
            return
        raise
    entries = entries_below(version)
    own = [name for name, kind in entries.items() if recorded and _is_own(name, kind, recorded)]
    for name in sorted(own, key=lambda name: name == CHECKSUMS_FILE):
        delete_file(version / name)
    delete_empty_folders(version)


def _is_own(name: str, kind: str, recorded: dict[str, int]) -> bool:
    is_listed = name in recorded or name == CHECKSUMS_FILE or _VARIABLES_DATA.fullmatch(name)
    return kind == "file" and bool(is_listed)


def _slashes(name: str) -> list[int]:
    return [at for at, character in enumerate(name) if character == "/"]
