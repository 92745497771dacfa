"""Reads what each version of a serving folder records of itself."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from widedeep.core import StrPath, WideDeepError, logger
from widedeep.data.storage import Location, locate
from widedeep.export.lineage.records import (
    PATHS_FOLDER,
    GateVerdict,
    read_paths,
    read_restored,
    read_verdict,
)
from widedeep.export.lineage.refusals import Refusal, read_refusals
from widedeep.export.metadata import ExportMetadata, ExportSource, read_metadata
from widedeep.export.versions import holds_model, is_export, live_version, resolve_version
from widedeep.serving.server.versions.live import GRAPH_FILE
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.run import DataOrigin, ParentModel, best_metrics
from widedeep.trainer.stored.trained import holds_model_id

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Lineage:
    """What a version records. A part that it does not record is None or empty."""

    model_id: str | None = None
    """A digest of the weights, the vocabularies, the bins and the model's config.

    It stays the same through `promote` and `rollback`.
    """
    exported: str | None = None
    """When it was exported, in ISO 8601."""
    model_dir: str | None = None
    """The model directory that it was exported from."""
    data: DataOrigin | None = None
    """The training data."""
    validation: DataOrigin | None = None
    """The validation data, if it was given as `eval`."""
    parent: ParentModel | None = None
    """The model that a warm start began from."""
    config: dict[str, Any] = field(default_factory=dict)
    """The config, with every default chosen."""
    metrics: dict[str, float] = field(default_factory=dict)
    """The metrics on the validation rows, at the step whose weights were kept."""
    # None unless `promote` published it, or the version that it restores.
    gate: GateVerdict | None = None
    # The version of which `rollback` made it a copy.
    restores: int | None = None


@dataclass(frozen=True)
class Version:
    """One version of a serving folder.

    Attributes:
        number: Its number.
        path: Its folder.
        is_live: Whether it is the highest version that loads, which callers get by default.
        lineage: Its model id, data, parent, config, metrics and verdict.
        fault: Why it cannot be served, or why its lineage cannot be read. Usually None.
    """

    number: int
    path: str
    is_live: bool
    lineage: Lineage
    fault: str | None = None


class Listing(list[T]):
    """A list of what a serving folder holds, with the folder's `refusals`."""

    refusals: list[Refusal]


def versions(path: StrPath) -> Listing[Version]:
    """Lists the versions of a serving folder, and the candidates that `promote` refused.

        found = api.versions("out/live")
        print([version.number for version in found if version.is_live])
        print([refusal.candidate for refusal in found.refusals])

    Args:
        path: A serving folder or an export folder, local or a URI.

    Returns:
        A list of the versions, the newest first. It is empty if every candidate so far was
        refused. Its attribute `refusals` has the last 50 refusals, the newest first, each with
        `refused` (the time), `candidate`, `model_id`, `live`, `data`, `rows`, `metrics` and
        `checks`.

    Raises:
        WideDeepError: If the path holds neither versions nor refusals.
    """
    if holds_model(path):
        raise WideDeepError(f"{path} is one version. Give its parent, or `widedeep inspect` it.")
    found, listed = locate(path).numbered(), Listing[Version]()
    listed.refusals = read_refusals(locate(path))
    if not (found or listed.refusals):
        resolve_version(path)  # whose error says what the path is
    live = live_version(path)
    for number, folder in sorted(found.items(), reverse=True):
        if number < (live or 0) and not (folder.local or folder.files()):
            continue  # a store may go on listing the folder of a removed version
        lineage, fault = Lineage(), "It does not load." if number > (live or 0) else None
        try:
            lineage = read_lineage(folder)
        except WideDeepError as error:
            fault = str(error)
        if number < (live or 0) and not holds_model(folder):  # as while it is being removed
            lineage, fault = Lineage(), f"It is no version, as it holds no {GRAPH_FILE}."
        listed.append(Version(number, folder.name, number == live, lineage, fault))
    return listed


def read_lineage(version: Location) -> Lineage:
    gate, restores = read_verdict(version), read_restored(version)
    if not (metadata := read_metadata(version)):
        return Lineage(gate=gate, restores=restores)
    source = source_with_paths(version, metadata)
    return Lineage(
        model_id=metadata.model_id,
        exported=source.exported if source else None,
        model_dir=source.model_dir if source else None,
        **(vars(source.origin) if source else {}),
        config=metadata.config.as_dict(),
        metrics=best_metrics(metadata.training),
        gate=gate,
        restores=restores,
    )


def source_with_paths(version: Location, metadata: ExportMetadata) -> ExportSource | None:
    if not (source := metadata.source):
        return None
    return ExportSource(**dict(source) | read_paths(version, source.paths))


class ForeignVersion(NamedTuple):
    """A SavedModel that widedeep did not export."""

    path: str


def warm_start_dir(
    given: StrPath | None, model_dir: StrPath, overwrite: bool
) -> StrPath | ForeignVersion | None:
    """`given`, or if it is an export, the model directory of that version or of the live one."""
    if given is None or ModelDir.is_at(given) or not is_export(given):
        return given
    run = None if overwrite else ModelDir(model_dir).read_run()
    if run and run.origin.parent:  # another version may have gone live since the run began
        return run.origin.parent.model_dir
    version = resolve_version(given)
    if not (metadata := read_metadata(locate(version))):
        return ForeignVersion(version)
    source = source_with_paths(locate(version), metadata)
    if not (source and source.model_dir):
        why = f", as it was copied without the {PATHS_FOLDER} beside it" if source else ""
        raise WideDeepError(
            f"{version} does not record its model directory{why}. Give that directory as "
            "--warm_start."
        )
    _require_its_model(version, source.model_dir, metadata)
    logger.info("Starting from %s, the model directory of %s.", source.model_dir, version)
    return source.model_dir


def _require_its_model(version: str, folder: str, metadata: ExportMetadata) -> None:
    assert metadata.source
    start = f"{version} was exported from"
    if not ModelDir.is_at(folder):
        raise WideDeepError(
            f"{start} {folder}, which is gone. If it was moved, give it as --warm_start."
        )
    if not holds_model_id(ModelDir(folder), metadata.model_id, metadata.source.table_bits):
        raise WideDeepError(
            f"{start} {folder}, which has since been overwritten or trained further. To start "
            "from what it holds now, give it as --warm_start."
        )
