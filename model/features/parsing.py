"""Parses a batch of serialized Examples with a few ops, however many features there are."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from widedeep.core import MISSING_INT64, MISSING_VALUE, Field, Kind
from widedeep.core.schema import FRACTION_PREFIX
from widedeep.model.layers import pick_columns

DTYPES: dict[Kind, tf.DType] = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}
# Fills the gaps of floats. It is a NaN that no caller sends, as feature columns tell the two apart.
_ABSENT_BITS = 0x7FC0AB5E
ABSENT_FLOAT = np.array(_ABSENT_BITS, np.int32).view(np.float32)


class Pooled(NamedTuple):
    """A matrix as its fields' values one after another, and each cell's place among them."""

    # The first is the missing value.
    values: tf.Tensor
    places: tf.Tensor

    def placed(self, values: tf.Tensor) -> tf.Tensor:
        """The matrix of `values`, which has something for each of the pool's."""
        return tf.gather(values, self.places)


@dataclasses.dataclass(frozen=True)
class Parsed:
    """The wire values of some rows: a matrix for each stack of fixed-width fields, and the lists.

    `matrices` are [N, width] with MISSING_VALUE in the gaps. `lists` are ragged, [N, None].
    A field with `fractions` is float64, with NaN in the gaps.
    """

    stacks: Sequence[Sequence[Field]]
    matrices: list[tf.Tensor]
    lists: dict[str, tf.RaggedTensor]
    # By stack: what its matrix was made from, if that is at hand.
    pools: Mapping[tuple[Field, ...], Pooled] = dataclasses.field(default_factory=dict)

    def __getitem__(self, name: str) -> tf.Tensor:
        """A field of one value a row, as [N]."""
        stack, [column] = self._places[name]
        return self.matrices[stack][:, column]

    def matrix(self, fields: Sequence[Field]) -> tf.Tensor:
        """Fields of one stack, side by side."""
        columns = [column for field in fields for column in self._places[field.name][1]]
        return pick_columns(self.matrices[self._places[fields[0].name][0]], columns)

    def take(self, rows: np.ndarray) -> "Parsed":
        lists = {name: tf.gather(values, rows) for name, values in self.lists.items()}
        return Parsed(self.stacks, [tf.gather(matrix, rows) for matrix in self.matrices], lists)

    @cached_property
    def _places(self) -> dict[str, tuple[int, range]]:
        places = {}
        for number, stack in enumerate(self.stacks):
            ends = accumulate(field.length or 1 for field in stack)
            for field, end in zip(stack, ends, strict=True):
                places[field.name] = number, range(end - (field.length or 1), end)
        return places


def is_ragged(field: Field) -> bool:
    return field.list and not field.length


def is_present(values: tf.Tensor) -> tf.Tensor:
    """Which wire values are not MISSING_VALUE."""
    if values.dtype.is_floating:
        return ~tf.math.is_nan(values)
    return tf.not_equal(values, MISSING_VALUE["bytes" if values.dtype == tf.string else "int64"])


def is_absent(numbers: tf.Tensor) -> tf.Tensor:
    """Which parsed numbers the Example lacked. It may also have held a NaN."""
    if numbers.dtype == tf.float64:  # of integers
        return tf.math.is_nan(numbers)
    return tf.equal(tf.bitcast(numbers, tf.int32), _ABSENT_BITS)


def parse_fields(examples: tf.Tensor, fields: Sequence[Field], *, plain: bool = False) -> Parsed:
    """`parse`, with a stack for each kind."""
    fixed = [field for field in fields if not is_ragged(field)]
    kinds = product(DTYPES, (False, True))
    stacks = [[f for f in fixed if (f.kind, f.fractions) == kind] for kind in kinds]
    return parse(examples, list(filter(None, stacks)), list(filter(is_ragged, fields)), plain=plain)


