"""The default block: dense layers, with dropout and batch normalisation if the config asks."""

from typing import Any, Self, get_args

import keras
import numpy as np
import tensorflow as tf

from widedeep.config.model import Activation
from widedeep.model.blocks.base import BLOCKS, Block
from widedeep.model.layers import Dense, Norm
from widedeep.model.spec import NetworkSpec

ACTIVATIONS = {
    name: tf.identity if name == "linear" else getattr(tf.nn, name) for name in get_args(Activation)
}
_MASK_STARTS = 1 << 18
_ALIGNMENT = 16  # TensorFlow does not copy a slice that starts at a multiple of this


@BLOCKS.register("dense")
class DenseStack(Block):
    """One layer for all members, as batched products are faster than a product for each."""

    reads_parts = True

    def __init__(self, spec: NetworkSpec) -> None:
        model, train = spec.config.model, spec.config.train
        super().__init__(model, name="dense_stack", autocast=False)
        self._activation = ACTIVATIONS[model.activation]
        self.layers, self.dropouts, self.built = [], [], True
        widths, norm, hidden_units = spec.layout.deep_widths(), None, model.hidden_units or ()
        context = spec.layout.context_parts()
        for index, units in enumerate(hidden_units):
            if index and model.batch_norm:
                norm = Norm(f"norm{index - 1}", spec.members, widths["kernel"])
            name = f"dense{index}"
            self.layers.append(
                Dense(name, spec.members, widths, units, train.seed, norm, context=context)
            )
            widths = {"kernel": units}
        if model.dropout:
            largest = spec.members * (train.batch_size or 1) * max(hidden_units)
            draws = np.random.default_rng(train.seed).random(largest + _MASK_STARTS, np.float32)
            pool = tf.constant((draws >= model.dropout) / np.float32(1 - model.dropout), tf.float32)
            self.dropouts = [PooledDropout(pool) for _ in hidden_units]

    @classmethod
    def create(cls, spec: NetworkSpec) -> Self | None:
        return cls(spec) if spec.config.model.hidden_units else None

    def call(self, inputs: dict[str, Any], training: bool = False) -> tf.Tensor:
        parts = inputs["parts"]
        for index, layer in enumerate(self.layers):
            hidden = self._activation(layer(parts, training=training))
            if training and self.dropouts:
                hidden = self.dropouts[index](hidden)
            parts = [hidden]
        return hidden


class PooledDropout(keras.layers.Layer):
    """Dropout whose masks are slices of one random array, as drawing a mask anew is slow."""

    def __init__(self, pool: tf.Tensor) -> None:
        super().__init__(autocast=False)
        self._pool, self.seeds, self.built = pool, keras.random.SeedGenerator(0), True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        start = _ALIGNMENT * tf.random.stateless_uniform(
            [1], self.seeds.next(), 0, _MASK_STARTS // _ALIGNMENT, tf.int32
        )
        # The pool is repeated only for a batch that is larger than the config's.
        pool = tf.tile(self._pool, (start + tf.size(inputs) - 1) // len(self._pool) + 1)
        return inputs * tf.reshape(tf.slice(pool, start, [tf.size(inputs)]), tf.shape(inputs))
