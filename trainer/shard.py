"""The second stage: from tables or TFRecords to checked, shuffled shards."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from widedeep.config import Config, schema_of
from widedeep.core import WideDeepError, logger, normalize_name
from widedeep.data.cells import decoded
from widedeep.data.events.training import TrainingEvents
from widedeep.data.progress import stage
from widedeep.data.shards.folders import remove_shards
from widedeep.data.shards.prepare import (
    Shards,
    checked_in_place,
    is_large,
    prepare_shards,
    training_shards,
)
from widedeep.data.sources import RecordSource, Source, open_source
from widedeep.model.tensorflow_import import import_tensorflow
from widedeep.trainer.advice import advising
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.fit.stop_metric import StopMetric
from widedeep.trainer.resolve import Resolved, TrainingRequest
from widedeep.trainer.resume import refuse_changed_inputs
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.run import (
    TRAINING_DATA,
    VALIDATION_DATA,
    DataOrigin,
    Inputs,
    Origin,
    ParentModel,
    Run,
)

_MIN_ROWS = 10
_UNUSED_COLUMNS, _UNUSED_ROWS = "columns that are no features", 1000


@dataclass(frozen=True)
class TrainingData:
    train: Shards
    # Only if the user gave such rows.
    validation: Shards | None
    inputs: Inputs
    origin: Origin

    @property
    def folders(self) -> set[Path]:
        return {file.path.parent for s in (self.train, self.validation) if s for file in s.files}

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """For a block that reads the shards. It raises if one of their files has changed."""
        with ExitStack() as stack:
            for shards in filter(None, (self.train, self.validation)):
                stack.enter_context(shards.listing.unchanged())
            yield


def shard(
    request: TrainingRequest, job: Resolved, folder: ModelDir, run: Run | None, workers: int = 1
) -> TrainingData:
    """`run` is the one to resume, which must have begun with the same rows."""

    def shards_of(key: str, source: Source, prepare: Callable[..., Shards]) -> Shards:
        if isinstance(source, RecordSource):
            if is_large(source):
                with stage("Loading TensorFlow"):
                    import_tensorflow()
                from widedeep.trainer.input.record_parser import parse_records

                source.parser = parse_records
            is_shuffled = source.manifest and source.manifest.shuffled
            if run and key in run.read_in_place and not is_shuffled:
                own = checked_in_place(source, job.config)
                if own and own.describe() == run.inputs[key]:
                    return own
        with advising(job.config.data.group, job.parent.config if job.parent else None):
            return prepare(source, job.config, folder.shards)

    train = shards_of(TRAINING_DATA, job.source, partial(training_shards, holdout=job.holdout))
    validation = None
    if train.rows < (needed := _MIN_ROWS * workers):
        raise WideDeepError(f"Training needs at least {needed} rows, got {train.rows}.")
    if request.eval is not None:
        events = job.events if isinstance(job.events, TrainingEvents) else None
        given = events.validation_source(request.eval) if events else request.eval
        source = open_source(given, job.config.data)
        validation = shards_of(VALIDATION_DATA, source, validation_shards)
    inputs: Inputs = {
        TRAINING_DATA: train.describe(),
        VALIDATION_DATA: validation.describe() if validation else "none",
        "number of workers": workers,
        "warm start": request.warm_start is not None,
    }
    inputs |= job.events.inputs() if job.events else {}
    if job.eval_sampled_negatives:
        inputs["share of the validation data's negatives"] = f"{job.eval_sampled_negatives:g}"
    if job.source.is_table and (_UNUSED_COLUMNS in run.inputs if run else job.chose_features):
        inputs[_UNUSED_COLUMNS] = _unused_columns(job)
    if run:
        refuse_changed_inputs(folder.path, run.inputs, inputs)
        return TrainingData(train, validation, run.inputs, run.origin)
    origin = Origin(data=DataOrigin.of(request.train, train))
    if validation:
        origin.validation = DataOrigin.of(request.eval, validation)
    if parent := job.parent:
        origin.parent = ParentModel(
            model_dir=os.path.abspath(parent.path), model_id=parent.model_id
        )
    return TrainingData(train, validation, inputs, origin)


@contextmanager
def discarding_refused_shards(folder: ModelDir, cluster: Cluster) -> Iterator[None]:
    """Removes the shards that the block has written, if it refuses the run."""
    before = set(folder.shards.glob("*"))
    try:
        yield
    except WideDeepError:
        if cluster.is_chief:
            remove_shards(folder.shards, keep=before)
        raise


def validation_shards(source: Source, config: Config, work_dir: Path) -> Shards:
    """Validation rows may lack what is training-only, and a group that nothing needs."""
    absent = [name for name in config.training_only if not source.has_column(name)]
    features = {name: each for name, each in config.features.items() if name not in absent}
    config = config.model_copy(update={"features": features})
    if (group := config.data.group) and not source.has_column(group):
        if config.needs_whole_groups or StopMetric.of(config).needs_groups:
            key = "the loss" if config.needs_whole_groups else "train.stop_metric"
            raise WideDeepError(
                f"{source.name} has no column {group!r}, the group, which {key} needs."
            )
        logger.warning(
            "%s has no column %r, so it is validated without groups.", source.name, group
        )
        ungrouped = config.data.model_copy(update={"group": None, "group_kind": None})
        config = config.model_copy(update={"data": ungrouped})
    return prepare_shards(source, config, work_dir)


def _unused_columns(job: Resolved) -> str:
    """Describes the columns that the shards leave out, as a change there may add a feature."""
    used = [field.name for field in schema_of(job.config).training_fields]
    taken, states = set(map(normalize_name, used + job.arguments["ignore"])), []
    if names := sorted(name for name in job.source.columns if normalize_name(name) not in taken):
        table = next(iter(job.source.chunks(names))).table[:_UNUSED_ROWS]
        states = [f"{name} ({_variety(decoded(table[name]))})" for name in table.column_names]
    return ", ".join(states) or "none"


def _variety(column: pa.Array) -> str:
    if column.null_count == len(column):
        return "empty"
    is_flat = not (pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType))
    return "constant" if is_flat and len(pc.unique(column)) == 1 else "varying"
