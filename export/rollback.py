"""Publishes an earlier version again, and records which one it restores."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage import Location, locate
from widedeep.export.lineage.records import (
    ROLLBACK_FILE,
    held_paths,
    read_restored,
    restore_paths,
    write_restored,
)
from widedeep.export.metadata import read_metadata
from widedeep.export.versions import LoadedVersion, ServingFolder, versions_up_to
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


def model_in(folder: Path) -> object:
    """A value that is equal for two exports of one model, even if their ops' names differ."""
    with suppress(WideDeepError):  # damaged metadata must not stand in the way of a rollback
        metadata = read_metadata(folder)
        # The id is used only with a record of paths, as only then it covers the vocabularies.
        if metadata and metadata.source and metadata.source.paths:
            return metadata.model_id, metadata.default_signature, metadata.catalogue
    return model_files(folder)


def first_published_as(version: Location, number: int) -> int:
    """The version's `number`, or that of the version it restores if a rollback published it."""
    restored = read_restored(version)
    return number if restored is None else restored


@contextmanager
def open_previous(
    serving: ServingFolder, found: Mapping[int, Location], live: int, live_model: object
) -> Iterator[LoadedVersion | None]:
    """Yields the version that a plain rollback restores, or None if there is none."""
    below = first_published_as(found[live], live)
    while True:
        with serving.open_live({n: folder for n, folder in found.items() if n < below}) as previous:
            # Going back to a copy of the live model would change nothing.
            if not previous or model_in(previous.model.path) != live_model:
                yield previous
                return
        below = previous.number


@dataclass(frozen=True)
class Rollback:
    """What `rollback` did.

    Attributes:
        export: The new version's folder.
        restored: The version of which it is a copy.
        replaced: The version that was live before.
    """

    export: Path | str
    restored: int
    replaced: int


def rollback(*, to: StrPath, version: int | None = None) -> Rollback:
    """Publishes an earlier version again under the next number, so that servers switch to it.

        result = api.rollback(to="out/live")
        print(result.restored, result.export)

    The copy does not pass through the gate. No version is removed, and no label is moved.

    Args:
        to: The serving folder, which is the folder that the server watches.
        version: The number of the version to restore. By default the last promotion is undone, and
            each further rollback undoes the one before. Versions that do not load, or that hold
            the same model as the live version, are then skipped.

    Returns:
        The new version's folder, and the numbers of the restored and the replaced versions.

    Raises:
        WideDeepError: If there is no such version, or another version went live meanwhile.
    """
    serving = ServingFolder(to)
    found, paths = serving.location.numbered(), {}
    with serving.reading(found), serving.open_live(found) as current:
        if not current:
            raise WideDeepError(
                f"{to} holds no versions that load. Give the folder that the server watches."
            )
        live, live_model = current.number, model_in(current.model.path)
    if version is None:
        opening = open_previous(serving, found, live, live_model)
        promoted_as = first_published_as(found[live], live)
        copy = f", a copy of {promoted_as}," if promoted_as != live else ""
        refusal = (
            f"Version {live} of {to}{copy} has no earlier one with another model to go back to."
        )
    elif version != live and version in found:
        # `promote --keep_versions` may remove this version and its records while it is copied.
        paths = held_paths(found[version], serving.location)
        opening = serving.open_live({version: found[version]})
        refusal = f"Cannot load version {version} of {to}. Choose another."
    else:
        held = ", ".join(map(str, versions_up_to(to, live)[-20:]))
        if version == live:
            raise WideDeepError(f"Version {live} is live already. {to} holds {held}.")
        raise WideDeepError(f"There is no version {version}. {to} holds {held}.")
    with serving.reading(found), opening as restored:
        if not restored:
            raise WideDeepError(refusal)
        first = first_published_as(locate(restored.model.path), restored.number)
        record = partial(write_restored, restores=first)
        write = partial(copy_version, restored.model.path, record=record)
        export = serving.publish(write, lambda now: now == live)
    restore_paths(serving.location, paths)
    return Rollback(export, restored.number, live)
