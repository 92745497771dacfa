"""Publish an earlier version again, under the next number, so that servers switch to it.

widedeep rollback --to out/live
"""

from widedeep import api
from widedeep.cli.flags import SERVING_FOLDER, Flag

FLAGS = {
    "to": SERVING_FOLDER,
    "version": Flag("The version to restore. By default the last promotion is undone.", kind=int),
}


def run(*, to: str, version: int | None) -> None:
    result = api.rollback(to=to, version=version)
    copy = f"a copy of version {result.restored}"
    print(f"Published {result.export}, {copy}, in place of version {result.replaced}.")
