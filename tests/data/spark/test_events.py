import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.core import WideDeepError

COLUMNS = {"user": "user", "item": "item", "time": "time"}


def test_spark_and_duckdb_write_the_same_files(spark, tmp_path):
    random, rows = np.random.default_rng(0), 600
    events = pd.DataFrame(
        {
            "user": random.choice(["ann", "bob", "Ève", "zed"], rows),
            "item": random.integers(30, size=rows),
            "time": pd.to_datetime(
                1.7e12 + 400 * random.integers(150, size=rows), unit="ms", utc=True
            ),
            "request": random.integers(200, size=rows),
            "shown.price": random.integers(1, 40, rows) / 4,
            "clicked": random.integers(2, size=rows),
        }
    )
    users = pd.DataFrame({"user": ["bob", "ann", "Ève"], "age": [20, 30, 45]})
    items = pd.DataFrame({"item": range(2, 33), "kind": random.choice(["a", "b"], 31)})
    tables = {"events": events, "users": users, "items": items}
    frames = {name: spark.createDataFrame(table) for name, table in tables.items()}
    assert frames["events"].rdd.getNumPartitions() > 1
    for name, given in (("duckdb", tables), ("spark", frames)):
        api.convert(**given, **COLUMNS, label="clicked", group="request", output=tmp_path / name)

    duckdb, of_spark = (
        {file.name: file.read_bytes() for file in (tmp_path / name).iterdir()}
        for name in ("duckdb", "spark")
    )
    assert len(duckdb) == 4 and duckdb.keys() == of_spark.keys()
    for name in duckdb:
        if name.endswith(".parquet"):
            assert pd.read_parquet(tmp_path / "duckdb" / name).equals(
                pd.read_parquet(tmp_path / "spark" / name)
            )
        else:
            assert duckdb[name] == of_spark[name], name


def test_an_executors_refusal_names_its_cause(spark, tmp_path):
    events = spark.createDataFrame([(1, 2, 3), (1, 3, None)], "user long, item long, time long")
    with pytest.raises(WideDeepError, match=r"^the DataFrame, column 'time': .* needs a time"):
        api.convert(events=events, **COLUMNS, output=tmp_path / "shards")
