"""Publishes an earlier version again, and records which one it restores."""

import json
import os
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage.location import filesystem, reaching
from widedeep.export.versions import list_versions, local_version, publish, version_path
from widedeep.serving.runtime import SavedModel

ROLLBACK_FILE = "assets.extra/widedeep_rollback.json"
_FORMAT_VERSION = 1


def copy_version(source: Path, target: Path, restores: int | None = None) -> None:
    """Copies a version without its permissions, and checks that the copy loads."""
    for folder, _, names in os.walk(source, followlinks=True):
        below = Path(folder).relative_to(source)
        (target / below).mkdir(exist_ok=True)
        for name in names:
            shutil.copyfile(Path(folder, name), target / below / name)
    marker = target / ROLLBACK_FILE
    marker.unlink(missing_ok=True)
    if restores is not None:
        marker.parent.mkdir(exist_ok=True)
        marker.write_text(json.dumps({"version": _FORMAT_VERSION, "restores": restores}))
    SavedModel(target).close()


def first_published_as(root: StrPath, number: int) -> int:
    """`number`, or the version that it restores if a rollback published it."""
    marker = f"{version_path(root, number)}/{ROLLBACK_FILE}"
    fs, path = filesystem(marker)
    with reaching(marker):
        if not fs.exists(path):
            return number
        text = fs.cat_file(path)
    try:
        record = json.loads(text)
        if record["version"] == _FORMAT_VERSION:
            return int(record["restores"])
    except (ValueError, KeyError, TypeError):
        pass
    raise WideDeepError(f"{marker} is damaged, or of a newer widedeep. Upgrade, or remove it.")


@dataclass(frozen=True)
class Rollback:
    # The new version's folder, a copy of version `restored`, which takes over from `replaced`.
    export: Path | str
    restored: int
    replaced: int


def restore_version(to: StrPath, version: int | None) -> Rollback:
    """Publishes `version` again, or else the one before the last promotion."""
    if not (versions := list_versions(to)):
        raise WideDeepError(f"{to} holds no versions. Give the folder that the server watches.")
    live, held = versions[-1], ", ".join(map(str, versions[-20:]))
    if version is None:
        promoted_as = first_published_as(to, live)
        version = max((number for number in versions if number < promoted_as), default=None)
        if version is None:
            copy = f", a copy of {promoted_as}," if promoted_as != live else ""
            raise WideDeepError(f"Version {live} of {to}{copy} has no earlier one to go back to.")
    elif version == live:
        raise WideDeepError(f"Version {live} is live already. {to} holds {held}.")
    elif version not in versions:
        raise WideDeepError(f"There is no version {version}. {to} holds {held}.")
    with local_version(version_path(to, version)) as folder:
        write = partial(copy_version, folder, restores=first_published_as(to, version))
        return Rollback(publish(write, to, may_follow=lambda now: now == live), version, live)
