"""The running average of the weights, which is what is validated and exported."""

import math

import tensorflow as tf

from widedeep.model.network import WideDeep

AVERAGE_EVERY = 8
# Averaging a larger table would make a step's cost grow with the table.
_MAX_AVERAGED_TABLE = 1 << 21


class WeightAverage:
    """`variables` holds the averages by their weights' names, and none if `span` is 0."""

    def __init__(self, network: WideDeep, span: int) -> None:
        self._span, self._weights = span, network.named_weights()
        large = {t.name for t in network.tables if math.prod(t.values.shape) > _MAX_AVERAGED_TABLE}
        self.variables: dict[str, tf.Variable] = {}
        for name, weight in self._weights.items():
            if span and name not in large and weight.dtype == "float32":
                with tf.device(weight.value.device):
                    self.variables[name] = tf.Variable(tf.zeros(weight.shape))
        # Traced here, or TensorFlow takes several short runs in a process for retracing.
        move = tf.function(self._move_towards_weights, autograph=False)
        self._move = move.get_concrete_function(tf.TensorSpec([]))

    def reset(self) -> None:
        for name, average in self.variables.items():
            average.assign(self._weights[name].value)

    def update(self, step: int) -> None:
        if self.variables:
            # Early on, the average looks back over a fixed share of the steps so far.
            self._move(tf.constant(min(1.0, AVERAGE_EVERY / min(self._span, step / 4))))

    def _move_towards_weights(self, share: tf.Tensor) -> None:
        for name, average in self.variables.items():
            average.assign_add(share * (self._weights[name].value - average))
