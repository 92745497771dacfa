"""The network's own Keras layers. Each has weights for every member of the ensemble."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from widedeep.model.ensemble import by_member, repeat_rows

_NORM_EPSILON = 1e-3
_NORM_MOMENTUM = 0.95
_MOST_CELLS_IN_PRODUCT = 257


class BuiltinLayer(keras.layers.Layer):
    """A layer that may compute ahead, for an export, what depends only on its weights.

    Its weights' names are those of their files in a model directory, and must not change.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name=name, autocast=False, dtype="float32")
        self.built = True
        # While an export is traced, its variables that hold the results of `precompute`.
        self.exported: Mapping[str, tf.Variable] = {}

    def precompute(self) -> dict[str, Any]:
        """Arrays that replace all of this layer's weights in an export; none to keep them."""
        return {}


class Norm(BuiltinLayer):
    """Batch normalisation."""

    def __init__(self, name: str, members: int, units: int) -> None:
        super().__init__(name)
        self._members, shape = members, (members, 1, units)
        self.scale = self.add_weight(shape, "ones", name=f"{name}.scale")
        self.shift = self.add_weight(shape, "zeros", name=f"{name}.shift")
        self.mean = self.add_weight(shape, "zeros", trainable=False, name=f"{name}.mean")
        self.variance = self.add_weight(shape, "ones", trainable=False, name=f"{name}.variance")

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        rows, mean, variance = by_member(inputs, self._members), self.mean, self.variance
        if training:
            mean, variance = tf.nn.moments(rows, [1], keepdims=True)
            for moving, moment in ((self.mean, mean), (self.variance, variance)):
                moving.assign_add((1 - _NORM_MOMENTUM) * (moment - moving))
        outputs = (rows - mean) * (tf.math.rsqrt(variance + _NORM_EPSILON) * self.scale)
        return tf.reshape(outputs + self.shift, [-1, inputs.shape[1]])

    def scale_and_shift(self) -> tuple[np.ndarray, np.ndarray]:
        """The layer outside of training, as `inputs * scale + shift`."""
        scale = self.scale.numpy() / np.sqrt(self.variance.numpy().astype(float) + _NORM_EPSILON)
        return scale, self.shift.numpy() - self.mean.numpy() * scale


