"""Rows of the `rank` signature: each is a candidate with its context."""

import marshal
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
from tensorflow.core.example.example_pb2 import Example

from widedeep.core import Schema
from widedeep.core.example import ExampleList
from widedeep.core.schema import FRACTION_PREFIX


def take_candidates(lists: np.ndarray, sizes: list[int], positions: Sequence[int]) -> list[bytes]:
    """`positions` count through the candidates of all lists."""
    rows, start = [], 0
    for serialized, size in zip(lists, sizes, strict=True):
        if own := positions[bisect_left(positions, start) : bisect_left(positions, start + size)]:
            parsed = ExampleList.FromString(serialized)
            context, examples = b"".join(parsed.context), parsed.examples
            rows += [marshal.dumps((context, examples[at - start])) for at in own]
        start += size
    return rows


def as_examples(rows: list[bytes], schema: Schema) -> list[bytes]:
    """Joins each pair into one Example. As in `rank`, a feature is read on its own side only."""
    shared = _keys_of(schema.context)
    own = _keys_of([field.name for field in schema.features if field.name not in schema.context])
    pairs = list(map(marshal.loads, rows))
    contexts = {context: _without(context, own) for context in {context for context, _ in pairs}}
    return [contexts[context] + _without(candidate, shared) for context, candidate in pairs]


def _keys_of(names: Sequence[str]) -> list[bytes]:
    return [f"{prefix}{name}".encode() for name in names for prefix in ("", FRACTION_PREFIX)]


def _without(serialized: bytes, names: list[bytes]) -> bytes:
    if not (suspects := [name for name in names if name in serialized]):  # spares the parsing
        return serialized
    example = Example.FromString(serialized)
    for name in suspects:
        example.features.feature.pop(name.decode(), None)
    return example.SerializeToString()
