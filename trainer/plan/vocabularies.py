"""Chooses each feature's vocabulary from the counts of its keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from widedeep.config import CategoricalConfig, Config, KeysConfig, defaults
from widedeep.config.events import HISTORY
from widedeep.core import WideDeepError
from widedeep.model.features import FeatureValues, fingerprint
from widedeep.model.features.categorical import normalized
from widedeep.model.features.reader import FeatureReader
from widedeep.model.statistics import NO_SPELLINGS, usual_keys
from widedeep.trainer.input.sample import Sample
from widedeep.trainer.plan.spellings import PARSED, find_spellings
from widedeep.trainer.stored.plan import VALUE_TYPE, CarriedCounts, KeyCounts

DEFAULT_MAX_VOCABULARY = 1_000_000
_PENDING_KEYS = 1 << 18
# Shares of `min_count`. Below the first, a value leaves the vocabulary. Below the second, its count
# is forgotten.
_STAYS, _REMEMBERED = 0.5, 0.2
_FIRST_LOOK = 512
# Normalizing is slow, so it is off unless this share of the values look like numbers or booleans.
_MIN_SHARE = 0.1


@dataclass(frozen=True)
class Vocabularies:
    """By feature: the keys in the order of their rows, and the values that they stand for."""

    keys: Mapping[str, np.ndarray] = field(default_factory=dict)
    values: Mapping[str, pa.Array] = field(default_factory=dict)
    counts: CarriedCounts = field(default_factory=CarriedCounts)
    spellings: Mapping[str, np.ndarray] = field(default_factory=dict)

    def usual_keys(self, keys: tf.Tensor, names: Sequence[str]) -> tf.Tensor:
        """As `Transform.usual_keys`, outside of a graph."""
        if self.spellings.keys().isdisjoint(names):
            return keys
        columns = zip(keys.numpy().reshape(-1, len(names)).T, names, strict=True)
        usual = [usual_keys(column, self.spellings.get(name)) for column, name in columns]
        return tf.constant(np.stack(usual, 1).reshape(keys.shape))

    def with_spellings(self, reader: FeatureReader, inherited: Mapping[str, np.ndarray]) -> Self:
        # To a feature column, paris is a stranger, so drift must not take it for Paris.
        exact = set(reader.config.linked_columns.read_features)
        if events := reader.config.events:  # a catalogue may hold both
            exact |= {events.item, HISTORY}
        found = {
            name: find_spellings(
                reader, name, self.keys[name], values, inherited.get(name, NO_SPELLINGS)
            )
            for name, values in self.values.items()
            if name not in exact
        }
        return replace(self, spellings={n: pairs for n, pairs in found.items() if len(pairs)})


class KeyCounter:
    """Counts keys exactly up to `capacity` distinct ones, and past it forgets the rarest.

    It keeps the text of those that have been seen `min_count` times, with their `carried` counts.
    """

    def __init__(self, capacity: int, min_count: int, carried: KeyCounts) -> None:
        self.capacity, self.min_count, self.carried = capacity, min_count, carried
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
        """Without the carried counts."""
        self._merge()
        return KeyCounts(self._keys, self._counts)

    def text_of(self, keys: np.ndarray) -> pa.Array:
        return self._text.take(pc.index_in(pa.array(keys), pa.array(self._named_keys)))

    def _is_frequent(self, keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return counts + self.carried.of(keys) >= self.min_count

    def _merge(self) -> None:
        if not self._pending:
            return
        fresh, fresh_counts, text = zip(*self._pending, strict=True)
        keys, places = np.unique(np.concatenate([self._keys, *fresh]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([self._counts, *fresh_counts])).astype(np.int64)

        held, pending = np.split(places, [len(self._keys)])
        is_new = self._is_frequent(keys, counts)
        is_new[held[self._is_frequent(self._keys, self._counts)]] = False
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


class VocabularyLearner:
    """`carried` are a warm start's vocabularies, with their counts decayed."""

    def __init__(self, reader: FeatureReader, rows: int, carried: Vocabularies) -> None:
        self._reader, self._carried, features = reader, carried, reader.keyed
        self.owners = owners = vocabulary_owners(reader.config)
        self._sizes = {n: features[n].max_size or DEFAULT_MAX_VOCABULARY for n in owners.values()}
        # Of the features that share a vocabulary, any may be the one that had it before.
        self._sources = {owner: n for n, owner in reversed(owners.items()) if n in carried.keys}
        self._counters = {
            name: KeyCounter(
                # Extra capacity keeps a value that is rare in the first rows but frequent overall.
                max(2 * size, 100_000),
                features[name].min_count or defaults.choose_min_count(rows, features[name]),
                carried.counts.features.get(self._sources.get(name, ""), KeyCounts()),
            )
            for name, size in self._sizes.items()
        }

    def add(self, name: str, keys: np.ndarray, counts: np.ndarray, text: tf.Tensor) -> None:
        owner, spellings = self.owners[name], self._carried.spellings
        usual = usual_keys(keys, spellings.get(name, spellings.get(self._sources.get(owner, ""))))
        self._counters[owner].add(usual, counts, text)

    def vocabularies(self, rows: int) -> Vocabularies:
        """Once all of the `rows` training rows are added. It includes those of the config."""
        carried, vocabularies, values, counts = self._carried, {}, {}, {}
        for name, counter in self._counters.items():
            source, totals = self._sources.get(name, ""), counter.counted().plus(counter.carried)
            known = carried.keys.get(source, np.empty(0, np.int64))
            keys = _ranked(counter, totals, known)
            keys = keys[~np.isin(keys, self._reader.missing_keys(name))][: self._sizes[name]]
            vocabularies[name], values[name] = keys, counter.text_of(keys)
            counts[name] = _remembered(counter, totals, keys)
            if source in carried.values:
                then = carried.values[source].take(pc.index_in(keys, pa.array(known)))
                values[name] = pc.coalesce(then, values[name])  # new rows may spell it otherwise
        for name, first in self.owners.items():
            vocabularies[name], values[name] = vocabularies[first], values[first]
        for name, feature in self._reader.keyed.items():
            if given := list(feature.vocabulary or ()):
                is_normalized = isinstance(feature, CategoricalConfig) and feature.normalize
                keys = fingerprint(normalized(given) if is_normalized else given).numpy()
                if len(np.unique(keys)) < len(keys):
                    raise WideDeepError(f"features.{name}: normalize makes two of its values one.")
                vocabularies[name], values[name] = keys, pa.array(given, VALUE_TYPE)
        found = Vocabularies(
            vocabularies, values, CarriedCounts(carried.counts.rows + rows, counts)
        )
        return found.with_spellings(self._reader, carried.spellings)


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