class Dense(BuiltinLayer):
    """A dense layer, after an optional `norm`, which an export merges into it.

    `widths` names the parts of the input. The kernel is stored as one weight for each. The parts
    in `context` may have a single row for each member, whose product then serves all rows.
    """

    def __init__(
        self,
        name: str,
        members: int,
        widths: Mapping[str, int],
        units: int,
        seed: int,
        norm: Norm | None = None,
        gain: float = 1.0,
        context: Collection[str] = (),
    ) -> None:
        super().__init__(name)
        places = [at for at, part in enumerate(widths) if part in context]
        self._context = tuple(places if len(places) < len(widths) else ())
        self._members, self.units, self.norm = members, units, norm
        self.kernels, limit = [], gain * (6 / sum(widths.values())) ** 0.5
        for part, width in widths.items():
            kernel = self.add_weight((members, width, units), "zeros", name=f"{name}.{part}")
            kernel.assign(seeded_uniform(kernel.shape, limit, seed, kernel.name))
            self.kernels.append(kernel)
        self.bias = self.add_weight((members, 1, units), "zeros", name=f"{name}.bias")

    def call(self, parts: Sequence[tf.Tensor], training: bool = False) -> tf.Tensor:
        if self._context:
            return self._call_with_context(parts)
        if len(parts) > 1 and self._members == 1 and not self.exported:
            # Joining the parts, and splitting their gradient, would slow a step by some percent.
            pairs = zip(parts, self.kernels, strict=True)
            products = [tf.matmul(part, tf.squeeze(kernel, 0)) for part, kernel in pairs]
            return tf.nn.bias_add(tf.add_n(products), tf.reshape(self.bias, [-1]))
        inputs = concat(parts, 1)
        if self.exported:
            kernel, bias = self.exported["kernel"], self.exported["bias"]
        else:
            inputs = self.norm(inputs, training=training) if self.norm else inputs
            kernel, bias = self._squeezed(concat(self.kernels, 1), self.bias)
        if self._members == 1:
            return tf.nn.bias_add(tf.matmul(inputs, kernel), bias)  # much faster than `+`
        outputs = tf.matmul(by_member(inputs, self._members), kernel) + bias
        return tf.reshape(outputs, [-1, self.units])

    def apart(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """`call` on each of several members' own rows, for a layer with no norm and no context."""
        weights = tf.unstack(concat(self.kernels, 1)), tf.unstack(tf.squeeze(self.bias, 1))
        return [tf.nn.bias_add(x @ w, b) for x, w, b in zip(inputs, *weights, strict=True)]

    def precompute(self) -> dict[str, Any]:
        if self._context:
            return self._joined_by_side()
        kernel, bias = np.concatenate([part.numpy() for part in self.kernels], 1), self.bias.numpy()
        if self.norm:
            scale, shift = self.norm.scale_and_shift()
            kernel, bias = kernel * scale.transpose(0, 2, 1), bias + shift @ kernel
        kernel, bias = self._squeezed(kernel.astype(np.float32), bias.astype(np.float32))
        return {"kernel": kernel, "bias": bias}

    def _call_with_context(self, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        weights, (own, context) = self.exported or self._joined_by_side(), self._by_side(parts)
        if self._members == 1:
            shared = tf.nn.bias_add(tf.matmul(context, weights["context_kernel"]), weights["bias"])
            return tf.matmul(own, weights["kernel"]) + shared
        own, context = by_member(own, self._members), by_member(context, self._members)
        shared = tf.matmul(context, weights["context_kernel"]) + weights["bias"]
        return tf.reshape(tf.matmul(own, weights["kernel"]) + shared, [-1, self.units])

    def _joined_by_side(self) -> dict[str, Any]:
        own, context = self._by_side([kernel.value for kernel in self.kernels])
        (own, bias), (context, _) = (self._squeezed(k, self.bias.value) for k in (own, context))
        return {"kernel": own, "context_kernel": context, "bias": bias}

    def _by_side(self, parts: Sequence[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        """The candidate's parts joined, and the context's."""
        own = [part for at, part in enumerate(parts) if at not in self._context]
        return concat(own, 1), concat([parts[at] for at in self._context], 1)

    def _squeezed(self, kernel: Any, bias: Any) -> tuple[Any, Any]:
        """Drops the axis of a single member, so that the runtime fuses product, bias and relu."""
        if self._members > 1:
            return kernel, bias
        return tf.squeeze(kernel, 0), tf.reshape(bias, [-1])


class Curves(BuiltinLayer):
    """Embeds each number as a point on a learned piecewise-linear curve through its bins.

    The weights are each bin's rise, so a row also moves the bins beyond its own, which keeps
    the curve smooth where data is thin. The last cell of a number is its missing value's point.
    """

    def __init__(
        self, name: str, members: int, shares: np.ndarray, dim: int, rarely_missing: Sequence[bool]
    ) -> None:
        """`shares` is [numbers, cells]: the share of training values in each cell.

        A curve is centred, so 0 is the mean that stands in for a number that was rarely missing.
        """
        super().__init__(name)
        self._learns_missing = 1 - np.array(rarely_missing, np.float32)[:, None, None]
        self._members, self._shares, self._dim = members, shares, dim
        self.rises = self.add_weight((members, *shares.shape, dim), "zeros", name=f"{name}.rises")

    def call(self, cells: tf.Tensor, fractions: tf.Tensor, use_means: bool = True) -> tf.Tensor:
        """[N, numbers] each -> [members * N, numbers * dim]."""
        lines = self.exported or self.precompute(use_means)
        cells += np.arange(self._members, dtype=np.int32)[:, None, None] * self._shares.size
        if self.exported:
            starts, slopes = tf.gather(lines["starts"], cells), tf.gather(lines["slopes"], cells)
            points = starts + slopes * fractions[:, :, None]
        else:
            points = _points(lines, tf.reshape(cells, [-1]), repeat_rows(fractions, self._members))
        return tf.reshape(points, [-1, len(self._shares) * self._dim])

    def precompute(self, use_means: bool = True) -> dict[str, Any]:
        """Where each cell's line starts, and how far it rises: both [members * cells, dim]."""
        rises, is_bin = self.rises.value, (self._shares > 0).astype(np.float32)[:, :, None]
        slopes = rises * (is_bin / np.sqrt(is_bin.sum(1, keepdims=True)))
        starts = _sums_before(slopes)
        starts -= tf.reduce_sum(starts * self._shares[:, :, None], 2, keepdims=True)
        is_point = (1 - is_bin) * (self._learns_missing if use_means else 1)
        starts = starts * is_bin + rises * is_point
        shape = [-1, self._dim]
        return {"starts": tf.reshape(starts, shape), "slopes": tf.reshape(slopes, shape)}


def _points(lines: Mapping[str, tf.Tensor], cells: tf.Tensor, fractions: tf.Tensor) -> tf.Tensor:
    """As products with sparse matrices, whose gradient is quicker than that of a gather."""
    size = tf.size(cells)
    read = partial(
        tf.raw_ops.SparseTensorDenseMatMul,
        a_indices=tf.stack([tf.range(size), cells], 1),
        a_shape=tf.cast([size, lines["starts"].shape[0]], tf.int64),
    )
    starts = read(a_values=tf.ones([size]), b=lines["starts"])
    return starts + read(a_values=tf.reshape(fractions, [-1]), b=lines["slopes"])


def _sums_before(values: tf.Tensor) -> tf.Tensor:
    """An exclusive `tf.cumsum` along axis 2 of 4. A product is quicker where that axis is short."""
    if (cells := values.shape[2]) > _MOST_CELLS_IN_PRODUCT:
        return tf.cumsum(values, 2, exclusive=True)
    by_cell = tf.transpose(values, [2, 0, 1, 3])
    sums = tf.matmul(np.tri(cells, k=-1, dtype=np.float32), tf.reshape(by_cell, [cells, -1]))
    return tf.transpose(tf.reshape(sums, by_cell.shape), [1, 2, 0, 3])


class Logits(BuiltinLayer):
    """Adds up the bias, the wide tables' sums and the deep side's output."""

    def __init__(self, members: int, initial_logits: np.ndarray, has_context: bool) -> None:
        super().__init__("logits")
        self._has_context = has_context
        self._members, self._width = members, len(initial_logits)
        self.bias = self.add_weight((members, 1, self._width), "zeros", name="bias")
        self.bias.assign(np.tile(initial_logits, (members, 1, 1)))

    def call(self, sums: Sequence[tf.Tensor], deep: tf.Tensor | None) -> tf.Tensor:
        """Each of `sums` is [N, members * width]; `deep` and the result, [members * N, width].

        In an export the sums are of the members' mean weights, [N, width]. With a context, N may
        be 1 in any of them.
        """
        terms, members = [], self._members
        if self.exported and not self._has_context:
            terms += [repeat_rows(tf.add_n(sums), members)] if sums else []
            terms += [] if deep is None else [deep]
            return tf.nn.bias_add(tf.add_n(terms), self.exported["bias"])
        logits = (
            tf.tile(self.exported["bias"][None, None], [members, 1, 1])
            if self.exported
            else self.bias.value
        )
        if sums:
            total = sum(sums[1:], sums[0]) if self._has_context else tf.add_n(sums)
            wide = tf.reshape(total, [-1, total.shape[1] // self._width, self._width])
            logits = logits + tf.transpose(wide, [1, 0, 2])
        if deep is not None:
            logits = logits + by_member(deep, members)
        return tf.reshape(logits, [-1, self._width])

    def precompute(self) -> dict[str, Any]:
        return {"bias": self.bias.numpy().mean(0)[0]}


def concat(tensors: Sequence[tf.Tensor], axis: int) -> tf.Tensor:
    """`tf.concat`, without an op for a single tensor."""
    return tf.concat(list(tensors), axis) if len(tensors) > 1 else tensors[0]


def item_rows(lists: tf.RaggedTensor) -> tf.Tensor:
    """Each item's row, as int32. `value_rowids` would pad every row to the longest on the way."""
    items = tf.range(lists.row_splits[-1])
    rows = upper_bounds(tf.reshape(lists.row_splits, [1, -1]), tf.reshape(items, [1, -1]))
    return tf.reshape(rows, [-1]) - 1


def scattered(places: tf.RaggedTensor, values: tf.RaggedTensor, width: int) -> tf.Tensor:
    """[N, width], with the sum of each row's values at each of their places."""
    cells = tf.cast(item_rows(places), tf.int64) * width + tf.cast(places.values, tf.int64)
    sums = tf.math.unsorted_segment_sum(values.values, cells, places.nrows() * width)
    return tf.reshape(sums, [-1, width])


def weighted_sums(
    rows: tf.Tensor, weights: tf.Tensor, segments: tf.Tensor, count: tf.Tensor
) -> tf.Tensor:
    """The sum of each segment's weighted rows, as a product with a sparse matrix."""
    size = tf.size(segments)
    return tf.raw_ops.SparseTensorDenseMatMul(
        a_indices=tf.stack([segments, tf.range(size)], 1),
        a_values=weights,
        a_shape=tf.cast([count, size], tf.int64),
        b=rows,
    )


def upper_bounds(rising: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """`tf.searchsorted` to the right, for matrices, without its many ops that reshape them."""
    return tf.raw_ops.UpperBound(sorted_inputs=rising, values=values)


def stable_name(kind: str, owner: str) -> str:
    """A name for the layer of a feature or a label that is fit for a file, and outlasts others."""
    return f"{kind}_{zlib.crc32(owner.encode()):08x}"


def seeded_uniform(
    shape: Sequence[int], limit: float, seed: int, name: str, first_row: int = 0
) -> tf.Tensor:
    """Initial values that depend on the weight's name, and not on the order of their creation."""
    key = np.array([seed, zlib.crc32(name.encode()) << 31 | first_row], np.int64)
    return tf.random.stateless_uniform(shape, key, -limit, limit)


def pick_columns(matrix: tf.Tensor, columns: Sequence[int]) -> tf.Tensor:
    first = columns[0]
    if list(columns) != list(range(first, first + len(columns))):
        return tf.gather(matrix, columns, axis=1)
    return matrix if len(columns) == matrix.shape[1] else matrix[:, first : first + len(columns)]
