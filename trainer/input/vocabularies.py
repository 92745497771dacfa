"""Counts the keys of every training row, to choose each feature's vocabulary."""

import numpy as np
import tensorflow as tf

from widedeep.config import Config
from widedeep.core import WideDeepError
from widedeep.model.features.categorical import fingerprint, normalized
from widedeep.model.features.reader import FeatureReader
from widedeep.trainer.input.pipeline import window_rows
from widedeep.trainer.input.records import Records, with_options, without_autograph

DEFAULT_MAX_VOCABULARY = 1_000_000
_PENDING_KEYS = 1 << 18


class KeyCounter:
    """Counts keys exactly up to `capacity` distinct ones, and past it forgets the rarest."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._keys, self._counts = np.empty(0, np.int64), np.empty(0, np.int64)
        self._pending: list[np.ndarray] = []
        self._pending_size = 0

    def add(self, keys: np.ndarray) -> None:
        self._pending.append(keys.copy())
        self._pending_size += len(keys)
        if self._pending_size > max(_PENDING_KEYS, len(self._keys) // 2):
            self._merge()

    def most_frequent(self, min_count: int) -> np.ndarray:
        self._merge()
        order = np.argsort(-self._counts, kind="stable")
        return self._keys[order[self._counts[order] >= min_count]]

    def _merge(self) -> None:
        pending = np.concatenate([self._keys[:0], *self._pending])
        fresh, counts = np.unique(pending, return_counts=True)
        keys, places = np.unique(np.concatenate([self._keys, fresh]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([self._counts, counts])).astype(np.int64)
        if len(keys) > self._capacity:
            kept = np.sort(np.argsort(-counts, kind="stable")[: self._capacity])
            keys, counts = keys[kept], counts[kept]
        self._keys, self._counts, self._pending, self._pending_size = keys, counts, [], 0


def learn_vocabularies(
    reader: FeatureReader, records: Records, min_count: int
) -> dict[str, np.ndarray]:
    """The vocabulary of each feature that has one."""
    features = reader.config.features
    owners = _vocabulary_owners(reader.config)
    sizes = {name: features[name].max_size or DEFAULT_MAX_VOCABULARY for name in owners.values()}
    # Extra capacity keeps a value that is rare in the first rows but frequent overall.
    counters = {name: KeyCounter(max(2 * size, 100_000)) for name, size in sizes.items()}
    for batch in _key_batches(reader, records, list(owners)) if counters else ():
        for name, keys in batch.items():
            counters[owners[name]].add(keys.numpy())

    vocabularies = {}
    for name, counter in counters.items():
        keys = counter.most_frequent(features[name].min_count or min_count)
        vocabularies[name] = keys[~np.isin(keys, reader.missing_keys(name))][: sizes[name]]
    vocabularies |= {name: vocabularies[first] for name, first in owners.items()}
    for name, feature in features.items():
        if feature.vocabulary:
            values = list(feature.vocabulary)
            keys = fingerprint(normalized(values) if feature.normalize else values).numpy()
            if len(np.unique(keys)) < len(keys):
                raise WideDeepError(f"features.{name}: normalize makes two of its values one.")
            vocabularies[name] = keys
    return vocabularies


def _key_batches(reader: FeatureReader, records: Records, names: list[str]) -> tf.data.Dataset:
    def flat_keys(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        values = reader.from_examples(examples, plain=records.plain)
        keys = {name: items.keys.values for name, items in values.lists.items()}
        if values.keys is not None:
            keys |= zip(reader.categories, tf.unstack(values.keys, axis=1), strict=True)
        return {name: keys[name] for name in names}

    batches = records.examples().batch(window_rows(len(reader.numbers + reader.categories)))
    return with_options(batches.map(without_autograph(flat_keys)).prefetch(1))


def _vocabulary_owners(config: Config) -> dict[str, str]:
    """For each feature that learns a vocabulary, the first with which it shares it."""
    firsts: dict[str, str] = {}
    shared = {n: f.shared_embedding for n, f in config.features.items() if f.learns_vocabulary}
    return {name: firsts.setdefault(key, name) if key else name for name, key in shared.items()}
