"""Writing local files so that a reader sees all of one or none of it."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from widedeep.core import StrPath


@contextmanager
def scratch_beside(target: StrPath) -> Iterator[Path]:
    """Yields an unused hidden path in `target`'s folder, and removes what is left there.

    Unlike `tempfile`, it lets the caller create the path, so permissions follow the umask.
    """
    target = Path(os.path.abspath(target))
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".tmp-{uuid.uuid4().hex[:12]}-{target.name}")
    try:
        yield scratch
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        else:
            scratch.unlink(missing_ok=True)


@contextmanager
def staged(target: StrPath) -> Iterator[Path]:
    """Yields a path at which to write a file or folder, and renames it to `target` on success."""
    with scratch_beside(target) as scratch:
        yield scratch
        os.replace(scratch, target)
