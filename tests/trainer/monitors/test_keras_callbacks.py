import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.trainer.stored.model_dir import ModelDir

pytestmark = pytest.mark.slow

# 600 rows less 60 held out make 6 steps an epoch.
SETTINGS = {"model.hidden_units": [8], "train.batch_size": 100, "train.wide.learning_rate": 0.1}
SETTINGS |= {"train.validation_fraction": 0.1, "train.validate_every": 8, "train.epochs": 4}


@pytest.fixture
def train(clicks, tmp_path):
    def run(name, *callbacks, **options):
        options |= {"model_dir": tmp_path / name, "set": SETTINGS, "callbacks": callbacks}
        return api.train(train=clicks(600)[0], label="y", **options)

    return run


class Recorder(keras.callbacks.Callback):
    def __init__(self, stop_at=None):
        super().__init__()
        self.calls, self.stop_at = [], stop_at

    def on_train_begin(self, logs=None):
        self.calls.append("begin")

    def on_epoch_begin(self, epoch, logs=None):
        self.calls.append(f"epoch {epoch}")

    def on_train_batch_end(self, batch, logs=None):
        self.calls.append(batch)
        self.model.stop_training = len(self.calls) == self.stop_at

    def on_epoch_end(self, epoch, logs=None):
        self.calls.append(f"ended {epoch}")

    def on_train_end(self, logs=None):
        self.calls.append("end")


def test_stop_training_ends_the_run_and_watching_changes_no_weight(train, final_weights, tmp_path):
    stopped = train("watched", first := Recorder(stop_at=12), export_dir=tmp_path / "export")
    assert (stopped.steps, stopped.export.name) == (8, "1")
    assert first.calls == [
        "begin",
        "epoch 0",
        *range(6),
        "ended 0",
        "epoch 1",
        0,
        1,
        "ended 1",
        "end",
    ]

    checkpoint = keras.callbacks.ModelCheckpoint(tmp_path / "live.keras")
    stock = [checkpoint, keras.callbacks.CSVLogger(tmp_path / "log.csv")]
    stock += [keras.callbacks.TensorBoard(tmp_path / "board"), keras.callbacks.TerminateOnNaN()]
    resumed = train("watched", second := Recorder(), *stock)
    assert second.calls[:7] == ["begin", "epoch 1", 2, 3, 4, 5, "ended 1"]
    assert final_weights(resumed.model_dir) == final_weights(train("plain").model_dir)
    log = pd.read_csv(tmp_path / "log.csv")
    assert list(log) == ["epoch", "loss", "val_accuracy", "val_auc", "val_loss"]
    assert log["epoch"].tolist() == [1, 2, 3]
    assert log["val_loss"].is_monotonic_decreasing
    tensors = {"x": tf.constant([2.0, -2.0]), "item": tf.constant(["i1", "i2"])}
    high, low = keras.saving.load_model(tmp_path / "live.keras")(tensors)
    assert high > 0 > low


def test_early_stopping_and_a_schedule_of_rates_work_as_in_keras(train):
    def rate(epoch, current):
        return current if epoch == 0 else 0.0

    def note(epoch, logs):
        weights = history.model.layers[-1].network.named_weights()
        seen.append({name: weight.numpy() for name, weight in weights.items()})

    seen, history = [], keras.callbacks.History()
    callbacks = [keras.callbacks.LearningRateScheduler(rate), history]
    callbacks += [keras.callbacks.LambdaCallback(on_epoch_end=note)]
    callbacks += [keras.callbacks.EarlyStopping("val_auc", min_delta=1, patience=2, mode="max")]
    result = train("model", *callbacks)
    assert (result.steps, history.epoch) == (18, [0, 1, 2])
    assert history.history["learning_rate"] == pytest.approx([0.003, 0, 0])
    moved = {name for name in seen[0] if not np.array_equal(seen[0][name], seen[2][name])}
    assert {name.removesuffix(".means") for name in moved} == {
        "bias",
        "wide.wide",
        "wide_deep8.wide",
    }
    # The first validation follows the first epoch by two steps.
    first = ModelDir(result.model_dir).read_summary()["curve"][0]["train_loss"]
    assert history.history["loss"][1] < first < history.history["loss"][0]


def test_what_is_no_callback_is_refused(train):
    with pytest.raises(api.WideDeepError, match="takes Keras callbacks"):
        train("model", print)
