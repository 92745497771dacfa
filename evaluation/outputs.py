"""Result files, which are never written over an input."""

import os

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage import list_files, locate


def path_of(data: object) -> str | None:
    """None for data in memory."""
    return os.fspath(data) if isinstance(data, str | os.PathLike) else None


def check_output(target: StrPath, data: object) -> None:
    output = locate(target)
    if output.is_dir():
        raise WideDeepError(f"{target} is a folder. Give the name of a file to write.")
    inputs = list_files(source) if output.exists() and (source := path_of(data)) else []
    if any(file.location.identity == output.identity for file in inputs):
        raise WideDeepError(f"{target} is part of the input. Write to another file.")
