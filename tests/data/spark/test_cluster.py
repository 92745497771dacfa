"""Jobs on a real cluster of two executor processes."""

import datetime as dt
from decimal import Decimal

import pytest
import tensorflow as tf
from pyspark import TaskContext
from pyspark.errors import PySparkException
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from widedeep.core import WideDeepError
from widedeep.data.shards.manifest import Manifest


def names_in(folder):
    return sorted(path.name for path in folder.rglob("*"))


def test_every_type_survives_the_jvm(spark, tmp_path, load):
    schema = StructType.fromDDL(
        "`a.b` boolean, tiny tinyint, n int, x double, d decimal(6, 2), s string, raw binary, "
        "day date, moment timestamp, tags array<string>, steps array<array<long>>"
    ).add("v", VectorUDT())
    moment = dt.datetime.fromtimestamp(1_700_000_000)
    full = (True, -3, 7, 0.5, Decimal("1.25"), "é", b"\xff", dt.date(2024, 2, 29), moment)
    rows = [
        (*full, ["a", "b"], [[1, None], []], Vectors.dense(1, 2, 3)),
        (*[None] * 9, [], None, Vectors.sparse(3, {1: 4})),
        (None,) * 12,
    ]
    frame = spark.createDataFrame(spark.sparkContext.parallelize(rows, 1), schema)
    writer = frame.write.format("tfrecord").option("recordType", "SequenceExample")
    writer.option("codec", "org.apache.hadoop.io.compress.GzipCodec").save(str(tmp_path))
    read = spark.read.format("tfrecord").schema(schema).load(str(tmp_path))
    assert list(map(tuple, read.collect())) == rows
    assert load(tmp_path)["moment"][0].as_py() == 1_700_000_000  # whatever the session's zone


def test_save_modes(spark, tmp_path, save, load):
    path = str(save({"id": [-1]}, tmp_path))
    writer = spark.range(2).write.format("tfrecords")
    with pytest.raises(PySparkException, match="already holds data"):
        writer.save(path)
    writer.mode("ignore").option("path", path).save()
    assert load(path)["id"].to_pylist() == [-1]
    spark.range(2).write.save(path, "TFRecords", "append")
    assert sorted(load(path)["id"].to_pylist()) == [-1, 0, 1]


def test_other_formats_are_left_alone(spark, tmp_path):
    frame = spark.range(1).withColumn("part", F.lit(7))
    with pytest.raises(WideDeepError, match="clusterBy is not supported"):
        frame.write.format("tfrecords").clusterBy("part").save(str(tmp_path))
    frame.write.format("tfrecords").format("json").partitionBy("part").save(str(tmp_path / "json"))
    assert (tmp_path / "json" / "part=7").is_dir()


def test_partitions_are_written_replaced_and_filtered(spark, tmp_path, load):
    def frame(*rows):
        return spark.createDataFrame(rows, "id long, day date, city string").repartition(2)

    def ids(path=tmp_path, **options):
        return sorted(load(path, **options)["id"].to_pylist())

    first, second = dt.date(2024, 1, 1), dt.date(2024, 1, 2)
    rows = [(1, first, "a/b"), (2, first, None), (3, second, "a/b")]
    writer = frame(*rows).write.format("tfrecords").partitionBy("DAY", "city")
    writer.save(str(tmp_path))
    assert ids(tmp_path / "day=2024-01-01" / "city=a%2Fb") == [1]
    reader = spark.read.format("tfrecords").schema("id long, day date, city string")
    assert sorted(map(tuple, reader.load(str(tmp_path)).collect())) == rows

    writer.mode("append").option("codec", "gzip").save(str(tmp_path))
    assert ids() == [1, 1, 2, 2, 3, 3]
    assert reader.option("pathGlobFilter", "*.{gz,bz2}").load(str(tmp_path)).count() == 3

    later = frame((4, second, "a/b")).write.format("tfrecords").mode("overwrite")
    spark.conf.set("spark.sql.sources.partitionOverwriteMode", "dynamic")
    try:
        later.save(str(tmp_path), partitionBy=["day", "city"])
    finally:
        spark.conf.unset("spark.sql.sources.partitionOverwriteMode")
    assert ids() == [1, 1, 2, 2, 4]
    later.save(str(tmp_path), partitionBy="city")
    assert (ids(), [path.name for path in tmp_path.glob("*=*")]) == ([4], ["city=a%2Fb"])


def test_a_retried_task_leaves_no_duplicates(spark, tmp_path, load):
    def fail_once(batches):
        for number, batch in enumerate(batches):
            if number == 2 and TaskContext.get().attemptNumber() == 0:
                (tmp_path / "_failed").touch()
                raise ConnectionError
            yield batch

    frame = spark.range(0, 60_000, numPartitions=2).mapInArrow(fail_once, "id long")
    frame.write.mode("overwrite").format("tfrecords").save(str(tmp_path))
    assert sorted(load(tmp_path)["id"].to_pylist()) == list(range(60_000))
    shards = [shard.name for shard in Manifest.load(tmp_path).shards]
    assert names_in(tmp_path) == ["_SUCCESS", "_failed", "_manifest.json", *shards]


def test_a_failed_overwrite_loses_nothing(spark, tmp_path, save, load):
    before = names_in(save({"id": [-1]}, tmp_path))
    frame = spark.range(0, 2, numPartitions=2).filter(F.assert_true(F.col("id") < 1).isNull())
    with pytest.raises(PySparkException, match="is not true"):
        frame.write.mode("overwrite").format("tfrecords").save(str(tmp_path))
    assert names_in(tmp_path) == before
    assert load(tmp_path)["id"].to_pylist() == [-1]


def test_a_folder_can_be_rewritten_from_itself(spark, tmp_path, save, load):
    path = str(save({"id": [1, 2]}, tmp_path))
    doubled = spark.read.format("tfrecords").load(path).selectExpr("2 * id AS id")
    doubled.write.mode("overwrite").format("tfrecords").option("recordType", "Example").save(path)
    assert load(path)["id"].to_pylist() == [2, 4]


@pytest.mark.parametrize(
    "name", ["tfx_taxi", "tfx_external", "spotify_taxi", "gdmix/test.tfrecord"]
)
def test_other_peoples_files(spark, external_data, name):
    path = external_data / "tfrecords" / name
    rows = spark.read.format("tfrecords").load(str(path)).toArrow().to_pylist()
    (file,) = path.iterdir() if path.is_dir() else [path]
    records = tf.data.TFRecordDataset(str(file), "GZIP" if file.suffix == ".gz" else "")
    for row, record in zip(rows, records.as_numpy_iterator(), strict=True):
        features = tf.train.Example.FromString(record).features.feature
        assert features.keys() <= row.keys()
        for key, cell in row.items():
            stored = features[key]
            texts = map(bytes.decode, stored.bytes_list.value)
            values = [*texts, *stored.int64_list.value, *stored.float_list.value]
            assert values == (cell if isinstance(cell, list) else [] if cell is None else [cell])
