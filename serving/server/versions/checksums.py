"""The checksums of a version's files. Whoever reads a file checks it.

A version that was stored without them, or by another tool, opens unchecked.
"""

import json
from collections.abc import Iterable
from pathlib import Path

import google_crc32c

from widedeep.core import FORMAT_VERSION, WideDeepError, parse_stored
from widedeep.data.shards.records import file_checksum
from widedeep.data.storage import Location, locate

EXTRAS = "assets.extra/"
CHECKSUMS_FILE = f"{EXTRAS}widedeep_checksums.json"
# TensorFlow checks these against their index as it loads them.
_VARIABLES_DATA = "variables/variables.data-"
_REMEDY = "Export or copy the version again."


def checksums_of(folder: Path, skipped: Iterable[str] = ()) -> dict[str, int]:
    """Of the files whose names start with none of `skipped`."""
    names = [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]
    starts = (*skipped, CHECKSUMS_FILE, _VARIABLES_DATA)
    return {name: _checksum(folder / name) for name in sorted(names) if not name.startswith(starts)}


def write_checksums(folder: Path) -> None:
    (file := folder / CHECKSUMS_FILE).parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({"version": FORMAT_VERSION, "crc32c": checksums_of(folder)}))


def recorded_checksums(version: Location) -> dict[str, int]:
    if not (file := version / CHECKSUMS_FILE).exists():
        return {}
    return parse_stored(file.read(), file, lambda found: dict(found["crc32c"]), _REMEDY)


def check_files(folder: Path, skipped: Iterable[str] = ()) -> None:
    """Refuses a missing or changed file, unless its name starts with one of `skipped`."""
    for name, checksum in recorded_checksums(locate(folder)).items():
        file = folder / name
        if not (
            name.startswith(tuple(skipped)) or (file.is_file() and _checksum(file) == checksum)
        ):
            raise _damaged(file)


def read_checked(version: Location, name: str) -> bytes | None:
    """A file of a version, or None if it never had that file."""
    file, checksum = version / name, recorded_checksums(version).get(name)
    content = file.read() if file.is_file() else None
    if checksum is not None and (content is None or google_crc32c.value(content) != checksum):
        raise _damaged(file)
    return content


def _checksum(file: Path) -> int:
    with file.open("rb") as content:
        return int(file_checksum(content), 16)


def _damaged(file: object) -> WideDeepError:
    return WideDeepError(f"{file} is missing, damaged or edited: its checksum differs. {_REMEDY}")
