"""Moving between Arrow arrays and their buffers without a Python object for each value."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core import WideDeepError


def single_chunk(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """`column` as one array."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def is_list(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def present(column: pa.Array) -> np.ndarray:
    """Which cells are not null."""
    return column.is_valid().to_numpy(zero_copy_only=False)


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def list_sizes(lists: pa.Array) -> np.ndarray:
    """The number of items in each cell; 0 for null."""
    return lists.value_lengths().fill_null(0).to_numpy()


def lists_of(items: pa.Array, sizes: np.ndarray, missing: np.ndarray) -> pa.Array:
    offsets = pa.array(offsets_of(sizes), pa.int32())
    return pa.ListArray.from_arrays(offsets, items, mask=pa.array(missing))


def binary_of(data: np.ndarray | bytes, offsets: np.ndarray) -> pa.Array:
    """The large_binary array whose value i is `data[offsets[i]:offsets[i + 1]]`, with no copy."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def buffers_of(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of a binary or text array, and offsets into them that start at 0."""
    if not len(values):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    _, offset_buffer, data = values.buffers()
    large = values.type in (pa.large_binary(), pa.large_string())
    offsets = np.frombuffer(offset_buffer, np.int64 if large else np.int32)
    offsets = offsets[values.offset : values.offset + len(values) + 1].astype(np.int64)
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def spans_of(data: np.ndarray | bytes, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    """Copies rising spans of `data` that do not overlap into a large_binary array."""
    if not len(starts):
        return pa.array([], pa.large_binary())
    with_gaps = binary_of(data, np.column_stack([starts, ends]).ravel())
    return with_gaps.take(np.arange(0, 2 * len(starts), 2))


def joined(parts: list[pa.Array | pa.Scalar]) -> pa.Array:
    """For each row, the bytes of all parts, one after another."""
    parts = [part.cast(pa.large_binary()) for part in (*parts, pa.scalar(b""))]
    return pc.binary_join_element_wise(*parts)


def table_of_stream(data: Any) -> pa.Table:
    """Anything that offers an Arrow stream, or a lazy Polars frame, which is run."""
    try:
        return pa.table(data.collect() if is_lazy_frame(data) else data)
    except (pa.ArrowException, TypeError) as error:
        raise WideDeepError(f"Arrow cannot read the {type(data).__name__}: {error}") from None


def is_lazy_frame(data: Any) -> bool:
    return hasattr(type(data), "collect_schema") and hasattr(type(data), "collect")
