"""Copies versions into a serving folder, and remembers which of them undo a promotion."""

import json
import os
import shutil
from pathlib import Path

from widedeep.data.errors import WideDeepError
from widedeep.data.files import StrPath
from widedeep.data.storage import filesystem, reaching
from widedeep.export.versions import version_path
from widedeep.serving.runtime import SavedModel

ROLLBACK_FILE = "assets.extra/widedeep_rollback.json"
_FORMAT_VERSION = 1


def copy_version(source: Path, target: Path, restores: int | None = None) -> None:
    """Copies a version without its permissions, and checks that the copy loads."""
    for folder, _, names in os.walk(source, followlinks=True):
        below = Path(folder).relative_to(source)
        (target / below).mkdir(exist_ok=True)
        for name in names:
            shutil.copyfile(Path(folder, name), target / below / name)
    marker = target / ROLLBACK_FILE
    marker.unlink(missing_ok=True)
    if restores is not None:
        marker.parent.mkdir(exist_ok=True)
        marker.write_text(json.dumps({"version": _FORMAT_VERSION, "restores": restores}))
    SavedModel(target).close()


def first_published_as(root: StrPath, number: int) -> int:
    """`number`, or the version that it restores if a rollback published it."""
    marker = f"{version_path(root, number)}/{ROLLBACK_FILE}"
    fs, path = filesystem(marker)
    with reaching(marker):
        if not fs.exists(path):
            return number
        text = fs.cat_file(path)
    try:
        record = json.loads(text)
        if record["version"] == _FORMAT_VERSION:
            return int(record["restores"])
    except (ValueError, KeyError, TypeError):
        pass
    raise WideDeepError(f"{marker} is damaged, or of a newer widedeep. Upgrade, or remove it.")
