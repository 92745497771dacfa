"""TFRecords for PySpark 4, with no jar.

register(spark)
df.write.format("tfrecords").save("shards")
df = spark.read.format("tfrecords").load("shards")
"""

from pyspark.sql import SparkSession
from pyspark.sql.datasource import DataSource
from pyspark.sql.types import StructType

from widedeep.data.spark.options import SparkOptions
from widedeep.data.spark.reader import TFRecordReader, infer_schema
from widedeep.data.spark.save_modes import extend_save
from widedeep.data.spark.writer import TFRecordWriter

__all__ = ["register"]


class TFRecordsSource(DataSource):
    """Spark calls these methods on the driver, before it starts any task."""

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


def register(spark: SparkSession) -> None:
    """Adds the formats `tfrecords` and `tfrecord` to a session. The executors need widedeep too."""
    sources = (TFRecordsSource, TFRecordSource)
    for source in sources:
        spark.dataSource.register(source)
    extend_save(type(spark.range(0).write), {source.name() for source in sources})
