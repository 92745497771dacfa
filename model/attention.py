"""Attention from a candidate over an ordered list, such as a user's history."""

import numpy as np
import tensorflow as tf

from widedeep.model.ensemble import by_member, offset_ids, repeat_rows
from widedeep.model.layers import BuiltinLayer, item_rows

# Each head starts out weighing an item by its age to the power of minus this.
_RECENCY = (0.0, 1.0, 2.5)
_MASKED = -1e9


def attention_width(dim: int) -> int:
    return len(_RECENCY) * (dim + 1)


class Attention(BuiltinLayer):
    """Each head multiplies a weighted mean of the items by its projection of the query.

    Its weights are a softmax of `sharpness * (query . item) + recency[age]`, where the last item's
    age is 0. The output is each head's product, and then each product's sum.
    """

    def __init__(self, name: str, members: int, dim: int, length: int) -> None:
        super().__init__(name)
        self._members, self._dim, heads = members, dim, len(_RECENCY)
        self.sharpness = self.add_weight((members, heads, 1), "ones", name=f"{name}.sharpness")
        self.recency = self.add_weight((members, heads, length), "zeros", name=f"{name}.recency")
        self.recency.assign(np.tile(-np.outer(_RECENCY, np.log1p(range(length))), (members, 1, 1)))
        # Without it, a product could not tell "b follows a" from "a follows b".
        shape = (members, dim, heads * dim)
        self.projection = self.add_weight(shape, "zeros", name=f"{name}.projection")
        self.projection.assign(np.tile(np.eye(dim), (members, 1, heads)))

    def call(
        self,
        queries: tf.Tensor,
        items: tf.Tensor,
        weights: tf.Tensor,
        stand_ins: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """`queries` is [members * N, dim]. The next two are as `newest_first` gives them.

        They hold a list for each query, or one for all of a member's queries. `stand_ins` has a
        row for each list: what to take for its mean if it is empty, and else 0.
        """
        members, dim, heads = self._members, self._dim, len(_RECENCY)
        lists, length = tf.shape(items)[0] // members, tf.shape(items)[1]
        each = tf.shape(queries)[0] // tf.maximum(members * lists, 1)
        dots = tf.matmul(tf.reshape(queries, [members * lists, each, dim]), items, transpose_b=True)
        # The axes are the member, the list, the query, the head and the item.
        dots = tf.reshape(dots, [members, lists, each, 1, length])
        weights = tf.reshape(weights, [members, lists, 1, 1, length])
        padding = tf.where(tf.equal(weights, 0), _MASKED, 0.0)
        bias = self.recency[:, None, None, :, :length] + padding
        shares = tf.nn.softmax(dots * self.sharpness[:, None, None] + bias) * weights
        means = tf.matmul(tf.reshape(shares, [members * lists, each * heads, length]), items)
        if stand_ins is not None:
            means += stand_ins[:, None]
        projected = tf.matmul(by_member(queries, members), self.projection)
        products = tf.reshape(means, [-1, heads, dim]) * tf.reshape(projected, [-1, heads, dim])
        return tf.concat([tf.reshape(products, [-1, heads * dim]), tf.reduce_sum(products, 2)], 1)


def newest_first(
    rows: tf.Tensor, weights: tf.RaggedTensor, members: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Pads lists to the longest, L. `rows` is [members * items, d], and `weights` is [N, None].

    Returns the rows as [members * N, L, d], and the weights as [members * N, L], 0 in the padding.
    """
    owners, splits = item_rows(weights), tf.cast(weights.row_splits, tf.int32)
    ages = tf.gather(splits[1:], owners) - 1 - tf.range(splits[-1])
    lists, length = tf.size(splits) - 1, tf.maximum(tf.reduce_max(ages), 0) + 1
    cells, size = owners * length + ages, lists * length
    padded = tf.math.unsorted_segment_sum(rows, offset_ids(cells, members, size), members * size)
    padded_weights = tf.math.unsorted_segment_sum(weights.values, cells, size)
    return (
        tf.reshape(padded, [-1, length, rows.shape[1]]),
        repeat_rows(tf.reshape(padded_weights, [-1, length]), members),
    )
