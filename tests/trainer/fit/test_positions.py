"""One model with a training-only position and the softmax loss, from shards to a warm start."""

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.core import WideDeepError
from widedeep.serving import Client
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.trained import TrainedModel

pytestmark = pytest.mark.slow
KEYS = {"model.members": 2, "model.hidden_units": [8], "train.wide.learning_rate": 0.02}
KEYS |= {"train.max_steps": 200, "train.validate_every": 200, "train.average_steps": 20}


def click_log(requests, seed=0, shown=4):
    """`margin` decides the order, but only `quality` and the position decide a click."""
    random, shape = np.random.default_rng(seed), (requests, shown)
    quality, margin = random.choice([-1.0, 1.0], shape), random.choice([-1.0, 1.0], shape)
    position = (random.normal(size=shape) - margin).argsort(1).argsort(1) + 1
    columns = {
        "request": np.arange(requests).repeat(shown),
        "device": random.choice(["tv", "phone"], requests).repeat(shown),
        "quality": quality,
        "margin": margin,
        "position": position,
        "clicked": (random.logistic(size=shape) < quality + 1 - position).astype(int),
    }
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, flags = tmp_path_factory.mktemp("positions"), {"label": "clicked", "group": "request"}
    position = {"features.position.training_only": True}
    api.convert(input=click_log(4000), output=folder / "shards", set=position, **flags)
    flags |= {"train": folder / "shards", "model_dir": folder / "model"}
    flags |= {"set": KEYS | {"label.loss": "softmax"}}
    return api.train(export_dir=folder / "export", **flags), flags


def test_the_position_takes_the_bias_that_another_feature_would_learn(trained):
    log = click_log(4000, seed=1)
    log["score"] = trained[0].model.predict(log.drop(columns="position"))["probability"]
    logits = np.log(log["score"] / (1 - log["score"]))
    rates = log.groupby("margin")["clicked"].mean()
    assert rates[1] > 2 * rates[-1]
    assert abs(np.diff(logits.groupby(log["margin"]).mean())[0]) < 0.2
    assert np.diff(logits.groupby(log["quality"]).mean())[0] == pytest.approx(2, abs=0.3)
    assert log["score"].mean() == pytest.approx(log["clicked"].mean(), rel=0.12)


def test_the_constant_that_it_must_beat_knows_the_position_too(trained):
    """Without positions, all four rows of a request would have the same chance."""
    rate = click_log(4000)["clicked"].mean()
    log_loss = -rate * np.log(rate) - (1 - rate) * np.log(1 - rate)
    found = api.inspect(trained[0].export).training["validation"]
    without = 0.75 * rate * np.log(4) + 0.25 * log_loss
    assert found["loss"] < found["constant_loss"] < 0.9 * without


def test_callers_need_not_send_it_and_it_changes_no_score(trained):
    export, rows = trained[0].export, click_log(1)
    described = api.inspect(export)
    assert described.signatures["features"]["inputs"].keys() == {"device", "quality", "margin"}
    assert [field.name for field in described.schema.features] == ["device", "quality", "margin"]
    with api.serve(model_base_path=export.parent, model_name="m", port=0) as server:  # noqa: SIM117
        with Client(server.target, "m") as client:
            scores = client.predict(rows.drop(columns="position"))["logistic"]
            sent = client.predict(client.encode(rows))["logistic"]
            ranked = client.rank({"device": rows["device"][0]}, rows[["quality", "margin"]])
    np.testing.assert_array_equal(sent, scores)
    np.testing.assert_allclose(ranked["logistic"], scores, atol=1e-6)


def test_judging_and_explaining_do_not_read_it(trained):
    model, log = api.load(trained[0].export), click_log(100, seed=2).assign(position="none")
    found = model.evaluate(log, importance=True).to_dict()
    assert {each["feature"] for each in found["importance"]} == {"device", "quality", "margin"}
    drift = api.drift(model=model, data=log.drop(columns="position"))
    assert {each.column for each in drift.features} == {"device", "quality", "margin"}
    explained, chances = model.explain(log[:4]), model.predict(log[:4])["probability"]
    assert "position" not in explained
    np.testing.assert_allclose(explained.sum(axis=1), np.log(chances / (1 - chances)), atol=1e-4)


def test_a_resumed_run_keeps_it(trained):
    result, flags = trained
    assert api.train(**flags).steps == result.steps
    with pytest.raises(WideDeepError, match="training_only was True and is now False"):
        api.train(**flags | {"set": flags["set"] | {"features.position.training_only": False}})


def test_a_warm_start_keeps_the_terms_and_adds_new_positions(trained, tmp_path):
    """Its validation rows have no position."""
    rows = {"train": click_log(100, 3, shown=5), "eval": click_log(20, 4).drop(columns="position")}
    keys = {"train.max_steps": 1, "train.wide.learning_rate": 0.02}
    api.train(**rows, warm_start=trained[0].model_dir, model_dir=tmp_path, set=keys)
    old, new = (TrainedModel.read(ModelDir(each)) for each in (trained[0].model_dir, tmp_path))
    assert new.run.resolved.label.loss == "softmax"
    [then], [now] = old.plan.statistics.training_only, new.plan.statistics.training_only
    assert (now.keys[:4].tolist(), len(now.keys)) == (then.keys.tolist(), 5)
    [name] = [name for name in old.weights if name.endswith(".terms")]
    assert np.ptp(old.weights[name]) > 0.2
    np.testing.assert_allclose(new.weights[name], old.weights[name], atol=0.01)


def test_the_softmax_needs_a_group(tmp_path):
    with pytest.raises(WideDeepError, match="Give its column as --group"):
        api.train(
            train=click_log(20), label="clicked", model_dir=tmp_path, set=["label.loss=softmax"]
        )
