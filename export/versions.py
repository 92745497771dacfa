"""A serving folder: numbered versions that appear whole, one at a time, and never change."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from widedeep.core import StrPath, WideDeepError, logger
from widedeep.data.storage import Location, locate
from widedeep.export.lineage.records import held_paths, restore_paths
from widedeep.serving.runtime import Code, SavedModel, StatusError
from widedeep.serving.server.versions.live import (
    GRAPH_FILE,
    fingerprint,
    load_version,
    newest_that_load,
)

# These say that this process cannot load a version, which a server may load all the same.
_OWN_FAULTS = (Code.PERMISSION_DENIED, Code.RESOURCE_EXHAUSTED)
# What a SavedModel may hold beside its graph.
_VERSION_ENTRIES = {
    *("variables", "assets", "assets.extra", "debug"),
    *("fingerprint.pb", "keras_metadata.pb", f"{GRAPH_FILE}txt"),
}
_OTHER_FOLDERS = {
    "model.json": "a model directory",
    "widedeep.lock": "a model directory",
    "checkpoint": "a folder of TensorFlow's checkpoints",
    "_manifest.json": "a folder of shards",
}


class Superseded(WideDeepError):
    """Another version went live after the publisher looked."""


class LoadedVersion(NamedTuple):
    number: int
    path: str
    model: SavedModel


class ServingFolder:
    """A serving folder during one command, which tries a version once unless its files change."""

    def __init__(self, root: StrPath) -> None:
        self.location = locate(root)
        # By a version's name: its files when it was tried, and whether it loaded.
        self._verdicts: dict[str, tuple[object, bool]] = {}

    def live(self, found: Mapping[int, Location]) -> int | None:
        """The number of the version that is live of those `found`."""
        return next(iter(newest_that_load(found, lambda number: self.loads(found[number]))), None)

    @contextmanager
    def open_live(self, found: Mapping[int, Location]) -> Iterator[LoadedVersion | None]:
        """Yields the version that is live of those `found`, or None if none loads."""
        loaded: list[LoadedVersion] = []
        with ExitStack() as stack:

            def loads(number: int) -> bool:
                if model := self._try(found[number], stack):
                    loaded.append(LoadedVersion(number, found[number].name, model))
                return model is not None

            yield loaded[0] if newest_that_load(found, loads) else None

    def loads(self, version: Location) -> bool:
        files, loaded = self._verdicts.get(version.name, ((), False))
        if files == fingerprint(version):
            return loaded
        with ExitStack() as stack:
            return self._try(version, stack) is not None

    def require_no_newer(self, found: Mapping[int, Location]) -> None:
        """Raises `Superseded` if a version has been published since `found` was listed."""
        if max(self.location.numbered(), default=0) > max(found, default=0):
            raise _superseded(self.location)

    @contextmanager
    def reading(self, found: Mapping[int, Location]) -> Iterator[None]:
        """A later publisher may remove versions, so an error in reading is then `Superseded`."""
        try:
            yield
        except (WideDeepError, OSError):
            self.require_no_newer(found)
            raise

    def publish(
        self, write: Callable[[Path], object], may_follow: Callable[..., bool] | None = None
    ) -> Path | str:
        """Has `write` fill an empty hidden folder, then makes that the next version.

        `may_follow` is asked about the live version (None if there is none). If it declines,
        `Superseded` is raised; if it agrees, no other publisher's version gets in between.
        """
        root = self.location
        with root.scratch_folder() as folder:
            write(folder)
            paths = held_paths(locate(folder), root)
            with root.publishing(folder, last=GRAPH_FILE) as take:
                while True:
                    # One listing decides both the number and who is live, so whoever publishes
                    # after it takes the same number, and only one of the two gets it.
                    found = root.taken_numbers()
                    if may_follow and not may_follow(self.live(found)):
                        raise _superseded(root)
                    number = max(found, default=0) + 1
                    # Loading takes time, in which that number may have been used and removed.
                    if max(root.numbered(), default=0) < number and take(number):
                        restore_paths(root, paths)
                        return (root / str(number)).as_given()

    def _try(self, version: Location, stack: ExitStack) -> SavedModel | None:
        files, model = fingerprint(version), None
        if self._verdicts.get(version.name) != (files, False):
            try:
                model = stack.enter_context(load_version(version))[0]
            except StatusError as error:
                if error.code in _OWN_FAULTS:
                    raise
                logger.warning("Skipping version %s. %s", Path(version.name).name, error)
        self._verdicts[version.name] = files, model is not None
        return model


def holds_model(folder: StrPath | Location) -> bool:
    return (locate(folder) / GRAPH_FILE).is_file()


def is_export(path: StrPath) -> bool:
    """Whether it is a version, or a folder of versions."""
    return holds_model(path) or any(map(holds_model, locate(path).numbered().values()))


def check_export_dir(root: StrPath) -> None:
    """Refuses an export directory before the long work that ends in it."""
    locate(root).check_writable()
    check_serving_folder(root)


def check_serving_folder(root: StrPath) -> None:
    """Refuses a folder that holds something else, in which a version would be lost or do harm."""
    folder, fix = locate(root), "Give the folder that the server watches, or a new one."
    if folder.is_file():
        raise WideDeepError(f"{root} is a file. {fix}")
    names = set(folder.names())
    if GRAPH_FILE in names:
        raise WideDeepError(f"{root} is one version. Give its parent, which the server watches.")
    if version := _version_around(folder):
        raise WideDeepError(f"{root} lies inside the version {version}. {fix}")
    for marker, what in _OTHER_FOLDERS.items():
        if marker in names:
            raise WideDeepError(f"{root} is {what}: it holds {marker}. {fix}")
    if stranger := _numbered_stranger(folder):
        raise WideDeepError(
            f"{stranger} is numbered but is no version, and a server would try to load it. {fix}"
        )


def _version_around(folder: Location) -> Location | None:
    path = PurePosixPath(os.path.realpath(folder.path) if folder.local else folder.path)
    # A store's credentials may not reach a parent, so it is asked only where a name suggests it.
    inner = [each for each in (path, *path.parents) if each.name in _VERSION_ENTRIES]
    if folder.local or path.parent.name.isdigit():
        inner.append(path)
    return next(filter(holds_model, (folder.at(str(each.parent)) for each in inner)), None)


def _numbered_stranger(root: Location) -> Location | None:
    """A numbered entry above the last version, unless it may be a version that was cut short."""
    found, any_part = root.numbered(), False
    for _, entry in sorted(found.items(), reverse=True):
        names = entry.names()
        if GRAPH_FILE in names:
            return None
        if entry.is_file() or any(n not in _VERSION_ENTRIES and n[0] != "." for n in names):
            return entry
        any_part |= bool(names)
    return found[max(found)] if found and not any_part else None


def list_versions(root: StrPath) -> list[int]:
    """The numbers of the versions under `root` up to the live one, rising."""
    live = live_version(root)
    return [] if live is None else versions_up_to(root, live)


def versions_up_to(root: StrPath, live: int) -> list[int]:
    """Those that hold a graph, rising. They are not loaded, so some may be damaged."""
    found = sorted(locate(root).numbered().items())
    return [n for n, folder in found if n == live or (n < live and holds_model(folder))]


def live_version(root: StrPath) -> int | None:
    return ServingFolder(root).live(locate(root).numbered())


def version_path(root: StrPath, number: int) -> str:
    """Where a version lies. Its name may have leading zeros."""
    return locate(root).numbered().get(number, locate(root) / str(number)).name


def resolve_version(model: StrPath) -> str:
    """`model` if it is a version folder, and else its live version."""
    if holds_model(model):
        return os.fspath(model)
    found = locate(model).numbered()
    if len(found) == 1 and holds_model(only := found[max(found)]):
        return only.name  # there is no other to choose, and the caller is about to load it
    if (live := live_version(model)) is None:
        raise _no_version(model)
    return version_path(model, live)


@contextmanager
def open_version(model: StrPath) -> Iterator[tuple[str, SavedModel]]:
    """Yields what `resolve_version` returns, and that version, downloaded and loaded only once."""
    if holds_model(model):
        with load_version(locate(model), warmup=False) as (runtime, _):
            yield os.fspath(model), runtime
    else:
        with ServingFolder(model).open_live(locate(model).numbered()) as live:
            if not live:
                raise _no_version(model)
            yield live.path, live.model


def local_version(model: StrPath) -> AbstractContextManager[Path]:
    """Yields the version that `model` names as a local folder, downloading it if need be."""
    return locate(resolve_version(model)).local_copy()


def publish(
    write: Callable[[Path], object], root: StrPath, *, may_follow: Callable[..., bool] | None = None
) -> Path | str:
    """See `ServingFolder.publish`."""
    return ServingFolder(root).publish(write, may_follow)


def _superseded(root: Location) -> Superseded:
    return Superseded(f"The live version of {root} changed meanwhile. Try again.")


def _no_version(model: StrPath) -> WideDeepError:
    if not (location := locate(model)).exists():
        return WideDeepError(f"There is no model at {model}: the path does not exist.")
    if (location / "model.json").exists():
        return WideDeepError(
            f"{model} is a model directory, not an export. "
            f"Run `widedeep export --model_dir {model} --export_dir DIR` and give DIR."
        )
    if is_export(model):
        return WideDeepError(f"No version of {model} loads. Export or copy one again.")
    return WideDeepError(
        f"{model} holds no {GRAPH_FILE}, nor does a numbered folder in it. "
        "Give an export's version folder or its parent."
    )
