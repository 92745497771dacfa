"""The running average of the weights, which is what is validated and exported."""

import math
from collections.abc import Collection, Mapping

import numpy as np
import tensorflow as tf

from widedeep.trainer.step.rows import VariableRows

AVERAGE_EVERY = 8
# Averaging a larger table would make a step's cost grow with the table.
_MAX_AVERAGED_TABLE = 1 << 21


class WeightAverage:
    """`rows` holds the averages by their weights' names, and none if `span` is 0."""

    def __init__(
        self, weights: Mapping[str, VariableRows], tables: Collection[str], span: int
    ) -> None:
        large = {name for name in tables if math.prod(weights[name].shape) > _MAX_AVERAGED_TABLE}
        self._span = span
        self.rows = {
            name: weight.zeros_like()
            for name, weight in weights.items()
            if span and name not in large and weight.dtype == np.float32
        }
        self._pairs = [
            pair
            for name, average in self.rows.items()
            for pair in zip(average.variables, weights[name].variables, strict=True)
        ]
        # Traced here, or TensorFlow takes several short runs in a process for retracing.
        follow = tf.function(lambda step: self.follow(step, AVERAGE_EVERY), autograph=False)
        self._follow = follow.get_concrete_function(tf.TensorSpec([], tf.int64))

    def reset(self) -> None:
        for average, weight in self._pairs:
            with tf.device(average.device):
                average.assign(weight)

    def update(self, step: int) -> None:
        if self.rows:
            self._follow(tf.constant(step, tf.int64))

    def follow(self, step: tf.Tensor, steps: tf.Tensor | int) -> None:
        """Moves towards the weights, which have taken `steps` steps since, up to number `step`."""
        # Early on, the average looks back over a fixed share of the steps so far.
        span = tf.minimum(tf.cast(step, tf.float64) / 4, self._span)
        share = tf.cast(tf.minimum(tf.cast(steps, tf.float64) / span, 1), tf.float32)
        for average, weight in self._pairs:
            with tf.device(average.device):
                # Read once and assigned whole, or two workers at once would overshoot.
                before = average.read_value()
                average.assign(before + share * (weight - before))
