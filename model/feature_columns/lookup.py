"""Joins the ids of many feature columns into one list a row, so that one gather serves them all."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
import tensorflow as tf

from widedeep.config import Config
from widedeep.model.feature_columns.ids import ColumnIds
from widedeep.model.features.base import RawValues
from widedeep.model.features.key_tables import key_table
from widedeep.model.features.numeric import offset_of
from widedeep.model.features.reader import FeatureReader
from widedeep.model.layers import item_rows
from widedeep.model.statistics import Statistics
from widedeep.model.tables.layout import COLUMN_INPUTS, Layout, SparseFeature


class ColumnLookup:
    """The part of `Transform` that encodes the feature columns."""

    def __init__(
        self, reader: FeatureReader, statistics: Statistics, layout: Layout, in_function: bool
    ) -> None:
        self._config, self._layout = reader.config, layout
        self._tables = {
            name: key_table(keys, np.arange(len(keys)), -1, in_function)
            for name, keys in layout.column_vocabularies.items()
        }
        self._means: dict[str, list[float]] = {}
        for (name, part), (mean, _) in zip(reader.numbers, statistics.moments, strict=True):
            offset = offset_of(reader.config.features[name], part)
            self._means.setdefault(name, []).append(float(mean) + offset)

    def ids(self, raw: RawValues) -> ColumnIds:
        return ColumnIds(self._config, raw, self._tables, self._means)

    def __call__(self, raw: RawValues) -> dict[str, tf.RaggedTensor]:
        layout, encoded = self._layout, dict[str, tf.RaggedTensor]()
        columns = self.ids(raw)
        for lookup in (each for each in layout.lookups if each.is_joined):
            offsets = layout.tables[lookup.table].offsets
            own = {sparse: offsets[sparse] for sparse in lookup.features}
            parts = _joined(self._config, columns, own, combines=True)
            names = lookup.name, f"{lookup.name}_weights", f"{lookup.name}_places"
            encoded |= zip(names, parts, strict=True)
        if layout.column_inputs:
            ids, weights, _ = _joined(self._config, columns, layout.column_inputs, combines=False)
            encoded |= {COLUMN_INPUTS: ids, f"{COLUMN_INPUTS}_weights": weights}
        return encoded

    def crossed_items(self, raw: RawValues) -> list[tf.Tensor]:
        columns = self._config.feature_columns

        def count(name: str) -> tf.Tensor:
            if isinstance(values := raw[columns[name].features[0]], tf.RaggedTensor):
                return tf.cast(tf.maximum(values.row_lengths(), 1), tf.float64)
            return tf.constant(values.shape[1], tf.float64)

        crosses = [column for column in columns.values() if column.type == "crossed"]
        return [reduce(tf.multiply, map(count, cross.parts)) for cross in crosses]


def _joined(
    config: Config, columns: ColumnIds, offsets: Mapping[SparseFeature, int], combines: bool
) -> list[tf.RaggedTensor]:
    """The ids plus their `offsets`, their weights, and their columns' places: each [N, None]."""
    names = [sparse.name[0] for sparse in offsets]
    items, count = [columns[name] for name in names], len(names)
    edges = tf.stack([each.ids.row_splits for each in items], 1)
    # A cell is one row's ids of one column. The ids lie by column, and are wanted by row.
    sizes = tf.reshape(edges[1:] - edges[:-1], [-1])
    starts = tf.reshape(edges[:-1] + tf.cumsum(edges[-1], exclusive=True), [-1])
    order = tf.ragged.range(starts, starts + sizes)
    cells = item_rows(order)
    places = tf.truncatemod(cells, count)

    ids = tf.gather(tf.concat([each.ids.values for each in items], 0), order.values)
    limits = tf.gather(np.array([sparse.rows for sparse in offsets], np.int64), places)
    is_known = (ids >= 0) & (ids < limits)
    weights = tf.cast(is_known, tf.float32)
    if any(each.weights is not None for each in items):
        given = [tf.ones_like(ids.values, tf.float32) if own is None else own for ids, own in items]
        weights *= tf.gather(tf.concat(given, 0), order.values)
    combiners = [config.feature_columns[name].combiner for name in names]
    if combines and set(combiners) != {"sum"}:
        weights = _combined(weights, np.array(combiners), cells, places, tf.size(sizes))
    rows = tf.cast(ids, tf.int32) * tf.cast(is_known, tf.int32)
    rows += tf.gather(np.array(list(offsets.values()), np.int32), places)
    splits = order.row_splits[::count]
    return [
        tf.RaggedTensor.from_row_splits(each, splits, validate=False)
        for each in (rows, weights, places)
    ]


def _combined(
    weights: tf.Tensor, combiners: np.ndarray, cells: tf.Tensor, places: tf.Tensor, count: tf.Tensor
) -> tf.Tensor:
    """Scales the weights so that a cell's weighted sum is what its column's combiner asks for."""
    kept = tf.nn.relu(weights)  # only a sum counts negative weights
    totals = tf.gather(tf.math.unsorted_segment_sum(kept, cells, count), cells)
    if "sqrtn" in combiners:
        roots = tf.sqrt(tf.math.unsorted_segment_sum(tf.square(kept), cells, count))
        totals = tf.where(tf.gather(combiners == "sqrtn", places), tf.gather(roots, cells), totals)
    scaled = tf.math.divide_no_nan(kept, totals)
    if "sum" not in combiners:
        return scaled
    return tf.where(tf.gather(combiners == "sum", places), weights, scaled)
