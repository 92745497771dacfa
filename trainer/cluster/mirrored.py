"""Workers that each hold the whole model and apply the same updates to it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from widedeep.trainer.cluster.base import Cluster


class MirroredWorkers(Cluster):
    """Workers that each hold the whole model and apply the same updates to it."""

    def __init__(self, index: int, size: int) -> None:
        self.index, self.size = index, size
        tf.config.set_visible_devices(tf.config.list_physical_devices("GPU")[:1], "GPU")
        ring = tf.distribute.experimental.CommunicationImplementation.RING
        self._strategy = tf.distribute.MultiWorkerMirroredStrategy(
            communication_options=tf.distribute.experimental.CommunicationOptions(
                implementation=ring
            )
        )
        self._sum = tf.function(
            self.replicated(lambda values: tf.reduce_sum(self.join(values[None], 0), 0)),
            [tf.TensorSpec([None], tf.float64)],
            autograph=False,
        )

    def replicated(self, step: Callable) -> Callable:
        step = tf.autograph.experimental.do_not_convert(step)
        return lambda argument: self._strategy.run(step, (argument,))

    def all_reduce(self, tensors: Any) -> Any:
        leaves = tf.nest.flatten(tensors)
        packed = tf.concat([tf.reshape(leaf, [-1]) for leaf in leaves], 0)
        total = tf.distribute.get_replica_context().all_reduce("SUM", packed)
        pieces = tf.split(total, [leaf.shape.num_elements() for leaf in leaves])
        sums = [tf.reshape(piece, leaf.shape) for piece, leaf in zip(pieces, leaves, strict=True)]
        return tf.nest.pack_sequence_as(tensors, sums)

    def join(self, tensor: tf.Tensor, axis: int) -> tf.Tensor:
        # all_gather needs a tensor that has a device, which the identity gives it.
        joined = tf.distribute.get_replica_context().all_gather(tf.identity(tensor), axis)
        joined.set_shape([None if at == axis else size for at, size in enumerate(tensor.shape)])
        return joined

    def sum(self, values: Any) -> np.ndarray:
        return self._sum(np.asarray(values, float)).numpy()
