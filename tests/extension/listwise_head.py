"""The task `choice`: which of a request's rows is picked, learned by a softmax over them."""

import tensorflow as tf

from widedeep.core.tasks import TASKS, Binary, Loss
from widedeep.model.heads import HEADS
from widedeep.model.heads.classification import BinaryHead


@TASKS.register("choice")
class Choice(Binary):
    default_loss = Loss(whole_groups=True)


@HEADS.register("choice")
class SoftmaxHead(BinaryHead):
    def batch_loss(self, logits, batch):
        keys, groups = tf.unique(batch.group)
        logits, count = logits[:, 0], tf.size(keys)
        logits -= tf.gather(tf.math.unsorted_segment_max(logits, groups, count), groups)
        totals = tf.math.unsorted_segment_sum(tf.exp(logits), groups, count)
        return tf.cast(batch.target, tf.float32) * (tf.math.log(tf.gather(totals, groups)) - logits)
