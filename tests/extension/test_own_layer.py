"""`network=`: a Keras layer that the user gives from Python."""

import shutil

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.cli.main import main
from widedeep.model.blocks.user_layer import unbuilt_copy
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.trained import TrainedModel

pytestmark = pytest.mark.slow

SHARED = {"type": "categorical", "shared_embedding": "item", "embedding_dim": 4}
CONFIG = api.Config.from_dict(
    {
        "label": {"column": "y"},
        "features": {
            "a": {"type": "numeric"},
            "b": {"type": "numeric"},
            "item": SHARED,
            "seen": SHARED | {"list": True, "attend_to": "item"},
        },
        "train": {
            "max_steps": 160,
            "wide": {"learning_rate": 0.1},
            "deep": {"learning_rate": 0.02},
        },
    }
)


class Mixer(keras.layers.Layer):
    """It reads each kind of input, and has random and moving state."""

    def __init__(self, units=16, activation="relu", **kwargs):
        super().__init__(**kwargs)
        self.hidden = keras.layers.Dense(units, activation, kernel_initializer=seeded())
        self.norm, self.dropout = (
            keras.layers.BatchNormalization(momentum=0.8),
            keras.layers.Dropout(0.1),
        )

    def build(self, shapes):
        self.gain = self.add_weight((), "ones")  # Keras names it anew for each instance

    def call(self, inputs, training=False):
        items, mask = inputs["sequences"]["seen"]
        pooled = self.gain * keras.ops.sum(items * keras.ops.cast(mask, "float32")[:, :, None], 1)
        joined = keras.ops.concatenate([inputs["flat"], pooled * inputs["fields"]["item"]], 1)
        return self.dropout(self.norm(self.hidden(joined), training=training), training=training)


def seeded():
    return keras.initializers.GlorotUniform(seed=0)


def table(rows, seed=0):
    """No wide side can learn `y`."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    seen = [random.integers(0, 6, size).tolist() for size in random.integers(0, 4, rows)]
    return frame.assign(item=random.integers(0, 6, rows), seen=seen, y=frame.a * frame.b > 0)


def train(model_dir, network, **options):
    return api.train(
        train=table(1500), config=CONFIG, model_dir=model_dir, network=network, **options
    )


def weights_of(model_dir):
    return TrainedModel.read(ModelDir(model_dir)).weights


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, layer = tmp_path_factory.mktemp("layer"), Mixer()
    return train(folder / "model", layer, export_dir=folder / "export"), layer


def test_it_is_trained_and_its_export_needs_no_python_of_the_users(trained, run_cli, tmp_path):
    result, layer = trained
    kernel = weights_of(result.model_dir)["network1"]
    np.testing.assert_array_equal(layer.hidden.kernel, kernel)
    assert not np.allclose(kernel, seeded()(kernel.shape), atol=0.05)
    assert layer.norm.moving_mean.numpy().min() > 0.01
    (rows := table(200, 1)).to_parquet(tmp_path / "rows.parquet")
    flags = ["--data", tmp_path / "rows.parquet", "--output", tmp_path / "out.csv", "--explain", 9]
    assert run_cli("predict", "--model", result.export, *flags).returncode == 0
    written = pd.read_csv(tmp_path / "out.csv")
    assert ((written["probability"] > 0.5) == rows.y).mean() > 0.9
    logits = written.filter(regex="contribution|baseline").sum(axis=1)
    np.testing.assert_allclose(1 / (1 + np.exp(-logits)), written["probability"], atol=1e-4)
    assert np.ptp(written["baseline"]) < 1e-5
    assert written["feature_1"].isin(["a", "b"]).mean() > 0.8

    model = api.load(result.model_dir, network=Mixer())
    np.testing.assert_allclose(model.predict(rows)["probability"], written["probability"], 1e-5)
    assert model.predict(rows)["prediction"].dtype == bool
    model.keras.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras", {"Mixer": Mixer})
    tensors = {"a": [1.0], "b": [-1.0], "item": ["2"], "seen": [["1", "3"]]}
    tensors = {name: tf.constant(values) for name, values in tensors.items()}
    assert reloaded(tensors) == model.keras(tensors) < -1


def test_it_resumes_to_the_weights_of_an_unbroken_run(trained, tmp_path):
    train(tmp_path, Mixer(), set={"train.max_steps": 64})
    train(tmp_path, Mixer())
    np.testing.assert_equal(weights_of(tmp_path), weights_of(trained[0].model_dir))


def test_a_warm_start_begins_with_the_layers_weights(trained, tmp_path):
    train(tmp_path, Mixer(), warm_start=trained[0].model_dir, set={"train.max_steps": 1})
    assert ModelDir(tmp_path).read_summary()["curve"][0]["validation_auc"] > 0.95


def test_the_commands_say_that_it_needs_python(trained, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained[0].model_dir, "model")
    table(50).to_parquet("rows.parquet")
    for command in (
        "export --model_dir model --export_dir export",
        "train --train rows.parquet --label y --model_dir model",
        "train --train rows.parquet --warm_start model --model_dir warm",
    ):
        assert main(command.split()) == 2
        assert "a Keras layer, Mixer, so it resumes" in capsys.readouterr().err
    assert main(["inspect", "model"]) == 0
    assert "Mixer" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [({"units": 8}, "weights of the shapes"), ({"activation": "tanh"}, "computes something else")],
)
def test_another_layer_does_not_get_its_weights(trained, tmp_path, options, message):
    model_dir = trained[0].model_dir
    with pytest.raises(api.WideDeepError, match=f"{message}.*overwrite=True"):
        train(model_dir, Mixer(**options))
    with pytest.raises(api.WideDeepError, match=message):
        api.export(model_dir=model_dir, export_dir=tmp_path, network=Mixer(**options))


def test_stock_layers_are_given_the_flat_input_and_each_member_a_copy(tmp_path):
    layers = [keras.layers.Dense(16, "relu"), keras.layers.Dense(8, "relu")]
    result = train(tmp_path, keras.Sequential(layers), set={"model.members": 2})
    assert result.model.evaluate(table(200, 1)).metrics["auc"] > 0.95
    weights = weights_of(tmp_path)
    assert not np.allclose(weights["network0"], weights["network4"], atol=0.01)


def test_a_layer_that_takes_no_keras_arguments_is_copied_too():
    class Plain(keras.layers.Layer):
        def __init__(self, units):
            super().__init__()
            self.hidden = keras.layers.Dense(units)

    assert unbuilt_copy(Plain(3)).hidden.units == 3


def in_python(inputs):
    return tf.ensure_shape(tf.numpy_function(np.tanh, [inputs], tf.float32), inputs.shape)


def of_flat(function):
    return keras.layers.Lambda(lambda inputs: function(inputs["flat"]))


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (of_flat(in_python), "uses PyFunc, which TensorFlow Serving cannot run"),
        (of_flat(lambda flat: tf.constant(flat.numpy())), "cannot be exported.*numpy"),
        (of_flat(lambda flat: flat[:, 0]), r"must return \[N, units\]"),
        (keras.layers.Lambda(lambda inputs: inputs * 2), "is given a dict.*unsupported operand"),
        (Mixer, "Give an instance"),
    ],
)
def test_a_layer_that_cannot_be_served_is_refused_before_training(tmp_path, network, message):
    with pytest.raises(api.WideDeepError, match=message):
        train(tmp_path / "model", network)
    assert not (tmp_path / "model").exists()
