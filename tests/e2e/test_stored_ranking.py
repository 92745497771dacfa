"""A stored ranking model, a stored model with a user's layer, and a client's log still work.

Each archive holds generated rows, the model directory and the export that commit 36353ee made of
them, and the scores of that export, of a run resumed for 8 steps and of a warm start of 4 steps.
That of ranking also holds a serving folder after two promotions and a rollback, and a log of
`predict` and `rank` calls. Never rewrite one: add another.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.serving import Client

STORED = Path(__file__).parents[1] / "stored"
TABLES = {"ranking": "clicks.csv", "own_layer": "table.csv"}


def unpack(name, tmp_path, monkeypatch):
    shutil.unpack_archive(STORED / name / "version-1.zip", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ranking(tmp_path, monkeypatch):
    unpack("ranking", tmp_path, monkeypatch)


@pytest.fixture(params=TABLES)
def stored(request, tmp_path, monkeypatch):
    """The arguments of `api.train` that name the archive's rows and layer."""
    unpack(request.param, tmp_path, monkeypatch)
    layer = gated_layer() if request.param == "own_layer" else None
    return {"train": TABLES[request.param], "network": layer}


def gated_layer():
    import keras

    class Gated(keras.layers.Layer):
        def __init__(self, units, **kwargs):
            super().__init__(**kwargs)
            self.values = keras.layers.Dense(units, "gelu")
            self.gates = keras.layers.Dense(units, "sigmoid")

        def call(self, inputs):
            return self.values(inputs["flat"]) * self.gates(inputs["flat"])

    return Gated(4)


def assert_near(model, stored):
    scores = pd.read_csv(stored).select_dtypes(float)
    np.testing.assert_allclose(model.predict("later.csv")[scores.columns], scores, 1e-3, 1e-3)


def assert_scores(model, stored):
    api.predict(model=model, data="later.csv", output="now.csv")
    now, then = (pd.read_csv(name).select_dtypes(float) for name in ("now.csv", stored))
    pd.testing.assert_frame_equal(now, then, rtol=1e-5, atol=1e-5)


@pytest.mark.slow
def test_the_export_scores_as_it_did(stored):
    assert_scores("export", "scores.csv")
    assert api.drift(model="export", data=stored["train"]).drifted == []


@pytest.mark.slow
def test_the_model_exports_to_the_same_scores_and_resumes(stored):
    api.export(model_dir="model", export_dir="again", network=stored["network"])
    assert_scores("again", "scores.csv")
    longer = {"train.max_steps": 56}
    resumed = api.train(**stored, config="config.toml", model_dir="model", set=longer)
    assert_near(resumed.model, "resumed.csv")


@pytest.mark.slow
def test_a_warm_start_follows_the_export_to_its_model(stored, tmp_path):
    # The export names its model directory, which has been unpacked elsewhere.
    file = Path("export/1/assets.extra/widedeep.json")
    metadata = json.loads(file.read_text())
    metadata["source"]["model_dir"] = str(tmp_path / "model")
    file.write_text(json.dumps(metadata))
    steps = {"train.max_steps": 4}
    warm = api.train(**stored, warm_start="export", model_dir="warm", set=steps)
    assert_near(warm.model, "warm.csv")


def test_the_export_ranks_as_it_predicted(ranking):
    rows, scores = pd.read_csv("later.csv")[:4], pd.read_csv("scores.csv")[:4]
    context = rows.iloc[0][["device", "history"]].to_dict()
    with (
        api.serve(model_base_path="export", port=0, rest_api_port=0) as server,
        Client(server.target, "default") as client,
    ):
        ranked = client.rank(context, rows[["film", "price"]])
    np.testing.assert_allclose(ranked["clicked/logistic"][:, 0], scores["probability"], 1e-5)
    np.testing.assert_allclose(
        ranked["minutes/predictions"][:, 0], scores["minutes/prediction"], 1e-5
    )


@pytest.mark.slow
def test_the_log_keeps_its_rows_scores_and_labels(ranking):
    keys = ["widedeep/request_id", "widedeep/score", "film"]
    api.predict(model="export", data="log", keep=keys, output="again.parquet")
    again, rows = pd.read_parquet("again.parquet"), pd.read_csv("later.csv")
    assert again["film"].tolist() == rows["film"].tolist()
    assert again["widedeep/request_id"].astype(int).tolist() == rows["request"].tolist()
    np.testing.assert_allclose(again["widedeep/score"], again["probability"], 1e-5)
    logged, table = (api.evaluate(model="export", data=data) for data in ("log", "later.csv"))
    assert logged.metrics["auc"] == pytest.approx(table.metrics["auc"])


def test_the_gate_refuses_the_export_as_its_outputs_share_tensors(ranking):
    result = api.promote(model="export", to="fresh", data="later.csv")
    assert [check.allowance for check in result.checks if not check.passed] == ["shared_outputs"]


def test_the_serving_folder_keeps_its_lineage(ranking):
    third, second, first = (version.lineage for version in api.versions("live"))
    assert (third.restores, third.gate, second.gate.live) == (1, first.gate, 1)
    assert (third.model_dir, third.data.paths, third.gate.data) == (
        "/srv/example/films/model",
        ["/srv/example/films/clicks.csv"],
        ["/srv/example/films/later.csv"],
    )
