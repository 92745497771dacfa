"""Publish an earlier version again, under the next number, so that servers switch to it.

widedeep rollback --to out/live

By default the last promotion is undone, and each further rollback undoes the one before. Versions
that do not load, or that hold the same model as the live version, are skipped. The copy does not
pass through the gate. No version is removed, and no label is moved.
"""

from widedeep import api
from widedeep.cli.flags import SERVING_FOLDER, Flag

FLAGS = {
    "to": SERVING_FOLDER,
    "version": Flag(
        "The number of the version to restore, as `widedeep versions` lists it. By default the "
        "last promotion is undone.",
        kind=int,
    ),
}


def run(*, to: str, version: int | None) -> None:
    result = api.rollback(to=to, version=version)
    copy = f"a copy of version {result.restored}"
    print(f"Published {result.export}, {copy}, in place of version {result.replaced}.")
