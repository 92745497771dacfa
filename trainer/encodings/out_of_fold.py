"""Gives training rows the target encodings of other rows, in place of those that are served."""

import numpy as np
import tensorflow as tf

from widedeep.model.features.transform import Encoded
from widedeep.model.spec import NetworkSpec
from widedeep.model.tables.layout import FIRST_KNOWN_ROW
from widedeep.trainer.encodings.folds import Folds, reading_folds
from widedeep.trainer.encodings.rates import network_inputs
from widedeep.trainer.stored.encodings import EncodingCounts


class OutOfFold:
    """Its sums have the rows of `EncodingLookup`'s tables."""

    def __init__(self, spec: NetworkSpec, counts: EncodingCounts, folds: Folds) -> None:
        self._spec, self._folds, self._parts = spec, folds, {}
        encodings = spec.config.target_encodings
        self._long_groups = tf.constant(counts.long_groups)
        for part, each in spec.layout.encodings.items():
            padding = [(FIRST_KNOWN_ROW, 0), (0, 0), (0, 0)]
            sums = np.concatenate([np.pad(counts.sums[n].by_fold, padding) for n in each.numbers])
            least = np.array([[encodings[n].min_count] for n in each.numbers], np.float32)
            self._parts[part] = tf.constant(sums), counts.targets[each.numbers[0]], least

    def __call__(
        self, inputs: Encoded, fold: tf.Tensor, groups: tf.Tensor | None, examples: tf.Tensor
    ) -> Encoded:
        """`fold` is as `Records.fold_of` gives it."""
        own = reading_folds(self._folds.of_rows(fold, examples), groups, self._long_groups)
        inputs, members = dict(inputs), self._folds.members
        visible = tf.gather(self._folds.visible, own)
        for part, (sums, target, least) in self._parts.items():
            seen = tf.einsum("nmf,nkfc->nmkc", visible, tf.gather(sums, inputs.pop(f"{part}_rows")))
            shape = [-1, members] if members > 1 else [-1]
            shape.append(inputs[part].shape[1])
            inputs[part] = tf.reshape(network_inputs(target, seen, least), shape)
        return inputs
