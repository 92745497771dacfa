"""An ensemble's members train side by side, as one network.

A batch of N rows passes through the layers as `members * N` rows, one member's after another. Only
a layer with weights for each member needs to know. With one member, these functions add no op.
"""

import tensorflow as tf


def repeat_rows(rows: tf.Tensor, members: int) -> tf.Tensor:
    """[N, ...] -> [members * N, ...]."""
    return rows if members == 1 else tf.tile(rows, [members] + [1] * (rows.shape.rank - 1))


def spread_rows(rows: tf.Tensor, total: tf.Tensor) -> tf.Tensor:
    """[members * N, ...] or, for a request's context, [members, ...] -> [total, ...]."""
    copies = total // tf.maximum(tf.shape(rows)[0], 1)
    return tf.gather(rows, tf.range(total) // tf.maximum(copies, 1))


def offset_ids(ids: tf.Tensor, members: int, stride: tf.Tensor | int) -> tf.Tensor:
    """[N] -> [members * N], in which member `m`'s ids are raised by `m * stride`."""
    return ids if members == 1 else tf.reshape(ids + tf.range(members)[:, None] * stride, [-1])


def by_member(rows: tf.Tensor, members: int) -> tf.Tensor:
    """[members * N, width] -> [members, N, width]."""
    return tf.reshape(rows, [members, -1, rows.shape[1]])


def mean_of_members(rows: tf.Tensor, members: int) -> tf.Tensor:
    """[members * N, width] -> [N, width]."""
    return rows if members == 1 else tf.reduce_mean(by_member(rows, members), 0)
