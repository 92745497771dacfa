"""What the model learns from the data before training: bins, vocabularies, the label's prior."""

from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from widedeep.config import Config
from widedeep.model.features import FeatureValues
from widedeep.model.features.binning import find_knots
from widedeep.model.features.categorical import fingerprint
from widedeep.model.features.reader import FeatureReader

DEFAULT_MAX_VOCABULARY = 1_000_000
# Numbers and the label are described by the first rows, which are a random sample of shuffled
# shards. Only vocabularies need every row.
SAMPLE_ROWS = 1 << 15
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
        fresh, counts = np.unique(
            np.concatenate([self._keys[:0], *self._pending]), return_counts=True
        )
        keys, places = np.unique(np.concatenate([self._keys, fresh]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([self._counts, counts])).astype(np.int64)
        if len(keys) > self._capacity:
            kept = np.sort(np.argsort(-counts, kind="stable")[: self._capacity])
            keys, counts = keys[kept], counts[kept]
        self._keys, self._counts, self._pending, self._pending_size = keys, counts, [], 0


def learn_vocabularies(
    reader: FeatureReader, batches: Iterable[dict[str, tf.Tensor]], min_count: int
) -> dict[str, np.ndarray]:
    """The vocabulary of each feature that has one. `batches` come from `keys_to_count`."""
    features = reader.config.features
    owners = _vocabulary_owners(reader.config)
    sizes = {name: features[name].max_size or DEFAULT_MAX_VOCABULARY for name in owners.values()}
    # Room to spare lets a value that is frequent overall survive while it still looks rare.
    counters = {name: KeyCounter(max(2 * size, 100_000)) for name, size in sizes.items()}
    for batch in batches if counters else ():
        for name, keys in batch.items():
            counters[owners[name]].add(keys.numpy())

    vocabularies = {}
    for name, counter in counters.items():
        keys = counter.most_frequent(features[name].min_count or min_count)
        vocabularies[name] = keys[~np.isin(keys, reader.missing_keys(name))][: sizes[name]]
    vocabularies |= {name: vocabularies[first] for name, first in owners.items()}
    for name, feature in features.items():
        if feature.vocabulary:
            vocabularies[name] = fingerprint(list(feature.vocabulary)).numpy()
    return vocabularies


def keys_to_count(reader: FeatureReader, values: FeatureValues) -> dict[str, tf.Tensor]:
    """The flat keys of each feature that learns a vocabulary."""
    keys = {name: items.keys.values for name, items in values.lists.items()}
    if values.keys is not None:
        keys |= zip(reader.categories, tf.unstack(values.keys, axis=1), strict=True)
    return {name: keys[name] for name in _vocabulary_owners(reader.config)}


def _vocabulary_owners(config: Config) -> dict[str, str]:
    """For each feature that learns a vocabulary, the first with which it shares it."""
    firsts: dict[str, str] = {}
    return {
        name: firsts.setdefault(feature.shared_embedding, name)
        if feature.shared_embedding
        else name
        for name, feature in config.features.items()
        if feature.learns_vocabulary
    }


def describe_numbers(
    numbers: np.ndarray, bins: list[int], cross_bins: int
) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray, list[np.ndarray]]:
    """The knots, shares, moments and cross knots of each column of a sample."""
    knots, shares, moments, cross_knots = [], [], [], []
    for column, count in zip(numbers.T, bins, strict=True):
        present = np.sort(column[~np.isnan(column)])
        knots.append(find_knots(present, count))
        cross_knots.append(find_knots(present, cross_bins))
        sizes = np.diff(np.searchsorted(present, knots[-1]), append=len(present)) + 1e-3
        shares.append(sizes / sizes.sum())
        trimmed = present[len(present) // 200 : len(present) - len(present) // 200].astype(float)
        moments.append((trimmed.mean(), trimmed.std()) if len(present) else (0.0, 0.0))
    return knots, shares, np.reshape(moments, (-1, 2)), cross_knots
