"""The tf.data input: interleave shards, batch, parse, shuffle, prefetch.

Shards are shuffled on disk. Their records are read in one fixed order and cut into windows of
several batches. A window is parsed at once, and dealt into batches anew each epoch, by a
permutation that depends only on the seed and the window's number. So the cache, which holds parsed
windows, cannot change a batch, and any step can be reached without replaying the ones before.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from widedeep.data.prepare import Shards
from widedeep.trainer.blueprint import Blueprint
from widedeep.trainer.transform import Encoded

WINDOW_ROWS = 1 << 14
_WINDOW_VALUES = 1 << 22  # tables with very many columns get shorter windows
_VALIDATION_BATCH = 1024
_OPEN_SHARDS = 16
_RUN_LENGTH = 64
_READ_BUFFER_BYTES = 1 << 18


@dataclass(frozen=True)
class Part:
    """`rows` consecutive records of a file, after the first `skip`."""

    path: str
    rows: int
    gzip: bool
    skip: int = 0


@dataclass(frozen=True)
class Records:
    """Serialized Examples in a fixed order. `plain` is as `parsing.parse` takes it."""

    parts: Sequence[Part]
    plain: bool

    @classmethod
    def of(cls, shards: Shards) -> "Records":
        return cls([Part(str(f.path), f.rows, f.gzip) for f in shards.files], shards.plain)

    @property
    def rows(self) -> int:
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
        start, stop = (self.rows * index // workers for index in (worker, worker + 1))
        parts = []
        for part in self.parts:
            low, high = max(start, 0), min(stop, part.rows)
            parts.append(replace(part, rows=high - low, skip=part.skip + low))
            start, stop = start - part.rows, stop - part.rows
        return self._of(parts)

    def examples(self) -> tf.data.Dataset:
        def read(path: tf.Tensor, codec: tf.Tensor, skip: tf.Tensor, rows: tf.Tensor) -> object:
            records = tf.data.TFRecordDataset(path, codec, buffer_size=_READ_BUFFER_BYTES)
            return records.skip(skip).take(rows)

        parts = tf.data.Dataset.from_tensor_slices(
            (
                tf.constant([part.path for part in self.parts], tf.string),
                tf.constant(["GZIP" if part.gzip else "" for part in self.parts], tf.string),
                tf.constant([part.skip for part in self.parts], tf.int64),
                tf.constant([part.rows for part in self.parts], tf.int64),
            )
        )
        return parts.interleave(traced(read), _OPEN_SHARDS, _RUN_LENGTH)

    def head(self, rows: int) -> tf.Tensor:
        return next(iter(with_options(self.examples().batch(rows))))

    def _of(self, parts: Sequence[Part]) -> "Records":
        return Records([part for part in parts if part.rows > 0], self.plain)


def traced(function: Callable) -> Callable:
    """Spares a function AutoGraph's rewriting, which is slow and which nothing here needs."""
    return tf.autograph.experimental.do_not_convert(function)


def window_rows(columns: int) -> int:
    return min(WINDOW_ROWS, _WINDOW_VALUES // max(columns, 1))


class Feed:
    """Encoded records. Besides the model's inputs, a row has a `target`, `weight` and `fold`."""

    def __init__(
        self, records: Records, blueprint: Blueprint, batch_size: int, cache: bool
    ) -> None:
        reader = blueprint.reader
        self._blueprint, self._plain = blueprint, records.plain
        self._transform = blueprint.transform
        self.batch_size = batch_size
        self._window_steps = max(
            1, window_rows(len(reader.numbers + reader.categories)) // batch_size
        )
        self._window_rows = self._window_steps * batch_size
        self.rows = records.rows
        self.steps_per_epoch = -(-records.rows // batch_size)
        self._serialized = records.examples().batch(self._window_rows).enumerate()
        self._encode_window = tf.function(
            self._encode, self._serialized.element_spec, autograph=False
        )
        self._windows = self._serialized.map(self._encode_window)
        self._cached = cache
        if cache:
            self._windows = self._windows.cache()

    def rows_before(self, step: int) -> int:
        epochs, steps = divmod(step, self.steps_per_epoch)
        return epochs * self.rows + steps * self.batch_size

    def first_rows(self, rows: int) -> tf.data.Dataset:
        """At least `rows` rows, if there are that many, in their order on disk."""
        windows = -(-rows // self._window_rows)
        if rows >= self.rows:
            source = self._windows
        else:  # stopping short would leave the whole cache unfinished
            source = self._serialized.take(windows).map(self._encode_window).cache()

        def cut(window: Encoded) -> tf.data.Dataset:
            return _deal(window, tf.range(tf.size(window["fold"])), _VALIDATION_BATCH)

        return with_options(source.flat_map(traced(cut)))

    def batches(self, seed: int, first_step: int = 0) -> tf.data.Dataset:
        """Shuffled batches without end, from `first_step` on."""
        epoch, step = divmod(first_step, self.steps_per_epoch)
        window, step = divmod(step, self._window_steps)
        if self._cached:
            windows = self._windows.repeat().skip(window)
        else:
            windows = self._serialized.repeat().skip(window).map(self._encode_window)
        windows_per_epoch = -(-self.steps_per_epoch // self._window_steps)

        def deal(number: tf.Tensor, rows: Encoded) -> tf.data.Dataset:
            draws = tf.random.stateless_uniform(tf.shape(rows["fold"]), tf.stack([seed, number]))
            return _deal(rows, tf.argsort(draws, stable=True), self.batch_size)

        numbered = windows.enumerate(epoch * windows_per_epoch + window).prefetch(1)
        return with_options(numbered.flat_map(traced(deal)).skip(step).prefetch(2))

    def _encode(self, number: tf.Tensor, examples: tf.Tensor) -> Encoded:
        blueprint = self._blueprint
        values = blueprint.reader.from_examples(examples, labelled=True, plain=self._plain)
        positions = tf.range(tf.size(examples, tf.int64)) + number * self._window_rows
        if values.weight is None:
            weight = tf.ones_like(positions, tf.float32)
        else:
            weight = values.weight / blueprint.statistics.mean_weight
        return self._transform(values) | {
            "target": blueprint.head.targets(values.label),
            "weight": weight,
            "fold": tf.cast(positions % blueprint.members, tf.int32),
        }


def _deal(rows: Encoded, order: tf.Tensor, size: int) -> tf.data.Dataset:
    def batch(start: tf.Tensor) -> Encoded:
        picked = order[start : start + size]
        return {name: tf.gather(column, picked) for name, column in rows.items()}

    return tf.data.Dataset.range(0, tf.size(order, tf.int64), size).map(traced(batch))


def with_options(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Turns off tf.data's own rewriting and tuning, which only delay the first batch here."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    return dataset.with_options(options)
