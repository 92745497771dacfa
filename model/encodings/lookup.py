"""Looks up the inputs of target encodings, inside the graph."""

import numpy as np
import tensorflow as tf

from widedeep.core import MISSING_INT64
from widedeep.model.encodings.keys import EncodingKeys, UsualKeys
from widedeep.model.features.columns import Columns
from widedeep.model.features.key_tables import key_table
from widedeep.model.features.reader import FeatureReader
from widedeep.model.statistics import Statistics
from widedeep.model.tables.layout import FIRST_KNOWN_ROW, MISSING_ROW, UNSEEN_ROW, Layout


class EncodingLookup:
    """The encodings of one part of the layout. Their tables lie one after another."""

    def __init__(
        self,
        part: str,
        reader: FeatureReader,
        statistics: Statistics,
        layout: Layout,
        in_function: bool,
    ) -> None:
        self._part, spec = part, layout.encodings[part]
        tables = [statistics.encodings[number] for number in spec.numbers]
        encodings = [reader.config.target_encodings[number] for number in spec.numbers]
        self._keys = EncodingKeys(reader, encodings, [table.edges for table in tables])
        self._starts = np.cumsum([0, *(len(each.inputs) for each in tables[:-1])], dtype=np.int32)
        rows = [np.arange(FIRST_KNOWN_ROW, len(each.inputs), dtype=np.int32) for each in tables]
        keys = np.concatenate([each.keys for each in tables])
        # A hash table cannot be empty.
        entries = (
            np.append(keys, MISSING_INT64),
            np.concatenate([*rows, [UNSEEN_ROW]], dtype=np.int32),
        )
        self._rows = key_table(*entries, UNSEEN_ROW, in_function)
        with tf.init_scope():
            self._inputs = tf.constant(np.concatenate([each.inputs for each in tables]))
        is_rare = [[bool(layout.rarely_missing_among([name]))] for name, _ in self._keys.factors]
        self._rare_factors = np.float32(self._keys.uses & is_rare)

    def __call__(self, values: Columns, usual_keys: UsualKeys) -> dict[str, tf.Tensor]:
        """The inputs, and their rows, by which training finds the out-of-fold ones."""
        keys = self._keys.of_factors(values, usual_keys)
        rows = self._rows.lookup(self._keys.joined(keys))
        if self._rare_factors.any():
            absent = tf.cast(tf.equal(keys, MISSING_INT64), tf.float32) @ self._rare_factors
            rows = tf.where(absent > 0, MISSING_ROW, rows)
        rows += self._starts
        width = len(self._starts) * self._inputs.shape[1]
        inputs = tf.reshape(tf.gather(self._inputs, rows), [-1, width])
        return {self._part: inputs, f"{self._part}_rows": rows}
