"""The serialized Examples of some shards, in a fixed order, and how they are split."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import tensorflow as tf

from widedeep.core.sampling import Reservoir, row_keys
from widedeep.data.shards.prepare import ShardFile, Shards
from widedeep.model.features import FeatureValues
from widedeep.model.features.reader import FeatureReader

BUCKETS = 1 << 16
_RUN_LENGTH = 64
_READ_BUFFER_BYTES = 1 << 18
ROWS_AT_ONCE, _ROWS_OF_A_FILE, _PLACES_AT_ONCE = 4096, 512, 1 << 20
Place: TypeAlias = int | tf.Tensor


@dataclass(frozen=True)
class Records:
    """Serialized Examples in a fixed order. `plain` is as `parsing.parse` takes it.

    Each has a number, from which its fold follows. That is its position in the order of reading,
    or `by_place` its place in the files, which is slower to read but the same for every reader.
    """

    open_files: ClassVar[int] = 16

    parts: Sequence[ShardFile]
    plain: bool
    shuffled: bool = field(default=True, kw_only=True)
    # For what is drawn from records that are not shuffled.
    seed: int = field(default=0, kw_only=True)
    by_place: bool = field(default=False, kw_only=True)

    @classmethod
    def of(cls, shards: Shards, **fields: Any) -> Self:
        return cls(shards.files, shards.plain, shuffled=shards.shuffled, **fields)

    @property
    def rows(self) -> int:
        return self.stored_rows

    @property
    def stored_rows(self) -> int:
        """The records of `parts`, of which a subclass may leave some out."""
        return sum(part.rows for part in self.parts)

    def split(self, rows: int) -> tuple["Records", "Records"]:
        """Of shuffled records: `rows` of them, from the start of every part alike, and the rest."""
        ends = np.cumsum([0, *(part.rows for part in self.parts)])
        counts = np.diff(ends * min(rows, self.rows) // self.rows).tolist()
        pairs = list(zip(self.parts, counts, strict=True))
        first = [replace(part, rows=count) for part, count in pairs]
        rest = [replace(part, rows=part.rows - n, skip=part.skip + n) for part, n in pairs]
        return self._of(first), self._of(rest)

    def share(self, worker: int, workers: int) -> "Records":
        """One of `workers` equal runs of the records, so that shards may be few or uneven."""
        if workers == 1:
            return self
        even = self.stored_rows * np.array([worker, worker + 1]) // workers
        start, stop = self.cuts(even).tolist()
        parts = []
        for part in self.parts:
            low, high = max(start, 0), min(stop, part.rows)
            parts.append(replace(part, rows=high - low, skip=part.skip + low))
            start, stop = start - part.rows, stop - part.rows
        return self._of(parts)

    def numbered_by_place(self) -> "Records":
        return replace(self, by_place=True)

    def cuts(self, positions: np.ndarray) -> np.ndarray:
        """The nearest positions at which the parts, laid end to end, may be cut."""
        return positions

    def window_sizes(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of `windows(size)`: its rows, and the most batches that they can make."""
        rows = np.diff([*range(0, self.rows, size), self.rows])
        return rows, rows

    def windows(self, size: int, start: Place = 0, stop: Place | None = None) -> tf.data.Dataset:
        """The numbers and the Examples of `size` records at a time.

        `start` and `stop` count through the parts laid end to end, before any interleaving.
        """
        if self.by_place:
            return self.examples(start, stop, True).batch(size)

        def numbered(window: tf.Tensor, examples: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return tf.range(tf.size(examples, tf.int64)) + (start + window * size), examples

        return self.examples(start, stop).batch(size).enumerate().map(without_autograph(numbered))

    def fold_of(
        self, numbers: tf.Tensor, groups: tf.Tensor | None, folds: int, examples: tf.Tensor
    ) -> tf.Tensor:
        """Each record's fold. With `groups`, their keys, a group lies in one fold."""
        if groups is not None:
            numbers = groups // BUCKETS
        elif not self.shuffled:  # every fifth row may be of one kind
            numbers = place_keys(numbers, self.seed) // BUCKETS
        return tf.cast(numbers % folds, tf.int32)

    def as_trained(
        self, reader: FeatureReader, values: FeatureValues, examples: tf.Tensor
    ) -> FeatureValues:
        """The `values` that `reader` has read of `examples`, as the network learns from them."""
        return values

    def head(self, rows: int) -> tuple[tf.Tensor, tf.Tensor]:
        """The numbers and Examples of a uniform sample, whose start is a smaller sample.

        Unless the records are shuffled, all are read.
        """
        if self.shuffled:
            return next(iter(with_options(self.windows(min(rows, self.rows)))))
        reservoir, drawn = Reservoir(rows), np.empty(0, np.int64)
        for first in range(0, self.rows, _PLACES_AT_ONCE):
            positions = np.arange(first, min(first + _PLACES_AT_ONCE, self.rows))
            kept = reservoir.add(row_keys(first, len(positions), self.seed))
            drawn = np.append(drawn, positions)[kept]
        rising, found = np.sort(drawn), []
        for number, window in enumerate(with_options(self.windows(ROWS_AT_ONCE))):
            first = number * ROWS_AT_ONCE
            low, high = np.searchsorted(rising, [first, first + ROWS_AT_ONCE])
            found.append([tf.gather(each, rising[low:high] - first) for each in window])
        order = np.searchsorted(rising, drawn)
        numbers, examples = (tf.concat(each, 0) for each in zip(*found, strict=True))
        return tf.gather(numbers, order), tf.gather(examples, order)

    def examples(
        self, start: Place = 0, stop: Place | None = None, places: bool = False
    ) -> tf.data.Dataset:
        """Single Examples. With `places`, each follows its place."""

        def read(
            path: tf.Tensor, codec: tf.Tensor, place: tf.Tensor, skip: tf.Tensor, rows: tf.Tensor
        ) -> tf.data.Dataset:
            records = tf.data.TFRecordDataset(path, codec, buffer_size=_READ_BUFFER_BYTES)
            return self._kept(records.skip(skip).take(rows), place + skip, places)

        paths = tf.constant([str(part.path) for part in self.parts], tf.string)
        codecs = tf.constant(["GZIP" if part.gzip else "" for part in self.parts], tf.string)
        firsts = tf.constant([part.place for part in self.parts], tf.int64)
        skips = tf.constant([part.skip for part in self.parts], tf.int64)
        counts = tf.constant([part.rows for part in self.parts], tf.int64)
        columns = paths, codecs, firsts, skips, counts
        if stop is not None:
            before = tf.cumsum(counts, exclusive=True)
            low, high = tf.maximum(start - before, 0), tf.minimum(stop - before, counts)
            used = tf.where(low < high)[:, 0]
            cut = paths, codecs, firsts, skips + low, high - low
            columns = tuple(tf.gather(column, used) for column in cut)
        parts = tf.data.Dataset.from_tensor_slices(columns)
        return parts.interleave(without_autograph(read), self.open_files, _RUN_LENGTH)

    def _kept(self, examples: tf.data.Dataset, place: tf.Tensor, places: bool) -> tf.data.Dataset:
        """Those to use of some consecutive records, of which the first is at `place`."""
        return examples.enumerate(place) if places else examples

    def _of(self, parts: Sequence[ShardFile]) -> "Records":
        return replace(self, parts=[part for part in parts if part.rows > 0])


@dataclass(frozen=True)
class HashedRecords(Records, ABC):
    """The records whose keys fall into `buckets`."""

    buckets: range = field(default=range(BUCKETS), kw_only=True)

    @property
    def rows(self) -> int:
        return self.stored_rows if len(self.buckets) == BUCKETS else int(self._own_buckets.sum())

    def split(self, rows: int) -> tuple[Records, Records]:
        """Whole buckets with about `rows` records, and the rest. Neither is empty."""
        filled = np.flatnonzero(self._own_buckets)
        last = np.abs(np.cumsum(self._own_buckets[filled])[:-1] - rows).argmin()
        cut = int(filled[last]) + 1
        return self._narrowed(slice(cut)), self._narrowed(slice(cut, None))

    @abstractmethod
    def _stored_keys(self) -> Iterable[np.ndarray]:
        """The keys of all records of `parts`, in batches."""

    @cached_property
    def _bucket_rows(self) -> np.ndarray:
        counts = (np.bincount(keys % BUCKETS, minlength=BUCKETS) for keys in self._stored_keys())
        return sum(counts, np.zeros(BUCKETS, np.int64))

    @property
    def _own_buckets(self) -> np.ndarray:
        return self._bucket_rows[self.buckets.start : self.buckets.stop]

    def _is_inside(self, keys: tf.Tensor | np.ndarray) -> tf.Tensor | np.ndarray:
        buckets = keys % BUCKETS
        return (buckets >= self.buckets.start) & (buckets < self.buckets.stop)

    def _narrowed(self, part: slice) -> Self:
        narrowed = replace(self, buckets=self.buckets[part])
        vars(narrowed).update(vars(self) | vars(narrowed))  # what is cached holds for both
        return narrowed


@dataclass(frozen=True)
class UnshuffledRecords(HashedRecords):
    """A record's key is that of its place, so a split takes rows from all over every file."""

    def _kept(self, examples: tf.data.Dataset, place: tf.Tensor, places: bool) -> tf.data.Dataset:
        if len(self.buckets) == BUCKETS:
            return super()._kept(examples, place, places)

        def kept(number: tf.Tensor, batch: tf.Tensor) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
            own = place + number * _ROWS_OF_A_FILE + tf.range(tf.size(batch, tf.int64))
            inside = self._is_inside(place_keys(own, self.seed))
            return (own[inside], batch[inside]) if places else batch[inside]

        return examples.batch(_ROWS_OF_A_FILE).enumerate().map(without_autograph(kept)).unbatch()

    def _stored_keys(self) -> Iterator[np.ndarray]:
        for part in self.parts:
            first = part.place + part.skip
            for start in range(first, first + part.rows, _PLACES_AT_ONCE):
                stop = min(start + _PLACES_AT_ONCE, first + part.rows)
                yield place_keys(tf.range(start, stop, dtype=tf.int64), self.seed).numpy()


def place_keys(places: tf.Tensor, seed: int) -> tf.Tensor:
    """A key for each int64, with no pattern that the rows' order could share."""
    seeded = tf.stack([places, tf.fill(tf.shape(places), tf.constant(seed, tf.int64))], 1)
    return tf.bitcast(tf.fingerprint(seeded), tf.int64)


def without_autograph(function: Callable) -> Callable:
    """Turns off AutoGraph for a function. It is slow, and nothing here needs it."""
    return tf.autograph.experimental.do_not_convert(function)


def with_options(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Turns off tf.data's own rewriting and tuning, which only delay the first batch here."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    return dataset.with_options(options)
