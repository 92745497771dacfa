"""Which rows' labels the target encodings of a training row may come from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import tensorflow as tf

from widedeep.data.holdout.choice import Holdout
from widedeep.model.features.parsing import parse_fields
from widedeep.trainer.input.groups import times_of
from widedeep.trainer.input.split import Split, fold_count


@dataclass(frozen=True)
class Folds:
    """The folds of the training rows; or, if they are dated, slices of time."""

    holdout: Holdout
    # How many members validate on folds of their own. 1 if other rows validate.
    members: int
    row_folds: int

    @classmethod
    def of(cls, split: Split) -> Self:
        return cls(split.holdout, split.members if split.folds else 1, fold_count(split.members))

    @property
    def cuts(self) -> tuple[float, ...]:
        """The latest rows, if they validate, are the last slice."""
        holdout = self.holdout
        return holdout.cuts + (holdout.since,) * (bool(holdout.time) and not holdout.is_given)

    @property
    def count(self) -> int:
        return len(self.cuts) + 1 if self.cuts else self.row_folds

    def of_rows(self, fold: tf.Tensor, examples: tf.Tensor) -> tf.Tensor:
        """`fold` is as `Records.fold_of` gives it."""
        if not self.cuts:
            return fold
        [time] = self.holdout.fields
        times = times_of(parse_fields(examples, [time])[time.name], self.holdout)
        return tf.searchsorted(tf.constant(self.cuts, tf.float64), times, "right")

    @cached_property
    def visible(self) -> np.ndarray:
        """[folds, members, folds + 1]: whose sums a member reads for a row of each fold.

        It never reads those of the rows that validate it. It always reads a warm start's parent's.
        """
        own, member, other = np.ogrid[: self.count, : self.members, : self.count]
        if self.cuts:
            seen = other < own
        else:
            validates = (other % self.members == member) & (self.members > 1)
            seen = (other != own) & ~validates
        return np.pad(seen, [(0, 0), (0, 0), (0, 1)], constant_values=1).astype(np.float32)


def long_groups(groups: np.ndarray, slices: np.ndarray) -> np.ndarray:
    """`EncodingCounts.long_groups`, from each row's group and slice."""
    order = np.lexsort((slices, groups))
    groups, slices = groups[order], slices[order]
    firsts = np.flatnonzero(np.diff(groups, prepend=-1))  # no key is negative
    lasts = np.append(firsts[1:], len(groups)) - 1
    firsts = firsts[slices[firsts] < slices[lasts]]
    return np.stack([groups[firsts], slices[firsts]])


def reading_folds(folds: tf.Tensor, groups: tf.Tensor | None, long: tf.Tensor) -> tf.Tensor:
    """The rows of a long group read what its first row does, so none of them sees the others."""
    if not long.shape[1]:
        return folds
    keys, firsts = tf.unstack(long)
    places = tf.minimum(tf.searchsorted(keys, groups), long.shape[1] - 1)
    first = tf.cast(tf.gather(firsts, places), tf.int32)
    return tf.where(tf.equal(tf.gather(keys, places), groups), first, folds)