def parse(
    examples: tf.Tensor, stacks: Sequence[list[Field]], lists: list[Field], *, plain: bool = False
) -> Parsed:
    """Joins each stack of fixed-width fields, alike in `kind` and `fractions`, into one matrix.

    `plain` promises that no such field is a typed empty list, which allows a faster parser.
    """
    fixed = [field for stack in stacks for field in stack]
    # The dense parser refuses a typed empty list, or else pads each field to its longest row.
    dense, ragged = (fixed, lists) if plain else ([], [*fixed, *lists])
    defaults = [_gaps(field.kind, field.length or 1) for field in dense]
    second = {field: _fractions_of(field) for field in (*fixed, *lists) if field.fractions}
    dense = [*dense, *(second[field] for field in fixed if field.fractions)]
    defaults += [tf.zeros([field.length or 1]) for field in dense[len(defaults) :]]
    ragged = [*ragged, *(second[field] for field in lists if field.fractions)]
    pooled = 0 if plain else len(fixed)
    result = tf.raw_ops.ParseExampleV2(
        serialized=examples,
        names=tf.constant([], tf.string),
        sparse_keys=tf.constant([], tf.string),
        num_sparse=0,
        sparse_types=[],
        dense_keys=tf.constant([field.name for field in dense], tf.string),
        dense_defaults=defaults,
        dense_shapes=[[field.length or 1] for field in dense],
        ragged_keys=tf.constant([field.name for field in ragged], tf.string),
        ragged_value_types=[DTYPES[field.kind] for field in ragged],
        ragged_split_types=[tf.int32] * pooled + [tf.int64] * (len(ragged) - pooled),
    )
    values = dict(zip([*dense, *ragged], result.dense_values + result.ragged_values, strict=True))
    splits = dict(zip(ragged, result.ragged_row_splits, strict=True))
    found = _pooled(stacks, values, splits) if pooled else []
    matrices, pools = [], dict(zip(map(tuple, stacks), found, strict=False))
    for stack in stacks:
        pool = pools.get(tuple(stack))
        matrix = pool.placed(pool.values) if pool else tf.concat([values[f] for f in stack], 1)
        if stack[0].fractions:
            matrix = _added(matrix, tf.concat([values[second[field]] for field in stack], 1))
            pools.pop(tuple(stack), None)
        matrices.append(matrix)
    for field in filter(second.__contains__, lists):
        fractions = _for_each_item(
            field, splits[field], values[second[field]], splits[second[field]]
        )
        values[field] = _added(values[field], fractions)
    to_ragged = partial(tf.RaggedTensor.from_row_splits, validate=False)
    by_name = {field.name: to_ragged(values[field], splits[field]) for field in lists}
    return Parsed(stacks, matrices, by_name, pools)


def _fractions_of(field: Field) -> Field:
    return Field(name=FRACTION_PREFIX + field.name, kind="float", length=field.length)


def _added(whole: tf.Tensor, fractions: tf.Tensor) -> tf.Tensor:
    numbers = tf.cast(whole, tf.float64) + tf.cast(fractions, tf.float64)
    return tf.where(tf.equal(whole, MISSING_INT64), tf.constant(np.nan, tf.float64), numbers)


def _for_each_item(
    field: Field, item_splits: tf.Tensor, fractions: tf.Tensor, splits: tf.Tensor
) -> tf.Tensor:
    """A list's fractions, with 0 for each item of the rows that give none."""
    sizes, counts = item_splits[1:] - item_splits[:-1], splits[1:] - splits[:-1]
    message = f"An Example must hold one fraction for each item of {field.name}, or none."
    fits = tf.reduce_all(tf.equal(counts, 0) | tf.equal(counts, sizes))
    items = tf.range(item_splits[-1])
    rows = tf.searchsorted(item_splits[1:], items, side="right")
    # Place 0 holds the 0.
    places = (items + tf.gather(splits - item_splits + 1, rows)) * tf.gather(tf.sign(counts), rows)
    with tf.control_dependencies([tf.raw_ops.Assert(condition=fits, data=[message])]):
        return tf.gather(tf.concat([[0.0], fractions], 0), places)


def _gaps(kind: Kind, count: int) -> tf.Tensor:
    return tf.constant(
        ABSENT_FLOAT if kind == "float" else MISSING_VALUE[kind], DTYPES[kind], [count]
    )


def _pooled(
    stacks: Sequence[list[Field]],
    values: Mapping[Field, tf.Tensor],
    splits: Mapping[Field, tf.Tensor],
) -> list[Pooled]:
    """Sets ragged fields side by side. All stacks share the ops that find their places."""
    fields = [field for stack in stacks for field in stack]
    widths = np.array([field.length or 1 for field in fields], np.int32)
    edges = tf.stack([splits[field] for field in fields], 1)
    starts = edges[:-1]
    counts = edges[1:] - starts
    present = tf.sign(counts)
    messages = [
        f"An Example holds the wrong number of values in the feature {field.name}, "
        f"which takes {width} or none."
        for field, width in zip(fields, widths, strict=True)
    ]
    # Above 1 for a wrong count. Maxima are several times quicker than comparisons.
    faults = 2 * tf.abs(counts - present * widths) if widths.max() > 1 else counts
    worst = tf.reduce_max(faults, 0)
    check = tf.raw_ops.Assert(
        condition=tf.reduce_max(worst) <= 1, data=[tf.gather(messages, tf.argmax(worst))]
    )
    before, sizes = tf.cumsum(edges[-1], exclusive=True), list(map(len, stacks))
    if len(stacks) > 1:  # each has a pool of its own
        before -= tf.gather(before, np.repeat(np.cumsum([0, *sizes[:-1]]), sizes))
    places = starts + (before + 1)
    if widths.max() > 1:
        owners = np.repeat(np.arange(len(fields)), widths)
        places, present = tf.gather(places, owners, axis=1), tf.gather(present, owners, axis=1)
        places += np.concatenate([np.arange(width, dtype=np.int32) for width in widths])
    # The pools do not wait for the check, so their strings are read while the places are found.
    with tf.control_dependencies([check]):
        places *= present
    by_stack = tf.split(places, [sum(f.length or 1 for f in stack) for stack in stacks], 1)
    pools = [tf.concat([_gaps(s[0].kind, 1), *(values[f] for f in s)], 0) for s in stacks]
    return list(map(Pooled, pools, by_stack))
