"""The tables as Keras layers.

Gathering rows is apart from `call`, which combines them, so that a training step differentiates
only the rows that a batch touches.

Training cannot learn a row for a case that it hardly sees. So where a feature that was rarely
missing is absent, the network reads the mean of that feature's rows over the training examples.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from widedeep.model.ensemble import offset_ids, repeat_rows
from widedeep.model.features.transform import Encoded
from widedeep.model.layers import BuiltinLayer, item_rows, seeded_uniform, weighted_sums
from widedeep.model.tables.layout import Lookup, MeanSpec, SparseFeature, TableSpec
from widedeep.model.tables.precision import quantize

# The gathered rows of a table's lookups. The table itself reads those of a lookup that is left out.
Rows = Mapping[str, tf.Tensor]

_EMBEDDING_SPREAD = 0.02
_VALUES_AT_ONCE = 2**20
Means = Mapping[SparseFeature, MeanSpec]
_NONE = MeanSpec(0, 1, range(0))


class Table(BuiltinLayer):
    """A variable with `blocks` copies of the rows of `spec`, one copy after another.

    Unless it is `held`, the variable is empty, and the rows are on parameter servers or in a file.
    `means` stand in for absent values, in as many blocks. The trainer computes them from the rows.
    """

    def __init__(self, name: str, spec: TableSpec, blocks: int, width: int, held: bool) -> None:
        super().__init__(name)
        self.spec, self.blocks, self.shape = spec, blocks, (blocks * spec.rows, width)
        with tf.device("CPU"):  # where the keys come from, and where large tables fit
            self.values = self.add_weight(self.shape if held else (0, width), "zeros", name=name)
            self.means: Any = None
            if spec.means:
                shape = (blocks * spec.mean_count, width)
                self.means = self.add_weight(shape, "zeros", trainable=False, name=f"{name}.means")

    def exported_rows(self, rows: np.ndarray, table_bits: int) -> dict[str, np.ndarray]:
        """What an export stores for some of the rows."""
        return {"values": rows}

    def rows_of_means(self) -> dict[int, np.ndarray]:
        """By number, the rows that an export replaces with means, which then cost it no ops."""
        if self.means is None:
            return {}
        blocks = self.means.numpy().reshape(self.blocks, self.spec.mean_count, -1)
        return {
            block * self.spec.rows + row: means[each.start]
            for each in self.spec.storable_means.values()
            for block, means in enumerate(blocks)
            for row in each.rows
        }

    def initial_rows(self, start: int, stop: int) -> tf.Tensor:
        """The trainer fills a table piece by piece, so that it is never held twice."""
        return tf.zeros([stop - start, self.shape[1]])

    def row_numbers(self, ids: tf.Tensor) -> tf.Tensor:
        """The rows of flat ids, in each block."""
        return offset_ids(ids, self.blocks, self.spec.rows)

    def _read(self, ids: tf.Tensor) -> tf.Tensor:
        numbers = self.row_numbers(ids)
        if not self.exported:
            return tf.gather(self.values.value, numbers)
        rows = tf.cast(self.exported["values"].sparse_read(numbers), tf.float32)
        if "scales" in self.exported:
            rows *= tf.cast(self.exported["scales"].sparse_read(numbers), tf.float32)
        return rows

    def rows_of(self, rows: Rows, batch: Encoded, lookup: Lookup) -> tf.Tensor:
        """A lookup's rows, [blocks * ids, width], which are read unless `rows` has them."""
        return rows[lookup.name] if lookup.name in rows else self._read(lookup.flat_ids(batch))

    def item_weights(self, batch: Encoded, lookup: Lookup) -> tf.Tensor:
        """What the row of each of a list's items is multiplied by."""
        return batch[f"{lookup.name}_weights"].values

    def _feature_rows(
        self, rows: Rows, batch: Encoded, lookup: Lookup, use_means: bool
    ) -> tf.Tensor:
        """A row for each block, example and feature: [blocks * N * features, width]."""
        own = (self._list_sums if lookup.is_list else self.rows_of)(rows, batch, lookup)
        stored = self.spec.storable_means if "means" in self.exported else {}
        means = {sparse: each for sparse, each in self.spec.means.items() if sparse not in stored}
        if not use_means or means.keys().isdisjoint(lookup.features):
            return own
        takes = repeat_rows(tf.reshape(takes_mean(means, lookup, batch), [-1]), self.blocks)
        numbers = tf.reshape(mean_numbers(means, lookup, batch), [-1])
        return tf.compat.v1.where(takes, self._read_means(numbers), own)  # it picks whole rows

    def _read_means(self, numbers: tf.Tensor) -> tf.Tensor:
        means = self.exported.get("means", self.means.value)
        return tf.gather(means, offset_ids(numbers, self.blocks, self.spec.mean_count))

    def _list_sums(self, rows: Rows, batch: Encoded, lookup: Lookup) -> tf.Tensor:
        """The weighted sum of each list's rows: [blocks * N * features, width]."""
        items, weights = batch[f"{lookup.name}_weights"], self.item_weights(batch, lookup)
        owners, examples = item_rows(items), tf.cast(items.nrows(), tf.int32)
        if lookup.is_joined:
            count = len(lookup.features)
            owners, examples = (
                owners * count + batch[f"{lookup.name}_places"].values,
                examples * count,
            )

        def sums(gathered: tf.Tensor, part: slice) -> tf.Tensor:
            factors = repeat_rows(weights[part], self.blocks)
            segments, count = (
                offset_ids(owners[part], self.blocks, examples),
                self.blocks * examples,
            )
            if lookup.is_joined and lookup.name not in rows:  # which is quicker on many short lists
                return weighted_sums(gathered, factors, segments, count)
            return tf.math.unsorted_segment_sum(gathered * factors[:, None], segments, count)

        if lookup.name in rows:
            return sums(rows[lookup.name], slice(None))
        # An item takes a byte or two to send, and its rows take hundreds.
        ids, width = lookup.flat_ids(batch), self.exported.get("values", self.values).shape[1]
        step = math.ceil(_VALUES_AT_ONCE / (self.blocks * width))

        def add_part(start: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            part = slice(start, start + step)
            return part.stop, tf.ensure_shape(
                total + sums(self._read(ids[part]), part), total.shape
            )

        first = tf.constant(0), tf.zeros([self.blocks * examples, width])
        return tf.while_loop(lambda start, _: start < tf.size(ids), add_part, first)[1]


class WideTable(Table):
    """A row holds every member's weights, side by side. An export holds only their mean."""

    def __init__(self, spec: TableSpec, members: int, logits: int, held: bool = True) -> None:
        super().__init__(f"{spec.name}.wide", spec, 1, members * logits, held)
        self._members = members

    def call(self, rows: Rows, batch: Encoded, use_means: bool = True) -> list[tf.Tensor]:
        """For each lookup, the sum of each example's rows."""
        return [
            self._feature_rows(rows, batch, lookup, use_means)
            if lookup.is_list and not lookup.is_joined
            else tf.reduce_sum(self.terms(rows, batch, lookup, use_means), 1)
            for lookup in self.spec.lookups()
        ]

    def terms(
        self, rows: Rows, batch: Encoded, lookup: Lookup, use_means: bool = True
    ) -> tf.Tensor:
        """What each of a lookup's features adds: [N, features, the width of a row]."""
        own = self._feature_rows(rows, batch, lookup, use_means)
        return tf.reshape(own, [-1, len(lookup.features), own.shape[1]])

    def exported_rows(self, rows: np.ndarray, table_bits: int) -> dict[str, np.ndarray]:
        return {"values": rows.reshape(len(rows), self._members, -1).mean(1)}


class EmbeddingTable(Table):
    """Each member has a block of its own."""

    def __init__(self, spec: TableSpec, members: int, seed: int, held: bool = True) -> None:
        super().__init__(f"{spec.name}.deep", spec, members, spec.dim, held)
        self._seed = seed

    def initial_rows(self, start: int, stop: int) -> tf.Tensor:
        shape = [stop - start, self.spec.dim]
        return seeded_uniform(shape, _EMBEDDING_SPREAD, self._seed, self.name, start)

    def call(self, rows: Rows, batch: Encoded, use_means: bool = True) -> list[tf.Tensor]:
        """For each lookup, its features' embeddings side by side: [members * N, width]."""
        return [self.embed(rows, batch, lookup, use_means) for lookup in self.spec.lookups()]

    def embed(self, rows: Rows, batch: Encoded, lookup: Lookup, use_means: bool) -> tf.Tensor:
        own = self._feature_rows(rows, batch, lookup, use_means)
        if len(lookup.features) == 1 and lookup.is_list:
            return own
        return tf.reshape(own, [-1, len(lookup.features) * self.spec.dim])

    def item_weights(self, batch: Encoded, lookup: Lookup) -> tf.Tensor:
        return _combined(batch[f"{lookup.name}_weights"], lookup.features[0].combiner)

    def mean_item(self, batch: Encoded, lookup: Lookup) -> tf.Tensor:
        """The mean item where a history is empty, and 0 elsewhere: [members * N, dim]."""
        numbers = mean_numbers(self.spec.means, lookup, batch)[:, 0] + 1
        is_empty = tf.cast(takes_mean(self.spec.means, lookup, batch), tf.float32)
        return self._read_means(numbers) * repeat_rows(is_empty, self.blocks)

    def exported_rows(self, rows: np.ndarray, table_bits: int) -> dict[str, np.ndarray]:
        return {"values": rows} if table_bits == 32 else quantize(rows, table_bits)


def _combined(weights: tf.RaggedTensor, combiner: str) -> tf.Tensor:
    """Each item's weight, scaled so that the weighted sum of rows is what `combiner` asks for."""
    if combiner == "sum":
        return weights.values
    owners = item_rows(weights)
    sizes = tf.abs(weights.values) if combiner == "mean" else tf.square(weights.values)
    totals = tf.math.unsorted_segment_sum(sizes, owners, weights.nrows())
    totals = totals if combiner == "mean" else tf.sqrt(totals)
    return tf.math.divide_no_nan(weights.values, tf.gather(totals, owners))


def takes_mean(means: Means, lookup: Lookup, batch: Encoded) -> tf.Tensor:
    """Booleans, [N, the lookup's features], some of which must be in `means`."""
    ids, crosses = batch[lookup.name], batch.get(f"{lookup.name}_absent")
    if lookup.is_list:
        return tf.equal(ids.row_lengths(), 0)[:, None] if crosses is None else crosses
    rows = [means.get(sparse, _NONE).rows for sparse in lookup.features]
    if crosses is not None:  # they are the lookup's last features
        crosses = tf.pad(crosses, [[0, 0], [len(rows) - crosses.shape[1], 0]])
    if not any(rows):
        return crosses
    takes = (ids >= [each.start for each in rows]) & (ids < [each.stop for each in rows])
    return takes if crosses is None else takes | crosses


def mean_numbers(means: Means, lookup: Lookup, batch: Encoded) -> tf.Tensor:
    """For each of `takes_mean`, its place among the table's means."""
    own = [means.get(sparse, _NONE) for sparse in lookup.features]
    starts, sizes = np.array([(each.start, each.size) for each in own], np.int32).T
    if lookup.is_list:
        return tf.fill([batch[lookup.name].nrows(), 1], starts[0])
    return tf.truncatemod(batch[lookup.name], sizes) + starts
