"""What a training step and a validation take."""

from typing import NamedTuple

import tensorflow as tf

from widedeep.model.ensemble import repeat_rows
from widedeep.model.features.transform import Encoded


class TrainingBatch(NamedTuple):
    """Encoded rows. Every tensor has one row an example."""

    inputs: Encoded
    # As the head's `targets` gives them.
    target: tf.Tensor
    weight: tf.Tensor
    # An int64 key that is equal for the rows of a request. None unless it is needed.
    group: tf.Tensor | None = None
    # int32. Member `fold % members` does not learn from the row. None if every member does.
    fold: tf.Tensor | None = None

    def by_members(self, members: int) -> "TrainingBatch":
        """The targets, weights and groups of the members' logits, which are [members * N]."""
        weight, group = repeat_rows(self.weight, members), self.group
        if self.fold is not None:
            weight *= 1 - tf.reshape(tf.one_hot(self.fold % members, members, axis=0), [-1])
        if group is not None:  # each member's rows make groups of their own
            group = tf.reshape(group + tf.range(members, dtype=tf.int64)[:, None], [-1])
        return TrainingBatch({}, repeat_rows(self.target, members), weight, group)
