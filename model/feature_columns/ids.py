"""Each feature column's ids and weights, from the values that a caller sent."""

from collections.abc import Mapping, Sequence
from functools import reduce, singledispatchmethod
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from widedeep.config import Config, feature_columns as types
from widedeep.model.feature_columns.normalizer import normalized
from widedeep.model.features.base import RawValues, fingerprint, keep_items
from widedeep.model.features.parsing import is_absent
from widedeep.model.features.transform import MAX_CROSS_ITEMS
from widedeep.model.layers import item_rows


class Items(NamedTuple):
    """A column's ids, [N, None]. An id out of the column's range stands for none."""

    ids: tf.RaggedTensor
    # One for each flat id. None if all are 1.
    weights: tf.Tensor | None = None


class ColumnIds:
    """The columns of one batch. Each is computed once, however many others are made of it.

    `tables` finds a vocabulary's ids by fingerprint, and gives -1 for other values. `usual` is what
    an absent number counts as, if its feature has no default.
    """

    def __init__(
        self,
        config: Config,
        raw: RawValues,
        tables: Mapping[str, tf.lookup.StaticHashTable],
        usual: Mapping[str, Sequence[float]],
    ) -> None:
        self._config, self._raw, self._tables, self._usual = config, raw, tables, usual
        self._found: dict[str, Items] = {}

    def __getitem__(self, name: str) -> Items:
        if name not in self._found:
            self._found[name] = self._items(self._config.feature_columns[name], name)
        return self._found[name]

    def numbers(self, column: types.NumbersColumn) -> tf.Tensor:
        """[N, width], after the defaults and the normalizer."""
        return self._numbers(column, self._raw[column.feature])

    @singledispatchmethod
    def _items(self, column: types.IndicatorColumn | types.EmbeddingColumn, name: str) -> Items:
        return self[column.column]

    @_items.register
    def _numeric(self, column: types.NumericColumn, name: str) -> Items:
        numbers = self.numbers(column)
        # What is not finite counts as absent. The Estimator's score for it was NaN, or arbitrary.
        usual = self._numbers(column, self._usual_row(column.feature))
        numbers = _finite_or(numbers, _finite_or(usual, 0.0))
        places = tf.zeros_like(numbers, tf.int64) + np.arange(numbers.shape[1])
        return Items(_as_ragged(places), tf.reshape(numbers, [-1]))

    @_items.register
    def _bucketized(self, column: types.BucketizedColumn, name: str) -> Items:
        numbers = self.numbers(column)
        given = np.array(column.boundaries, np.float32)
        is_infinite = np.abs(given) == np.float32(types.INFINITE_BOUNDARY)
        boundaries = np.where(is_infinite, np.copysign(np.inf, given), given)
        buckets = tf.raw_ops.Bucketize(input=numbers, boundaries=boundaries.tolist())
        firsts = np.arange(numbers.shape[1]) * (len(boundaries) + 1)
        return Items(_as_ragged(tf.cast(buckets, tf.int64) + firsts))

    @_items.register
    def _of_values(self, column: types.ValuesColumn, name: str) -> Items:
        values = self._values(column)
        ids = values.with_values(self._ids(column, name, values.values))
        return Items(keep_items(ids, _is_value(values.values)) if column.drop_padding else ids)

    @_items.register
    def _crossed(self, column: types.CrossedColumn, name: str) -> Items:
        parts = [self[part].ids for part in column.columns]
        sizes = reduce(tf.multiply, [tf.cast(each.row_lengths(), tf.float64) for each in parts])
        message = f"The feature column {name} has over {MAX_CROSS_ITEMS:,} items in one row."
        is_small = tf.reduce_all(sizes <= MAX_CROSS_ITEMS)
        with tf.control_dependencies([tf.raw_ops.Assert(condition=is_small, data=[message])]):
            parts[0] = tf.identity(parts[0])
        return Items(tf.ragged.cross_hashed(parts, column.hash_buckets, column.hash_key))

    @_items.register
    def _weighted(self, column: types.WeightedColumn, name: str) -> Items:
        """An id takes the weight at its own place in the row, padding counted."""
        part, ids = self._config.feature_columns[column.column], self[column.column].ids
        if not (isinstance(part, types.ValuesColumn) and part.drop_padding):
            return Items(ids, self._weights(column, ids))
        values = self._values(part)
        weights = tf.boolean_mask(self._weights(column, values), _is_value(values.values))
        return Items(ids, weights)

    def _ids(self, column: types.ValuesColumn, name: str, values: tf.Tensor) -> tf.Tensor:
        if isinstance(column, types.HashedColumn):
            return tf.strings.to_hash_bucket_fast(_as_text(values), column.hash_buckets)
        if isinstance(column, types.VocabularyColumn):
            text = _as_text(values)
            ids, others = self._tables[name].lookup(fingerprint(text)), np.int64(column.default_id)
            if column.oov_buckets:
                others = tf.strings.to_hash_bucket_fast(text, column.oov_buckets)
                others += len(column.vocabulary)
            return tf.where(ids < 0, others, ids)
        if isinstance(column, types.IdentityColumn) and column.default_id is not None:
            is_known = (values >= 0) & (values < column.buckets)
            return tf.where(is_known, values, np.int64(column.default_id))
        return values

    def _values(self, column: types.ValuesColumn) -> tf.RaggedTensor:
        values = self._raw[column.feature]
        if values.dtype == tf.float64:  # an integer that is a number too
            lists = values if isinstance(values, tf.RaggedTensor) else _as_ragged(values)
            values = tf.cast(keep_items(lists, ~is_absent(lists.values)), tf.int64)
        if not column.default:
            return values
        # Each row is a range of the values and, after them, the default.
        is_empty, count = tf.equal(values.row_lengths(), 0), tf.size(values.values, tf.int64)
        starts = tf.where(is_empty, count, values.row_starts())
        stops = tf.where(is_empty, count + len(column.default), values.row_limits())
        pool = tf.concat([values.values, tf.constant(column.default, values.dtype)], 0)
        return tf.gather(pool, tf.ragged.range(starts, stops))

    def _numbers(self, column: types.NumbersColumn, values: tf.Tensor) -> tf.Tensor:
        stand_ins = np.nan if column.absent_is_nan else self._usual_row(column.feature)
        values = tf.where(is_absent(values), stand_ins, values)
        if column.normalizer:
            return tf.ensure_shape(normalized(column.normalizer, values), values.shape)
        return tf.cast(values, tf.float32)

    def _usual_row(self, name: str) -> tf.Tensor:
        given = self._config.features[name].default_values(self._config.data)
        return tf.constant([given or self._usual[name]], self._raw[name].dtype)

    def _weights(self, column: types.WeightedColumn, items: tf.RaggedTensor) -> tf.Tensor:
        """One for each flat item. Those of a row that has no weights are 1."""
        given = self._raw[column.weights]
        if not isinstance(given, tf.RaggedTensor):
            has_default = self._config.features[column.weights].default_values(self._config.data)
            stand_ins = self._usual_row(column.weights) if has_default else 1.0
            given = _as_ragged(tf.where(is_absent(given), stand_ins, given))
        counts, rows = given.row_lengths(), item_rows(items)
        message = f"{column.weights!r} must hold one weight for each item of {column.column!r}."
        are_enough = tf.reduce_all((counts >= items.row_lengths()) | tf.equal(counts, 0))
        # Place 0 holds the 1.
        shifts = tf.gather(given.row_starts() - items.row_starts() + 1, rows)
        places = (tf.range(items.row_splits[-1]) + shifts) * tf.gather(tf.sign(counts), rows)
        with tf.control_dependencies([tf.raw_ops.Assert(condition=are_enough, data=[message])]):
            pool = tf.concat([[1.0], _finite_or(tf.cast(given.values, tf.float32), 0.0)], 0)
        return tf.gather(pool, places)


def numeric_inputs(config: Config, raw: RawValues) -> list[tf.Tensor]:
    """Each numeric column's values, with 1 for what is absent and has no default."""
    columns = [c for c in config.feature_columns.values() if isinstance(c, types.NumericColumn)]
    ones = {each.feature: [1.0] * raw[each.feature].shape[1] for each in columns}
    return list(map(ColumnIds(config, raw, {}, ones).numbers, columns))


def _as_ragged(matrix: tf.Tensor) -> tf.RaggedTensor:
    flat = tf.reshape(matrix, [-1])
    splits = tf.range(0, tf.size(flat, tf.int64) + 1, matrix.shape[1])
    return tf.RaggedTensor.from_row_splits(flat, splits, validate=False)


def _as_text(values: tf.Tensor) -> tf.Tensor:
    return values if values.dtype == tf.string else tf.strings.as_string(values)


def _is_value(values: tf.Tensor) -> tf.Tensor:
    return tf.not_equal(values, "" if values.dtype == tf.string else -1)


def _finite_or(numbers: tf.Tensor, others: tf.Tensor | float) -> tf.Tensor:
    return tf.where(tf.math.is_finite(numbers), numbers, others)
