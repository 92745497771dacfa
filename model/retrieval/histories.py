"""Some users' histories, as flat lists of their items."""

from typing import NamedTuple

import tensorflow as tf


class Histories(NamedTuple):
    """The first three are int32, with a value for each item."""

    users: tf.Tensor
    # 0 for a user's last item.
    ages: tf.Tensor
    # Its row among the items' vectors.
    places: tf.Tensor
    # The number of users.
    size: tf.Tensor

    def hold(self, places: tf.Tensor) -> tf.Tensor:
        """Whether each of [users, C] places is in its user's history."""
        is_same = tf.equal(tf.gather(places, self.users), self.places[:, None])
        return tf.math.unsorted_segment_sum(tf.cast(is_same, tf.int32), self.users, self.size) > 0

    def lengths(self) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(tf.ones_like(self.users), self.users, self.size)

    def added_to(self, scores: tf.Tensor, values: tf.Tensor | float) -> tf.Tensor:
        """[users, the first items], with each item's value added, if the item is among those."""
        kept = tf.where(self.places < tf.shape(scores)[1])[:, 0]
        cells = tf.gather(tf.stack([self.users, self.places], 1), kept)
        updates = tf.gather(tf.broadcast_to(values, tf.shape(self.places)), kept)
        return tf.tensor_scatter_nd_add(scores, cells, updates)
