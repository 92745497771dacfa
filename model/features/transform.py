"""The second half of the feature transform: numbers and keys to table rows and scaled inputs.

Training and serving both run it, inside the graph.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import tensorflow as tf

from widedeep.core import MISSING_INT64
from widedeep.model.encodings.lookup import EncodingLookup
from widedeep.model.features.base import FeatureValues, ListItems, RawValues
from widedeep.model.features.binning import Binning, cross_ids_of, heights_of
from widedeep.model.features.columns import Columns
from widedeep.model.features.key_tables import key_table
from widedeep.model.features.reader import FeatureReader, NumberColumn
from widedeep.model.layers import concat, pick_columns
from widedeep.model.statistics import NO_SPELLINGS, Statistics
from widedeep.model.tables.layout import (
    FIRST_KNOWN_ROW,
    MISSING_ROW,
    UNSEEN_ROW,
    Layout,
    Lookup,
    SparseFeature,
    given_knots,
)

# What the network takes, all with one row an example. Under a lookup's name are its row numbers:
# [N, features], or ragged for a list, whose weights are under "<name>_weights". If its crosses
# have means, "<name>_absent" tells where each lacks a part that was rarely missing: [N, crosses].
# A joined lookup is ragged too, and "<name>_places" has each item's feature column.
# Target encodings are [N, inputs], or in training [N, members, inputs].
Encoded = dict[str, tf.Tensor | tf.RaggedTensor]
# What a cross hashes of each of its features: keys or bins, [N, 1], or ragged for a list.
Factors = list[tf.Tensor | tf.RaggedTensor]
# Only among the inputs of several requests: the number of each candidate's context.
OWNERS = "owners"
MAX_CROSS_ITEMS = 100_000
_SALT = 0x9E3779B97F4A7C15


class Transform:
    """Holds a lookup table, so it belongs to the graph, or the eager context, that built it.

    One that is built `in_function` makes its table on whichever machine runs that `tf.function`.
    """

    def __init__(
        self,
        reader: FeatureReader,
        statistics: Statistics,
        layout: Layout,
        in_function: bool = False,
    ) -> None:
        self._reader, self._statistics, self._layout = reader, statistics, layout
        self._features = reader.config.features
        self._columns = {number: column for column, number in enumerate(reader.numbers)}
        # All features share one table; a salt keeps their keys apart.
        names = [*reader.categories, *reader.lists]
        self._salts = {name: (index + 1) * _SALT % 2**63 for index, name in enumerate(names)}
        table = partial(key_table, in_function=in_function)
        self._known = table(*self._known_keys(names), UNSEEN_ROW) if names else None
        self._respelling = table(*self._key_changes(), 0) if statistics.spellings else None
        self._encodings = [
            EncodingLookup(name, reader, statistics, layout, in_function)
            for name in layout.encodings
        ]
        self._feature_columns = None
        if reader.config.feature_columns:
            from widedeep.model.feature_columns.lookup import ColumnLookup

            self._feature_columns = ColumnLookup(reader, statistics, layout, in_function)

    def __call__(self, values: FeatureValues) -> Encoded:
        return self._encode(Columns([(self._reader, values)]))

    def request(self, context: FeatureValues, candidates: FeatureValues) -> Encoded:
        """Encodes what `request_readers` read. What depends on the context alone has one row."""
        readers = self._reader.request_readers()
        return self._encode(Columns(list(zip(readers, (context, candidates), strict=True))))

    def requests(self, contexts: FeatureValues, candidates: FeatureValues) -> Encoded:
        """As `request`, for several contexts. Each has as many candidates, side by side."""
        rows, readers = candidates.row_counts()[0], self._reader.request_readers()
        owners = tf.range(rows) // tf.maximum(rows // tf.maximum(contexts.row_counts()[0], 1), 1)
        sources = list(zip(readers, (contexts, candidates), strict=True))
        return self._encode(Columns(sources, owners)) | {OWNERS: owners}

    def context(self, contexts: FeatureValues) -> Encoded:
        """The lookups and the numbers that depend on the context alone."""
        layout, values = self._layout, Columns([(self._reader.request_readers()[0], contexts)])
        lookups = [lookup for lookup in layout.lookups if lookup.context]
        return self._parts(values, lookups, layout.context_parts().intersection(layout.scaled))

    def _encode(self, values: Columns) -> Encoded:
        encoded: Encoded = {**self._feature_columns(values.raw())} if self._feature_columns else {}
        lookups = [lookup for lookup in self._layout.lookups if not lookup.is_joined]
        encoded |= self._parts(values, lookups, self._layout.scaled)
        for encodings in self._encodings:
            encoded |= encodings(values, self.usual_keys)
        return encoded

    def _parts(self, values: Columns, lookups: list[Lookup], scaled: Collection[str]) -> Encoded:
        encoded: Encoded = {}
        for lookup in lookups:
            encode = self._list if lookup.is_list else self._singles
            encoded |= encode(lookup, values)
        for name in scaled:
            encoded |= self._deep_numbers(name, values)
        return encoded

    def crossed_items(self, raw: RawValues) -> list[tf.Tensor]:
        """For each crossed feature column, about how many items each row has: [N], in float64."""
        return self._feature_columns.crossed_items(raw) if self._feature_columns else []

    def category_rows(self, keys: tf.Tensor, names: Sequence[str]) -> tf.Tensor:
        """Keys [N, len(names)] -> each one's row among its feature's rows, as int32."""
        assert self._known is not None
        features = [self._reader.keyed[name] for name in names]
        rows = self._known.lookup(self._salted(keys, names))
        if any(feature.hash_buckets for feature in features):
            buckets = _int64(feature.hash_buckets or 1 for feature in features)
            bucket = tf.cast(tf.truncatemod(keys, buckets), tf.int32)
            rows = tf.where(tf.equal(rows, UNSEEN_ROW), bucket + UNSEEN_ROW, rows)
        if any(feature.identity_buckets for feature in features):
            sizes = _int64(feature.identity_buckets or 0 for feature in features)
            own_row = tf.cast(keys, tf.int32) + FIRST_KNOWN_ROW
            rows = tf.where((keys >= 0) & (keys < sizes), own_row, rows)
        return rows

    def usual_keys(self, keys: tf.Tensor, names: Sequence[str]) -> tf.Tensor:
        """Keys [N, len(names)], with paris as Paris. `category_rows` knows both without this."""
        if self._respelling is None or self._statistics.spellings.keys().isdisjoint(names):
            return keys
        return tf.bitwise.bitwise_xor(keys, self._respelling.lookup(self._salted(keys, names)))

    def cross_without(
        self, cross: SparseFeature, values: FeatureValues, names: Collection[str]
    ) -> tf.Tensor:
        """The bucket that each row would have in a cross of no lists, if it lacked `names`."""
        factors = self._cross_factors(cross, Columns([(self._reader, values)]))
        for at, name in enumerate(cross.name):
            if name in names:
                factors[at] = tf.zeros_like(factors[at]) + self._missing_factor(name)
        return self._cross(cross, factors).values

    def _known_keys(self, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        keys, rows = [], []
        for name in names:
            vocabulary = self._statistics.vocabularies.get(name, np.empty(0, np.int64))
            markers = np.setdiff1d(self._reader.missing_keys(name), vocabulary)
            others, usual = self._statistics.spellings.get(name, NO_SPELLINGS).T
            keys.append(np.concatenate([markers, vocabulary, others]) ^ self._salts[name])
            rows.append(np.full(len(markers), MISSING_ROW))
            rows.append(np.arange(len(vocabulary)) + FIRST_KNOWN_ROW)
            if len(usual):
                order = np.argsort(vocabulary)
                rows.append(order[np.searchsorted(vocabulary[order], usual)] + FIRST_KNOWN_ROW)
        return np.concatenate(keys), np.concatenate(rows).astype(np.int32)

    def _key_changes(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys of other spellings, and the bits in which each differs from its usual key."""
        spellings = self._statistics.spellings
        keys = [pairs[:, 0] ^ self._salts[name] for name, pairs in spellings.items()]
        return np.concatenate(keys), np.bitwise_xor(*np.concatenate([*spellings.values()]).T)

    def _salted(self, keys: tf.Tensor, names: Sequence[str]) -> tf.Tensor:
        return tf.bitwise.bitwise_xor(keys, _int64(map(self._salts.get, names)))

    def _singles(self, lookup: Lookup, values: Columns) -> Encoded:
        # A layout places categories first, then bins, then crosses.
        parts = []
        if names := [sparse.name[0] for sparse in lookup.features if sparse.kind == "category"]:
            parts.append(self.category_rows(values.keys(names), names))
        if numbers := [NumberColumn(*s.name) for s in lookup.features if s.kind == "bins"]:
            knots = [self._layout.wide_knots[number] for number in numbers]
            parts.append(self._bins(values, numbers, knots))
        crosses = {s: self._cross_factors(s, values) for s in lookup.features if s.kind == "cross"}
        parts += [self._cross(*cross).values[:, None] for cross in crosses.items()]
        rows = concat(parts, 1)
        offsets = self._layout.tables[lookup.table].offsets
        rows += [offsets[sparse] for sparse in lookup.features]
        return {lookup.name: rows} | self._absent_parts(lookup, crosses)

    def _list(self, lookup: Lookup, values: Columns) -> Encoded:
        (sparse,) = lookup.features
        crosses = {}
        if sparse.kind == "cross":
            crosses[sparse] = self._cross_factors(sparse, values)
            shape = self._cross(sparse, crosses[sparse])
            rows, weights = shape.values, tf.ones_like(shape.values, tf.float32)
        else:
            items = values.lists[sparse.name[0]]
            shape, weights = items.keys, items.weights
            rows = self.category_rows(shape.values[:, None], sparse.name)[:, 0]
            is_hashed = self._reader.keyed[sparse.name[0]].hash_buckets
            if not (is_hashed or self._reader.types[sparse.name[0]].counts_unseen_items):
                weights = tf.where(tf.equal(rows, UNSEEN_ROW), 0.0, weights)
        rows += self._layout.tables[lookup.table].offsets[sparse]
        name = lookup.name
        encoded = {name: shape.with_values(rows), f"{name}_weights": shape.with_values(weights)}
        return encoded | self._absent_parts(lookup, crosses)

    def _bins(
        self, values: Columns, numbers: Sequence[NumberColumn], knots: Sequence[np.ndarray]
    ) -> tf.Tensor:
        """Each number's bin; a missing one gets the bin after its last."""
        matrix, columns = values.numbers(numbers)
        bins = Binning(columns, knots).search(matrix)[1]
        return tf.minimum(bins, [len(column) for column in knots])

    def _cross(self, sparse: SparseFeature, factors: Factors) -> tf.RaggedTensor:
        buckets = tf.ragged.cross_hashed(factors, num_buckets=sparse.rows)
        return buckets.with_values(tf.cast(buckets.values, tf.int32))

    def _absent_parts(self, lookup: Lookup, crosses: Mapping[SparseFeature, Factors]) -> Encoded:
        def lacks(name: str, factor: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
            if name in self._reader.lists:
                return tf.equal(factor.row_lengths(), 0)[:, None]
            return tf.equal(factor, self._missing_factor(name))

        if not any(map(self._layout.rarely_missing_parts, crosses)):
            return {}
        columns = []
        for cross, factors in crosses.items():
            names = self._layout.rarely_missing_parts(cross)
            parts = [lacks(name, factors[cross.name.index(name)]) for name in names]
            columns.append(reduce(tf.logical_or, parts or [tf.zeros_like(factors[0], tf.bool)]))
        return {f"{lookup.name}_absent": concat(columns, 1)}

    def _cross_factors(self, sparse: SparseFeature, values: Columns) -> Factors:
        """Keys, not rows, so that a new vocabulary leaves the buckets as they were."""
        factors = [self._cross_factor(name, values) for name in sparse.name]
        checks = []
        if sparse.is_list:
            largest = tf.reduce_max(cross_sizes(sparse, values.lists_by_row(sparse.name)))
            names = " and ".join(sparse.name)
            message = f"The cross of {names} has over {MAX_CROSS_ITEMS:,} items in one row."
            checks = [tf.raw_ops.Assert(condition=largest <= MAX_CROSS_ITEMS, data=[message])]
        with tf.control_dependencies(checks):
            if values.is_request and not sparse.context:
                factors = self._for_each_candidate(factors, sparse.name, values.owners)
            return [tf.identity(factor) for factor in factors] if checks else factors

    def _for_each_candidate(
        self, factors: Factors, names: Sequence[str], owners: tf.Tensor | None
    ) -> Factors:
        """Repeats the factors of a cross that belong to the context."""
        pairs = [(f, self._features[n].context) for f, n in zip(factors, names, strict=True)]
        own = next(factor for factor, is_context in pairs if not is_context)
        rows = own.nrows(tf.int32) if isinstance(own, tf.RaggedTensor) else tf.shape(own)[0]
        firsts = tf.zeros([rows], tf.int32) if owners is None else owners
        return [tf.gather(factor, firsts) if is_context else factor for factor, is_context in pairs]

    def _cross_factor(self, name: str, values: Columns) -> tf.Tensor | tf.RaggedTensor:
        if name in values.lists:
            items = values.lists[name].keys
            return items.with_values(self.usual_keys(items.values, [name]))
        if name in self._reader.categories:
            keys = self.usual_keys(values.keys([name]), [name])
            missing = tf.reduce_any(tf.equal(keys, self._reader.missing_keys(name)), 1, True)
            return tf.where(missing, self._missing_factor(name), keys)
        number, knots, ids = self._crossed_number(name)
        return tf.gather(ids, self._bins(values, [number], [knots]))

    def _missing_factor(self, name: str) -> tf.Tensor:
        is_key = name in self._reader.categories
        return tf.constant(MISSING_INT64 if is_key else self._crossed_number(name)[2][-1], tf.int64)

    def _crossed_number(self, name: str) -> tuple[NumberColumn, np.ndarray, np.ndarray]:
        """The number by which a feature is crossed, its knots, and what is hashed for each bin."""
        number = next(number for number in self._reader.numbers if number.feature == name)
        learned = self._statistics.cross_knots[column := self._columns[number]]
        if (knots := given_knots(self._features[name], learned)) is learned:
            return number, knots, cross_ids_of(self._statistics, column)
        return number, knots, np.arange(len(knots) + 1)

    def _deep_numbers(self, part: str, values: Columns) -> Encoded:
        statistics, scaled = self._statistics, self._layout.scaled[part]
        binning = deep_binning(self._reader, statistics, scaled)
        # A request's numbers lie in other columns than those that the statistics follow.
        matrix, columns = values.numbers(scaled)
        cells, fractions = Binning(columns, binning.knots).locate(matrix)
        heights = [heights_of(statistics, column) for column in binning.columns]
        encoded = {part: binning.interpolate(heights, cells, fractions)}
        for name, curves in self._layout.curves.items():
            if curves.scaled != part:
                continue
            places = [scaled.index(number) for number in curves.numbers]
            shifts = np.int32(binning.stride) * (np.arange(len(places)) - places).astype(np.int32)
            picked = pick_columns(cells, places)
            encoded[f"{name}_cells"] = picked + shifts if shifts.any() else picked
            encoded[f"{name}_fractions"] = pick_columns(fractions, places)
        return encoded


def cross_sizes(cross: SparseFeature, lists: Mapping[str, ListItems]) -> tf.Tensor:
    """The items in each row of a cross of lists: [N], in float64, which does not overflow."""
    lengths = [lists[name].keys.row_lengths() for name in cross.name if name in lists]
    return reduce(tf.multiply, [tf.cast(each, tf.float64) for each in lengths])


def deep_binning(
    reader: FeatureReader, statistics: Statistics, numbers: Sequence[NumberColumn]
) -> Binning:
    columns = {number: column for column, number in enumerate(reader.numbers)}
    picked = [columns[number] for number in numbers]
    return Binning(picked, [statistics.knots[column] for column in picked])


def _int64(values: Any) -> np.ndarray:
    """One for each column; or a scalar if all are equal, which is quicker to compute with."""
    array = np.array(list(values), np.int64)
    return array[0, ...] if (array == array[0]).all() else array
