"""Records that are split by their request, their entity or their time."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import tensorflow as tf

from widedeep.core import Field, WideDeepError
from widedeep.core.dates import integer_seconds
from widedeep.data.holdout.choice import Holdout
from widedeep.model.features import FeatureValues, fingerprint
from widedeep.model.features.parsing import is_present, parse_fields
from widedeep.model.features.reader import FeatureReader
from widedeep.trainer.input.records import (
    BUCKETS,
    ROWS_AT_ONCE,
    HashedRecords,
    Place,
    Records,
    with_options,
    without_autograph,
)

MAX_GROUP_ROWS = 1 << 14


@dataclass(frozen=True)
class GroupedRecords(HashedRecords):
    """A record's key is that of its entity or its group, which is in the same bucket every day.

    With a time to hold out by, the latest rows are in bucket 0 and all others in bucket 1.
    """

    group: Field | None
    holdout: Holdout = field(default_factory=Holdout)

    @property
    def least_groups(self) -> int:
        """A lower bound on the number of groups, which is about exact while they are few."""
        return int(np.count_nonzero(self._own_buckets))

    def split(self, rows: int) -> tuple[Records, Records]:
        if self.least_groups > 1:
            return super().split(rows)
        if self.group and not self.holdout.fields:
            raise WideDeepError(
                f"Validation holds out whole groups, but {self.group.name!r} has one value. Give "
                "--eval, or the column that names a request as --group."
            )
        raise WideDeepError(
            f"Validation holds out {self.holdout.reason}, but that is all rows or none. Give "
            "--eval, or another --split_time or --split_key."
        )

    def fold_of(
        self, numbers: tf.Tensor, groups: tf.Tensor | None, folds: int, examples: tf.Tensor
    ) -> tf.Tensor:
        keys = self.keys_of(examples) if groups is None or self.holdout.key else groups
        return super().fold_of(numbers, keys, folds, examples)

    def numbered_by_place(self) -> Records:
        return self  # its folds follow its keys

    def as_trained(
        self, reader: FeatureReader, values: FeatureValues, examples: tf.Tensor
    ) -> FeatureValues:
        """In half of the rows, the entity's id is one that no vocabulary holds.

        A model that always saw the id would learn the label from it, and little of new entities.
        """
        entity = [field.name for field in self.holdout.key]
        is_id = [[name] == entity for name in reader.categories]
        if not any(is_id):
            return values
        new_keys = fingerprint(examples)[:, None]
        is_new = tf.equal(new_keys % 2, 0) & is_id
        return replace(values, keys=tf.where(is_new, new_keys, values.keys))

    def examples(
        self, start: Place = 0, stop: Place | None = None, places: bool = False
    ) -> tf.data.Dataset:
        assert not places, "the folds follow the groups"
        stored = super().examples(start, stop)
        if len(self.buckets) == BUCKETS:
            return stored

        def kept(examples: tf.Tensor) -> tf.Tensor:
            return examples[self._is_inside(self.keys_of(examples))]

        return stored.batch(ROWS_AT_ONCE).map(without_autograph(kept)).unbatch()

    def _stored_keys(self) -> Iterator[np.ndarray]:
        batches = super().examples().batch(4 * ROWS_AT_ONCE).map(without_autograph(self.keys_of))
        return with_options(batches.prefetch(1)).as_numpy_iterator()

    def keys_of(self, examples: tf.Tensor) -> tf.Tensor:
        holdout = self.holdout
        fields = list(dict.fromkeys([*filter(None, [self.group]), *holdout.fields]))
        # No check has shown that a column which the model does not read is plain.
        parsed = parse_fields(examples, fields, plain=self.plain and not holdout.fields)
        values = [parsed[each.name] for each in holdout.fields]
        if len(holdout.key) > 1:
            return fingerprint(tf.strings.join(list(map(_as_text, values)), "\0"))
        if holdout.key:
            return group_keys(values[0], examples)
        keys = (
            group_keys(parsed[self.group.name], examples) if self.group else fingerprint(examples)
        )
        if not holdout.time:
            return keys
        is_latest = times_of(values[0], holdout) >= holdout.since
        return keys // BUCKETS * BUCKETS + tf.cast(~is_latest, tf.int64)


@dataclass(frozen=True)
class WholeGroups(GroupedRecords):
    """Shards that hold each group's rows side by side. No window or share cuts a group."""

    open_files = 1

    def cuts(self, positions: np.ndarray) -> np.ndarray:
        edges = np.append(0, np.cumsum(self._groups[1]))
        return edges[np.searchsorted(edges, positions)]

    def window_sizes(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        keys, rows = self._groups
        rows = rows[self._is_inside(keys)]
        windows = np.unique((np.cumsum(rows) - rows) // size, return_inverse=True)[1]
        return np.bincount(windows, rows).astype(np.int64), np.bincount(windows)

    def windows(self, size: int, start: Place = 0, stop: Place | None = None) -> tf.data.Dataset:
        """A window has the groups that start in `size` rows, or all from `start` to `stop`."""
        if stop is not None:
            return super().windows(size + MAX_GROUP_ROWS, start, stop)
        return super().windows(ROWS_AT_ONCE).rebatch(self.window_sizes(size)[0].tolist())

    def _stored_keys(self) -> Iterator[np.ndarray]:
        keys, rows = self._groups
        for first in range(0, len(keys), ROWS_AT_ONCE):
            yield np.repeat(keys[first:][:ROWS_AT_ONCE], rows[first:][:ROWS_AT_ONCE])

    @cached_property
    def _groups(self) -> tuple[np.ndarray, np.ndarray]:
        """Each group's key and number of rows, in their order."""
        keys, starts, rows = [np.empty(0, np.int64)], [], 0
        last = -1  # no fingerprint is negative
        for batch in super()._stored_keys():
            firsts = np.flatnonzero(np.diff(batch, prepend=last))
            keys.append(batch[firsts])
            starts.append(rows + firsts)
            rows, last = rows + len(batch), batch[-1]
        sizes = np.diff(np.concatenate([*starts, [rows]]))
        if self.group and sizes.max(initial=0) > MAX_GROUP_ROWS:
            raise WideDeepError(
                f"One {self.group.name!r} has {sizes.max():,} rows, but this loss takes groups of "
                f"at most {MAX_GROUP_ROWS:,}. Give the column that names a request as --group."
            )
        return np.concatenate(keys), sizes


def group_keys(groups: tf.Tensor, examples: tf.Tensor) -> tf.Tensor:
    """A key for each of the group's wire values. An Example without one is a group of its own."""
    return fingerprint(tf.where(is_present(groups), _as_text(groups), examples))


def times_of(values: tf.Tensor, holdout: Holdout) -> tf.Tensor:
    """The wire values of a holdout's time, as float64. A missing one is before all others."""
    [time] = holdout.fields
    times = integer_seconds(values, time.date_format, tf.where) if time.date else values
    return tf.where(is_present(values), tf.cast(times, tf.float64), np.float64(-np.inf))


def _as_text(values: tf.Tensor) -> tf.Tensor:
    if values.dtype.is_floating:  # as text, a float has six decimals
        values = tf.bitcast(tf.cast(values, tf.float64), tf.int64)
    return values if values.dtype == tf.string else tf.strings.as_string(values)
