"""Reads TFRecords into a DataFrame, one file a task, and finds their schema if none is given."""

import re
from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import types
from pyspark.sql.datasource import DataSourceReader, InputPartition
from pyspark.sql.types import StructType

from widedeep.config import DataConfig
from widedeep.core import WideDeepError
from widedeep.data import arrays
from widedeep.data.decoding import Examples
from widedeep.data.locations import RowLocations
from widedeep.data.shards.records import read_records
from widedeep.data.sources import RecordSource, open_files, partition_columns
from widedeep.data.sources.base import MAX_COLUMNS
from widedeep.data.spark.options import SparkOptions
from widedeep.data.spark.records import spark_column
from widedeep.data.spark.types import column_types
from widedeep.data.storage import DataFile

# Each key's kind, if it ever shows one, and how deep its arrays go.
Shapes = dict[str, tuple[str | None, int]]

_TYPE_OF_KIND = {
    "int64": types.LongType(),
    "float": types.FloatType(),
    "double": types.DoubleType(),
}


def open_records(options: SparkOptions) -> RecordSource:
    source = open_files(options.paths, DataConfig(), options.wants)
    if not isinstance(source, RecordSource):
        raise WideDeepError(f"{source.name} holds no TFRecords.")
    return source


class TFRecordReader(DataSourceReader):
    def __init__(self, options: SparkOptions, schema: StructType) -> None:
        self._options = options
        self._columns = column_types(schema, options.record_type)

    def partitions(self) -> list[InputPartition]:
        return [InputPartition(entry.file) for entry in open_records(self._options).files]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        file: DataFile = partition.value
        schema = pa.schema(column.arrow for column in self._columns)
        rows = 0
        with file.open() as content:
            for records in read_records(content, file.name):
                locations = RowLocations(file.name, rows, "record")
                yield pa.record_batch(self._decode(records, file, locations), schema)
                rows += len(records)

    def _decode(self, records: pa.Array, file: DataFile, locations: RowLocations) -> list[pa.Array]:
        if self._options.record_type == "ByteArray":
            return [records]
        with locations.locating_errors():
            examples = Examples(records)
        in_folder_names = partition_columns(file)
        columns = []
        for column in self._columns:
            if column.name in in_folder_names and column.name not in examples.names:
                value = pa.scalar(in_folder_names[column.name], pa.string())
                columns.append(pa.repeat(value.cast(column.arrow.type), len(records)))
            else:
                with locations.locating_errors(column.name):
                    columns.append(spark_column(examples, column))
        return columns


def infer_schema(options: SparkOptions) -> types.StructType:
    source = open_records(options)
    if options.record_type == "ByteArray":
        return types.StructType().add("byteArray", types.BinaryType())
    shapes: Shapes
    if source.manifest:
        shapes = {field.name: (field.kind, int(field.list)) for field in source.manifest.columns}
    else:
        shapes = _scan(source)
    for name, shape in _folders(source).items():
        shapes.setdefault(name, shape)
    schema = types.StructType()
    for name, (kind, depth) in shapes.items():
        data_type: types.DataType = _TYPE_OF_KIND.get(kind or "bytes", types.StringType())
        for _ in range(depth):
            data_type = types.ArrayType(data_type)
        schema.add(name, data_type)
    return schema


def _scan(source: RecordSource) -> Shapes:
    depths: dict[str, int] = defaultdict(int)
    first_seen: dict[str, dict[str, str]] = defaultdict(dict)
    for records, locations in source.records():
        with locations.locating_errors():
            examples = Examples(records)
        for name in examples.names:
            with locations.locating_errors(name):
                lists, kind, row = examples.column(name)
            listed = arrays.list_sizes(lists).max() > 1
            depths[name] = max(depths[name], 2 if name in examples.sequence_names else int(listed))
            if kind:
                first_seen[name].setdefault(kind, locations.locate(row))
            if lists.type.value_type == pa.float64():  # integers with fractions
                first_seen[name].setdefault("double", locations.locate(row))
        if len(depths) > MAX_COLUMNS:
            raise WideDeepError(f"{source.name} is over the limit of {MAX_COLUMNS:,} keys.")
    return {name: (_one_kind(name, first_seen[name]), depths[name]) for name in sorted(depths)}


def _one_kind(name: str, first_seen: dict[str, str]) -> str | None:
    if "bytes" in first_seen and len(first_seen) > 1:
        found = " and ".join(f"{kind} in {place}" for kind, place in first_seen.items())
        raise WideDeepError(
            f"{name!r} is {found}. Read those files apart, or give a schema without it."
        )
    return next((kind for kind in ("double", "float", *first_seen) if kind in first_seen), None)


def _folders(source: RecordSource) -> Shapes:
    """The columns that `partitionBy` keeps in the names of folders."""
    whole: dict[str, bool] = defaultdict(lambda: True)
    for entry in source.files:
        for name, value in partition_columns(entry.file).items():
            whole[name] &= value is None or bool(re.fullmatch(r"-?[0-9]{1,18}", value))
    return {name: ("int64" if whole[name] else "bytes", 0) for name in whole}
