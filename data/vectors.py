"""Spark ML vectors, which are stored as structs of `type`, `size`, `indices` and `values`."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from widedeep.core.columns import DENSE, VECTOR_PARTS as PARTS
from widedeep.data import arrays

_PART_TYPES = (pa.int8(), pa.int32(), pa.list_(pa.int32()), pa.list_(pa.float64()))
# A batch of sparse vectors can be thousands of times larger once it is expanded.
_VALUES_AT_ONCE = 1 << 22


def part_columns(name: str, columns: Collection[str]) -> list[str]:
    """The flattened fields of the vector `name`, if it is one. JSON leaves out unused ones."""
    parts = [f"{name}.{part}" for part in PARTS]
    return [p for p in parts if p in columns] if parts[0] in columns and parts[3] in columns else []


def from_parts(table: pa.Table, name: str) -> pa.Array | None:
    """The vectors whose flattened fields are in `table`, if it has such."""
    if not (stored := part_columns(name, table.column_names)):
        return None
    parts = [
        arrays.single_chunk(table[key]) if key in stored else pa.nulls(len(table))
        for key in (f"{name}.{part}" for part in PARTS)
    ]
    try:
        typed = [part.cast(to) for part, to in zip(parts, _PART_TYPES, strict=True)]
    except pa.ArrowException:
        return None
    kinds, sizes, indices, values = typed
    is_sparse = kinds.fill_null(DENSE).to_numpy() != DENSE
    counts = arrays.list_sizes(indices)
    places, ends = indices.flatten().fill_null(-1).to_numpy(), sizes.fill_null(0).to_numpy()
    if (counts != is_sparse * arrays.list_sizes(values)).any():
        return None
    if ((places < 0) | (places >= np.repeat(ends, counts))).any():
        return None
    return pa.StructArray.from_arrays(typed, PARTS, mask=kinds.is_null())


def longest(vectors: pa.Array) -> int:
    return int(_sizes(vectors).max(initial=0))


def with_vectors_as_lists(rows: Any) -> Iterator[Any]:
    """Slices of a table or a batch, in which every struct, being a vector, is a list of doubles."""
    names = [field.name for field in rows.schema if pa.types.is_struct(field.type)]
    width = sum(longest(arrays.single_chunk(rows[name])) for name in names)
    step = max(1, _VALUES_AT_ONCE // max(1, width))
    for start in range(0, len(rows), step):
        part = rows.slice(start, step)
        for name in names:
            lists = _expanded(arrays.single_chunk(part[name]))
            part = part.set_column(part.column_names.index(name), name, lists)
        yield part


def as_vectors(lists: pa.Array, vector_type: pa.StructType) -> pa.Array:
    """Lists of doubles as dense vectors."""
    _, size, indices, _ = (pa.nulls(len(lists), field.type) for field in vector_type)
    parts = [pa.array(np.full(len(lists), DENSE, np.int8)), size, indices, lists]
    return pa.StructArray.from_arrays(parts, fields=list(vector_type), mask=lists.is_null())


def _sizes(vectors: pa.Array) -> np.ndarray:
    _, sparse_size, _, values = vectors.flatten()
    return np.maximum(sparse_size.fill_null(0).to_numpy(), arrays.list_sizes(values))


def _expanded(vectors: pa.Array) -> pa.Array:
    _, _, indices, values = vectors.flatten()
    sizes, stored = _sizes(vectors), arrays.list_sizes(values)
    positions = np.arange(stored.sum()) - np.repeat(arrays.offsets_of(stored)[:-1], stored)
    positions[np.repeat(arrays.list_sizes(indices) > 0, stored)] = indices.flatten().to_numpy()
    starts = arrays.offsets_of(sizes)
    dense = np.zeros(starts[-1])
    dense[positions + np.repeat(starts[:-1], stored)] = values.flatten().to_numpy(False)
    return arrays.lists_of(pa.array(dense), sizes, missing=~arrays.present(vectors))
