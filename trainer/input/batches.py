"""The tf.data input: interleave shards, batch, parse, shuffle, prefetch.

Shards are shuffled on disk, unless the user has chosen otherwise. Their records are read in one
fixed order and cut into windows of several batches. A window is parsed at once, and shuffled into
new batches each epoch, by a permutation that depends only on the seed and the window's number. So
the cache, which holds parsed windows, cannot change a batch, and any step can be reached without
replaying the ones before.
"""

from collections.abc import Callable
from copy import copy

import numpy as np
import tensorflow as tf

from widedeep.model.batch import TrainingBatch
from widedeep.model.features.base import FeatureValues
from widedeep.model.features.numeric import as_float
from widedeep.model.features.parsing import Parsed
from widedeep.model.features.reader import FeatureReader
from widedeep.model.features.transform import Encoded, Transform
from widedeep.model.spec import NetworkSpec
from widedeep.trainer.encodings.out_of_fold import OutOfFold
from widedeep.trainer.input.groups import WholeGroups, group_keys
from widedeep.trainer.input.records import (
    BUCKETS,
    Records,
    place_keys,
    with_options,
    without_autograph,
)
from widedeep.trainer.input.split import fold_count

WINDOW_ROWS = 1 << 14
_WINDOW_VALUES = 1 << 22  # tables with very many columns get shorter windows
_VALIDATION_BATCH = 1024


