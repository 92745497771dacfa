"""Puts converted shards in place, replacing an earlier conversion and nothing else."""

import os
import posixpath
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from widedeep.core import StrPath, WideDeepError
from widedeep.data.shards.manifest import MANIFEST_NAME, Manifest
from widedeep.data.storage.files import scratch_beside
from widedeep.data.storage.location import filesystem, is_remote, reaching


def replaceable_files(output: StrPath) -> list[str]:
    """The files in `output`, which must all be those of an earlier conversion."""
    fs, root = filesystem(output)
    with reaching(output):
        if fs.isfile(root):
            raise WideDeepError(f"{output} is a file. Give a folder for the shards.")
        found = [path for path in fs.find(root) if not path.endswith("/")]
    ours = set()
    for path in found:
        folder, name = posixpath.split(path)
        # Only convert stores a config, so Spark's folders are left alone.
        manifest = Manifest.load(fs.unstrip_protocol(folder)) if name == MANIFEST_NAME else None
        if manifest and manifest.config and (manifest.split or folder == root.rstrip("/")):
            ours |= {path, *(posixpath.join(folder, shard.name) for shard in manifest.shards)}
    if foreign := sorted(set(found) - ours):
        raise WideDeepError(
            f"{output} holds {posixpath.relpath(foreign[0], root)}, which convert did not write "
            "there. Give a new or empty folder."
        )
    return found


@contextmanager
def replacing(output: StrPath) -> Iterator[Path]:
    """Yields a local path to fill, and then makes it `output`."""
    if is_remote(output):
        with tempfile.TemporaryDirectory(prefix="widedeep-") as folder:
            yield Path(folder)
            _upload(Path(folder), output)
        return
    target = Path(os.path.realpath(filesystem(output)[1]))
    if Path.cwd().is_relative_to(target) or os.path.ismount(target):
        raise WideDeepError(f"{output} cannot be replaced in one step. Give a folder inside it.")
    with scratch_beside(target) as fresh, scratch_beside(target) as old:
        yield fresh
        replaceable_files(target)
        if target.exists():
            target.rename(old)
        try:
            fresh.rename(target)
        except BaseException:
            if old.exists():
                old.rename(target)
            raise


def _upload(folder: Path, output: StrPath) -> None:
    # An object store cannot rename. Manifests go first, so that readers refuse the folder until
    # it holds exactly their shards.
    fs, root = filesystem(output)
    stale = set(replaceable_files(output))
    files = sorted(filter(Path.is_file, folder.rglob("*")), key=lambda f: f.name != MANIFEST_NAME)
    targets = {posixpath.join(root, file.relative_to(folder).as_posix()): file for file in files}
    with reaching(output):
        for path in sorted(stale, key=lambda path: path.endswith(MANIFEST_NAME)):
            fs.rm_file(path)
        for target, file in targets.items():
            fs.makedirs(posixpath.dirname(target), exist_ok=True)
            fs.put_file(str(file), target)
