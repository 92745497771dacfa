"""Gives each row one key for the values of a target encoding's features together."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from widedeep.config.model import MAX_ENCODED_FEATURES, TargetEncodingConfig
from widedeep.core import MISSING_INT64
from widedeep.model.features.binning import Binning
from widedeep.model.features.columns import Columns
from widedeep.model.features.reader import FeatureReader, NumberColumn, is_among
from widedeep.model.layers import concat, item_rows, pick_columns

# `Transform.usual_keys`.
UsualKeys = Callable[[tf.Tensor, Sequence[str]], tf.Tensor]
# A list's key is a sum, which must not overflow.
_SPARE_BITS = 24


class Factor(NamedTuple):
    """A feature as an encoding sees it. A number has the edges between its bins."""

    feature: str
    edges: tuple[float, ...] = ()

    @classmethod
    def of(cls, feature: str, padded: np.ndarray) -> "Factor":
        return cls(feature, tuple(padded[np.isfinite(padded)].tolist()))


class EncodingKeys:
    """The keys of some encodings. `edges` has those of each one's `EncodingTable`."""

    def __init__(
        self,
        reader: FeatureReader,
        encodings: Sequence[TargetEncodingConfig],
        edges: Sequence[np.ndarray],
    ) -> None:
        ids = [reader.config.encoding_id(encoding) for encoding in encodings]
        by_encoding = [
            [Factor.of(name, row) for name, row in zip(own.features, rows, strict=True)]
            for own, rows in zip(ids, edges, strict=True)
        ]
        self._reader = reader
        # In this order, `factor_keys` need not move columns, which is slow.
        places = {name: at for at, name in enumerate(reader.categories)}
        self.factors = sorted(
            dict.fromkeys(factor for own in by_encoding for factor in own),
            key=lambda factor: (_kind(reader, factor), places.get(factor.feature, 0)),
        )
        # [factors, encodings]
        self.uses = np.array([[factor in own for own in by_encoding] for factor in self.factors])
        self._places = np.zeros((len(ids), MAX_ENCODED_FEATURES), np.int32)
        for row, own in zip(self._places, by_encoding, strict=True):
            row[: len(own)] = [1 + self.factors.index(factor) for factor in own]
        # Encodings share a hash table. The salt is of nothing that a warm start may change.
        names = ["\0".join([str(own.bins), *own.features]) for own in ids]
        self._salts = np.array([zlib.crc32(name.encode()) for name in names], np.int64)

    def of_factors(self, values: Columns, usual_keys: UsualKeys) -> tf.Tensor:
        return factor_keys(self.factors, self._reader, values, usual_keys)

    def joined(self, keys: tf.Tensor) -> tf.Tensor:
        """[N, factors] -> [N, encodings]."""
        # Whole rows are several times quicker to gather than columns.
        by_factor = tf.pad(tf.transpose(keys), [[1, 0], [0, 0]])
        parts = tf.transpose(tf.gather(by_factor, self._places.ravel()))
        parts = tf.bitwise.bitwise_xor(parts, self._salts.repeat(MAX_ENCODED_FEATURES))
        parts = tf.reshape(parts, [-1, MAX_ENCODED_FEATURES])
        return tf.reshape(tf.bitcast(tf.fingerprint(parts), tf.int64), [-1, len(self._places)])


def factor_keys(
    factors: Sequence[Factor], reader: FeatureReader, values: Columns, usual_keys: UsualKeys
) -> tf.Tensor:
    """int64 [N, factors]: a category's key, a number's bin, or a key for a list's set of items.

    A missing value is MISSING_INT64. Like factors are read with one op for all.
    """
    kind = partial(_kind, reader)
    blocks, order, missing = list[tf.Tensor](), list[Factor](), tf.constant(MISSING_INT64, tf.int64)
    for context, number in sorted(set(map(kind, factors))):
        alike = [factor for factor in factors if kind(factor) == (context, number)]
        keys, is_missing = (_bins, _categories, _lists)[number](alike, reader, values, usual_keys)
        keys = tf.where(is_missing, missing, keys)
        if context and values.is_request and not kind(order[0] if order else alike[0])[0]:
            keys = tf.tile(keys, [tf.shape(blocks[0])[0], 1])  # the candidates' blocks come first
        blocks.append(keys)
        order += alike
    return pick_columns(concat(blocks, 1), [order.index(factor) for factor in factors])


def _kind(reader: FeatureReader, factor: Factor) -> tuple[bool, int]:
    """Whether it is the context's; and 0 for a number, 1 for a category and 2 for a list."""
    name = factor.feature
    return reader.config.features[name].context, (name in reader.keyed) + (name in reader.lists)


def _bins(
    factors: Sequence[Factor], reader: FeatureReader, values: Columns, usual_keys: UsualKeys
) -> tuple[tf.Tensor, tf.Tensor]:
    matrix, columns = values.numbers([NumberColumn(factor.feature) for factor in factors])
    binning = Binning(columns, [np.array([-np.inf, *factor.edges]) for factor in factors])
    bins = binning.search(matrix)[1]
    return tf.cast(bins, tf.int64), tf.equal(bins, binning.stride - 1)


def _categories(
    factors: Sequence[Factor], reader: FeatureReader, values: Columns, usual_keys: UsualKeys
) -> tuple[tf.Tensor, tf.Tensor]:
    names = [factor.feature for factor in factors]
    keys = usual_keys(values.keys(names), names)
    own = [np.append(reader.missing_keys(name), MISSING_INT64) for name in names]
    return keys, is_among(keys, own)


def _lists(
    factors: Sequence[Factor], reader: FeatureReader, values: Columns, usual_keys: UsualKeys
) -> tuple[tf.Tensor, tf.Tensor]:
    sums, lengths = [], []
    for name, _ in factors:
        items = values.lists[name].keys
        keys = usual_keys(items.values, [name])
        if reader.keyed[name].identity_buckets:  # or 1 and 4 would be as 2 and 3
            keys = tf.bitcast(tf.fingerprint(keys[:, None]), tf.int64)
        keys = tf.bitwise.right_shift(keys, tf.constant(_SPARE_BITS, tf.int64))
        sums.append(tf.math.unsorted_segment_sum(keys, item_rows(items), items.nrows()))
        lengths.append(items.row_lengths())
    return tf.stack(sums, 1), tf.equal(tf.stack(lengths, 1), 0)
