"""Workers that each hold the whole model and apply the same updates to it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from widedeep.model.tables.layers import Table
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.cluster.tf_config import ClusterConfig
from widedeep.trainer.step.table_store import LocalTableStore, MakeOptimizer, TableStore


class MirroredWorkers(Cluster):
    def __init__(self, config: ClusterConfig) -> None:
        self.index, self.size = config.tasks.index(config.own), len(config.tasks)
        tf.config.set_visible_devices(gpus := tf.config.list_physical_devices("GPU")[:1], "GPU")
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
            tf.train.ClusterSpec({"worker": [task.address for task in config.tasks]}),
            task_type="worker",
            task_id=self.index,
            num_accelerators={"GPU": len(gpus)},
        )
        ring = tf.distribute.experimental.CommunicationImplementation.RING
        options = tf.distribute.experimental.CommunicationOptions(implementation=ring)
        self._strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver, options)
        total = self.replicated(lambda values: tf.reduce_sum(_all_gather(values[None], 0), 0))
        self._sum = tf.function(total, [tf.TensorSpec([None], tf.float64)], autograph=False)
        joined = self.replicated(lambda words: _all_gather(words, 0))
        self._concatenate = tf.function(joined, [tf.TensorSpec([None], tf.int32)], autograph=False)

    def replicated(self, step: Callable) -> Callable:
        step = tf.autograph.experimental.do_not_convert(step)
        return lambda argument: self._strategy.run(step, (argument,))

    def all_reduce(self, tensors: Any) -> Any:
        leaves = tf.nest.flatten(tensors)
        packed = tf.concat([tf.reshape(leaf, [-1]) for leaf in leaves], 0)
        total = tf.distribute.get_replica_context().all_reduce("SUM", packed)
        parts = tf.split(total, [leaf.shape.num_elements() for leaf in leaves])
        sums = [tf.reshape(part, leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
        return tf.nest.pack_sequence_as(tensors, sums)

    def table_store(self, tables: Sequence[Table], make_optimizer: MakeOptimizer) -> TableStore:
        return MirroredTableStore(tables, make_optimizer)

    def sum(self, values: Any) -> np.ndarray:
        return self._sum(np.asarray(values, float)).numpy()

    def concatenate(self, rows: np.ndarray) -> np.ndarray:
        return self._concatenate(rows.view(np.int32)).numpy().view(rows.dtype)


class MirroredTableStore(LocalTableStore):
    """Every worker holds all rows, and applies every worker's gradients."""

    def sum_by_id(
        self, ids: tf.Tensor, gradients: list[tf.Tensor]
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        ids, sums = super().sum_by_id(ids, gradients)  # first here, so that less is sent
        return super().sum_by_id(_all_gather(ids, 0), [_all_gather(total, 1) for total in sums])


def _all_gather(tensor: tf.Tensor, axis: int) -> tf.Tensor:
    """Concatenates the workers' tensors, in the same order for each."""
    # all_gather needs a tensor that has a device, which the identity gives it.
    joined = tf.distribute.get_replica_context().all_gather(tf.identity(tensor), axis)
    joined.set_shape([None if at == axis else size for at, size in enumerate(tensor.shape)])
    return joined
