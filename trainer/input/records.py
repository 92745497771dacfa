"""The serialized Examples of some shards, in a fixed order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from widedeep.data.shards.prepare import ShardFile, Shards

_OPEN_SHARDS = 16
_RUN_LENGTH = 64
_READ_BUFFER_BYTES = 1 << 18
Place: TypeAlias = int | tf.Tensor


@dataclass(frozen=True)
class Records:
    """Serialized Examples in a fixed order. `plain` is as `parsing.parse` takes it."""

    parts: Sequence[ShardFile]
    plain: bool

    @classmethod
    def of(cls, shards: Shards) -> "Records":
        return cls(shards.files, shards.plain)

    @property
    def rows(self) -> int:
        return self.stored_rows

    @property
    def stored_rows(self) -> int:
        """The records of `parts`, of which a subclass may leave some out."""
        return sum(part.rows for part in self.parts)

    def split(self, rows: int) -> tuple["Records", "Records"]:
        """`rows` records, from the start of every part alike, and the rest."""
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
        start, stop = (self.stored_rows * index // workers for index in (worker, worker + 1))
        parts = []
        for part in self.parts:
            low, high = max(start, 0), min(stop, part.rows)
            parts.append(replace(part, rows=high - low, skip=part.skip + low))
            start, stop = start - part.rows, stop - part.rows
        return self._of(parts)

    def examples(self, start: Place = 0, stop: Place | None = None) -> tf.data.Dataset:
        """`start` and `stop` count through the parts laid end to end, before any interleaving."""

        def read(path: tf.Tensor, codec: tf.Tensor, skip: tf.Tensor, rows: tf.Tensor) -> object:
            records = tf.data.TFRecordDataset(path, codec, buffer_size=_READ_BUFFER_BYTES)
            return records.skip(skip).take(rows)

        paths = tf.constant([str(part.path) for part in self.parts], tf.string)
        codecs = tf.constant(["GZIP" if part.gzip else "" for part in self.parts], tf.string)
        skips = tf.constant([part.skip for part in self.parts], tf.int64)
        counts = tf.constant([part.rows for part in self.parts], tf.int64)
        columns = paths, codecs, skips, counts
        if stop is not None:
            firsts = tf.cumsum(counts, exclusive=True)
            low, high = tf.maximum(start - firsts, 0), tf.minimum(stop - firsts, counts)
            used = tf.where(low < high)[:, 0]
            columns = tuple(tf.gather(c, used) for c in (paths, codecs, skips + low, high - low))
        parts = tf.data.Dataset.from_tensor_slices(columns)
        return parts.interleave(without_autograph(read), _OPEN_SHARDS, _RUN_LENGTH)

    def head(self, rows: int) -> tf.Tensor:
        return next(iter(with_options(self.examples().batch(rows))))

    def _of(self, parts: Sequence[ShardFile]) -> "Records":
        return replace(self, parts=[part for part in parts if part.rows > 0])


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
