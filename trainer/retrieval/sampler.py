"""Draws negatives from a catalogue."""

import numpy as np
import tensorflow as tf

# Items are drawn by their counts to this power, so that rare ones are drawn too.
_POWER = 0.5


class Sampler:
    """Draws among the items that have events. A new item would only ever be a negative."""

    def __init__(self, counts: np.ndarray) -> None:
        places, counts = np.flatnonzero(counts), counts.astype(float)
        chances = counts**_POWER / (counts**_POWER).sum()
        self.size, self._places = len(places), tf.constant(places, tf.int32)
        self._edges = tf.constant(np.cumsum(chances[places])[:-1])
        self._chances, self._shares = tf.constant(chances), tf.constant(counts / counts.sum())

    def draw(self, shape: list, seed: tf.Tensor) -> tf.Tensor:
        points = tf.random.stateless_uniform([tf.reduce_prod(shape)], seed, dtype=tf.float64)
        return tf.reshape(tf.gather(self._places, tf.searchsorted(self._edges, points)), shape)

    def chances(self, places: tf.Tensor) -> tf.Tensor:
        """Of one draw."""
        return tf.cast(tf.gather(self._chances, places), tf.float32)

    def candidates(
        self, chosen: tf.Tensor, wanted: int | None, seed: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The distinct items of a softmax, and the log of each one's chance to be among them.

        They are the `chosen` ones, and drawn ones up to about `wanted`.
        """
        if not wanted or self.size <= wanted:
            # A refit has more items, and takes the same traced step.
            places = tf.compat.v1.placeholder_with_default(self._places, [None])
            return places, tf.zeros_like(places, tf.float32)
        count = tf.maximum(wanted - tf.size(chosen), wanted // 2)
        places = tf.unique(tf.concat([chosen, self.draw([count], seed)], 0))[0]
        events, draws = tf.cast(tf.size(chosen), tf.float64), tf.cast(count, tf.float64)
        log_absent = draws * tf.math.log1p(-tf.gather(self._chances, places))
        log_absent += events * tf.math.log1p(-tf.gather(self._shares, places))
        return places, tf.cast(tf.math.log(-tf.math.expm1(log_absent)), tf.float32)
