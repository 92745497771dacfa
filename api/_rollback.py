"""`rollback`: publishes an earlier version again."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from widedeep.data.errors import WideDeepError
from widedeep.data.files import StrPath
from widedeep.evaluation.release import copy_version, first_published_as
from widedeep.export.versions import list_versions, local_version, publish, version_path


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
