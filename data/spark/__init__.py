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
    """Adds the formats `tfrecords` and `tfrecord` to a PySpark 4 session. It needs no jar.

        register(spark)
        df.write.format("tfrecords").option("codec", "gzip").save("shards")
        df = spark.read.format("tfrecords").load("shards")

    Those are the names of spark-tensorflow-connector and of spark-tfrecord, whose jobs then run as
    they are. Install `widedeep[spark]` on the driver and on every executor.

    `load` takes a file, a folder at any depth, a glob, or a list of those. Python opens the paths,
    not Hadoop, so a path with no scheme is local. A read or a write takes these options:

    - `recordType` is `Example`, which is the default, `SequenceExample` or `ByteArray`. The last is
      one binary column, which is read as `byteArray`.
    - `codec` or `compression` is `none`, which is the default, or `gzip`, also spelled
      `org.apache.hadoop.io.compress.GzipCodec`. A read detects the compression.
    - `pathGlobFilter` reads only the files whose names match, as in `*.{tfrecord,gz}`.
    - `partitionOverwriteMode` is `static` or `dynamic`. By default it is the session's. An
      overwrite replaces every partition, or with `dynamic` only those that get rows.

    `clusterBy`, `writeLocality=local`, other codecs and unknown options are refused by name. There
    is no streaming source or sink.

    If the path holds data already, the save mode decides what happens:

    - `error`, `errorifexists` or no mode fails before any task starts.
    - `ignore` writes nothing.
    - `append` adds shards. They may have new columns, but a column cannot change its kind.
    - `overwrite` replaces the TFRecords. A folder with any other visible file is refused.

    Spark gives Python sources only `append` and `overwrite`, and no `partitionBy`. So this function
    wraps PySpark's `DataFrameWriter`. Other formats behave as before.

    Args:
        spark: The session.
    """
    sources = (TFRecordsSource, TFRecordSource)
    for source in sources:
        spark.dataSource.register(source)
    extend_save(type(spark.range(0).write), {source.name() for source in sources})
