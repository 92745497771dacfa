"""The tables as Keras layers.

Gathering rows is apart from `call`, which combines them, so that a training step differentiates
only the rows that a batch touches.
"""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from widedeep.model.ensemble import offset_ids, repeat_rows
from widedeep.model.features.transform import Encoded
from widedeep.model.layers import FoldingLayer, seeded_uniform
from widedeep.model.tables.layout import Lookup, TableSpec
from widedeep.model.tables.precision import quantize

_EMBEDDING_SPREAD = 0.02


class Table(FoldingLayer):
    """A variable with `blocks` copies of the rows of `spec`, one copy after another."""

    def __init__(self, name: str, spec: TableSpec, blocks: int, width: int) -> None:
        super().__init__(name)
        self.spec, self.blocks = spec, blocks
        with tf.device("CPU"):  # where the keys come from, and where large tables fit
            self.values = self.add_weight((blocks * spec.rows, width), "zeros", name=name)

    def initial_rows(self, start: int, stop: int) -> tf.Tensor:
        """The trainer fills a table piece by piece, so that it is never held twice."""
        return tf.zeros([stop - start, self.values.shape[1]])

    def row_numbers(self, ids: tf.Tensor) -> tf.Tensor:
        """The rows of flat ids, in each block."""
        return offset_ids(ids, self.blocks, self.spec.rows)

    def gather(self, batch: Encoded) -> dict[str, tf.Tensor]:
        """The rows of each lookup: [blocks * ids, width]."""
        rows = {}
        for lookup in self.spec.lookups():
            numbers = self.row_numbers(lookup.flat_ids(batch))
            values = tf.gather(self.folded.get("values", self.values.value), numbers)
            rows[lookup.name] = tf.cast(values, tf.float32)
            if "scales" in self.folded:
                rows[lookup.name] *= tf.cast(tf.gather(self.folded["scales"], numbers), tf.float32)
        return rows


class WideTable(Table):
    """A row holds every member's weights, side by side. An export holds only their mean."""

    def __init__(self, spec: TableSpec, members: int, logits: int) -> None:
        super().__init__(f"{spec.name}.wide", spec, 1, members * logits)
        self._members = members

    def call(self, rows: Mapping[str, tf.Tensor], batch: Encoded) -> list[tf.Tensor]:
        """For each lookup, the sum of each example's rows."""
        sums = []
        for lookup in self.spec.lookups():
            weights = rows[lookup.name]
            if lookup.is_list:
                items = batch[f"{lookup.name}_weights"]
                weights *= items.values[:, None]
                total = tf.math.unsorted_segment_sum(weights, items.value_rowids(), items.nrows())
            else:
                shape = [-1, len(lookup.features), weights.shape[1]]
                total = tf.reduce_sum(tf.reshape(weights, shape), 1)
            sums.append(total)
        return sums

    def fold(self, table_bits: int) -> dict[str, Any]:
        if self._members == 1:
            return {}
        return {"values": self.values.numpy().reshape(self.spec.rows, self._members, -1).mean(1)}


class EmbeddingTable(Table):
    """Each member has a block of its own."""

    def __init__(self, spec: TableSpec, members: int, seed: int) -> None:
        super().__init__(f"{spec.name}.deep", spec, members, spec.dim)
        self._seed = seed

    def initial_rows(self, start: int, stop: int) -> tf.Tensor:
        shape = [stop - start, self.spec.dim]
        return seeded_uniform(shape, _EMBEDDING_SPREAD, self._seed, self.name, start)

    def call(self, rows: Mapping[str, tf.Tensor], batch: Encoded) -> list[tf.Tensor]:
        """For each lookup, its features' embeddings side by side: [members * N, width]."""
        return [
            self._combine(rows[lookup.name], batch[f"{lookup.name}_weights"], lookup)
            if lookup.is_list
            else tf.reshape(rows[lookup.name], [-1, len(lookup.features) * self.spec.dim])
            for lookup in self.spec.lookups()
        ]

    def fold(self, table_bits: int) -> dict[str, Any]:
        return {} if table_bits == 32 else quantize(self.values.numpy(), table_bits)

    def _combine(self, rows: tf.Tensor, items: tf.RaggedTensor, lookup: Lookup) -> tf.Tensor:
        weights, owners = items.values, tf.cast(items.value_rowids(), tf.int32)
        examples = tf.cast(items.nrows(), tf.int32)
        if (combiner := lookup.features[0].combiner) != "sum":
            sizes = tf.abs(weights) if combiner == "mean" else tf.square(weights)
            totals = tf.math.unsorted_segment_sum(sizes, owners, examples)
            totals = totals if combiner == "mean" else tf.sqrt(totals)
            weights = tf.math.divide_no_nan(weights, tf.gather(totals, owners))
        weighted = rows * repeat_rows(weights, self.blocks)[:, None]
        segments = offset_ids(owners, self.blocks, examples)
        return tf.math.unsorted_segment_sum(weighted, segments, self.blocks * examples)
