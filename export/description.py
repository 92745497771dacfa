"""Describes what a path holds: an export, a model directory or data."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from widedeep.config import Overrides, schema_of
from widedeep.config.events import RANKER_WEIGHT
from widedeep.core import Field, Schema, StrPath, WideDeepError
from widedeep.data.description import DataDescription, describe
from widedeep.data.inference.partial_config import partial_config
from widedeep.data.sources import open_source
from widedeep.data.storage import locate
from widedeep.export.lineage.listing import Lineage, read_lineage
from widedeep.export.metadata import ExportMetadata, read_metadata
from widedeep.export.versions import holds_model, is_export, open_version, versions_up_to
from widedeep.model.feature_counts import FeatureCounts, common_texts
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.run import Summary, best_metrics

_SAMPLE_DATE = 1_704_067_200  # 2024-01-01


@dataclass(frozen=True)
class Recommends:
    """How a recommender answers."""

    items: int
    """The number of items in the catalogue."""
    # Whether the items of a user's history stay in.
    repeats: bool
    # How many of the retrieved items the ranker orders. 0 if the towers alone order them.
    shortlist: int

    @classmethod
    def of(cls, items: int, config: Mapping[str, Any], training: Summary) -> Self:
        events, is_ranked = config["events"], best_metrics(training).get(RANKER_WEIGHT)
        return cls(items, events["repeats"], min(events["shortlist"], items) if is_ranked else 0)

    def __str__(self) -> str:
        seen = "kept in" if self.repeats else "left out"
        order = f"The ranker orders a shortlist of {self.shortlist:,}"
        order = order if self.shortlist else "The towers alone order the items"
        return f"{self.items:,} items. Those of a user's history are {seen}. {order}."


@dataclass(frozen=True)
class ModelDescription:
    """What `inspect` finds in a model directory."""

    path: str
    """The directory's path."""
    schema: Schema
    """The features and the labels."""
    training: Summary
    """The steps, curves and metrics of training, as a dict. Empty until training has finished."""
    # The step of the last checkpoint.
    step: int = 0
    # The class of the Keras layer that was given as `network=`.
    network: str | None = None
    lineage: Lineage | None = None
    """The data, the parent and the config that the model came from."""
    recommends: Recommends | None = None
    """For a recommender, its catalogue and how it orders the items."""


@dataclass(frozen=True)
class ExportDescription:
    """What `inspect` finds in an export. A SavedModel from another tool has only its signatures."""

    path: str
    """The version's folder."""
    # The versions up to it, if their parent was given.
    versions: tuple[int, ...]
    # Each signature's "inputs" and "outputs", as name -> "dtype [shape]".
    signatures: dict[str, dict[str, dict[str, str]]]
    schema: Schema | None
    """The features and the labels. None if widedeep did not export it."""
    training: Summary
    """The steps, curves and metrics of training, as a dict."""
    # A body that `POST /v1/models/NAME:predict` accepts.
    sample_request: dict[str, Any] | None
    lineage: Lineage | None = None
    """The data, the parent and the config that the model came from, and the gate's verdict."""
    recommends: Recommends | None = None
    """For a recommender, its catalogue and how it orders the items."""


def inspect(
    path: StrPath, *, records: int = 3, set: Overrides = ()
) -> DataDescription | ModelDescription | ExportDescription:
    """Describes TFRecords or a table, a model directory, or an export.

        print(api.inspect("out/export").signatures)

    Args:
        path: A file, folder or glob of data, a model directory, a version folder, or its parent for
            the live version. Data is read to its end, so a damaged file is found.
        records: How many of the first rows of data to return.
        set: Keys of `[data]` by which to read a table, such as `{"data.separator": ";"}`.
    """
    if records < 0:
        raise WideDeepError(f"--records must be 0 or more, got {records}.")
    if ModelDir.is_at(path):
        return _model(ModelDir(path))
    if is_export(path):
        return _export(path)
    options = partial_config(None, None, set).data
    return describe(open_source(path, options), options, records)


def _model(folder: ModelDir) -> ModelDescription:
    if not (run := folder.read_run()):
        raise WideDeepError(
            f"{folder.path} is a model directory whose training has not reached a checkpoint. "
            "If it was interrupted, run the same train command again."
        )
    training: Summary = folder.read_summary() if run.progress.final else {}
    schema, layer = schema_of(run.config), run.layer.name if run.layer else None
    config = run.resolved.model_dump(mode="json", exclude_none=True)
    lineage = Lineage(**vars(run.origin), config=config, metrics=best_metrics(training))
    events = folder.read_plan(run).events if training and schema.recommender else None
    recommends = Recommends.of(events.catalogue.offered, config, training) if events else None
    step = run.progress.step
    return ModelDescription(str(folder.path), schema, training, step, layer, lineage, recommends)


def _export(given: StrPath) -> ExportDescription:
    with open_version(given) as (path, model):
        metadata, lineage = read_metadata(model.path), read_lineage(locate(path))
        signatures = {
            name: {"inputs": _tensors(found.inputs), "outputs": _tensors(found.outputs)}
            for name, found in sorted(model.signatures.items())
        }
    versions = () if holds_model(given) else tuple(versions_up_to(given, int(Path(path).name)))
    if not metadata:
        return ExportDescription(path, versions, signatures, None, {}, None, lineage)
    request = _sample_request(metadata, signatures["features"]["inputs"])
    schema, training = metadata.schema, metadata.training
    catalogue, config = metadata.catalogue, metadata.config.as_dict()
    recommends = Recommends.of(catalogue.items, config, training) if catalogue else None
    return ExportDescription(
        path, versions, signatures, schema, training, request, lineage, recommends
    )


def _tensors(infos: dict[str, Any]) -> dict[str, str]:
    described = {}
    for name, info in sorted(infos.items()):
        sizes = ["..."] if info.shape is None else ["?" if n < 0 else str(n) for n in info.shape]
        dtype = "string" if info.dtype == object else info.dtype
        described[name] = f"{dtype} [{', '.join(sizes)}]"
    return described


def _sample_request(metadata: ExportMetadata, inputs: dict[str, str]) -> dict[str, Any]:
    profiles = {profile.name: profile for profile in metadata.profile.features}
    instance: dict[str, Any] = {}
    for field in metadata.schema.features:
        profile = profiles.get(field.name)
        if inputs[field.name].startswith("string"):
            value: Any = _sample_category(field, profile)
        else:
            # The first two cells count missing values and those out of range; then come the bins.
            bins = profile.labels[2:] if profile and not (field.date or field.list) else []
            value = float(bins[len(bins) // 2].split()[0]) if bins else 1
            value = _SAMPLE_DATE if field.date else value
        instance[field.name] = [value] * (field.length or 1) if field.list else value
    return {"signature_name": "features", "instances": [instance]}


def _sample_category(field: Field, profile: FeatureCounts | None) -> str:
    """The commonest value that the export names, or else one that is made up."""
    named = common_texts(profile) if profile else []
    return named[0] if named else "1" if field.kind == "int64" else "example"
