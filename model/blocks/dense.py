"""The default block: dense layers, with dropout and batch normalisation if the config asks."""

from typing import Any, Self, get_args

import keras
import numpy as np
import tensorflow as tf

from widedeep.config.model import Activation
from widedeep.model.blocks.base import BLOCKS, Block
from widedeep.model.layers import Dense, Norm, concat
from widedeep.model.spec import NetworkSpec

ACTIVATIONS = {
    name: tf.identity if name == "linear" else getattr(tf.nn, name) for name in get_args(Activation)
}
_MASK_STARTS = 1 << 18
_ALIGNMENT = 16  # TensorFlow does not copy a slice that starts at a multiple of this


@BLOCKS.register("dense")
class DenseStack(Block):
    """Each layer has the weights of all members."""

    reads_parts = True

    def __init__(self, spec: NetworkSpec) -> None:
        model, train = spec.config.model, spec.config.train
        super().__init__(model, name="dense_stack", autocast=False)
        self._activation = ACTIVATIONS[model.activation]
        self.layers, self.dropouts, self.built = [], [], True
        widths, norm, hidden_units = spec.layout.deep_widths(), None, model.hidden_units or ()
        context = spec.layout.context_parts()
        # A product for each member trains twice as fast as a batched one, unless the rows must be
        # joined again between the layers. An export's short calls gain more from fewer ops.
        self._pieces = 1 if model.batch_norm or context else spec.members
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
        hidden, is_apart = inputs["parts"], self._pieces > 1 and not self.layers[0].exported
        if is_apart:
            by_part = [tf.split(part, self._pieces) for part in hidden]
            hidden = [concat(parts, 1) for parts in zip(*by_part, strict=True)]
        for index, layer in enumerate(self.layers):
            hidden = layer.apart(hidden) if is_apart else [layer(hidden, training=training)]
            hidden = list(map(self._activation, hidden))
            if training and self.dropouts:
                hidden = self.dropouts[index](hidden)
        return concat(hidden, 0)


class PooledDropout(keras.layers.Layer):
    """Dropout whose masks are slices of one random array, as drawing a mask anew is slow."""

    def __init__(self, pool: tf.Tensor) -> None:
        super().__init__(autocast=False)
        self._pool, self.seeds, self.built = pool, keras.random.SeedGenerator(0), True

    def call(self, pieces: list[tf.Tensor]) -> list[tf.Tensor]:
        """The pieces are of one shape."""
        start = _ALIGNMENT * tf.random.stateless_uniform(
            [1], self.seeds.next(), 0, _MASK_STARTS // _ALIGNMENT, tf.int32
        )
        # The pool is repeated only for a batch that is larger than the config's.
        size, shape = len(pieces) * tf.size(pieces[0]), [len(pieces), -1, pieces[0].shape[1]]
        pool = tf.tile(self._pool, (start + size - 1) // len(self._pool) + 1)
        masks = tf.unstack(tf.reshape(tf.slice(pool, start, [size]), shape))
        return [piece * mask for piece, mask in zip(pieces, masks, strict=True)]
