"""The workers that train together under `TF_CONFIG`. One worker alone needs none of it."""

import json
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from widedeep.data.errors import WideDeepError


class Cluster:
    """One worker on its own."""

    index = 0
    size = 1

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    def replicated(self, step: Callable) -> Callable:
        """Wraps a graph function so that it may call `add_up` and `join`."""
        return step

    def add_up(self, tensors: Any) -> Any:
        """Sums a nest of float32 tensors over the workers."""
        return tensors

    def join(self, tensor: tf.Tensor, axis: int) -> tf.Tensor:
        """Concatenates the workers' tensors, in the same order for each."""
        return tensor

    def sum(self, values: Any) -> np.ndarray:
        """Sums numbers over the workers, outside a graph."""
        return np.asarray(values, float)

    def barrier(self) -> None:
        self.sum([0])

    def agree(self, *wishes: bool) -> list[bool]:
        """For each wish, whether any worker has it."""
        return (self.sum(wishes) > 0).tolist()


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

    def add_up(self, tensors: Any) -> Any:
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


def join_cluster() -> Cluster:
    """The cluster that `TF_CONFIG` describes. It waits for the other workers."""
    try:
        settings = json.loads(os.environ.get("TF_CONFIG") or "{}")
        jobs = {job: list(tasks) for job, tasks in settings.get("cluster", {}).items() if tasks}
        tasks = [(job, n) for job in sorted(jobs) for n in range(len(jobs[job]))]
        own = (settings["task"]["type"], int(settings["task"]["index"])) if tasks else None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise WideDeepError(
            f"TF_CONFIG is not valid ({error!r}). It must be like "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from None
    if other := sorted(set(jobs) - {"chief", "worker"}):
        raise WideDeepError(
            f"TF_CONFIG has the job {other[0]!r}, but only workers and one chief are supported. "
            "Every worker holds the whole model, and all of them validate it."
        )
    if len(jobs.get("chief", [])) > 1:
        raise WideDeepError("TF_CONFIG has more than one chief.")
    if own and own not in tasks:
        raise WideDeepError(f"TF_CONFIG's task, {own[0]} {own[1]}, is not in its cluster.")
    if not own or len(tasks) == 1:
        return Cluster()
    return MirroredWorkers(tasks.index(own), len(tasks))
