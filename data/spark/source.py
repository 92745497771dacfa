"""The data sources. Spark calls these methods on the driver, before it starts any task."""

from pyspark.sql.datasource import DataSource
from pyspark.sql.types import StructType

from widedeep.data.spark.options import SparkOptions
from widedeep.data.spark.reader import TFRecordReader
from widedeep.data.spark.schema_inference import infer_schema
from widedeep.data.spark.writer import TFRecordWriter


class TFRecordsSource(DataSource):
    @classmethod
    def name(cls) -> str:
        return "tfrecords"

    def schema(self) -> StructType:
        return infer_schema(SparkOptions.parse(self.options))

    def reader(self, schema: StructType) -> TFRecordReader:
        return TFRecordReader(SparkOptions.parse(self.options), schema)

    def writer(self, schema: StructType, overwrite: bool) -> TFRecordWriter:
        return TFRecordWriter(SparkOptions.parse(self.options), schema, overwrite)


class TFRecordSource(TFRecordsSource):
    @classmethod
    def name(cls) -> str:
        return "tfrecord"
