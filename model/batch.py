"""What a training step and a validation take."""

from typing import NamedTuple

import tensorflow as tf

from widedeep.model.ensemble import repeat_rows
from widedeep.model.features.transform import Encoded
from widedeep.model.retrieval.histories import Histories


class RetrievalBatch(NamedTuple):
    """What the towers learn from: N positive events, and the U items that a step needs.

    The first of those items are the candidates of the softmax.
    """

    users: Encoded
    items: Encoded
    # [U]: False where an item has only its features.
    uses_id: tf.Tensor
    # These two count among the U items.
    histories: Histories
    chosen: tf.Tensor
    # The log of each candidate's chance to be one.
    log_chances: tf.Tensor
    weight: tf.Tensor
    # For dropout.
    seed: tf.Tensor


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
    # Added to each row's logit in the loss, to correct for how the rows were drawn.
    offset: tf.Tensor | None = None
    # Only in a step on events. It has rows of its own.
    retrieval: RetrievalBatch | None = None

    def by_members(self, members: int) -> "TrainingBatch":
        """The targets, weights and groups of the members' logits, which are [members * N]."""
        weight, group = repeat_rows(self.weight, members), self.group
        if self.fold is not None:
            weight *= 1 - tf.reshape(tf.one_hot(self.fold % members, members, axis=0), [-1])
        if group is not None:  # each member's rows make groups of their own
            group = tf.reshape(group + tf.range(members, dtype=tf.int64)[:, None], [-1])
        return TrainingBatch({}, repeat_rows(self.target, members), weight, group)
