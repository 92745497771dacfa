"""Checks a user's records with TensorFlow's parser, which is quicker than the decoder."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import tensorflow as tf

from widedeep.core import Field
from widedeep.data.cells import WIRE_TYPE
from widedeep.data.sources.tfrecords import ParsedRecords
from widedeep.model.features.parsing import is_present, is_ragged, parse_fields


def parse_records(records: pa.Array, fields: Sequence[Field]) -> ParsedRecords | None:
    """None for SequenceExamples, whose feature lists would be skipped, and for any fault."""
    examples = tf.constant(records.to_numpy(zero_copy_only=False), tf.string)
    for plain in (True, False):
        try:
            with tf.device("CPU"):
                return None if _has_feature_lists(examples) else _Tensors(examples, fields, plain)
        except (tf.errors.InvalidArgumentError, tf.errors.DataLossError):
            continue
    return None


def _has_feature_lists(examples: tf.Tensor) -> bool:
    message, field = "tensorflow.SequenceExample", "feature_lists"
    return bool(tf.io.decode_proto(examples, message, [field], [tf.string]).sizes.numpy().any())


class _Tensors(ParsedRecords):
    def __init__(self, examples: tf.Tensor, fields: Sequence[Field], plain: bool) -> None:
        self.plain, self._parsed = plain, parse_fields(examples, fields, plain=plain)

    def cells(self, field: Field) -> tuple[pa.Array, np.ndarray]:
        if is_ragged(field):
            lists = self._parsed.lists[field.name]
            items, sizes = lists.values.numpy(), np.diff(lists.row_splits.numpy())
        else:
            values = self._parsed.matrix([field])
            filled = is_present(values).numpy().any(1)
            items, sizes = values.numpy()[filled].ravel(), filled * values.shape[1]
        is_exact = items.dtype == np.float64
        return pa.array(
            items, None if is_exact else WIRE_TYPE[field.kind], from_pandas=is_exact
        ), sizes
