"""Files, local or in an object store. The two differ here and nowhere else."""

import os
import re
from pathlib import Path

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage.base import Location
from widedeep.data.storage.local import LocalLocation
from widedeep.data.storage.remote import RemoteLocation

_REMOTE = re.compile(r"(?!file://)[A-Za-z][A-Za-z0-9+.-]+://")


def locate(path: StrPath | Location) -> Location:
    """The location of a local path or a URI."""
    if isinstance(path, Location):
        return path
    if not (name := os.fspath(path)):
        raise WideDeepError("A path is empty.")
    return (RemoteLocation if _REMOTE.match(name) else LocalLocation).parse(name)


def require_local(path: StrPath, what: str) -> Path:
    if _REMOTE.match(os.fspath(path)):
        raise WideDeepError(f"{what} must be on a local or mounted disk, got {path}.")
    return Path(path)
