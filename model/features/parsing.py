"""Parses a batch of serialized Examples with a few ops, however many features there are."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import tensorflow as tf

from widedeep.core import MISSING_VALUE, Field, Kind
from widedeep.core.example import encode_example

DTYPES: dict[Kind, tf.DType] = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}


@dataclass(frozen=True)
class Parsed:
    """`matrices` are [N, width] with MISSING_VALUE in the gaps; `lists` are ragged [N, None]."""

    matrices: list[tf.Tensor]
    lists: dict[str, tf.RaggedTensor]
    # If set, `matrices` end with a padding row. Slicing strings copies them, so that row is
    # dropped later, by `real_rows`, from what is computed from them.
    added_row: bool = False

    def real_rows(self, tensor: tf.Tensor) -> tf.Tensor:
        return tensor[:-1] if self.added_row else tensor


def parse(
    examples: tf.Tensor, groups: Sequence[list[Field]], lists: list[Field], *, plain: bool = False
) -> Parsed:
    """Joins each group of fixed-width fields, all of one kind, into one matrix.

    `plain` promises that no such field is a typed empty list, which allows a faster parser.
    """
    fixed = [field for group in groups for field in group]
    if not plain:
        # The parser that takes an empty list pads each field to its longest row, so a field that
        # no row has would be 0 wide. One added row that has every field fixes all widths at once.
        blank = [(f.name, f.kind, [MISSING_VALUE[f.kind]] * (f.length or 1)) for f in fixed]
        examples = tf.concat([examples, [encode_example(blank)]], 0)
    gaps = {kind: tf.constant(MISSING_VALUE[kind], dtype) for kind, dtype in DTYPES.items()}
    result = tf.raw_ops.ParseExampleV2(
        serialized=examples,
        names=tf.constant([], tf.string),
        sparse_keys=tf.constant([], tf.string),
        num_sparse=0,
        sparse_types=[],
        dense_keys=tf.constant([field.name for field in fixed], tf.string),
        dense_defaults=[
            tf.fill([field.length or 1], gaps[field.kind]) if plain else gaps[field.kind]
            for field in fixed
        ],
        dense_shapes=[_shape(field, plain) for field in fixed],
        ragged_keys=tf.constant([field.name for field in lists], tf.string),
        ragged_value_types=[DTYPES[field.kind] for field in lists],
        ragged_split_types=[tf.int64] * len(lists),
    )
    dense = result.dense_values
    checks = [] if plain or not fixed else [_refuse_extra_values(fixed, dense)]
    matrices = []
    with tf.control_dependencies(checks):
        columns = {
            field.name: tf.squeeze(values, 1) if field.length and not plain else values
            for field, values in zip(fixed, dense, strict=True)
        }
        for group in groups:
            matrix = tf.concat([columns[field.name] for field in group], 1)
            matrix.set_shape([None, sum(field.length or 1 for field in group)])
            matrices.append(matrix)
    ragged = {}
    for index, field in enumerate(lists):
        values, splits = result.ragged_values[index], result.ragged_row_splits[index]
        splits = splits if plain else splits[:-1]
        ragged[field.name] = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
    return Parsed(matrices, ragged, added_row=not plain)


def _shape(field: Field, plain: bool) -> list[int | None]:
    if plain:
        return [field.length or 1]
    return [None, field.length] if field.length else [None]


def _refuse_extra_values(fields: Sequence[Field], parsed: Sequence[tf.Tensor]) -> tf.Operation:
    pairs = sorted(zip(fields, parsed, strict=True), key=lambda pair: pair[0].kind)
    kinds = [[values for _, values in run] for _, run in groupby(pairs, lambda pair: pair[0].kind)]
    shapes = tf.concat([shape for kind in kinds for shape in tf.shape_n(kind)], 0)
    positions, start = [], 0
    for _, values in pairs:
        positions.append(start + 1)
        start += values.shape.rank
    counts = tf.gather(shapes, positions)
    worst = tf.gather([field.name for field, _ in pairs], tf.argmax(counts))
    message = ["An Example holds more values than the schema allows in the feature", worst]
    return tf.raw_ops.Assert(condition=tf.reduce_max(counts) <= 1, data=message)
