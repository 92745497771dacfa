"""Steps that workers take on the servers' weights, without waiting for each other.

Their order depends on timing, so two runs differ even with one seed.
"""

from functools import cached_property
from typing import Any

import tensorflow as tf

from widedeep.model.batch import TrainingBatch
from widedeep.model.network import WideDeep
from widedeep.trainer.cluster.parameter_servers import ParameterServers
from widedeep.trainer.input.batches import InputPipeline
from widedeep.trainer.input.work_queue import WorkQueue
from widedeep.trainer.step.average import AVERAGE_EVERY
from widedeep.trainer.step.learner import Learner


class AsyncLearner(Learner):
    """A step calls the network on weights that it reads from the servers, and not on its own."""

    cluster: ParameterServers

    def __init__(self, network: WideDeep, cluster: ParameterServers) -> None:
        # By section and server, so that no server asks another for its rate.
        self._server_rates: dict[tuple[str, str], tf.Variable] = {}
        super().__init__(network, cluster)

    def restart(self) -> None:
        for (section, _), rate in self._server_rates.items():
            rate.assign(self.rates[section].numpy())
        super().restart()

    def batches(self, pipeline: InputPipeline, first_step: int = 0) -> Any:
        queue = WorkQueue(pipeline, self.cluster.workers)
        taken = self.cluster.place(tf.Variable(queue.piece_at(first_step), dtype=tf.int64))

        def own_batches() -> tf.data.Dataset:
            return queue.batches(self._config.seed, taken)

        function = tf.function(own_batches, autograph=False)
        return iter(self.cluster.coordinator.create_per_worker_dataset(function))

    def train(self, batches: Any, step: int, until: int) -> int:
        # A worker moves the average after each of its turns.
        turns = [
            (batches, tf.constant([first, min(first + AVERAGE_EVERY, until)], tf.int64))
            for first in range(step, until, AVERAGE_EVERY)
        ]
        self.step.assign(step)  # a turn that a death cut short has counted some steps twice
        if self.cluster.run_on_workers(self._turn, turns, self.step):
            return until
        return min(int(self.step.numpy()), until)

    @cached_property
    def _turn(self) -> Any:
        return tf.function(self._take_turn, autograph=False)

    def _take_turn(self, batches: tf.data.Iterator, steps: tf.Tensor) -> None:
        first, last = steps[0], steps[1]

        def take_step(taken: tf.Tensor) -> list[tf.Tensor]:
            self._async_step(next(batches), taken + 1)
            return [taken + 1]

        tf.while_loop(lambda taken: taken < last, take_step, [first], parallel_iterations=1)
        self.step.assign_add(last - first)
        self.average.follow(last, last - first)

    def _async_step(self, batch: TrainingBatch, step: tf.Tensor) -> None:
        weights = self.network.dense_weights()
        with self.network.using(self._dense) as scope:
            self._seed_layers(step)
            read = {name: scope.get_current_value(weight) for name, weight in weights.items()}
            gradients = self._gradients(batch, {name: read[name] for name in self._optimizers})
            for name, weight in weights.items():
                if (moved := scope.get_current_value(weight)) is not read[name]:
                    self._dense[name].assign(moved)  # such as a norm's moving mean
        self._apply(batch.inputs, *gradients, step)

    def _rate(self, section: str, device: str) -> tf.Variable:
        if (section, device) not in self._server_rates:
            with tf.device(device):
                self._server_rates[section, device] = tf.Variable(self.rates[section].numpy())
        return self._server_rates[section, device]
