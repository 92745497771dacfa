"""What an export says about itself, beside its graph. Reading it needs no TensorFlow."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from widedeep.config import DataConfig
from widedeep.core import FORMAT_VERSION, TASKS, Schema, StrPath, WideDeepError, parse_stored
from widedeep.data.storage import Location, locate
from widedeep.model.feature_counts import FeatureCounts
from widedeep.model.sketches import ScoreCounts
from widedeep.serving.runtime.saved_model import METADATA_FILE
from widedeep.serving.server.versions.checksums import read_checked
from widedeep.trainer.stored.migrations import migrate_export
from widedeep.trainer.stored.run import Origin, Summary

ROWS_FILE = "assets.extra/widedeep_rows.npz"


class Profile(BaseModel):
    """`tensor` names the graph's counts, in the same cells, for the Examples fed to `predict`."""

    tensor: str
    # The graph counts only when this tensor is fed True. Without one, it always does.
    switch: str | None = None
    features: list[FeatureCounts]
    # The tensor that gives the Examples' `sketched_values`, and the feature of each of its columns.
    values_tensor: str | None = None
    sketched: list[str] = []
    # By label.
    scores: dict[str, ScoreCounts] = {}


class ExplanationTensors(BaseModel):
    """The part of the graph that explanations call. It is no signature, so no server offers it."""

    # Fed: N Examples, and M sets of `deep_columns` as booleans, [M, len(deep_columns)].
    examples: str
    coalitions: str
    # [N, len(columns), logits]: each column's wide weights, less the baseline's.
    wide: str
    # [N, M, logits]: the logits with all but a set's deep inputs at the baseline.
    deep: str
    columns: list[str]
    deep_columns: list[str]
    # An estimate of the working memory for each of the N x M rows.
    row_bytes: int


class _Keys(BaseModel, extra="allow"):
    """A config section, with the keys that are not named here kept as they are."""


class ExportedFeature(_Keys):
    type: str
    weights: str | None = None
    vocabulary: list[str] | None = None
    hash_buckets: int | None = None
    identity_buckets: int | None = None
    normalize: bool | None = None


class ExportedLabel(_Keys):
    task: str = ""
    sampled_negatives: float | None = None


class ExportedConfig(_Keys):
    """Unlike a `Config`, it may name tasks and feature types that this process has not loaded."""

    label: ExportedLabel = ExportedLabel()
    labels: dict[str, ExportedLabel] = {}
    features: dict[str, ExportedFeature]
    data: DataConfig = DataConfig()

    def of_label(self, name: str) -> ExportedLabel:
        return self.labels.get(name, self.label)

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)


class ExportSource(BaseModel):
    exported: str
    table_bits: int
    origin: Origin
    # The key of the record that holds `model_dir` and the paths of `origin`.
    paths: str | None = None
    model_dir: str | None = None


class CatalogueInfo(BaseModel):
    """What `recommend` chooses from."""

    items: int
    # Those that had no events in training.
    new_items: int
    # What the ranker's logit is multiplied by. 0 if the towers alone order the items.
    ranker_weight: float
    # Equal for the same items with the same features. The model id does not cover them.
    checksum: str
    # The tensor that gives the items' ids, as text.
    ids_tensor: str


@dataclass(frozen=True)
class ExportMetadata:
    model_id: str  # the same for the same model
    schema: Schema
    config: ExportedConfig
    training: Summary
    profile: Profile
    default_signature: str = "predict"
    explanation: ExplanationTensors | None = None
    source: ExportSource | None = None
    catalogue: CatalogueInfo | None = None

    def write(self, version_dir: Path) -> None:
        values = {"version": FORMAT_VERSION} | vars(self) | {"config": self.config.as_dict()}
        (version_dir / METADATA_FILE).write_text(json.dumps(values, default=BaseModel.model_dump))


def check_default_signature(name: str, schema: Schema) -> None:
    if name not in (offered := ["predict", *TASKS[schema.task].signatures, "features"]):
        raise WideDeepError(
            f"The default signature of a {schema.task} model is one of {', '.join(offered)}, "
            f"not {name!r}. Choose it with --default_signature."
        )


def read_metadata(version_dir: StrPath | Location) -> ExportMetadata | None:
    """None for a SavedModel that widedeep did not export."""

    def build(stored: dict[str, Any]) -> ExportMetadata:
        stored = migrate_export(stored)
        return ExportMetadata(
            stored["model_id"],
            Schema(**stored["schema"]),
            ExportedConfig(**stored["config"]),
            stored["training"],
            Profile(**stored["profile"]),
            stored.get("default_signature", "predict"),
            stored.get("explanation") and ExplanationTensors(**stored["explanation"]),
            stored.get("source") and ExportSource(**stored["source"]),
            stored.get("catalogue") and CatalogueInfo(**stored["catalogue"]),
        )

    content = read_checked(version := locate(version_dir), METADATA_FILE)
    return None if content is None else parse_stored(content, version / METADATA_FILE, build)
