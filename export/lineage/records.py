"""What `promote` and `rollback` record about the version that they publish.

Paths lie beside the version's folder, so that an image of the folder holds none. The version names
their record by a key, which is known before the version's number is.
"""

import hashlib
import json
import os
import posixpath
import re
import uuid
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from widedeep.core import FORMAT_VERSION, WideDeepError, parse_stored
from widedeep.data.storage import Location
from widedeep.data.storage.removal import delete_file, is_abandoned, is_link, read_if_present
from widedeep.data.storage.uploads import OWN_FOLDER
from widedeep.serving.runtime.saved_model import METADATA_FILE
from widedeep.serving.server.versions.checksums import read_checked

GATE_FILE = "assets.extra/widedeep_gate.json"
ROLLBACK_FILE = "assets.extra/widedeep_rollback.json"
_PATHS = {"candidate", "data"}
PATHS_FOLDER = f"{OWN_FOLDER}/lineage"
_NAMED_KEY = re.compile(rb'"paths":\s*"([0-9a-f]{32})"')


@dataclass(frozen=True)
class Check:
    """One of the gate's checks."""

    name: str
    """What was checked."""
    passed: bool
    """Whether the candidate passed it."""
    detail: str
    """What was found, in words."""
    # The name by which `--allow` waives it. A bound that the user set has none.
    allowance: str | None = None


class GateVerdict(BaseModel):
    """Why a version was published. A refused candidate has a `Refusal` instead."""

    passed: bool
    """Whether it passed the gate."""
    promoted: str
    """When it was published, in ISO 8601."""
    candidate: str | None = None
    """The candidate's path. None if the version was copied without `.widedeep/lineage/`."""
    # The version that it was compared with. None for the first.
    live: int | None
    data: list[str] | None = None
    """The paths of the gate's data. Empty for data in memory, and None if `candidate` is."""
    rows: int
    """The number of rows that it was judged on."""
    metrics: dict[str, float | None]
    """Its metrics on those rows. With several labels, the others' are named `LABEL/METRIC`."""
    checks: list[Check]
    """Each check, with what it found."""
    # What `--allow` let pass.
    allowed: list[str]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def write_verdict(version: Path, verdict: GateVerdict, root: Location) -> None:
    """`root` is the serving folder that the version will lie in."""
    key = write_paths(root, verdict.model_dump(include={*_PATHS, "checks"}))
    # A slice's check is named after a value of the data, so it lies with the paths alone.
    checks = [vars(check) for check in verdict.checks if check.allowance != "slices"]
    stored = verdict.model_dump(exclude=_PATHS) | {"checks": checks, "paths": key}
    _write(version / GATE_FILE, stored)


def read_verdict(version: Location) -> GateVerdict | None:
    if (content := read_checked(version, GATE_FILE)) is None:
        return None

    def build(found: dict[str, Any]) -> GateVerdict:
        return GateVerdict(**found | read_paths(version, found.get("paths")))

    return parse_stored(content, version / GATE_FILE, build, "Remove it.")


def write_restored(version: Path, restores: int) -> None:
    _write(version / ROLLBACK_FILE, {"restores": restores})


def read_restored(version: Location) -> int | None:
    """The version that this one restores, if a rollback published it."""
    if (content := read_checked(version, ROLLBACK_FILE)) is None:
        return None
    file = version / ROLLBACK_FILE
    return parse_stored(content, file, lambda found: int(found["restores"]), "Remove it.")


def _write(file: Path, content: dict[str, object]) -> None:
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({"version": FORMAT_VERSION, **content}))


def write_paths(root: Location, paths: dict[str, Any]) -> str:
    """Stores a record for a version of `root`, and returns its key."""
    # The key is the record's checksum. The salt keeps a path from being guessed from it.
    content = json.dumps({"version": FORMAT_VERSION, "salt": uuid.uuid4().hex, **paths}).encode()
    _record(root, key := _key(content)).write(content)
    return key


def read_paths(version: Location, key: str | None) -> dict[str, Any]:
    """Empty if the version was copied without its record."""
    if not (file := _beside(version, key)):
        return {}
    record = parse_stored(_checked(file), file, dict)
    return {name: value for name, value in record.items() if name not in ("version", "salt")}


def carry_paths(version: Location, key: str | None, root: Location) -> None:
    """Copies a version's record into another serving folder."""
    if key and (file := _beside(version, key)) and not _record(root, key).exists():
        _record(root, key).write(_checked(file))


def held_paths(version: Location, root: Location) -> dict[str, bytes]:
    """The records in `root` that a version names, for `restore_paths`."""
    return _held(root, _keys_of([version]))


def restore_paths(root: Location, held: dict[str, bytes]) -> None:
    """Writes again those that were dropped as unneeded while their version was on its way."""
    for key, content in held.items():
        if not _record(root, key).exists():
            _record(root, key).write(content)


def drop_unneeded_paths(root: Location, removed: Collection[Location]) -> None:
    """Deletes the records that no version but the `removed` ones names.

    A record that none names stays for a day, as it is written before its version appears.
    """

    def remaining() -> set[Location]:
        return set(root.numbered().values()).difference(removed)

    if is_link(root / OWN_FOLDER) or is_link(root / PATHS_FOLDER):  # other folders may share it
        return
    before, released = remaining(), _keys_of(removed)
    stored = {name.removesuffix(".json") for name in (root / PATHS_FOLDER).names()}
    unneeded = [key for key in stored - _keys_of(before) if re.fullmatch(r"[0-9a-f]{32}", key)]
    held = _held(root, (k for k in unneeded if k in released or is_abandoned(_record(root, k))))
    for key, content in held.items():
        if _key(content) == key:
            delete_file(_record(root, key))
    # A publisher that comes later than this listing restores its records itself.
    restore_paths(root, {key: held[key] for key in _keys_of(remaining() - before) & held.keys()})


def _keys_of(versions: Iterable[Location]) -> set[str]:
    """Read without parsing, so that a damaged version, or one of a newer format, keeps its own."""
    files = (version / name for version in versions for name in (METADATA_FILE, GATE_FILE))
    return {key.decode() for f in files for key in _NAMED_KEY.findall(read_if_present(f) or b"")}


def _held(root: Location, keys: Iterable[str]) -> dict[str, bytes]:
    return {key: content for key in keys if (content := read_if_present(_record(root, key)))}


def _beside(version: Location, key: str | None) -> Location | None:
    if not (key and re.fullmatch(r"[0-9a-f]{32}", key)):
        return None
    paths = [version.path, os.path.realpath(version.path)] if version.local else [version.path]
    records = (_record(version.at(posixpath.dirname(path)), key) for path in paths)
    return next(filter(Location.exists, records), None)


def _record(root: Location, key: str) -> Location:
    return root / PATHS_FOLDER / f"{key}.json"


def _checked(file: Location) -> bytes:
    if not file.path.endswith(f"/{_key(content := file.read())}.json"):
        raise WideDeepError(f"{file} is damaged or edited: its checksum differs. Remove it.")
    return content


def _key(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
