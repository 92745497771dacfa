"""Counts the keys of every training row, to choose each feature's vocabulary."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from widedeep.config import Config
from widedeep.core import WideDeepError
from widedeep.model.features.categorical import fingerprint, normalized
from widedeep.model.features.reader import FeatureReader
from widedeep.trainer.input.pipeline import window_rows
from widedeep.trainer.input.records import Records, with_options, without_autograph
from widedeep.trainer.input.values import VALUE_TYPE

DEFAULT_MAX_VOCABULARY = 1_000_000
_PENDING_KEYS = 1 << 18


class KeyCounter:
    """Counts keys exactly up to `capacity` distinct ones, and past it forgets the rarest.

    It keeps the text of those that have been seen `min_count` times.
    """

    def __init__(self, capacity: int, min_count: int) -> None:
        self._capacity, self._min_count = capacity, min_count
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

    def most_frequent(self) -> np.ndarray:
        self._merge()
        order = np.argsort(-self._counts, kind="stable")
        return self._keys[order[self._counts[order] >= self._min_count]]

    def text_of(self, keys: np.ndarray) -> pa.Array:
        return self._text.take(pc.index_in(pa.array(keys), pa.array(self._named_keys)))

    def _merge(self) -> None:
        if not self._pending:
            return
        fresh, fresh_counts, text = zip(*self._pending, strict=True)
        keys, places = np.unique(np.concatenate([self._keys, *fresh]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([self._counts, *fresh_counts])).astype(np.int64)

        earlier, pending = np.split(places, [len(self._keys)])
        is_new = counts >= self._min_count
        is_new[earlier[self._counts >= self._min_count]] = False
        seen_at = np.zeros(len(keys), np.int64)
        seen_at[pending] = np.arange(len(pending))
        named = pa.array(tf.gather(tf.concat(text, 0), seen_at[is_new]).numpy(), VALUE_TYPE)
        self._named_keys = np.concatenate([self._named_keys, keys[is_new]])
        self._text = pa.concat_arrays([self._text, named])

        if len(keys) > self._capacity:
            kept = np.sort(np.argsort(-counts, kind="stable")[: self._capacity])
            keys, counts = keys[kept], counts[kept]
            frequent = keys[counts >= self._min_count]
            self._named_keys, self._text = frequent, self.text_of(frequent)
        self._keys, self._counts, self._pending, self._pending_size = keys, counts, [], 0


def learn_vocabularies(
    reader: FeatureReader, records: Records, min_count: int
) -> tuple[dict[str, np.ndarray], dict[str, pa.Array]]:
    """The keys of each feature that has a vocabulary, and the values that they stand for."""
    features = reader.config.features
    owners = _vocabulary_owners(reader.config)
    sizes = {name: features[name].max_size or DEFAULT_MAX_VOCABULARY for name in owners.values()}
    # Extra capacity keeps a value that is rare in the first rows but frequent overall.
    counters = {
        name: KeyCounter(max(2 * size, 100_000), features[name].min_count or min_count)
        for name, size in sizes.items()
    }
    for batch in _key_batches(reader, records, list(owners)) if counters else ():
        for name, (keys, counts, text) in batch.items():
            counters[owners[name]].add(keys.numpy(), counts.numpy(), text)

    vocabularies, values = {}, {}
    for name, counter in counters.items():
        keys = counter.most_frequent()
        vocabularies[name] = keys[~np.isin(keys, reader.missing_keys(name))][: sizes[name]]
        values[name] = counter.text_of(vocabularies[name])
    for name, first in owners.items():
        vocabularies[name], values[name] = vocabularies[first], values[first]
    for name, feature in features.items():
        if feature.vocabulary:
            given = list(feature.vocabulary)
            keys = fingerprint(normalized(given) if feature.normalize else given).numpy()
            if len(np.unique(keys)) < len(keys):
                raise WideDeepError(f"features.{name}: normalize makes two of its values one.")
            vocabularies[name], values[name] = keys, pa.array(given, VALUE_TYPE)
    return vocabularies, values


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


def _vocabulary_owners(config: Config) -> dict[str, str]:
    """For each feature that learns a vocabulary, the first with which it shares it."""
    firsts: dict[str, str] = {}
    shared = {n: f.shared_embedding for n, f in config.features.items() if f.learns_vocabulary}
    return {name: firsts.setdefault(key, name) if key else name for name, key in shared.items()}
