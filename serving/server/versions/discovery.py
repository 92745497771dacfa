"""Finds the versions of a model that its policy asks for."""

from tensorflow_serving.config.model_server_config_pb2 import ModelConfig

from widedeep.core import WideDeepError
from widedeep.data.storage import list_files, locate


def select_versions(config: ModelConfig) -> dict[int, str]:
    """The path of each version to serve, by its number."""
    if not (base := locate(config.base_path)).is_dir():
        raise WideDeepError(f"There is no folder {base}. Waiting for it.")
    found = {number: folder.name for number, folder in base.numbered().items()}
    policy = config.model_version_policy
    if policy.HasField("specific"):
        return {number: found[number] for number in policy.specific.versions if number in found}
    if policy.HasField("all"):
        return found
    return dict(sorted(found.items())[-(policy.latest.num_versions or 1) :])


def refuse_version_folder(config: ModelConfig) -> None:
    """Catches the commonest mistake, which would otherwise mean waiting for ever."""
    if (locate(config.base_path) / "saved_model.pb").exists() and not select_versions(config):
        raise WideDeepError(
            f"{config.base_path} is a SavedModel. The base path is the folder above, which holds "
            "numbered versions, such as export for export/1."
        )


def fingerprint(path: str) -> object:
    """A value that changes when the files below `path` do."""
    try:
        return [(file.name, file.stamp) for file in list_files(path)]
    except (WideDeepError, OSError):  # empty, or changing as we look
        return None
