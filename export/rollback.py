"""Publishes an earlier version again, and records which one it restores."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage import locate
from widedeep.export.lineage.records import ROLLBACK_FILE, read_restored, write_restored
from widedeep.export.metadata import read_metadata
from widedeep.export.versions import ServingFolder, version_path, versions_up_to
from widedeep.serving.server.versions.checksums import (
    EXTRAS,
    check_files,
    checksums_of,
    write_checksums,
)
from widedeep.serving.server.versions.live import WARMUP_FILE, load_version


def copy_version(source: Path, target: Path, record: Callable[[Path], None]) -> None:
    """Copies a version without its permissions, and checks that the copy is whole and loads.

    `record` adds to the copy why it was published.
    """

    def fail(error: OSError) -> None:  # or a folder that cannot be listed would be left out
        raise error

    for folder, _, names in os.walk(source, onerror=fail, followlinks=True):
        below = Path(folder).relative_to(source)
        (target / below).mkdir(exist_ok=True)
        for name in names:
            shutil.copyfile(Path(folder, name), target / below / name)
    try:
        check_files(target, skipped=[WARMUP_FILE])  # users may put their own requests there
    except WideDeepError as error:
        raise WideDeepError(str(error).replace(str(target), str(source))) from None
    with load_version(locate(target)):
        pass
    (target / ROLLBACK_FILE).unlink(missing_ok=True)
    record(target)
    write_checksums(target)


def model_files(folder: Path) -> dict[str, int]:
    """Equal for two local versions if they hold the same graph and weights."""
    return checksums_of(folder, skipped=[EXTRAS])


def _model_in(folder: Path) -> object:
    """A value that is equal for two exports of one model, even if their ops' names differ."""
    with suppress(WideDeepError):  # damaged metadata must not stand in the way of a rollback
        metadata = read_metadata(folder)
        # The id is used only with a record of paths, as only then it covers the vocabularies.
        if metadata and metadata.source and metadata.source.paths:
            return metadata.model_id, metadata.default_signature, metadata.catalogue
    return model_files(folder)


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
    with serving.open_live(found) as current:
        if not current:
            raise WideDeepError(
                f"{to} holds no versions that load. Give the folder that the server watches."
            )
        live, live_model = current.number, _model_in(current.model.path)
    if version is None:
        promoted_as = first_published_as(to, live)
        choices = {number: folder for number, folder in found.items() if number < promoted_as}
        copy = f", a copy of {promoted_as}," if promoted_as != live else ""
        refusal = (
            f"Version {live} of {to}{copy} has no earlier one with another model to go back to."
        )
    elif version != live and version in found:
        choices = {version: found[version]}
        refusal = f"Cannot load version {version} of {to}. Choose another."
    else:
        held = ", ".join(map(str, versions_up_to(to, live)[-20:]))
        if version == live:
            raise WideDeepError(f"Version {live} is live already. {to} holds {held}.")
        raise WideDeepError(f"There is no version {version}. {to} holds {held}.")
    while True:
        with serving.open_live(choices) as restored:
            if not restored:
                raise WideDeepError(refusal)
            if version is not None or _model_in(restored.model.path) != live_model:
                record = partial(write_restored, restores=first_published_as(to, restored.number))
                write = partial(copy_version, restored.model.path, record=record)
                export = serving.publish(write, lambda now: now == live)
                return Rollback(export, restored.number, live)
        # Going back to a copy of the live model would change nothing.
        choices = {number: folder for number, folder in choices.items() if number < restored.number}
