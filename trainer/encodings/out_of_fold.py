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
    """Its tables have the rows of `EncodingLookup`'s."""

    def __init__(self, spec: NetworkSpec, counts: EncodingCounts, folds: Folds) -> None:
        self._folds, self._long_groups, self._parts = folds, tf.constant(counts.long_groups), {}
        encodings = spec.config.target_encodings
        for part, each in spec.layout.encodings.items():
            padding = [(FIRST_KNOWN_ROW, 0), (0, 0), (0, 0)]
            target = counts.targets[each.numbers[0]]
            tables = [np.pad(counts.sums[n].by_fold, padding) for n in each.numbers]
            least = np.array([[encodings[n].min_count] for n in each.numbers], np.float32)
            # One member's inputs for every fold take about as much room as the sums, and are
            # several times quicker to read than to compute.
            for at in range(len(tables)) if folds.members == 1 else ():
                seen = folds.visible[:, 0] @ tables[at]
                tables[at] = network_inputs(target, seen, least[at]).numpy().reshape(-1, each.width)
            self._parts[part] = tf.constant(np.concatenate(tables)), target, least

    def __call__(
        self, inputs: Encoded, fold: tf.Tensor, groups: tf.Tensor | None, examples: tf.Tensor
    ) -> Encoded:
        """`fold` is as `Records.fold_of` gives it."""
        inputs, folds = dict(inputs), self._folds
        own = reading_folds(folds.of_rows(fold, examples), groups, self._long_groups)
        for part, (table, target, least) in self._parts.items():
            rows, width = inputs.pop(f"{part}_rows"), inputs[part].shape[1]
            if folds.members == 1:
                cells = tf.cast(rows, tf.int64) * folds.count + tf.cast(own, tf.int64)[:, None]
                inputs[part] = tf.reshape(tf.gather(table, cells), [-1, width])
            else:
                visible, shape = tf.gather(folds.visible, own), [-1, folds.members, width]
                seen = tf.einsum("nmf,nkfc->nmkc", visible, tf.gather(table, rows))
                inputs[part] = tf.reshape(network_inputs(target, seen, least), shape)
        return inputs