def vocabulary_owners(config: Config) -> dict[str, str]:
    """For each feature that learns a vocabulary, the first with which it shares it."""
    firsts: dict[str, str] = {}
    shared = {
        n: f.shared_embedding
        for n, f in config.features_of(KeysConfig).items()
        if f.learns_vocabulary
    }
    return {name: firsts.setdefault(key, name) if key else name for name, key in shared.items()}


def with_normalize(config: Config, rows: Sample) -> Config:
    """Turns `normalize` on for the features that leave it open and should have it."""
    exact = {*config.linked_columns.read_features, *config.training_only}
    features = {n: f for n, f in config.features_of(CategoricalConfig).items() if n not in exact}
    is_open = {n for n, f in features.items() if f.normalize is None and f.kind == "bytes"}
    sample = rows.read(reader := FeatureReader(config).only(is_open))
    sharing: dict[tuple[str, str], list[str]] = {}
    for name in features:
        shared = features[name].shared_embedding
        sharing.setdefault(("embedding", shared) if shared else ("feature", name), []).append(name)
    chosen = []
    for names in sharing.values():
        unset = [name for name in names if features[name].normalize is None]
        given = [features[name].normalize for name in names if name not in unset]
        if given:
            chosen += unset if any(given) else []
        elif texts := [_text(reader, sample, n) for n in names if features[n].kind == "bytes"]:
            listed = [value for name in names for value in features[name].vocabulary or ()]
            chosen += names if _has_codes(texts, listed) else []
    changed = {name: defaults.fill(features[name], normalize=True) for name in chosen}
    return config.model_copy(update={"features": {**config.features, **changed}})


def _text(reader: FeatureReader, sample: FeatureValues, name: str) -> tf.Tensor:
    if name in sample.lists:
        return sample.lists[name].text
    return tf.gather(sample.text, reader.categories.index(name), axis=1)


def _has_codes(texts: list[tf.Tensor], vocabulary: list[str]) -> bool:
    """Whether a parser would change some values, and make no two of them one, as 007 and 7."""
    first = tf.concat([text[:_FIRST_LOOK] for text in texts], 0)
    parsed, filled = tf.strings.regex_full_match(first, PARSED).numpy(), first.numpy() != b""
    if parsed.sum() <= _MIN_SHARE * filled.sum():
        return False
    values = tf.unique(tf.concat([*texts, tf.constant(vocabulary, tf.string)], 0))[0]
    forms = normalized(values)
    return len(tf.unique(forms)[0]) == len(values) and bool(tf.reduce_any(forms != values))
