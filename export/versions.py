"""A serving folder: numbered versions that appear whole, one at a time, and never change."""

import errno
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage.files import scratch_beside
from widedeep.data.storage.location import filesystem, is_remote, reaching

GRAPH_FILE = "saved_model.pb"
# An object store has no rename, so a publisher owns a number by creating this file under it.
CLAIM_FILE = ".claim"
UPLOAD_WAIT_SECONDS = 120.0


class Superseded(WideDeepError):
    """Another version went live after the publisher looked."""


def list_versions(root: StrPath) -> list[int]:
    """The numbers of the complete versions under `root`, rising. The last is live."""
    return sorted(number for number, name in _numbered(root).items() if holds_model(root, name))


def live_version(root: StrPath) -> int | None:
    return max(list_versions(root), default=None)


def version_path(root: StrPath, number: int) -> str:
    """Where a version lies. Its name may have leading zeros."""
    return _join(root, _numbered(root).get(number, str(number)))


def resolve_version(model: StrPath) -> str:
    """`model` if it is a version folder, and else its live version."""
    if holds_model(model):
        return os.fspath(model)
    if (live := live_version(model)) is not None:
        return version_path(model, live)
    fs, path = filesystem(model)
    if not fs.exists(path):
        raise WideDeepError(f"There is no model at {model}: the path does not exist.")
    if fs.exists(f"{path}/model.json"):
        raise WideDeepError(
            f"{model} is a model directory, not an export. "
            f"Run `widedeep export --model_dir {model} --export_dir DIR` and give DIR."
        )
    raise WideDeepError(
        f"{model} holds no {GRAPH_FILE}, nor does a numbered folder in it. "
        "Give an export's version folder or its parent."
    )


@contextmanager
def local_version(model: StrPath) -> Iterator[Path]:
    """Yields the version that `model` names as a local folder, downloading it if need be."""
    version = resolve_version(model)
    fs, path = filesystem(version)
    if not is_remote(version):
        yield Path(path)
        return
    with tempfile.TemporaryDirectory(prefix="widedeep-") as folder:
        target = Path(folder, path.rstrip("/").rpartition("/")[2])
        with reaching(version):
            fs.get(path.rstrip("/") + "/", f"{target}/", recursive=True)
        (target / CLAIM_FILE).unlink(missing_ok=True)
        yield target


def publish(
    write: Callable[[Path], object],
    root: StrPath,
    *,
    may_follow: Callable[[int | None], bool] | None = None,
) -> Path | str:
    """Has `write` fill an empty hidden folder, then makes that the next version of `root`.

    `may_follow` is asked about the live version (None if there is none). If it declines,
    `Superseded` is raised; if it agrees, no other publisher's version gets in between.
    """
    if is_remote(root):
        with tempfile.TemporaryDirectory(prefix="widedeep-") as folder:
            write(Path(folder))
            with reaching(root):
                return _upload(Path(folder), root, may_follow)
    base = Path(filesystem(root)[1])
    with scratch_beside(base / "version") as staging:
        staging.mkdir()
        write(staging)
        while True:
            name = _next_name(root, may_follow)
            try:
                staging.rename(base / name)
            except OSError as error:
                if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                    raise
            else:
                return base / name if "://" in os.fspath(root) else Path(root, name)


def _upload(folder: Path, root: StrPath, may_follow: Callable[[int | None], bool] | None) -> str:
    fs, base = filesystem(root)
    while True:
        name = _next_name(root, may_follow)
        target = f"{base.rstrip('/')}/{name}"
        try:
            fs.pipe_file(f"{target}/{CLAIM_FILE}", b"", mode="create")
            break
        except FileExistsError:
            continue
    files = [file for file in folder.rglob("*") if file.is_file()]
    try:
        # A server takes a version for complete once it sees the graph.
        for file in sorted(files, key=lambda file: file == folder / GRAPH_FILE):
            fs.put_file(str(file), f"{target}/{file.relative_to(folder).as_posix()}")
    except BaseException:
        fs.rm(target, recursive=True)
        raise
    return _join(root, name)


def _next_name(root: StrPath, may_follow: Callable[[int | None], bool] | None) -> str:
    # One listing decides both the number and who is live, so whoever publishes after that
    # listing takes the same number, and only one of the two gets it.
    names = _numbered(root)
    if may_follow:
        newest_first = sorted(names, reverse=True)
        live = next((number for number in newest_first if _is_uploaded(root, names[number])), None)
        if not may_follow(live):
            raise Superseded(f"The live version of {root} changed meanwhile. Try again.")
    return str(max(names, default=0) + 1)


def _is_uploaded(root: StrPath, name: str) -> bool:
    """Whether a version is complete, once any upload that is under way has ended."""
    fs, path = filesystem(_join(root, name))
    deadline = time.monotonic() + UPLOAD_WAIT_SECONDS
    while not holds_model(root, name):
        if not fs.exists(f"{path}/{CLAIM_FILE}"):
            return False
        if time.monotonic() > deadline:
            raise WideDeepError(
                f"{_join(root, name)} is still being uploaded. If its upload has died, remove it."
            )
        time.sleep(0.2)
    return True


def _numbered(root: StrPath) -> dict[int, str]:
    fs, path = filesystem(root)
    with reaching(root):
        entries = fs.ls(path, detail=False) if fs.isdir(path) else []
    names = (entry.rstrip("/").rpartition("/")[2] for entry in entries)
    return {int(name): name for name in names if name.isascii() and name.isdigit()}


def holds_model(root: StrPath, *parts: str) -> bool:
    fs, path = filesystem(_join(root, *parts, GRAPH_FILE))
    with reaching(root):
        return bool(fs.isfile(path))


def _join(root: StrPath, *parts: str) -> str:
    return "/".join([os.fspath(root).rstrip("/"), *parts])
