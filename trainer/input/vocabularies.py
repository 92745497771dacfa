"""Counts the keys of every training row, to choose each feature's vocabulary."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from widedeep.config import Config
from widedeep.core import WideDeepError
from widedeep.model.features.categorical import fingerprint, normalized
from widedeep.model.features.reader import FeatureReader
from widedeep.trainer.input.counts import CarriedCounts, KeyCounts
from widedeep.trainer.input.pipeline import window_rows
from widedeep.trainer.input.records import Records, with_options, without_autograph
from widedeep.trainer.input.values import VALUE_TYPE

DEFAULT_MAX_VOCABULARY = 1_000_000
_PENDING_KEYS = 1 << 18
# As shares of `min_count`: below the first a value leaves, and below the second its count goes.
_STAYS, _REMEMBERED = 0.5, 0.2


@dataclass(frozen=True)
class Vocabularies:
    """By feature: the keys in the order of their rows, and the values that they stand for."""

    keys: Mapping[str, np.ndarray] = field(default_factory=dict)
    values: Mapping[str, pa.Array] = field(default_factory=dict)
    counts: CarriedCounts = field(default_factory=CarriedCounts)


class KeyCounter:
    """Counts keys exactly up to `capacity` distinct ones, and past it forgets the rarest.

    It keeps the text of those that have been seen `min_count` times, with their `earlier` counts.
    """

    def __init__(self, capacity: int, min_count: int, earlier: KeyCounts) -> None:
        self.capacity, self.min_count, self.earlier = capacity, min_count, earlier
        self._keys, self._counts = np.empty(0, np.int64), np.empty(0, np.int64)
        self._named_keys, self._text = np.empty(0, np.int64), pa.array([], VALUE_TYPE)
        self._pending: list[tuple[np.ndarray, np.ndarray, tf.Tensor]] = []
        self._pending_size = 0

    def add(self, keys: np.ndarray, counts: np.ndarray, text: tf.Tensor) -> None:
        """`text` stays a tensor, as only a few of its strings are ever read."""
        self._pending.append((keys, counts, text))
        self._pending_size += counts.sum()
        if self._pending_size > max(_PENDING_KEYS, len(self._keys) // 2):
            self._merge()

    def counted(self) -> KeyCounts:
        """Without the earlier counts."""
        self._merge()
        return KeyCounts(self._keys, self._counts)

    def text_of(self, keys: np.ndarray) -> pa.Array:
        return self._text.take(pc.index_in(pa.array(keys), pa.array(self._named_keys)))

    def _is_frequent(self, keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return counts + self.earlier.of(keys) >= self.min_count

    def _merge(self) -> None:
        if not self._pending:
            return
        fresh, fresh_counts, text = zip(*self._pending, strict=True)
        keys, places = np.unique(np.concatenate([self._keys, *fresh]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([self._counts, *fresh_counts])).astype(np.int64)

        earlier, pending = np.split(places, [len(self._keys)])
        is_new = self._is_frequent(keys, counts)
        is_new[earlier[self._is_frequent(self._keys, self._counts)]] = False
        seen_at = np.zeros(len(keys), np.int64)
        seen_at[pending] = np.arange(len(pending))
        named = pa.array(tf.gather(tf.concat(text, 0), seen_at[is_new]).numpy(), VALUE_TYPE)
        self._named_keys = np.concatenate([self._named_keys, keys[is_new]])
        self._text = pa.concat_arrays([self._text, named])

        if len(keys) > self.capacity:
            kept = np.sort(np.argsort(-counts, kind="stable")[: self.capacity])
            keys, counts = keys[kept], counts[kept]
            frequent = keys[self._is_frequent(keys, counts)]
            self._named_keys, self._text = frequent, self.text_of(frequent)
        self._keys, self._counts, self._pending, self._pending_size = keys, counts, [], 0


def learn_vocabularies(
    reader: FeatureReader, records: Records, min_count: int, earlier: Vocabularies
) -> Vocabularies:
    """`earlier` are those of a warm start, with their counts decayed."""
    features = reader.config.features
    owners = vocabulary_owners(reader.config)
    sizes = {name: features[name].max_size or DEFAULT_MAX_VOCABULARY for name in owners.values()}
    # Of the features that share a vocabulary, any may be the one that had it before.
    sources = {owner: name for name, owner in reversed(owners.items()) if name in earlier.keys}
    counters = {
        name: KeyCounter(
            # Extra capacity keeps a value that is rare in the first rows but frequent overall.
            max(2 * size, 100_000),
            features[name].min_count or min_count,
            earlier.counts.features.get(sources.get(name, ""), KeyCounts()),
        )
        for name, size in sizes.items()
    }
    for batch in _key_batches(reader, records, list(owners)) if counters else ():
        for name, (keys, counts, text) in batch.items():
            counters[owners[name]].add(keys.numpy(), counts.numpy(), text)

    vocabularies, values, carried = {}, {}, {}
    for name, counter in counters.items():
        source, totals = sources.get(name, ""), counter.counted().plus(counter.earlier)
        known = earlier.keys.get(source, np.empty(0, np.int64))
        keys = _ranked(counter, totals, known)
        vocabularies[name] = keys = keys[~np.isin(keys, reader.missing_keys(name))][: sizes[name]]
        values[name], carried[name] = counter.text_of(keys), _remembered(counter, totals, keys)
        if source in earlier.values:
            then = earlier.values[source].take(pc.index_in(keys, pa.array(known)))
            values[name] = pc.coalesce(values[name], then)
    for name, first in owners.items():
        vocabularies[name], values[name] = vocabularies[first], values[first]
    for name, feature in features.items():
        if feature.vocabulary:
            given = list(feature.vocabulary)
            keys = fingerprint(normalized(given) if feature.normalize else given).numpy()
            if len(np.unique(keys)) < len(keys):
                raise WideDeepError(f"features.{name}: normalize makes two of its values one.")
            vocabularies[name], values[name] = keys, pa.array(given, VALUE_TYPE)
    return Vocabularies(
        vocabularies, values, CarriedCounts(earlier.counts.rows + records.rows, carried)
    )


def _ranked(counter: KeyCounter, totals: KeyCounts, known: np.ndarray) -> np.ndarray:
    """The keys that enter or stay, by falling count. Those that the new rows lack come last."""
    seen, least = counter.counted().keys, counter.min_count
    staying = known[totals.of(known) >= _STAYS * least]
    current = seen[(totals.of(seen) >= least) | np.isin(seen, staying)]
    parts = current, staying[~np.isin(staying, current)]
    return np.concatenate([keys[np.argsort(-totals.of(keys), kind="stable")] for keys in parts])


def _remembered(counter: KeyCounter, totals: KeyCounts, vocabulary: np.ndarray) -> KeyCounts:
    """The counts of the vocabulary, and of the keys that are nearest to entering it."""
    worth = np.where(np.isin(totals.keys, vocabulary), np.inf, totals.counts)
    kept = np.flatnonzero(worth >= _REMEMBERED * counter.min_count)
    if len(kept) > counter.capacity:
        kept = np.sort(kept[np.argsort(-worth[kept], kind="stable")[: counter.capacity]])
    return KeyCounts(totals.keys[kept], totals.counts[kept])


def _key_batches(reader: FeatureReader, records: Records, names: list[str]) -> tf.data.Dataset:
    """For each feature, a batch's distinct keys, their counts and their text."""

    def distinct(keys: tf.Tensor, text: tf.Tensor) -> tuple[tf.Tensor, ...]:
        found, places, counts = tf.unique_with_counts(keys)
        firsts = tf.math.unsorted_segment_min(tf.range(tf.size(keys)), places, tf.size(found))
        return found, counts, tf.gather(text, firsts)

    def count(examples: tf.Tensor) -> dict[str, tuple[tf.Tensor, ...]]:
        values = reader.from_examples(examples, plain=records.plain)
        pairs = {name: (items.keys.values, items.text) for name, items in values.lists.items()}
        if values.keys is not None:
            columns = zip(*(tf.unstack(m, axis=1) for m in (values.keys, values.text)), strict=True)
            pairs |= zip(reader.categories, columns, strict=True)
        return {name: distinct(*pairs[name]) for name in names}

    batches = records.examples().batch(window_rows(len(reader.numbers + reader.categories)))
    return with_options(batches.map(without_autograph(count)).prefetch(1))


def vocabulary_owners(config: Config) -> dict[str, str]:
    """For each feature that learns a vocabulary, the first with which it shares it."""
    firsts: dict[str, str] = {}
    shared = {n: f.shared_embedding for n, f in config.features.items() if f.learns_vocabulary}
    return {name: firsts.setdefault(key, name) if key else name for name, key in shared.items()}
