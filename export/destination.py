"""Checks an export directory before the long work that ends in it."""

import os
from pathlib import Path

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage.location import filesystem, is_remote, reaching


def refuse_unusable(export_dir: StrPath) -> None:
    fs, path = filesystem(export_dir)
    if is_remote(export_dir):
        with reaching(export_dir):
            if not fs.exists(top := path.partition("/")[0] or "/"):
                raise WideDeepError(f"Cannot export to {export_dir}: there is no bucket {top!r}.")
        return
    nearest = next(folder for folder in (Path(path), *Path(path).parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise WideDeepError(f"Cannot export to {export_dir}: {nearest} is no writable folder.")
    if Path(path, "saved_model.pb").exists():
        raise WideDeepError(f"{export_dir} is one version. Export to the folder that holds it.")
