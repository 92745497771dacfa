"""What every block offers."""

from typing import Any

import keras
import tensorflow as tf

from widedeep.config import ModelConfig
from widedeep.core import Registry
from widedeep.model.spec import NetworkSpec


class Block(keras.layers.Layer):
    """A Keras layer from the embedded features to a hidden vector, [N, units].

    `call` is given a dict: `flat`, every deep input side by side, [N, D]; `fields`, the same by
    feature name, each [N, d]; and `sequences`, a pair of [N, L, d] and a mask for each list with
    `attend_to`, oldest first and padded in front.
    """

    # True to be given only `parts`, which is `flat` before it is joined. In a `rank`
    # request, the context's parts then have one row for each member.
    reads_parts = False

    def __init__(self, config: ModelConfig, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    @classmethod
    def create(cls, spec: NetworkSpec) -> keras.layers.Layer | None:
        """The layer for all members of the ensemble; None to pass `flat` on as it is."""
        return MemberCopies([cls(spec.config.model) for _ in range(spec.members)])


BLOCKS = Registry[Block]("block")


class MemberCopies(keras.layers.Layer):
    """Gives each member's rows to its own copy of a block."""

    def __init__(self, copies: list[keras.layers.Layer]) -> None:
        super().__init__(name="block")
        self.copies, self.built = copies, True
        self.reads_parts = getattr(copies[0], "reads_parts", False)

    def call(self, inputs: Any) -> tf.Tensor:
        shares = [tf.split(tensor, len(self.copies)) for tensor in tf.nest.flatten(inputs)]
        outputs = [
            copy(tf.nest.pack_sequence_as(inputs, [share[member] for share in shares]))
            for member, copy in enumerate(self.copies)
        ]
        return tf.concat(outputs, 0)
