"""`model.json` and `summary.json`: what a run began with, and how far it has come."""

import os
import re
from typing import Any, Literal, Self, TypedDict

from pydantic import BaseModel

from widedeep.config import Config, TargetEncodingConfig
from widedeep.config.model import CrossConfig
from widedeep.data.events.training import EventTables
from widedeep.data.holdout.choice import Holdout
from widedeep.data.shards.prepare import Shards
from widedeep.data.storage import locate
from widedeep.model.layer_description import LayerDescription

# What a resumed run must share besides its config, each under the name that a message calls it.
Inputs = dict[str, str | int | bool]
TRAINING_DATA, VALIDATION_DATA = "training data", "validation data"
# `step`, `epoch`, `train_loss`, and each of the validation's metrics as `validation_NAME`.
CurvePoint = dict[str, float]


class DataOrigin(BaseModel):
    """The data that a model was trained or validated on."""

    paths: list[str] | None = None
    """Its absolute paths. A URI loses its password and query.

    It is empty for data in memory, and None if the version was copied without `.widedeep/lineage/`,
    where the paths lie.
    """
    rows: int
    """The number of rows."""
    fingerprint: str
    """A digest of the shards, which is equal for the same rows under the same config."""

    @classmethod
    def of(cls, data: Any, shards: Shards) -> Self:
        return cls(paths=recorded_paths(data), rows=shards.rows, fingerprint=shards.fingerprint)


class ParentModel(BaseModel):
    """The model of a warm start."""

    model_dir: str | None = None
    """Its model directory."""
    model_id: str
    """The `model_id` of its export with 32-bit tables."""


class Origin(BaseModel):
    data: DataOrigin | None = None
    # Only if it was given.
    validation: DataOrigin | None = None
    parent: ParentModel | None = None

    def without_paths(self) -> Self:
        paths = {"data": {"paths"}, "validation": {"paths"}, "parent": {"model_dir"}}
        return self.model_validate(self.model_dump(exclude=paths))


def recorded_paths(data: Any) -> list[str]:
    """Absolute, and without the user, password or query of a URI, as lineage is shared."""
    if isinstance(data, EventTables):
        return [path for table in vars(data).values() for path in recorded_paths(table)]
    given = data if isinstance(data, list | tuple) else [data]
    if not (given and isinstance(given[0], str | os.PathLike)):
        return []
    return [_without_secrets(locate(path).absolute) for path in given]


def _without_secrets(path: str) -> str:
    if "://" not in path:
        return path
    return re.sub(r"\?[^/]*=.*", "", re.sub(r"://[^/]*:[^/]*@", "://", path))


class Progress(BaseModel):
    """How far training has come. `checkpoint`, `best` and `final` are folders under weights/."""

    step: int = 0
    checkpoint: str | None = None
    best: str | None = None
    best_step: int = 0
    best_loss: float | None = None  # or the stop metric, as a loss
    validations_since_best: int = 0
    # A warm start's `Validation.part_losses`, if only weights that are surely better replace it.
    parent_losses: list[float] | None = None
    curve: list[dict[str, int | float]] = []
    # Steady training time, and the rows learned from in it.
    seconds: float = 0.0
    examples: int = 0
    # Set while the run is finished: the weights to export.
    final: str | None = None
    # The checkpoint of an unfinished refit on all rows, and its step.
    refit: str | None = None
    refit_step: int = 0
    # From which steps on a callback has changed the step sizes, which a refit repeats.
    rates: dict[int, dict[str, float]] = {}

    @property
    def weights(self) -> dict[str, str]:
        """The folders that it names, by their keys."""
        return self.model_dump(include={"checkpoint", "best", "final", "refit"}, exclude_none=True)


class Run(BaseModel):
    version: Literal[1] = 1
    # The config keys that the user gave, and the ignored columns. A resumed run compares them.
    arguments: dict[str, Any] = {}
    config: Config  # with the labels and features inferred
    inputs: Inputs  # empty for an imported Estimator, which has not trained
    # Those of `inputs` that are the user's own records, read in their order as if it were random.
    read_in_place: list[str] = []
    origin: Origin = Origin()
    holdout: Holdout = Holdout()
    layer: LayerDescription | None = None  # the user's own, in place of the block
    # The part of the `Plan` that has no file of its own. `resolved` is its config.
    resolved: Config
    probes: list[dict[str, float]] = []
    found_crosses: list[CrossConfig] = []
    found_encodings: list[TargetEncodingConfig] = []
    # That of the version or the Estimator which it goes back to. It is a new export folder's.
    default_signature: str | None = None
    progress: Progress = Progress()
    previous: Progress | None = None  # at the checkpoint before, in case the last is damaged


class AgainstConstant(TypedDict):
    """The validation loss of the final weights, beside that of the best constant."""

    rows: int
    loss: float
    constant_loss: float


class Imported(TypedDict):
    """The proof that an import scores as its Estimator does. `api.ImportResult` has these too."""

    tensorflow: str
    generated_rows: int
    generated_difference: float
    rows: int
    failed_rows: int
    difference: float | None
    required: list[str]


class Summary(TypedDict, total=False):
    version: int
    rows: int
    steps: int
    finished: bool
    best_step: int
    stopped_early: bool
    # Which rows validated and why, unless the user gave them.
    holdout: dict[str, Any]
    # If the latest rows validated, the steps for which the final weights were fitted on all rows.
    refit_steps: int
    examples_per_second: float
    first_step_time: float | None
    # The wide side's step sizes that were tried, best first.
    probes: list[dict[str, float]]
    found_crosses: list[list[str]]
    # The features of each target encoding that was found. They are the last of the config's.
    found_encodings: list[list[str]]
    curve: list[CurvePoint]
    validation: AgainstConstant
    # For a model of events, the validation metrics of recommending the popular items.
    popular: dict[str, float]
    # Only if the weights are an Estimator's, and were not trained on.
    imported: Imported


def validation_metrics(point: CurvePoint) -> dict[str, float]:
    prefix = "validation_"
    return {k.removeprefix(prefix): v for k, v in point.items() if k.startswith(prefix)}


def best_metrics(summary: Summary) -> dict[str, float]:
    """The validation's metrics at the step whose weights were kept."""
    best = [point for point in summary.get("curve", ()) if point["step"] == summary["best_step"]]
    return validation_metrics(best[-1]) if best else {}


def distinct_metrics(metrics: dict[str, float]) -> dict[str, float]:
    """The first label's metrics have two names, and are shown under the longer."""
    first = next((name.rpartition("/")[0] for name in metrics if "/" in name), None)
    return {name: value for name, value in metrics.items() if f"{first}/{name}" not in metrics}
