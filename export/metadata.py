"""What an export says about itself, beside its graph. Reading it needs no TensorFlow."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from widedeep.core import FORMAT_VERSION, Schema, StrPath, parse_stored
from widedeep.model.statistics import FeatureCounts

METADATA_FILE = "assets.extra/widedeep.json"


class Profile(BaseModel):
    """`tensor` names the graph's counts, in the same cells, for the Examples fed to `predict`."""

    tensor: str
    # The graph counts only when this tensor is fed True. Without one, it always does.
    switch: str | None = None
    features: list[FeatureCounts]


@dataclass(frozen=True)
class ExportMetadata:
    model_id: str  # the same for the same model
    schema: Schema
    config: dict[str, Any]
    training: dict[str, Any]
    profile: Profile
    default_signature: str = "predict"

    def write(self, version_dir: Path) -> None:
        content = json.dumps({"version": FORMAT_VERSION} | vars(self), default=BaseModel.model_dump)
        (version_dir / METADATA_FILE).write_text(content)


def read_metadata(version_dir: StrPath) -> ExportMetadata | None:
    """None for a SavedModel that widedeep did not export."""
    file = Path(version_dir, METADATA_FILE)
    return parse_metadata(file.read_bytes(), file) if file.is_file() else None


def parse_metadata(content: bytes, origin: object) -> ExportMetadata:
    def build(stored: dict[str, Any]) -> ExportMetadata:
        schema, profile = Schema(**stored["schema"]), Profile(**stored["profile"])
        config, training = stored["config"], stored["training"]
        default = stored.get("default_signature", "predict")
        return ExportMetadata(stored["model_id"], schema, config, training, profile, default)

    return parse_stored(content, origin, build)
