import itertools
import os
import socket
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from widedeep import api
from widedeep.api import WideDeepError
from widedeep.cli.main import main
from widedeep.data.sources import open_source
from widedeep.evaluation.predictions.tables import served_predictions
from widedeep.serving import Prediction

READERS = {
    "csv": lambda path: pd.read_csv(path, dtype={"id": str}),
    "parquet": pd.read_parquet,
    "jsonl": lambda path: pd.read_json(path, lines=True, dtype={"id": str}),
}


@pytest.mark.parametrize("ending", READERS)
@pytest.mark.slow
def test_one_row_out_for_each_row_in_in_order(handmade, clicks, tmp_path, ending):
    data = pd.concat([clicks.drop(columns="y")] * 7)  # several batches
    output = tmp_path / "new" / f"out.{ending}"
    result = api.predict(model=handmade(), data=data, keep=["id", "x"], output=output)
    found = READERS[ending](output)
    assert (result.rows, list(found)) == (42_000, ["id", "x", "prediction", "probability"])
    assert found[["id", "x"]].values.tolist() == data[["id", "x"]].values.tolist()
    assert found.prediction.tolist() == np.where(data.x > 0, "yes", "no").tolist()
    np.testing.assert_allclose(found.probability, expit(data.x / 10), atol=1e-6)


@pytest.mark.parametrize("ending", READERS)
def test_a_blank_row_scores_as_missing_in_its_place(handmade, tmp_path, ending):
    data, output = tmp_path / "data.csv", tmp_path / f"out.{ending}"
    data.write_text("x,region,y\n10,north,yes\n\n,,\n-20,south,no\n\n")
    expected = expit([1, 0, 0, -2])
    api.predict(model=handmade(), data=data, keep="region", output=output)
    np.testing.assert_allclose(READERS[ending](output).probability, expected, atol=1e-6)
    model = api.load(handmade())
    np.testing.assert_allclose(model.predict(data).probability, expected, atol=1e-6)
    assert model.evaluate(data).rows == 2


def test_two_versions_of_a_served_model_never_share_a_file(handmade, clicks):
    schema, versions = api.load(handmade()).schema, itertools.count(1)

    def predict(examples):
        answer = Prediction(probabilities=np.full((len(examples), 2), 0.5))
        answer.schema, answer.version = schema, next(versions)
        return answer

    batches = list(open_source(clicks[:5]).batches(schema.features, schema)) * 2
    with pytest.raises(WideDeepError, match=r"m went from version \d to \d during the run"):
        list(served_predictions(iter(batches), SimpleNamespace(predict=predict), schema, "m"))


def test_the_columns_of_other_tasks(handmade, clicks, tmp_path):
    output = tmp_path / "out.parquet"
    api.predict(model=handmade(classes=("a", "b", "c")), data=clicks, output=output)
    found = pd.read_parquet(output)
    assert list(found) == ["prediction", "probability_a", "probability_b", "probability_c"]
    expected = softmax(np.outer(clicks.x / 10, [0, 1, 2]), axis=1)
    np.testing.assert_allclose(found.iloc[:, 1:], expected, atol=1e-6)
    api.predict(model=handmade(classes=()), data=clicks, output=output)
    np.testing.assert_allclose(pd.read_parquet(output), clicks[["x"]] / 10, atol=1e-6)


def test_a_foreign_export_scores_tfrecords(handmade, clicks, write_records, tmp_path):
    records, output = write_records(clicks[:50], tmp_path / "records"), tmp_path / "out.parquet"
    model = handmade(west=-0.1, classes=("0", "1"), foreign=True)
    api.predict(model=model, data=records, keep="id", output=output)
    found, logits = pd.read_parquet(output), clicks.x * np.where(clicks.region == "west", -0.1, 0.1)
    assert found.id.tolist() == clicks.id[:50].tolist()
    np.testing.assert_allclose(found.probability, expit(logits[:50]), atol=1e-6)


def test_a_failure_loses_no_file(handmade, clicks, tmp_path):
    data, output = tmp_path / "data.csv", tmp_path / "out.csv"
    pd.concat([clicks, clicks[:1].assign(x="many")]).to_csv(data, index=False)
    output.write_text("yesterday's")
    (tmp_path / "link.csv").symlink_to(data)
    before = data.read_bytes()
    for flags, message in [
        ({"data": data, "output": output}, "row 6001 .*'x': 'many'"),
        ({"data": data, "output": tmp_path / "link.csv"}, "part of the input"),
        ({"data": tmp_path / "d*.csv", "output": data}, "part of the input"),
        (
            {"data": clicks.assign(prediction=1), "keep": "prediction", "output": output},
            "Cannot keep",
        ),
        ({"data": clicks, "output": output, "target": "localhost:1"}, "Give either"),
    ]:
        with pytest.raises(WideDeepError, match=message):
            api.predict(model=handmade(), **flags)
    assert (data.read_bytes(), output.read_text()) == (before, "yesterday's")
    assert sorted(os.listdir(tmp_path)) == ["data.csv", "link.csv", "out.csv"]


def test_a_server_gives_what_the_export_gives(census_model, census_dir, tmp_path):
    data, output = pd.read_csv(census_dir / "test.csv.gz", nrows=2500), tmp_path / "out.parquet"
    api.predict(model=census_model.export, data=data, keep="age", output=output)
    local = pd.read_parquet(output)
    with api.serve(model_base_path=census_model.export.parent, port=0, rest_api_port=-1) as server:
        for target in (server.target, server.rest_url):
            api.predict(target=target, model_name="default", data=data, keep="age", output=output)
            pd.testing.assert_frame_equal(pd.read_parquet(output), local, atol=1e-6)


def test_no_server_says_how_to_start_one(clicks_csv, tmp_path, capsys):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        target = f"127.0.0.1:{unanswered.getsockname()[1]}"
        flags = [f"--target={target}", "--model_name=m", f"--data={clicks_csv}"]
        assert main(["predict", *flags, f"--output={tmp_path}/out.csv"]) == 2
    assert "`widedeep serve" in capsys.readouterr().err
