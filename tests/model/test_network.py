"""The network as a Keras model."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from widedeep.data.sources import open_source
from widedeep.model.batch import TrainingBatch
from widedeep.model.network import WideDeep
from widedeep.serving.runtime import SavedModel
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.input.sample import Sample
from widedeep.trainer.step.learner import Learner
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.trained import TrainedModel


@pytest.fixture
def network(shop_model):
    return TrainedModel.read(ModelDir(shop_model.model_dir)).network()


@pytest.fixture
def examples(network, shop_table):
    schema = network.spec.schema
    [batch] = open_source(shop_table(256, seed=3)).batches(schema.training_fields, schema)
    return batch.examples.to_pylist()


def encode(spec, examples):
    rows = Sample.of(tf.constant(examples), spec.schema)
    return spec.transform(rows.read(spec.reader)), spec.head.targets_in(rows.columns)


def test_calling_it_gives_the_exports_logits(network, examples, shop_model):
    with SavedModel(shop_model.export) as saved:
        served = saved.run("predict", {"examples": examples})["logits"]
    assert isinstance(network, keras.Model)
    np.testing.assert_allclose(network(encode(network.spec, examples)[0]), served, atol=1e-5)


def test_it_saves_and_loads(network, examples, tmp_path):
    network.save(tmp_path / "shop.keras")
    loaded = keras.saving.load_model(tmp_path / "shop.keras")
    assert loaded.get_config() == network.get_config()
    logits = [model(encode(model.spec, examples)[0]).numpy() for model in (network, loaded)]
    assert logits[0].std() > 0.5
    np.testing.assert_array_equal(*logits)


def test_keras_can_fit_it(network, examples):
    batch, targets = encode(network.spec, examples)
    before = {
        name: weight.numpy()
        for name, weight in network.named_weights().items()
        if not name.endswith(".means")
    }
    network.compile(keras.optimizers.SGD(0.05), keras.losses.BinaryCrossentropy(from_logits=True))
    data = tf.data.Dataset.from_tensors((batch, targets[:, None])).repeat(10)
    losses = network.fit(data, epochs=3, verbose=0, shuffle=False).history["loss"]
    assert losses[-1] < losses[0]
    weights = network.named_weights()
    assert [name for name in before if np.array_equal(before[name], weights[name].numpy())] == []


def test_the_trainer_trains_a_layer_that_is_added(network, examples):
    class Gated(WideDeep):
        def __init__(self, spec):
            super().__init__(spec)
            self.gate = keras.layers.Dense(1, kernel_initializer="ones", name="wide")
            self.gate.build((None, 1))

        def _member_logits(self, *arguments, **options):
            return self.gate(super()._member_logits(*arguments, **options))

    gated = Gated(network.spec)
    # By its owner it is on the deep side, whatever it is called.
    assert {gated.optimizer_section(weight) for weight in gated.gate.weights} == {"deep"}
    learner = Learner(gated, Cluster())
    learner.initialise()
    learner.restart()
    batch = TrainingBatch(*encode(gated.spec, examples), tf.ones(len(examples)))
    learner.train(iter(tf.data.Dataset.from_tensors(batch).repeat()), 0, 1)
    # Adam's first step has the size of its learning rate.
    assert abs(gated.gate.kernel.numpy().item() - 1) == pytest.approx(0.003, rel=1e-2)
    assert {"layer0.kernel", "layer0.kernel.momentum"} <= learner.state().keys()
