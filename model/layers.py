"""Keras layers that hold `members` independent copies of their weights.

Activations are [members, N, width].
"""

from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf

ACTIVATIONS = {"relu": tf.nn.relu, "silu": tf.nn.silu, "tanh": tf.tanh}
NORM_EPSILON = 1e-3
_NORM_MOMENTUM = 0.95
_NOISE_POOL = 1 << 18
_ALIGNMENT = 16  # a slice that starts on such a value is not copied


class MemberDense(keras.layers.Layer):
    """A dense layer over named inputs. A kernel for each spares one member their joining."""

    def __init__(self, members: int, widths: Mapping[str, int], units: int, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self._members = members
        self.kernels = {
            part: self.add_weight(shape=(members, width, units), initializer="zeros", name=part)
            for part, width in widths.items()
        }
        self.bias = self.add_weight(shape=(members, 1, units), initializer="zeros", name="bias")
        self.built = True

    def call(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        if self._members > 1:  # a batch of thin products is slower than joining their inputs
            joined = concat([inputs[part] for part in self.kernels], 2)
            return tf.matmul(joined, concat(list(self.kernels.values()), 1)) + self.bias
        products = [tf.matmul(inputs[part], kernel) for part, kernel in self.kernels.items()]
        total = tf.add_n(products) if len(products) > 1 else products[0]
        return tf.nn.bias_add(total, tf.reshape(self.bias, [-1]))  # much faster than `+`


class MemberNorm(keras.layers.Layer):
    """Batch normalisation. The caller folds the batch's moments in with `update`."""

    def __init__(self, members: int, units: int, name: str) -> None:
        super().__init__(name=name, autocast=False)
        shape = (members, 1, units)
        self.scale = self.add_weight(shape=shape, initializer="ones", name="scale")
        self.shift = self.add_weight(shape=shape, initializer="zeros", name="shift")
        self.mean = self.add_weight(shape=shape, initializer="zeros", trainable=False, name="mean")
        self.variance = self.add_weight(
            shape=shape, initializer="ones", trainable=False, name="variance"
        )
        self.built = True

    def call(self, inputs: tf.Tensor, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """The normalised inputs, and the moments that were used, stacked."""
        if training:
            mean, variance = tf.nn.moments(inputs, [1], keepdims=True)
        else:
            mean, variance = self.mean.value, self.variance.value
        outputs = (inputs - mean) * (tf.math.rsqrt(variance + NORM_EPSILON) * self.scale)
        return outputs + self.shift, tf.stack([mean, variance])

    def update(self, moments: tf.Tensor) -> None:
        for variable, moment in zip((self.mean, self.variance), tf.unstack(moments), strict=True):
            variable.value.assign_add((1 - _NORM_MOMENTUM) * (moment - variable.value))


class Curves(keras.layers.Layer):
    """Embeds each number as a point on a learned piecewise-linear curve through its bins.

    The weights are each bin's rise, so a row also moves the bins beyond its own, which keeps
    the curve smooth where data is thin. The last cell of a number is its missing value's point.
    """

    def __init__(self, members: int, shares: np.ndarray, dim: int, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self._shares = shares
        self.rises = self.add_weight(
            shape=(members, *shares.shape, dim), initializer="zeros", name="rises"
        )
        self.built = True

    def call(self, cells: tf.Tensor, fractions: tf.Tensor) -> tf.Tensor:
        tables = curve_tables(self.rises.value, self._shares)
        return curve_points(*tables, cells, fractions, self.rises.shape[0])


def concat(tensors: list[tf.Tensor], axis: int) -> tf.Tensor:
    """`tf.concat`, without an op for a single tensor."""
    return tf.concat(tensors, axis) if len(tensors) > 1 else tensors[0]


def for_each_member(inputs: tf.Tensor, members: int) -> tf.Tensor:
    """[N, width] -> [members, N, width]."""
    inputs = tf.expand_dims(inputs, 0)
    return inputs if members == 1 else tf.tile(inputs, [members, 1, 1])


def curve_points(
    points: tf.Tensor, slopes: tf.Tensor, cells: tf.Tensor, fractions: tf.Tensor, members: int
) -> tf.Tensor:
    """Where [N, numbers] lie on their curves: [members, N, numbers * dim]."""
    cells += np.arange(members, dtype=np.int32)[:, None, None] * (points.shape[0] // members)
    embedded = tf.gather(points, cells) + tf.gather(slopes, cells) * fractions[:, :, None]
    return tf.reshape(embedded, [members, -1, cells.shape[2] * points.shape[1]])


def curve_tables(rises: tf.Tensor, shares: np.ndarray) -> tuple[tf.Tensor, tf.Tensor]:
    """Where each cell's piece starts, and how far it rises: both [members * cells, dim]."""
    is_bin = (shares > 0).astype(np.float32)[:, :, None]
    slopes = rises * (is_bin / np.sqrt(is_bin.sum(1, keepdims=True)))
    points = tf.cumsum(slopes, 2, exclusive=True)
    points -= tf.reduce_sum(points * shares[:, :, None], 2, keepdims=True)
    points = points * is_bin + rises * (1 - is_bin)
    dim = rises.shape[-1]
    return tf.reshape(points, [-1, dim]), tf.reshape(slopes, [-1, dim])


class Dropout:
    """Dropout whose masks are slices of one random pool: drawing them anew costs like the layer."""

    def __init__(self, rate: float, largest_input: int, seed: int) -> None:
        draws = np.random.default_rng(seed).random(largest_input + _NOISE_POOL, np.float32)
        self._pool = tf.constant((draws >= rate) / np.float32(1 - rate), tf.float32)

    def __call__(self, inputs: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        start = _ALIGNMENT * tf.random.stateless_uniform(
            [1], seed, 0, _NOISE_POOL // _ALIGNMENT, tf.int32
        )
        return inputs * tf.reshape(tf.slice(self._pool, start, [tf.size(inputs)]), tf.shape(inputs))
