"""Checks a user's records with TensorFlow's parser, which is quicker than the decoder."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import tensorflow as tf

from widedeep.core import Field
from widedeep.data.cells import WIRE_TYPE
from widedeep.data.sources.tfrecords import ParsedRecords
from widedeep.model.features.parsing import DTYPES, parse
from widedeep.model.heads.multi import is_labelled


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
        lists = [field for field in fields if field.list and not field.length]
        fixed = [field for field in fields if field not in lists]
        groups = [group for kind in DTYPES if (group := [f for f in fixed if f.kind == kind])]
        parsed = parse(examples, groups, lists, plain=plain)
        self.plain, self._lists = plain, parsed.lists
        self._columns: dict[str, tuple[tf.Tensor, slice]] = {}
        for group, matrix in zip(groups, parsed.matrices, strict=True):
            edges = np.cumsum([0, *(field.length or 1 for field in group)]).tolist()
            for field, start, stop in zip(group, edges, edges[1:], strict=False):
                self._columns[field.name] = matrix, slice(start, stop)

    def cells(self, field: Field) -> tuple[pa.Array, np.ndarray]:
        if field.name in self._lists:
            lists = self._lists[field.name]
            items, sizes = lists.values.numpy(), np.diff(lists.row_splits.numpy())
        else:
            matrix, columns = self._columns[field.name]
            values = matrix[:, columns]
            filled = is_labelled(values).numpy().any(1)
            items, sizes = values.numpy()[filled].ravel(), filled * values.shape[1]
        return pa.array(items, WIRE_TYPE[field.kind]), sizes
