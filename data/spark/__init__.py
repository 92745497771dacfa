"""TFRecords for PySpark 4, with no jar.

register(spark)
df.write.format("tfrecords").save("shards")
df = spark.read.format("tfrecords").load("shards")
"""

from pyspark.sql import SparkSession

from widedeep.data.spark.save_modes import extend_save
from widedeep.data.spark.source import TFRecordSource, TFRecordsSource

__all__ = ["register"]


def register(spark: SparkSession) -> None:
    """Adds the formats `tfrecords` and `tfrecord` to a session. The executors need widedeep too."""
    sources = (TFRecordsSource, TFRecordSource)
    for source in sources:
        spark.dataSource.register(source)
    extend_save(type(spark.range(0).write), {source.name() for source in sources})
