"""One model with whole quantities and offsets, scored by every path."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.config import NumericConfig
from widedeep.export.metadata import read_metadata
from widedeep.model.tables.layout import given_knots
from widedeep.serving import Client
from widedeep.serving.runtime import SavedModel

pytestmark = pytest.mark.slow

EPOCH = 1_700_000_000
QUICK = {"train.max_steps": 60, "train.batch_size": 256, "train.deep.learning_rate": 0.03}
QUICK |= {"train.wide.learning_rate": 0.1, "model.members": 1, "model.auto_crosses": False}


def table(requests):
    """The label is EPOCH + 2 * (time - EPOCH) + heat, and noise with a deviation of 0.5."""
    rng = np.random.default_rng(requests)
    time, heat = rng.normal(size=requests).repeat(2), rng.integers(-6, 7, 2 * requests) / 4
    y = EPOCH + 2 * time + heat + rng.normal(0, 0.5, len(time))
    request = np.arange(requests).repeat(2)
    return pd.DataFrame({"request": request, "time": EPOCH + time, "heat": heat, "y": y})


@pytest.fixture(scope="module")
def trained(train_once):
    config = {
        "label": {"column": "y", "task": "regression", "offset": EPOCH},
        "features": {
            "time": {"type": "numeric", "offset": EPOCH, "context": True},
            "heat": {"type": "numeric", "kind": "int64", "context": False},
        },
        "data": {"group": "request"},
    }
    config = api.Config.from_dict(config)
    return train_once("offsets", train=table(2000), config=config, set=QUICK)


def test_the_figures_and_the_explanations_are_true(trained):
    rows, model = table(200), api.load(trained.export)
    predictions = model.predict(rows)["prediction"]
    rmse = np.sqrt(np.mean((predictions - rows["y"]) ** 2))
    assert 0.4 < rmse < 0.7
    assert model.evaluate(rows).metrics["rmse"] == pytest.approx(rmse)
    np.testing.assert_allclose(model.explain(rows).sum(axis=1), predictions, rtol=0, atol=1e-3)


def test_every_signature_and_the_log_keep_the_digits(trained, tmp_path):
    rows = table(1).assign(heat=[0.25, -1.5])
    expected = api.load(trained.export).predict(rows)["prediction"].to_numpy()
    with (
        api.serve(model_base_path=trained.export.parent, model_name="m", port=0) as server,
        Client(server.target, "m", log_to=tmp_path / "log") as client,
    ):
        scores = [client.predict(rows)["predictions"]]
        scores.append(client.rank({"time": rows["time"][0]}, rows[["heat"]])["predictions"])
        examples = client.encode(rows)
        context = client.encode({"time": rows["time"][0]})
        scores.append(client.rank(context, client.encode(rows[["heat"]]))["predictions"])
    with SavedModel(trained.export) as runtime:
        tensors = {"time": rows["time"].to_numpy(), "heat": np.float32(rows["heat"])}
        scores.append(runtime.run("features", tensors)["predictions"])
        assert runtime.run("regression", {"inputs": examples})["outputs"].dtype == np.float32
    keep, output = ["heat", "widedeep/score"], tmp_path / "again.parquet"
    api.predict(model=trained.export, data=tmp_path / "log", keep=keep, output=output)
    again = pd.read_parquet(output)
    assert again["heat"].tolist() == [0.25, -1.5] * 3
    for found in (*scores, again["prediction"], again["widedeep/score"]):
        np.testing.assert_allclose(np.reshape(np.array(found), (-1, 2)) - expected, 0, atol=1e-4)


def test_records_may_hold_floats_for_a_whole_quantity(trained, tmp_path):
    rows = pd.DataFrame({"time": EPOCH, "heat": [0.25, -1.5]})
    with tf.io.TFRecordWriter(str(tmp_path / "own.tfrecord")) as writer:
        for heat in rows["heat"]:
            example = tf.train.Example()
            example.features.feature["time"].int64_list.value.append(EPOCH)
            example.features.feature["heat"].float_list.value.append(heat)
            writer.write(example.SerializeToString())
    model = api.load(trained.export)
    pd.testing.assert_frame_equal(model.predict(tmp_path / "own.tfrecord"), model.predict(rows))


def test_boundaries_and_drift_are_in_the_users_units(trained):
    feature = NumericConfig(type="numeric", offset=EPOCH, boundaries=[EPOCH - 1, EPOCH + 0.5])
    assert given_knots(feature, np.empty(0)).tolist() == [-np.inf, -1, 0.5]
    (entry,) = [e for e in read_metadata(trained.export).profile.features if e.name == "time"]
    ends = [float(end) - EPOCH for label in entry.labels[2:] for end in label.split(" to ")]
    assert ends == sorted(set(ends)) and -5 < ends[0] < -2 and 2 < ends[-1] < 5
