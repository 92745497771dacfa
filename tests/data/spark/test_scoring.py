"""From a DataFrame to shards, to a model, and back to scores."""

import datetime as dt
import os
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions as F

from widedeep import api
from widedeep.data.shards.manifest import Manifest
from widedeep.export.metadata import read_metadata

QUICK = {"train.max_steps": 60, "model.members": 1, "train.wide.learning_rate": 0.3}


@pytest.fixture(scope="module")
def census(spark, census_dir):
    reader = spark.read.options(header=True, inferSchema=True)
    return reader.csv(str(census_dir / "test.csv.gz")).cache()


def predicted(model, data, folder):
    api.predict(model=model, data=data, output=folder / "scores.parquet")
    return pq.read_table(folder / "scores.parquet")


def assert_same_scores(ours, theirs):
    assert ours.column_names[-len(theirs.column_names) :] == theirs.column_names
    for name in theirs.column_names:
        if theirs[name].type == pa.string():
            assert ours[name].to_pylist() == theirs[name].to_pylist()
        else:
            np.testing.assert_allclose(ours[name], theirs[name], atol=1e-6)


def test_the_trainer_reads_what_two_executors_wrote(census, census_dir, tmp_path):
    shards = tmp_path / "shards"
    writer = census.repartition(4).write.mode("overwrite").format("tfrecords")
    writer.option("recordType", "Example").save(str(shards))
    assert len(Manifest.load(shards).shards) == 4
    trained = api.train(
        train=shards,
        label="income",
        model_dir=tmp_path / "model",
        export_dir=tmp_path / "export",
        set=QUICK,
    )
    result = api.evaluate(model=trained.export, data=census_dir / "train.csv.gz")
    assert result.metrics["auc"] > 0.87


def test_scores_equal_predicts(spark, census, census_dir, census_model, tmp_path):
    numbered = census.withColumn("row.id", F.monotonically_increasing_id()).repartition(8)
    scored = api.score_spark(model=census_model.export.parent, data=numbered)
    assert scored.columns == [*numbered.columns, "prediction", "probability"]
    expected = predicted(census_model.export, census_dir / "test.csv.gz", tmp_path)
    assert_same_scores(scored.toArrow().sort_by([(len(census.columns), "ascending")]), expected)

    def report(batches):
        from widedeep.evaluation.predictions.spark import _load

        list(batches)
        state = {"executor": os.getcwd(), "loads": _load.cache_info().misses}
        yield pa.RecordBatch.from_pylist([{**state, "tensorflow": "tensorflow" in sys.modules}])

    schema = "executor string, loads long, tensorflow boolean"
    workers = spark.range(0, 8, numPartitions=8).mapInArrow(report, schema).collect()
    assert len({worker.executor for worker in workers}) == 2
    assert max(worker.loads for worker in workers) == 1
    assert not any(worker.tensorflow for worker in workers)


def test_dates_vectors_lists_and_structs_score_alike_from_shards(spark, tmp_path):
    frame = spark.range(0, 300, numPartitions=1).select(
        "id",
        (F.col("id") % 3).alias("label"),
        (F.col("id") % 2 == 0).alias("even"),
        F.date_add(F.lit(dt.date(2024, 1, 1)), F.col("id").cast("int")).alias("day"),
        array_to_vector(F.array(F.sin("id"), F.cos("id"))).alias("vector"),
        F.array(F.when(F.col("id") > 99, F.col("id") % 3).cast("string"), F.lit("a")).alias("tags"),
        F.struct(F.when(F.col("id") > 9, F.col("id") % 7).alias("age")).alias("user"),
    )
    flat = frame.withColumn("user.age", frame.user.age).drop("user")
    flat.write.format("tfrecords").save(str(tmp_path / "shards"))
    trained = api.train(
        train=tmp_path / "shards",
        label="label",
        ignore=["id"],
        model_dir=tmp_path / "model",
        export_dir=tmp_path / "export",
        set=QUICK,
    )
    features = read_metadata(trained.export).config.as_dict()["features"]
    assert (features["day"]["type"], features["vector"]["length"]) == ("date", 2)
    scored = api.score_spark(model=trained.export, data=frame, keep="id").toArrow()
    assert scored.column_names == ["id", "prediction", *(f"probability_{n}" for n in range(3))]
    assert_same_scores(scored, predicted(trained.export, tmp_path / "shards", tmp_path))


def test_a_row_scores_as_it_does_from_python(spark, visit_model, visit_rows, tmp_path):
    rows = visit_rows(100, seed=1)
    expected = predicted(visit_model.export, rows, tmp_path)
    frame = spark.createDataFrame(pa.Table.from_pylist(rows)).coalesce(1)
    frame = frame.withColumns(
        {"zip": F.col("zip").cast("int"), "vector": array_to_vector("vector")}
    )
    assert_same_scores(
        api.score_spark(model=visit_model.export, data=frame, keep=[]).toArrow(), expected
    )
    frame.write.parquet(str(tmp_path / "table"))
    assert_same_scores(predicted(visit_model.export, tmp_path / "table", tmp_path), expected)
    assert_same_scores(predicted(visit_model.export, frame.collect(), tmp_path), expected)


def test_mistakes_are_named(census, census_model):
    with pytest.raises(api.WideDeepError, match=r"no column 'age'\. Did you mean 'ages'"):
        api.score_spark(model=census_model.export, data=census.withColumnRenamed("age", "ages"))
    with pytest.raises(api.WideDeepError, match="Cannot keep 'prediction'"):
        api.score_spark(model=census_model.export, data=census.withColumn("prediction", F.lit(1)))
    worded = census.withColumn("age", F.lit("old"))
    with pytest.raises(PySparkException, match="column 'age': 'old' is not a number"):
        api.score_spark(model=census_model.export, data=worded, keep=[]).collect()
