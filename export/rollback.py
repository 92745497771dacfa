"""Publishes an earlier version again, and records which one it restores."""

import json
import os
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from widedeep.core import FORMAT_VERSION, StrPath, WideDeepError, parse_stored
from widedeep.data.storage import locate
from widedeep.export.versions import list_versions, local_version, publish, version_path
from widedeep.serving.runtime import SavedModel

ROLLBACK_FILE = "assets.extra/widedeep_rollback.json"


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
        marker.write_text(json.dumps({"version": FORMAT_VERSION, "restores": restores}))
    SavedModel(target).close()


def first_published_as(root: StrPath, number: int) -> int:
    """`number`, or the version that it restores if a rollback published it."""
    marker = locate(version_path(root, number)) / ROLLBACK_FILE
    if not marker.exists():
        return number
    return parse_stored(marker.read(), marker, lambda found: int(found["restores"]), "Remove it.")


@dataclass(frozen=True)
class Rollback:
    # The new version's folder, a copy of version `restored`, which takes over from `replaced`.
    export: Path | str
    restored: int
    replaced: int


def rollback(*, to: StrPath, version: int | None = None) -> Rollback:
    """Publishes an earlier version under the next number, so that servers switch to it.

    Args:
        to: The serving folder.
        version: The version to restore. By default the last promotion is undone, and each further
            rollback undoes the one before.
    """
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
