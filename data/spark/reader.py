"""Reads TFRecords into a DataFrame, one file a task."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql.datasource import DataSourceReader, InputPartition
from pyspark.sql.types import StructType

from widedeep.config import DataConfig
from widedeep.core import WideDeepError
from widedeep.data.decoding import Examples
from widedeep.data.locations import RowLocations
from widedeep.data.shards.records import read_records
from widedeep.data.sources import RecordSource, open_files, partition_columns
from widedeep.data.spark.from_records import spark_column
from widedeep.data.spark.options import SparkOptions
from widedeep.data.spark.types import column_types
from widedeep.data.storage import DataFile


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
