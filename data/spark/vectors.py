"""ML vectors, which reach Python as structs of `type`, `size`, `indices` and `values`."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from widedeep.data import arrays

_DENSE = 1
# A batch of sparse vectors can be thousands of times larger once it is expanded.
_VALUES_AT_ONCE = 1 << 22


def with_vectors_as_lists(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Slices of `batch` in which every struct, being a vector, is a list of doubles."""
    names = [field.name for field in batch.schema if pa.types.is_struct(field.type)]
    width = sum(int(_sizes(batch[name]).max(initial=0)) for name in names)
    step = max(1, _VALUES_AT_ONCE // max(1, width))
    for start in range(0, len(batch), step):
        part = batch.slice(start, step)
        columns = {name: part[name] for name in part.column_names}
        yield pa.record_batch(columns | {name: _expanded(part[name]) for name in names})


def as_vectors(lists: pa.Array, vector_type: pa.StructType) -> pa.Array:
    """Lists of doubles as dense vectors."""
    _, size, indices, _ = (pa.nulls(len(lists), field.type) for field in vector_type)
    parts = [pa.array(np.full(len(lists), _DENSE, np.int8)), size, indices, lists]
    return pa.StructArray.from_arrays(parts, fields=list(vector_type), mask=lists.is_null())


def _sizes(vectors: pa.Array) -> np.ndarray:
    _, sparse_size, _, values = vectors.flatten()
    return np.maximum(sparse_size.fill_null(0).to_numpy(), arrays.list_sizes(values))


def _expanded(vectors: pa.Array) -> pa.Array:
    _, _, indices, values = vectors.flatten()
    sizes, stored = _sizes(vectors), arrays.list_sizes(values)
    positions = np.arange(stored.sum()) - np.repeat(arrays.offsets_of(stored)[:-1], stored)
    positions[np.repeat(arrays.present(indices), stored)] = indices.flatten().to_numpy()
    starts = arrays.offsets_of(sizes)
    dense = np.zeros(starts[-1])
    dense[positions + np.repeat(starts[:-1], stored)] = values.flatten().to_numpy()
    return arrays.lists_of(pa.array(dense), sizes, missing=~arrays.present(vectors))
