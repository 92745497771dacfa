"""Result files: written whole or not at all, locally or to a URI, and never over an input."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage.files import staged
from widedeep.data.storage.location import filesystem, is_remote, list_files, reaching


def path_of(data: object) -> str | None:
    """None for data in memory."""
    return os.fspath(data) if isinstance(data, str | os.PathLike) else None


def check_output(target: StrPath, data: object) -> None:
    fs, path = filesystem(target)
    with reaching(target):
        if fs.isdir(path):
            raise WideDeepError(f"{target} is a folder. Give the name of a file to write.")
        if not fs.exists(path) or (source := path_of(data)) is None:
            return
    for file in list_files(source):
        both_local = not is_remote(target) and not is_remote(source)
        if os.path.samefile(file.path, path) if both_local else (file.fs, file.path) == (fs, path):
            raise WideDeepError(f"{target} is part of the input. Write to another file.")


@contextmanager
def output_file(target: StrPath) -> Iterator[Path]:
    """Yields a local path to write to, which becomes `target` on success."""
    fs, path = filesystem(target)
    if not is_remote(target):
        with staged(path) as scratch:
            yield scratch
        return
    with tempfile.TemporaryDirectory(prefix="widedeep-") as folder:
        yield Path(folder, "output")
        with reaching(target):
            fs.put_file(f"{folder}/output", path)
