"""A serving folder: numbered versions that appear whole, one at a time, and never change."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage import Location, locate
from widedeep.data.storage.remote import CLAIM_FILE

GRAPH_FILE = "saved_model.pb"
UPLOAD_WAIT_SECONDS = 120.0


class Superseded(WideDeepError):
    """Another version went live after the publisher looked."""


def holds_model(folder: StrPath | Location) -> bool:
    return (locate(folder) / GRAPH_FILE).is_file()


def check_export_dir(root: StrPath) -> None:
    """Refuses an export directory before the long work that ends in it."""
    locate(root).check_writable()
    if holds_model(root):
        raise WideDeepError(f"{root} is one version. Export to the folder that holds it.")


def list_versions(root: StrPath) -> list[int]:
    """The numbers of the complete versions under `root`, rising. The last is live."""
    return sorted(n for n, folder in locate(root).numbered().items() if holds_model(folder))


def live_version(root: StrPath) -> int | None:
    return max(list_versions(root), default=None)


def version_path(root: StrPath, number: int) -> str:
    """Where a version lies. Its name may have leading zeros."""
    return locate(root).numbered().get(number, locate(root) / str(number)).name


def resolve_version(model: StrPath) -> str:
    """`model` if it is a version folder, and else its live version."""
    if holds_model(model):
        return os.fspath(model)
    if (live := live_version(model)) is not None:
        return version_path(model, live)
    if not locate(model).exists():
        raise WideDeepError(f"There is no model at {model}: the path does not exist.")
    if (locate(model) / "model.json").exists():
        raise WideDeepError(
            f"{model} is a model directory, not an export. "
            f"Run `widedeep export --model_dir {model} --export_dir DIR` and give DIR."
        )
    raise WideDeepError(
        f"{model} holds no {GRAPH_FILE}, nor does a numbered folder in it. "
        "Give an export's version folder or its parent."
    )


def local_version(model: StrPath) -> AbstractContextManager[Path]:
    """Yields the version that `model` names as a local folder, downloading it if need be."""
    return locate(resolve_version(model)).local_copy()


def publish(
    write: Callable[[Path], object], root: StrPath, *, may_follow: Callable[..., bool] | None = None
) -> Path | str:
    """Has `write` fill an empty hidden folder, then makes that the next version of `root`.

    `may_follow` is asked about the live version (None if there is none). If it declines,
    `Superseded` is raised; if it agrees, no other publisher's version gets in between.
    """
    parent = locate(root)
    with parent.scratch_folder() as folder:
        write(folder)
        while True:
            # One listing decides both the number and who is live, so whoever publishes after that
            # listing takes the same number, and only one of the two gets it.
            found = parent.numbered()
            complete = (n for n in sorted(found, reverse=True) if _is_uploaded(found[n]))
            if may_follow and not may_follow(next(complete, None)):
                raise Superseded(f"The live version of {root} changed meanwhile. Try again.")
            version = parent / str(max(found, default=0) + 1)
            # A server takes a version for complete once it sees the graph.
            if version.create_from(folder, last=GRAPH_FILE):
                return version.as_given()


def _is_uploaded(version: Location) -> bool:
    """Whether a version is complete, once any upload that is under way has ended."""
    deadline = time.monotonic() + UPLOAD_WAIT_SECONDS
    while not holds_model(version):
        if not (version / CLAIM_FILE).exists():
            return False
        if time.monotonic() > deadline:
            fix = "If its upload has died, remove it."
            raise WideDeepError(f"{version} is still being uploaded. {fix}")
        time.sleep(0.2)
    return True
