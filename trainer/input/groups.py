"""Picks whole groups of records, by a hash of the column that names their request."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import tensorflow as tf

from widedeep.core import Field, WideDeepError
from widedeep.model.features.categorical import fingerprint
from widedeep.model.features.parsing import parse
from widedeep.model.heads.multi import is_labelled
from widedeep.trainer.input.records import Place, Records, with_options, without_autograph

BUCKETS = 1 << 16
_ROWS_AT_ONCE = 4096


def group_keys(examples: tf.Tensor, group: Field, plain: bool) -> tf.Tensor:
    """A key for each Example's group. One that names no group is a group of its own."""
    values = parse(examples, [[group]], [], plain=plain).matrices[0][:, 0]
    text = values if values.dtype == tf.string else tf.strings.as_string(values)
    return fingerprint(tf.where(is_labelled(values), text, examples))


@dataclass(frozen=True)
class GroupedRecords(Records):
    """The records of the groups that hash into `buckets`. A group is in the same one every day."""

    group: Field
    buckets: range = range(BUCKETS)

    @property
    def rows(self) -> int:
        return self.stored_rows if len(self.buckets) == BUCKETS else int(self._bucket_rows.sum())

    @property
    def least_groups(self) -> int:
        """A lower bound on the number of groups, which is about exact while they are few."""
        return int(np.count_nonzero(self._bucket_rows))

    def split(self, rows: int) -> tuple[Records, Records]:
        """Whole groups with about `rows` records, and the rest. Neither is empty."""
        if self.least_groups < 2:
            raise WideDeepError(
                f"Validation holds out whole groups, but {self.group.name!r} has one value. Give "
                "--eval, or the column that names a request as --group."
            )
        filled = np.flatnonzero(self._bucket_rows)
        last = np.abs(np.cumsum(self._bucket_rows[filled])[:-1] - rows).argmin()
        cut = int(filled[last]) + 1
        return self._narrowed(slice(cut)), self._narrowed(slice(cut, None))

    def examples(self, start: Place = 0, stop: Place | None = None) -> tf.data.Dataset:
        stored = super().examples(start, stop)
        if len(self.buckets) == BUCKETS:
            return stored

        def kept(examples: tf.Tensor) -> tf.Tensor:
            buckets = self._buckets_of(examples)
            inside = (buckets >= self.buckets.start) & (buckets < self.buckets.stop)
            return tf.boolean_mask(examples, inside)

        return stored.batch(_ROWS_AT_ONCE).map(without_autograph(kept)).unbatch()

    @cached_property
    def _bucket_rows(self) -> np.ndarray:
        batches = super().examples().batch(4 * _ROWS_AT_ONCE)
        counts = np.zeros(BUCKETS, np.int64)
        for buckets in with_options(batches.map(without_autograph(self._buckets_of)).prefetch(1)):
            counts += np.bincount(buckets.numpy(), minlength=BUCKETS)
        return counts[self.buckets.start : self.buckets.stop]

    def _buckets_of(self, examples: tf.Tensor) -> tf.Tensor:
        return group_keys(examples, self.group, self.plain) % BUCKETS

    def _narrowed(self, part: slice) -> "GroupedRecords":
        narrowed = replace(self, buckets=self.buckets[part])
        vars(narrowed)["_bucket_rows"] = self._bucket_rows[part]  # which saves counting again
        return narrowed
