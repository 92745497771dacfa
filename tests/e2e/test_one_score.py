"""A row has one score, whichever way it reaches the model from Python."""

import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tensorflow as tf
from pyarrow import feather, orc, parquet

from widedeep import api
from widedeep.serving import Client
from widedeep.serving.runtime import SavedModel

SEEDS = range(3)


@pytest.fixture(scope="module")
def server(visit_model):
    options = {"model_name": "m", "port": 0, "rest_api_port": -1}
    with api.serve(model_base_path=visit_model.export.parent, **options) as server:
        yield server


@pytest.fixture(scope="module")
def score(visit_model):
    model = api.load(visit_model.export)
    return lambda data: model.predict(data)["probability"].to_numpy()


def flat(rows):
    return pd.json_normalize(rows)


def plainly(row):
    """The row with nothing left to interpret."""
    day = datetime.strptime(str(row["day"]), "%Y%m%d")
    paid = row["paid"] and datetime.strptime(row["paid"], "%Y-%m-%d %H:%M:%S %z")
    known = {name: None if row[name] == -999 else row[name] for name in ("age", "price")}
    times = {"day": day, "seen": datetime.fromtimestamp(row["seen"] / 1000, UTC), "paid": paid}
    return row | known | times


def files(rows, folder):
    flat(rows).to_csv(folder / "t.csv", index=False)
    pd.read_csv(folder / "t.csv").rename(columns=str.upper).to_csv(folder / "resaved.csv")
    flat(rows).to_excel(folder / "t.xlsx", index=False)
    (folder / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "t.json").write_text(json.dumps(rows))
    table = pa.Table.from_pylist(rows)
    parquet.write_table(table, folder / "t.parquet")
    feather.write_feather(table, folder / "t.feather")
    orc.write_table(table, folder / "t.orc")
    return {path.name: path for path in folder.iterdir() if path.stem != "scores"}


def in_memory(rows, folder):
    return {
        "dicts": rows,
        "flat dicts": flat(rows).to_dict("records"),
        "DataFrame": pd.DataFrame(rows),
        "categoricals": flat(rows).astype({"zip": "category", "age": "category"}),
        "read_csv": pd.read_csv(folder / "t.csv"),
        "read_csv in upper case": pd.read_csv(folder / "resaved.csv"),
        "read_parquet": pd.read_parquet(folder / "t.parquet"),
        "read_parquet as Arrow": pd.read_parquet(folder / "t.parquet", dtype_backend="pyarrow"),
        "Arrow": pa.Table.from_pylist(rows),
        "Polars": pl.DataFrame(rows).with_columns(pl.col("zip").cast(pl.Categorical)),
        "lazy Polars": pl.scan_csv(folder / "t.csv"),
    }


def test_the_columns_are_what_a_person_would_see(visit_model, visit_rows):
    resolved = json.loads((visit_model.model_dir / "model.json").read_text())["resolved"]
    assert resolved["label"]["classes"] == ["no_click", "click"]
    features = resolved["features"]
    assert [features[name]["type"] for name in ("day", "seen", "paid")] == ["date"] * 3
    assert [name for name in features if features[name].get("normalize")] == ["zip"]
    assert api.evaluate(model=visit_model.export, data=visit_rows(500, 9)).metrics["auc"] > 0.88


@pytest.mark.parametrize("seed", SEEDS)
def test_every_source_and_the_client_agree(seed, visit_rows, score, server, tmp_path):
    # The client has one encoder for a few rows, and another for many.
    rows = visit_rows(20 + 40 * seed, seed + 1)
    expected = score([plainly(row) for row in rows])
    for name, data in (files(rows, tmp_path) | in_memory(rows, tmp_path)).items():
        np.testing.assert_allclose(score(data), expected, atol=1e-6, err_msg=name)
    for target in (server.target, server.rest_url):
        with Client(target, "m") as client:
            for name, data in in_memory(rows, tmp_path).items():
                found = client.predict(data)["probabilities"][:, 1]
                np.testing.assert_allclose(found, expected, atol=1e-6, err_msg=f"client, {name}")


def test_each_column_changes_the_score(visit_rows, score):
    """Or the tests here would pass with a column lost."""
    table = flat(visit_rows(50, 1))
    whole = score(table)
    for name in table.columns.drop("y"):
        assert np.abs(score(table.assign(**{name: None})) - whole).max() > 1e-4, name


@pytest.mark.parametrize("as_seconds", [False, True])
def test_the_graph_reads_callers_who_know_no_rule(visit_model, visit_rows, score, as_seconds):
    rows = [row | {"paid": None, "tags": ["a"]} for row in visit_rows(30, 4)]
    expected, table = score([plainly(row) for row in rows]), flat(rows).drop(columns=["y", "paid"])
    table["zip"] = [str(int(code)) if code == code and code else "" for code in table["zip"]]
    if as_seconds:
        table["day"] = [int(plainly(row)["day"].replace(tzinfo=UTC).timestamp()) for row in rows]
        table["seen"] //= 1000

    examples = []
    for row in table.to_dict("records"):
        example = tf.train.Example()
        for name, cell in row.items():
            values, feature = np.atleast_1d(cell), example.features.feature[name]
            if values.dtype.kind == "U":
                feature.bytes_list.value.extend(value.encode() for value in values)
            else:
                kept = feature.int64_list if values.dtype.kind == "i" else feature.float_list
                kept.value.extend(values.tolist())
        examples.append(example.SerializeToString())
    np.testing.assert_allclose(score(examples), expected, atol=1e-6)

    with SavedModel(visit_model.export) as model:
        inputs = model.signatures["features"].inputs
        table["paid"] = np.nan
        tensors = {name: np.array(table[name].tolist(), inputs[name].dtype) for name in inputs}
        found = model.run("features", tensors)["probabilities"][:, 1]
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("usual", "untidy"),
    [
        ({"zip": "00501"}, {"zip": 501}),
        ({"tags": ["a"]}, {"tags": ["A"]}),
        ({"tags": ["Köln", "it's"]}, {"tags": ["Ko\u0308ln", "IT'S"]}),
    ],
)
def test_another_spelling_gets_the_same_score(visit_rows, score, caplog, usual, untidy):
    expected, found = (score([r | each for r in visit_rows(5, 1)]) for each in (usual, untidy))
    np.testing.assert_array_equal(found, expected)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_a_spreadsheets_count_of_days_is_refused(visit_rows, score):
    with pytest.raises(api.WideDeepError, match="'paid': 45547 would be read as seconds"):
        score([row | {"paid": 45_547} for row in visit_rows(5, 1)])
