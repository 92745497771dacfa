"""A head, a feature type and a block, each added by one file outside the package."""

import json

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.model.blocks import BLOCKS, Block
from widedeep.serving.runtime import SavedModel
from widedeep.trainer.stored.model_dir import ModelDir

EXTENSIONS = ("count_head.py", "cyclic_feature.py", "attention_block.py")
CONFIG = {
    "label": {"column": "visits", "task": "count"},
    "features": {"hour": {"type": "cyclic", "period": 24}, "shop": {"type": "categorical"}},
    "model": {"block": "attention", "members": 2},
    "train": {"max_steps": 160, "wide": {"learning_rate": 0.05}},
}


def visits(rows, seed=0, days=1):
    """`rate` is the true mean of `visits`."""
    random = np.random.default_rng(seed)
    hour, shop = random.integers(0, 24 * days, rows), random.choice(list("abc"), rows)
    rate = np.exp(1 + np.sin(2 * np.pi * hour / 24) + 0.7 * (shop == "a"))
    return pd.DataFrame({"hour": hour, "shop": shop, "rate": rate, "visits": random.poisson(rate)})


def train(folder, **arguments):
    return api.train(
        train=visits(3000), config=api.Config.from_dict(CONFIG), model_dir=folder, **arguments
    )


def weights_in(folder):
    return {file.stem: np.load(file) for file in folder.glob("*.npy")}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extension")
    return train(folder / "model", export_dir=folder / "export")


@pytest.mark.slow
def test_the_export_scores_in_a_process_without_the_extensions(model, run_cli, tmp_path):
    # Training saw only the first day's hours, so only the period can explain the others.
    table = visits(500, seed=1, days=30)
    table.to_csv(tmp_path / "new.csv", index=False)
    flags = ["--model", model.export, "--data", tmp_path / "new.csv"]
    assert run_cli("predict", *flags, "--output", tmp_path / "scores.csv").returncode == 0
    scores = pd.read_csv(tmp_path / "scores.csv")["prediction"]
    assert np.abs(np.log(scores / table["rate"])).mean() < 0.1
    report = json.loads(run_cli("evaluate", *flags, "--slice", "hour", "--json").stdout)
    assert report["task"] == "regression"
    assert report["metrics"]["mae"] == pytest.approx(np.abs(scores - table["visits"]).mean())
    assert {"hour (sine)", "hour (cosine)"} < {drift["feature"] for drift in report["drift"]}


@pytest.mark.slow
def test_the_task_and_the_feature_type_reach_evaluation_and_the_features_signature(model):
    result = api.evaluate(model=model.export, data=visits(500, seed=1), importance=True)
    assert [(i.feature, i.metric) for i in result.importance] == [("hour", "mae"), ("shop", "mae")]
    inputs = {"hour": np.float32([6, 30, 18, np.nan]), "shop": np.array([b"b"] * 4, object)}
    with SavedModel(model.export) as saved:
        peak, next_peak, trough, missing = saved.run("features", inputs)["predictions"][:, 0]
    assert next_peak == pytest.approx(peak, rel=1e-3)
    assert peak > 5 * trough and missing > 0


@pytest.mark.slow
def test_the_export_may_use_any_op_of_the_cpp_library(model):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        graph = tf.compat.v1.saved_model.load(session, ["serve"], str(model.export)).graph_def
    inner = [node for function in graph.library.function for node in function.node_def]
    assert {"Exp", "Mean", "Sin"} <= {node.op for node in [*graph.node, *inner]}


@pytest.mark.slow
def test_the_blocks_weights_are_trained_resumed_and_warm_started(model, tmp_path):
    train(tmp_path / "resumed", set={"train.max_steps": 48})
    early = weights_in(ModelDir(tmp_path / "resumed").trained()[1])
    train(tmp_path / "resumed")
    resumed = weights_in(ModelDir(tmp_path / "resumed").trained()[1])
    whole = weights_in(ModelDir(model.model_dir).trained()[1])
    kernels = [name for name in whole if name.startswith("layer") and name.endswith("kernel")]
    assert len(kernels) == 2 * (2 + 4)  # for each member, two projections and attention's four
    assert not any(np.array_equal(early[name], whole[name]) for name in kernels)
    assert resumed.keys() == whole.keys()
    assert all(np.array_equal(resumed[name], whole[name]) for name in whole)

    train(tmp_path / "warm", warm_start=model.model_dir, set={"train.max_steps": 1})
    first = ModelDir(tmp_path / "warm").read_summary()["curve"][0]
    assert first["step"] == 0
    assert first["validation_loss"] == pytest.approx(model.metrics["loss"], rel=1e-5)


@pytest.mark.slow
def test_an_op_that_needs_python_is_refused_by_name_before_training(tmp_path):
    @BLOCKS.register("python")
    class InPython(Block):
        def call(self, inputs):
            flat = inputs["flat"]
            signs = tf.numpy_function(np.sign, [tf.stop_gradient(flat)], tf.float32)
            return keras.ops.multiply(flat, tf.ensure_shape(signs, flat.shape))

    keys = {"model.block": "python", "train.max_steps": 8}
    with pytest.raises(api.WideDeepError, match="uses PyFunc, which TensorFlow Serving cannot"):
        train(tmp_path / "model", export_dir=tmp_path / "export", set=keys)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_command_that_lacks_an_extension_names_it(model, run_cli, tmp_path):
    result = run_cli("export", "--model_dir", model.model_dir, "--export_dir", tmp_path)
    assert result.returncode == 2
    assert "There is no task 'count'" in result.stderr


def test_an_unknown_block_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(api.WideDeepError, match=r"no block 'atention'\. Did you mean 'attention'"):
        train(tmp_path / "model", set={"model.block": "atention"})
    assert not (tmp_path / "model").exists()


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(ValueError, match="named 'dense' already"):
        BLOCKS.register("dense")(Block)
