"""The head of the loss `softmax`, which compares the rows of a group."""

import tensorflow as tf

from widedeep.model.batch import TrainingBatch
from widedeep.model.heads.base import HEADS
from widedeep.model.heads.classification import BinaryHead

# The softmax's share of the loss. The rest is the log loss.
_LISTWISE_SHARE = 0.75


@HEADS.register("softmax")
class SoftmaxHead(BinaryHead):
    """A positive row's listwise loss is -log(p / the sum of p over its group), p = sigmoid(logit).

    That leaves the level of a group's probabilities free, so a share of the log loss sets it. With
    the softmax over log(p), and not over the logits, true probabilities minimise both parts.
    """

    def batch_loss(self, logits: tf.Tensor, batch: TrainingBatch) -> tf.Tensor:
        listwise = tf.cast(batch.target, tf.float32) * _minus_log_shares(logits[:, 0], batch)
        pointwise = self.loss(logits, batch.target)
        return _LISTWISE_SHARE * listwise + (1 - _LISTWISE_SHARE) * pointwise


def _minus_log_shares(logits: tf.Tensor, batch: TrainingBatch) -> tf.Tensor:
    """A row counts in its group by its weight, so one of weight 0 is no rival. It gets 0 itself."""
    keys, groups = tf.unique(batch.group)
    counts, count = batch.weight > 0, tf.size(keys)
    scores = tf.math.log_sigmoid(logits) + tf.math.log(tf.where(counts, batch.weight, 1.0))
    highest = tf.math.unsorted_segment_max(tf.where(counts, scores, tf.float32.min), groups, count)
    scores = tf.where(counts, scores - tf.stop_gradient(tf.gather(highest, groups)), 0.0)
    totals = tf.math.unsorted_segment_sum(tf.where(counts, tf.exp(scores), 0.0), groups, count)
    return tf.math.log(tf.where(counts, tf.gather(totals, groups), 1.0)) - scores
