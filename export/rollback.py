"""Publishes an earlier version again, and records which one it restores."""

import os
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage import locate
from widedeep.export.lineage.records import (
    ROLLBACK_FILE,
    GateVerdict,
    read_restored,
    write_restored,
    write_verdict,
)
from widedeep.export.versions import ServingFolder, version_path, versions_up_to
from widedeep.serving.server.versions.live import load_version


def copy_version(
    source: Path, target: Path, restores: int | None = None, verdict: GateVerdict | None = None
) -> None:
    """Copies a version without its permissions, and checks that the copy loads."""
    for folder, _, names in os.walk(source, followlinks=True):
        below = Path(folder).relative_to(source)
        (target / below).mkdir(exist_ok=True)
        for name in names:
            shutil.copyfile(Path(folder, name), target / below / name)
    (target / ROLLBACK_FILE).unlink(missing_ok=True)
    if restores is not None:
        write_restored(target, restores)
    if verdict:
        write_verdict(target, verdict)
    with load_version(locate(target)):
        pass


def first_published_as(root: StrPath, number: int) -> int:
    """`number`, or the version that it restores if a rollback published it."""
    restored = read_restored(locate(version_path(root, number)))
    return number if restored is None else restored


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
    serving = ServingFolder(to)
    found = serving.location.numbered()
    if (live := serving.live(found)) is None:
        raise WideDeepError(
            f"{to} holds no versions that load. Give the folder that the server watches."
        )
    if version is None:
        promoted_as = first_published_as(to, live)
        choices = {number: folder for number, folder in found.items() if number < promoted_as}
        copy = f", a copy of {promoted_as}," if promoted_as != live else ""
        refusal = f"Version {live} of {to}{copy} has no earlier one to go back to."
    elif version != live and version in found:
        choices = {version: found[version]}
        refusal = f"Cannot load version {version} of {to}. Choose another."
    else:
        held = ", ".join(map(str, versions_up_to(to, live)[-20:]))
        if version == live:
            raise WideDeepError(f"Version {live} is live already. {to} holds {held}.")
        raise WideDeepError(f"There is no version {version}. {to} holds {held}.")
    with serving.open_live(choices) as earlier:
        if not earlier:
            raise WideDeepError(refusal)
        restores = first_published_as(to, earlier.number)
        write = partial(copy_version, earlier.model.path, restores=restores)
        return Rollback(serving.publish(write, lambda now: now == live), earlier.number, live)
