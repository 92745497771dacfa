"""`rollback`: publishes an earlier version again."""

from widedeep.core import StrPath
from widedeep.export.rollback import Rollback, restore_version


def rollback(*, to: StrPath, version: int | None = None) -> Rollback:
    """Publishes an earlier version under the next number, so that servers switch to it.

    Args:
        to: The serving folder.
        version: The version to restore. By default the last promotion is undone, and each further
            rollback undoes the one before.
    """
    return restore_version(to, version)
