"""What an export says about itself, beside its graph. Reading it needs no TensorFlow."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from widedeep.core import TASKS, Schema, StrPath, Task, WideDeepError

FORMAT_VERSION = 1
METADATA_FILE = "assets.extra/widedeep.json"


class FeatureCounts(BaseModel):
    """Training rows by cell: missing, unseen, then bins or common values."""

    name: str
    type: Literal["numeric", "categorical"]
    labels: list[str]
    counts: list[int]


class Profile(BaseModel):
    """`tensor` names the graph's counts, in the same cells, for the Examples fed to `predict`."""

    tensor: str
    features: list[FeatureCounts]


@dataclass(frozen=True)
class ExportMetadata:
    model_id: str  # the same for the same model
    schema: Schema
    config: dict[str, Any]
    training: dict[str, Any]
    profile: Profile

    def task(self) -> Task:
        """The config's task if this process knows it, or else the one that the schema names."""
        name = self.config.get("label", {}).get("task")
        return TASKS[name if name in TASKS else self.schema.task](self.schema.classes)


def write_metadata(version_dir: Path, metadata: ExportMetadata) -> None:
    content = vars(metadata) | {
        "schema": metadata.schema.model_dump(mode="json"),
        "profile": metadata.profile.model_dump(),
    }
    (version_dir / METADATA_FILE).write_text(json.dumps({"version": FORMAT_VERSION} | content))


def read_metadata(version_dir: StrPath) -> ExportMetadata | None:
    """None for a SavedModel that widedeep did not export."""
    file = Path(version_dir, METADATA_FILE)
    return parse_metadata(file.read_bytes(), str(file)) if file.is_file() else None


def parse_metadata(content: bytes, origin: str) -> ExportMetadata:
    try:
        stored = json.loads(content)
        if stored["version"] > FORMAT_VERSION:
            raise WideDeepError(f"{origin} was written by a newer widedeep. Upgrade to read it.")
        return ExportMetadata(
            model_id=stored["model_id"],
            schema=Schema.model_validate(stored["schema"]),
            config=stored["config"],
            training=stored["training"],
            profile=Profile.model_validate(stored["profile"]),
        )
    except (ValueError, KeyError, TypeError):
        raise WideDeepError(f"{origin} is damaged.") from None