def window_rows(reader: FeatureReader, batch_size: int = 1) -> int:
    """A whole number of batches."""
    columns = max(len(reader.numbers + reader.categories), 1)
    return max(1, min(WINDOW_ROWS, _WINDOW_VALUES // columns) // batch_size) * batch_size


def window_steps(records: Records, spec: NetworkSpec, batch_size: int) -> np.ndarray:
    """The number of batches in each window of an epoch."""
    rows, most = records.window_sizes(window_rows(spec.reader, batch_size))
    return np.minimum(-(-rows // batch_size), most)


class InputPipeline:
    """Records as `TrainingBatch`es. With `folds`, each member is to skip its own folds."""

    def __init__(
        self,
        records: Records,
        spec: NetworkSpec,
        batch_size: int,
        cache: bool,
        folds: bool = False,
        validates: bool = False,
        encodings: OutOfFold | None = None,
    ) -> None:
        """`encodings` are for rows that the target encodings have counted."""
        self.encodings, records = encodings, records.numbered_by_place() if encodings else records
        self.spec, self.records, self.batch_size, self.cached = spec, records, batch_size, cache
        self._transform, self._folds = spec.transform, folds
        self._change: Callable[[TrainingBatch], TrainingBatch] = lambda window: window
        self._whole_groups = isinstance(records, WholeGroups)
        # Held-out rows are in no fold, so a fitted feature reads them with all that it has learned.
        self._has_folds = folds or (bool(spec.statistics.states) and not validates)
        self._has_folds |= bool(encodings)
        self._has_groups = self._has_folds or validates or self._whole_groups
        self.rows, self.window_rows = records.rows, window_rows(spec.reader, batch_size)
        self._first_steps = np.append(0, np.cumsum(window_steps(records, spec, batch_size)))
        self.steps_per_epoch = int(self._first_steps[-1])
        self._serialized = records.windows(self.window_rows)
        signature = self._serialized.element_spec
        self._encode_window = tf.function(
            lambda *window: self.encode(self._transform, *window), signature, autograph=False
        )
        # Validation rows are read while no step needs the cores.
        self._windows = self._serialized.map(self._encode_window, 2 if validates else None)
        if cache:
            self._windows = self._windows.cache()

    def mapped(self, change: Callable[[TrainingBatch], TrainingBatch]) -> "InputPipeline":
        """With each window changed before it is shuffled. The two share their cache."""
        other = copy(self)
        other._change = change
        return other

    def rows_before(self, step: int) -> int:
        epochs, steps = divmod(step, self.steps_per_epoch)
        if self._whole_groups:  # whose batches differ in size
            return step * self.rows // self.steps_per_epoch
        return epochs * self.rows + steps * self.batch_size

    def first_rows(self, rows: int) -> tf.data.Dataset:
        """All rows, or a uniform sample of about `rows` or more, in their order on disk."""
        if rows >= self.rows:
            source = self._windows
        elif not self.records.shuffled:
            source = self._drawn_windows(rows).map(self._encode_window)
        else:  # stopping short would leave the whole cache unfinished
            source = self._serialized.take(-(-rows // self.window_rows)).map(self._encode_window)

        def cut(window: TrainingBatch) -> tf.data.Dataset:
            return self._batches_of(window, _VALIDATION_BATCH, None)

        return with_options(source.flat_map(without_autograph(cut)))

    def batches(self, seed: int, first_step: int = 0) -> tf.data.Dataset:
        """Shuffled batches without end, from `first_step` on."""
        epoch, step = divmod(first_step, self.steps_per_epoch)
        window = int(np.searchsorted(self._first_steps, step, "right")) - 1
        if self.cached:
            windows = self._windows.repeat().skip(window)
        else:
            windows = self._serialized.repeat().skip(window).map(self._encode_window)
        numbered = windows.enumerate(epoch * (len(self._first_steps) - 1) + window)
        batches = self.shuffled(numbered, seed).skip(step - self._first_steps[window])
        return with_options(batches.prefetch(2))

    def shuffled(self, numbered_windows: tf.data.Dataset, seed: int) -> tf.data.Dataset:
        """The batches of each window, in an order that its number and the seed decide."""

        def shuffled_batches(number: tf.Tensor, window: TrainingBatch) -> tf.data.Dataset:
            return self._batches_of(self._change(window), self.batch_size, tf.stack([seed, number]))

        return numbered_windows.prefetch(1).flat_map(without_autograph(shuffled_batches))

    def encode(
        self, transform: Transform, numbers: tf.Tensor, examples: tf.Tensor
    ) -> TrainingBatch:
        """One of the records' `windows`."""
        spec, schema = self.spec, self.spec.schema
        others = schema.training_fields[len(schema.features) :]
        others = [field for field in others if self._has_groups or field != schema.group]
        parsed = spec.reader.parse(examples, others, self.records.plain)
        weight, group, fold = tf.ones_like(numbers, tf.float32), None, None
        if schema.weight:
            weight = as_float(parsed[schema.weight.name]) / spec.statistics.mean_weight
        if schema.group and self._has_groups:
            group = group_keys(parsed[schema.group.name], examples)
        if self._has_folds:
            fold = self.records.fold_of(numbers, group, fold_count(spec.members), examples)
        values = spec.reader.read(parsed, fold, to_score=True)
        values = self.records.as_trained(spec.reader, values, examples)
        inputs, target = self.inputs_of(transform, parsed, values), spec.head.targets_in(parsed)
        if self.encodings:
            inputs = self.encodings(inputs, fold, group, examples)
        return TrainingBatch(inputs, target, weight, group, fold if self._folds else None)

    def inputs_of(self, transform: Transform, parsed: Parsed, values: FeatureValues) -> Encoded:
        terms = {each.part: each.places(parsed, known) for each, known in self.spec.training_only}
        return transform(values) | terms

    def _drawn_windows(self, rows: int) -> tf.data.Dataset:
        """About `rows` rows from all over the records, with their numbers as in training."""
        buckets = -(-BUCKETS * rows // self.rows)

        def drawn(numbers: tf.Tensor, examples: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            kept = place_keys(numbers, self.records.seed) % BUCKETS < buckets
            return numbers[kept], examples[kept]

        return self._serialized.map(without_autograph(drawn)).unbatch().batch(self.window_rows)

    def _batches_of(
        self, window: TrainingBatch, size: int, seed: tf.Tensor | None
    ) -> tf.data.Dataset:
        """Cuts a window into batches. With a `seed`, its rows or its groups are shuffled first."""

        def order_of(count: tf.Tensor) -> tf.Tensor:
            if seed is None:
                return tf.range(count)
            return tf.argsort(tf.random.stateless_uniform([count], seed), stable=True)

        rows = tf.size(window.weight)
        if self._whole_groups:
            order, edges = _group_batches(window.group, order_of, -(-rows // size))
        else:
            order, edges = order_of(rows), tf.range(0, rows + size, size)

        def batch(start: tf.Tensor, stop: tf.Tensor) -> TrainingBatch:
            picked = order[start:stop]
            return tf.nest.map_structure(lambda c: c if c is None else tf.gather(c, picked), window)

        bounds = tf.data.Dataset.from_tensor_slices((edges[:-1], edges[1:]))
        return bounds.map(without_autograph(batch))


def _group_batches(
    keys: tf.Tensor, order_of: Callable[[tf.Tensor], tf.Tensor], batches: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """An order of the rows that keeps groups together, and edges that give each batch as many."""
    groups = tf.cumsum(tf.pad(tf.cast(tf.not_equal(keys[1:], keys[:-1]), tf.int32), [[1, 0]]))
    count = groups[-1] + 1
    ranks, batches = tf.gather(order_of(count), groups), tf.minimum(batches, count)
    order = tf.argsort(ranks, stable=True)
    return order, tf.searchsorted(tf.gather(ranks, order), tf.range(batches + 1) * count // batches)
