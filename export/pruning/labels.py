"""Finds the versions of a serving folder that servers have been told to serve."""

import os
from dataclasses import dataclass, field

from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelConfig, ModelServerConfig

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage import Location, locate
from widedeep.serving.server.versions.pins import Pins, read_notes

CONFIG_NAME = "models.config"


@dataclass
class Labels:
    # The files that were read.
    sources: list[str] = field(default_factory=list)
    # By version: what names it.
    reasons: dict[int, list[str]] = field(default_factory=dict)

    def add(self, pins: Pins, where: str) -> None:
        named = [(number, f"label {label!r}") for label, number in pins.labels.items()]
        for number, what in named + [(number, "`specific` policy") for number in pins.specific]:
            self.reasons.setdefault(number, []).append(f"{what} of {pins.model!r} {where}")


def read_labels(root: Location, model_config_file: StrPath | None) -> Labels:
    """Those of the given config, of the folder's own, and of the notes that servers have left."""
    labels = Labels()
    files = [] if model_config_file is None else [locate(model_config_file)]
    if CONFIG_NAME in root.names():
        files.append(root / CONFIG_NAME)
    for file in {file.absolute: file for file in files}.values():
        labels.sources.append(file.name)
        for model in _models_of(root, _read_models(file)):
            labels.add(Pins.of(model), f"in {file}")
    for note in read_notes(root):
        if not note.is_expired:
            labels.sources.append(note.file.name)
            labels.add(note.pins, f"on the server {note.server}")
    return labels


def _read_models(file: Location) -> list[ModelConfig]:
    """Unlike the embedded server, it takes all that TensorFlow Serving does, and opens no path."""
    try:
        config = text_format.Parse(file.read().decode("utf-8-sig"), ModelServerConfig())
    except (text_format.ParseError, UnicodeDecodeError, OSError, WideDeepError) as error:
        cause = str(error).rstrip(".")
    else:
        if models := list(config.model_config_list.config):
            return models
        cause = "it lists no model"
    raise WideDeepError(
        f"Cannot read the labels in {file}: {cause}. It must be the file that the server takes as "
        "--model_config_file."
    )


def _models_of(root: Location, models: list[ModelConfig]) -> list[ModelConfig]:
    """The models that may be served from `root`.

    A base path may be a container's, and then any model may be. So a model is left out only if its
    folder is another one on this machine, in a config that also names `root` as this machine does.
    """

    def is_root(model: ModelConfig) -> bool:
        return os.path.realpath(model.base_path) == os.path.realpath(root.path)

    here = [model for model in models if root.local and os.path.isdir(model.base_path)]
    if not any(map(is_root, here)):
        return models
    others = [model for model in here if not os.path.samefile(model.base_path, root.path)]
    return [model for model in models if model not in others]
