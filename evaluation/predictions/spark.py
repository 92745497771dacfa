"""Adds an export's predictions to a Spark DataFrame."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from widedeep.core import Schema, StrPath, WideDeepError
from widedeep.data.sources import no_column
from widedeep.data.spark.features import examples_of, feature_columns, named
from widedeep.data.storage import locate
from widedeep.evaluation.exported_model import ExportedModel, tasks_of
from widedeep.evaluation.predictions.tables import prediction_table
from widedeep.export.metadata import read_metadata
from widedeep.export.versions import local_version, resolve_version
from widedeep.serving.runtime import SavedModel


def score_spark(
    *, model: StrPath, data: DataFrame, keep: str | Sequence[str] | None = None
) -> DataFrame:
    """Scores a Spark DataFrame on its executors, and returns a DataFrame.

        scored = api.score_spark(model="s3://models/clicks", data=df, keep=["id"])

    The result has the kept columns, then the columns that `predict` writes. Each Python worker
    loads the model once, and uses `spark.task.cpus` threads. So allow for one copy of the model for
    each task slot in `spark.executor.memoryOverhead`.

    Args:
        model: A version folder, or its parent for the live version, which is chosen at this call.
            Every executor must be able to read it.
        data: A DataFrame with a column for each feature. Cells are read as a table's are.
        keep: The columns to copy from `data`. By default, all.
    """
    version = locate(resolve_version(model)).absolute
    with local_version(version) as folder:
        metadata = read_metadata(folder)
    if metadata is None:
        raise WideDeepError(f"{version} was not exported by widedeep, so it lists no features.")
    schema, model_id = metadata.schema, metadata.model_id

    kept = data.columns if keep is None else [keep] if isinstance(keep, str) else list(keep)
    for name in kept:
        if name not in data.columns:
            raise no_column("The DataFrame", name, data.columns)
    no_rows = pa.table({name: pa.nulls(0) for name in kept})
    tasks = dict(zip(schema.by_label(), tasks_of(metadata), strict=True))
    shapes = [(0, len(task.classes)) if task.classes else (0,) for task in tasks.values()]
    dtypes = [np.float64 if own.label.offset else np.float32 for own in schema.by_label().values()]
    empty = prediction_table(no_rows, list(map(np.empty, shapes, dtypes)), tasks)
    added = from_arrow_schema(empty.drop_columns(kept).schema)
    output = StructType([*(data.schema[name] for name in kept), *added])

    columns = [*map(named, kept), *feature_columns(data.schema, schema)]
    # Spark 4.0 takes a dot in the name of mapInArrow's input for a field access.
    inputs = data.select([column.alias(f"c{index}") for index, column in enumerate(columns)])
    score = functools.partial(_score, version=version, model_id=model_id, schema=schema, kept=kept)
    return inputs.mapInArrow(score, output)


def _score(
    batches: Iterator[pa.RecordBatch], version: str, model_id: str, schema: Schema, kept: list[str]
) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        model = _load(version, model_id)
        parts = examples_of(batch.columns[len(kept) :], schema)
        outputs = [model.score(examples).outputs for examples in parts]
        scores = [np.concatenate(of_head) for of_head in zip(*outputs, strict=True)]
        tasks = dict(zip(model.labels, model.tasks, strict=True))
        copied = pa.table(batch.columns[: len(kept)], kept)
        yield from prediction_table(copied, scores, tasks).to_batches()


@functools.lru_cache(maxsize=2)  # a job may score with a model and its challenger
def _load(version: str, model_id: str) -> ExportedModel:
    """Runs once in each Python worker, which Spark keeps between tasks."""
    task = TaskContext.get()
    threads = int(task.cpus()) if task else 0
    with local_version(version) as folder:
        runtime = SavedModel(folder, intra_op_threads=threads, inter_op_threads=threads)
        model = ExportedModel(version, folder, runtime)
    if not model.metadata or model.metadata.model_id != model_id:
        raise WideDeepError(f"{version} holds another model on this executor than on the driver.")
    return model
