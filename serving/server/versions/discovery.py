"""Finds the versions of a model that its policy asks for."""

import posixpath
import re

from tensorflow_serving.config.model_server_config_pb2 import ModelConfig

from widedeep.core import WideDeepError
from widedeep.data.storage import location as storage


def select_versions(config: ModelConfig) -> dict[int, str]:
    """The path of each version to serve, by its number."""
    fs, base = storage.filesystem(config.base_path)
    with storage.reaching(config.base_path):
        if not fs.isdir(base):
            raise WideDeepError(f"There is no folder {config.base_path}. Waiting for it.")
        names = sorted(posixpath.basename(path.rstrip("/")) for path in fs.ls(base, detail=False))
    found = {
        int(name): posixpath.join(config.base_path, name)
        for name in names
        if re.fullmatch("[0-9]+", name) and int(name) < 2**63
    }
    policy = config.model_version_policy
    if policy.HasField("specific"):
        return {number: found[number] for number in policy.specific.versions if number in found}
    if policy.HasField("all"):
        return found
    return dict(sorted(found.items())[-(policy.latest.num_versions or 1) :])


def refuse_version_folder(config: ModelConfig) -> None:
    """Catches the commonest mistake, which would otherwise mean waiting for ever."""
    fs, base = storage.filesystem(config.base_path)
    with storage.reaching(config.base_path):
        mistaken = fs.exists(f"{base}/saved_model.pb")
    if mistaken and not select_versions(config):
        raise WideDeepError(
            f"{config.base_path} is a SavedModel. The base path is the folder above, which holds "
            "numbered versions, such as export for export/1."
        )


def fingerprint(path: str) -> object:
    """A value that changes when the files below `path` do."""
    try:
        return [(file.path, file.stamp) for file in storage.list_files(path)]
    except (WideDeepError, OSError):  # empty, or changing as we look
        return None
