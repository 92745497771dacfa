"""Serializes tf.train.Example a column at a time, with no Python work for each row.

A feature's entry is a header (tags, lengths and the key) and a payload (the values). The header
depends only on the payload's size, so a column has few. All headers and payloads go into one
pool, and a single `take` lays them out row by row.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa

from widedeep.core.fractions import split_fractions
from widedeep.core.schema import FRACTION_PREFIX
from widedeep.core.wire import field_header, varints
from widedeep.data import arrays

# Field numbers of `Feature.kind`.
BYTES_LIST, FLOAT_LIST, INT64_LIST = 1, 2, 3
_KIND_OF_TYPE = {
    pa.binary(): BYTES_LIST,
    pa.large_binary(): BYTES_LIST,
    pa.float32(): FLOAT_LIST,
    pa.int64(): INT64_LIST,
}
# Byte strings as data and offsets, and which of them each row gets.
_Fragments = tuple[np.ndarray, np.ndarray, np.ndarray]


def encode_examples(columns: Mapping[str, pa.Array]) -> pa.Array:
    """Serializes one Example a row from int64, float32 or binary columns, or lists of those.

    A null leaves the key out, and an empty list is written as a typed empty list. A float64
    column is written as int64, and its fractions under a second key.
    """
    columns = dict(entry for named in columns.items() for entry in _entries(*named))
    rows = len(next(iter(columns.values())))
    builder = _RowBuilder(rows, 1 + 2 * len(columns))
    for position, (name, column) in enumerate(columns.items()):
        listed = arrays.is_list(column.type)
        items = column.flatten() if listed else column
        kind = _KIND_OF_TYPE[items.type]
        data, offsets = _framed(items) if listed and kind == BYTES_LIST else _payloads(items)
        if listed:
            offsets = offsets[arrays.offsets_of(arrays.list_sizes(column))]
        kept = arrays.present(column) if column.null_count else True
        headers = _headers(np.diff(offsets), partial(_entry_header, name, kind, listed))
        builder.put(1 + 2 * position, headers, kept)
        builder.put(2 + 2 * position, (data, offsets, np.arange(rows)), kept)
    builder.put(0, _headers(builder.sizes, _first_field_header))
    return arrays.binary_of(*builder.join()).cast(pa.binary())


def _entries(name: str, column: pa.Array) -> list[tuple[str, pa.Array]]:
    column = arrays.single_chunk(column)
    listed = arrays.is_list(column.type)
    if (column.type.value_type if listed else column.type) != pa.float64():
        return [(name, column)]
    numbers = (column.flatten() if listed else column).fill_null(0).to_numpy()
    (whole, fractions), missing = split_fractions(numbers), ~arrays.present(column)
    if listed:
        sizes = arrays.list_sizes(column)
        has_any = np.diff(arrays.offsets_of(fractions != 0)[arrays.offsets_of(sizes)]) > 0
        own = arrays.lists_of(pa.array(whole), sizes, missing)
        kept = pa.array(fractions[np.repeat(has_any, sizes)])
        second = arrays.lists_of(kept, sizes * has_any, ~has_any)
    else:
        own, second = pa.array(whole, mask=missing), pa.array(fractions, mask=fractions == 0)
    return [(name, own), (FRACTION_PREFIX + name, second)]


def encode_features(lists: pa.Array) -> pa.Array:
    """Serializes each list as a tf.train.Feature."""
    items = lists.flatten()
    kind = _KIND_OF_TYPE[items.type]
    data, offsets = _framed(items) if kind == BYTES_LIST else _payloads(items)
    values = arrays.binary_of(data, offsets[arrays.offsets_of(arrays.list_sizes(lists))])
    return delimited(kind, values if kind == BYTES_LIST else delimited(1, values))


def delimited(number: int, values: pa.Array) -> pa.Array:
    """Each of `values` as the length-delimited field `number` of a message."""
    return arrays.binary_of(*_framed(values, number))


class _RowBuilder:
    """Rows of byte strings, each the concatenation of one fragment for each slot."""

    def __init__(self, rows: int, slots: int) -> None:
        self.sizes = np.zeros(rows, np.int64)
        self._choices = np.empty((slots, rows), np.int32)
        self._data = [np.empty(0, np.uint8)]
        self._offsets = [np.zeros(1, np.int64)]  # fragment 0 is empty
        self._pieces, self._bytes = 1, 0

    def put(self, slot: int, fragments: _Fragments, kept: np.ndarray | bool = True) -> None:
        """Gives row i its fragment, if `kept[i]`."""
        data, offsets, choices = fragments
        self._choices[slot] = (choices + self._pieces) * kept
        self.sizes += np.diff(offsets)[choices] * kept
        self._data.append(data)
        self._offsets.append(offsets[:-1] + self._bytes)
        self._pieces += len(offsets) - 1
        self._bytes += len(data)

    def join(self) -> tuple[np.ndarray, np.ndarray]:
        offsets = np.concatenate([*self._offsets, [self._bytes]])
        pool = arrays.binary_of(np.concatenate(self._data), offsets)
        data = pool.take(self._choices.T.ravel()).buffers()[2]
        return np.frombuffer(data, np.uint8), arrays.offsets_of(self.sizes)


def _payloads(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    if values.type not in (pa.int64(), pa.float32()):
        return arrays.buffers_of(values)
    numbers = (values.fill_null(0) if values.null_count else values).to_numpy()
    if values.type == pa.float32():
        return numbers.view(np.uint8), np.arange(len(numbers) + 1) * 4
    return varints(numbers.view(np.uint64))


def _framed(items: pa.Array, number: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Each item as a field, by default of a BytesList."""
    data, offsets = arrays.buffers_of(items)
    builder = _RowBuilder(len(items), 2)
    builder.put(0, _headers(np.diff(offsets), partial(field_header, number)))
    builder.put(1, (data, offsets, np.arange(len(items))))
    return builder.join()


def _headers(sizes: np.ndarray, header_of: Callable[[int], bytes]) -> _Fragments:
    """The distinct headers, and the one that each size needs."""
    if sizes.max(initial=0) <= 4 * len(sizes):  # counting beats sorting
        occurs = np.bincount(sizes) > 0
        distinct, choices = np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[sizes]
    else:
        distinct, choices = np.unique(sizes, return_inverse=True)
    headers = [header_of(size) for size in distinct.tolist()]
    offsets = np.cumsum([0, *map(len, headers)])
    return np.frombuffer(b"".join(headers), np.uint8), offsets, choices


@lru_cache(maxsize=1 << 14)
def _entry_header(name: str, kind: int, listed: bool, size: int) -> bytes:
    # Numbers are packed into one field. A list of bytes arrives with a field for each item.
    bare = listed and (kind == BYTES_LIST or size == 0)
    header = b"" if bare else _first_field_header(size)
    header = field_header(kind, len(header) + size) + header
    header = field_header(2, len(header) + size) + header
    key = name.encode()
    header = _first_field_header(len(key)) + key + header
    return _first_field_header(len(header) + size) + header


@lru_cache(maxsize=1 << 14)
def _first_field_header(size: int) -> bytes:
    return field_header(1, size)
