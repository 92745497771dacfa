"""The wide side's weights for target encodings."""

from typing import Any

import tensorflow as tf

from widedeep.model.ensemble import repeat_rows
from widedeep.model.layers import BuiltinLayer
from widedeep.model.tables.layout import EncodingsSpec


class EncodingWeights(BuiltinLayer):
    """A linear model on the inputs of one part. An export holds only the members' mean."""

    def __init__(self, part: str, spec: EncodingsSpec, members: int, logits: int) -> None:
        super().__init__(f"{part}_wide")
        self.part, self.spec = part, spec
        shape = (members, len(spec.numbers) * spec.width, logits)
        self.kernel = self.add_weight(shape, "zeros", name=f"{part}.wide")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        """A sum for `Logits`: [N, members * logits], or in an export [N, logits]."""
        if self.exported:
            return inputs @ self.exported["kernel"]
        members, _, logits = self.kernel.shape
        rows = tf.reshape(member_rows(inputs, members), [members, -1, inputs.shape[-1]])
        products = tf.transpose(rows @ self.kernel.value, [1, 0, 2])
        return tf.reshape(products, [-1, members * logits])

    def terms(self, inputs: tf.Tensor) -> tf.Tensor:
        """What each encoding adds, as the members' mean: [N, encodings, logits]."""
        kernel = (self.exported or self.precompute())["kernel"]
        shape = [-1, len(self.spec.numbers), self.spec.width, kernel.shape[1]]
        return tf.reduce_sum(tf.reshape(inputs[:, :, None] * kernel, shape), 2)

    def precompute(self) -> dict[str, Any]:
        return {"kernel": tf.reduce_mean(self.kernel.value, 0)}


def member_rows(inputs: tf.Tensor, members: int) -> tf.Tensor:
    """[N, inputs], or each member's own as [N, members, inputs] -> [members * N, inputs]."""
    if inputs.shape.rank == 2:
        return repeat_rows(inputs, members)
    return tf.reshape(tf.transpose(inputs, [1, 0, 2]), [-1, inputs.shape[2]])
