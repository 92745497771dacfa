"""The servers' arithmetic, with every shard in this process, against the local learner's."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from widedeep.config import override
from widedeep.core import WideDeepError
from widedeep.model.batch import TrainingBatch
from widedeep.model.network import WideDeep
from widedeep.model.spec import NetworkSpec
from widedeep.trainer.cluster.async_learner import AsyncLearner
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.cluster.sharded_tables import ShardedRows, ShardedTableStore
from widedeep.trainer.fit.validation import Validation
from widedeep.trainer.input.sample import Sample
from widedeep.trainer.plan import memory
from widedeep.trainer.step.average import WeightAverage
from widedeep.trainer.step.learner import Learner
from widedeep.trainer.step.rows import VariableRows
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.trained import TrainedModel


class ThreeServersHere(Cluster):
    def table_store(self, tables, make_optimizer):
        return ShardedTableStore(tables, make_optimizer, ["CPU"] * 3)

    def place(self, variable):
        return tf.Variable(variable.numpy())

    def run_on_workers(self, function, calls, step):
        for arguments in calls:
            function(*arguments)
        return True


class Penalized(keras.layers.Layer):
    """It has random and moving state, a frozen weight, a constraint and two kinds of penalty."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.hidden = keras.layers.Dense(
            4, kernel_regularizer="l2", activity_regularizer="l1", kernel_constraint="non_neg"
        )
        self.frozen = keras.layers.Dense(4, trainable=False)
        self.norm, self.dropout = keras.layers.BatchNormalization(), keras.layers.Dropout(0.3)

    def call(self, inputs, training=False):
        hidden = self.norm(keras.ops.tanh(self.hidden(inputs["flat"])), training=training)
        return self.frozen(self.dropout(hidden, training=training))


@pytest.mark.parametrize("servers", [1, 3, 7])
def test_row_r_is_on_server_r_modulo_n(servers):
    rows, random = np.arange(10, dtype=np.float32).reshape(5, 2), np.random.default_rng(servers)
    shards = [tf.Variable(rows[n::servers]) for n in range(servers)]
    sharded = ShardedRows(*shards)
    for _ in range(20):
        start, stop = sorted(random.choice(6, 2, replace=False).tolist())
        rows[start:stop] = random.normal(size=(stop - start, 2))
        sharded.write(start, rows[start:stop].copy())
        np.testing.assert_array_equal(sharded.read(start, stop), rows[start:stop])
        for n, shard in enumerate(shards):
            np.testing.assert_array_equal(shard, rows[n::servers])
    np.testing.assert_array_equal(sharded.gather(tf.constant([4, 0, 4, 1])), rows[[4, 0, 4, 1]])


@pytest.mark.parametrize(
    ("make_layer", "settings"),
    [
        (lambda: None, {"train.embeddings.optimizer": "adagrad", "train.wide.l1": 0.1}),
        (Penalized, {"train.embeddings.optimizer": "adam", "train.embeddings.weight_decay": 0.1}),
    ],
    ids=["dense", "own layer"],
)
def test_steps_on_shards_equal_steps_in_one_process(shop_model, make_layer, settings):
    trained = TrainedModel.read(ModelDir(shop_model.model_dir))
    settings = settings | {"train.deep.optimizer": "adagrad"}  # Adam would magnify rounding
    spec = NetworkSpec(override(trained.run.resolved, settings), trained.plan.statistics)
    rows = Sample.of(tf.constant(trained.plan.sample), spec.schema)
    inputs, targets = spec.transform(rows.read(spec.reader)), spec.head.targets_in(rows.columns)
    batch = tf.data.Dataset.from_tensors(TrainingBatch(inputs, targets, tf.ones(len(rows))))
    keras.utils.set_random_seed(0)
    local = Learner(WideDeep(spec, make_layer()), Cluster())
    keras.utils.set_random_seed(0)
    sharded = AsyncLearner(WideDeep(spec, make_layer(), holds_tables=False), ThreeServersHere())
    for learner in (local, sharded):
        learner.rates["wide"].assign(0.2)
        learner.initialise()
        learner.restart()
        assert learner.train(iter(batch.repeat()), 0, 16) == 16

    assert local.state().keys() == sharded.state().keys()
    for name, rows in sharded.state().items():
        np.testing.assert_allclose(
            rows.read(), local.state()[name].read(), 1e-3, 1e-4, err_msg=name
        )
    there, here = Validation(sharded, batch), Validation(local, batch)
    assert there.measure() == pytest.approx(here.measure(), abs=1e-4)
    assert there.loss() < there.constant_loss()


def test_the_average_is_read_once_and_assigned_whole():
    """Or two workers that move it at once overshoot, and a norm's variance can turn negative."""
    average = WeightAverage({"w": VariableRows(tf.Variable([1.0]))}, [], span=500)
    [own] = average.rows["w"].variables
    graph = tf.function(average.follow).get_concrete_function(tf.constant(8, tf.int64), 8).graph
    [handle] = [inside for outside, inside in graph.captures if outside is own.handle]
    assert sorted(op.type for op in handle.consumers()) == ["AssignVariableOp", "ReadVariableOp"]


def test_memory_is_counted_by_server(shop_model, monkeypatch):
    trained = TrainedModel.read(ModelDir(shop_model.model_dir))
    large = override(trained.run.resolved, {"features._id.hash_buckets": 10**8})
    spec = NetworkSpec(large, trained.plan.statistics)
    needed = memory.model_bytes(spec)
    monkeypatch.setattr(memory, "memory_limit", lambda: needed // 100)  # the chief's own
    memory.refuse_oversized(spec, [needed // 3] * 4)
    with pytest.raises(WideDeepError, match="on each of 3 parameter servers"):
        memory.refuse_oversized(spec, [needed // 3] * 3)
    with pytest.raises(WideDeepError, match="the smallest server has"):
        memory.refuse_oversized(spec, [needed, needed, needed // 4])
