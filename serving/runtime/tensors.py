"""Copies arrays into TF_Tensors and back, with no C call for each element."""

import itertools
import math
import struct
from collections.abc import Sequence
from typing import TypeAlias

import ml_dtypes
import numpy as np
import pyarrow as pa

from widedeep.serving.runtime.library import Code, StatusError, library

# A list holds the strings of a vector, and so does an Arrow array of text or bytes.
Feed: TypeAlias = np.ndarray | pa.Array | pa.ChunkedArray | list[bytes]

STRING = 7
# By their numbers in TensorFlow's DataType.
_SIGNED = {6: np.int8, 5: np.int16, 3: np.int32, 9: np.int64}
_UNSIGNED = {4: np.uint8, 17: np.uint16, 22: np.uint32, 23: np.uint64}
_FLOATS = {14: ml_dtypes.bfloat16, 19: np.float16, 1: np.float32, 2: np.float64}
_OTHERS = {STRING: np.object_, 10: np.bool_, 8: np.complex64, 18: np.complex128}
DTYPES = {n: np.dtype(t) for n, t in {**_SIGNED, **_UNSIGNED, **_FLOATS, **_OTHERS}.items()}
DTYPE_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}

# A TF_TString (tsl/platform/ctstring_internal.h) is three words. Its low two bits give its form,
# and the bits above them its size.
_TSTRING = struct.Struct("<3Q")
_SMALL, _LARGE, _OFFSET, _VIEW = range(4)
_ALIGNMENT = 64
# Python is quicker than Arrow and NumPy on so few, and slower on so many.
_FEW_STRINGS, _MANY_STRINGS = 16, 32


def new_tensor(value: Feed) -> tuple[int, int]:
    """Returns a TF_Tensor for the caller to delete, and its size in bytes."""
    if isinstance(value, list):
        return _from_strings(value, (len(value),))
    if not isinstance(value, np.ndarray):
        return _from_arrow(value)
    if value.dtype.kind in "OSUT":
        return _from_strings(value.ravel().tolist(), value.shape)
    address = _allocate(value.nbytes)
    library().memcpy(address, value.tobytes(), value.nbytes)
    return _wrap(DTYPE_NUMBERS[value.dtype], value.shape, address, value.nbytes), value.nbytes


def to_array(tensor: int) -> np.ndarray:
    """Returns a copy of a TF_Tensor. Strings become `bytes` objects."""
    c = library()
    number = c.TF_TensorType(tensor)
    if number not in DTYPES:
        raise StatusError(f"Tensors of DataType {number} are not supported.", Code.UNIMPLEMENTED)
    shape = [c.TF_Dim(tensor, axis) for axis in range(c.TF_NumDims(tensor))]
    count, address, dtype = math.prod(shape), c.TF_TensorData(tensor), DTYPES[number]
    if number == STRING:
        table = c.PyBytes_FromStringAndSize(address, count * _TSTRING.size)
        strings = _short_strings(table) if count >= _MANY_STRINGS else None
        return np.array(strings or _read_strings(table, address), dtype).reshape(shape)
    content = c.PyByteArray_FromStringAndSize(address, count * dtype.itemsize)
    return np.ndarray(shape, dtype, content)


def _from_strings(strings: list, shape: Sequence[int]) -> tuple[int, int]:
    strings = [text.encode() if isinstance(text, str) else text for text in strings]
    joined = b"\0".join(strings)
    table_size = len(strings) * _TSTRING.size
    address = _allocate_strings(table_size, joined, len(joined))
    sizes = list(map(len, strings))
    starts = itertools.accumulate(sizes, lambda at, n: at + n + 1, initial=address + table_size)
    pack = _TSTRING.pack
    table = b"".join([pack(n << 2 | _LARGE, n, at) for n, at in zip(sizes, starts, strict=False)])
    library().memcpy(address, table, table_size)
    return _wrap(STRING, shape, address, table_size), table_size + len(joined)


def _from_arrow(array: pa.Array | pa.ChunkedArray) -> tuple[int, int]:
    if len(array) <= _FEW_STRINGS:
        return _from_strings([text or b"" for text in array.to_pylist()], (len(array),))
    array = array.cast(pa.large_binary())
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    _, offset_buffer, data = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(array) + 1, array.offset * 8)
    first, size = int(offsets[0]), int(offsets[-1] - offsets[0])
    table = np.empty((len(array), 3), np.int64)
    address = _allocate_strings(table.nbytes, data.address + first, size)
    table[:, 1] = offsets[1:] - offsets[:-1]
    table[:, 0] = table[:, 1] << 2 | _LARGE
    table[:, 2] = offsets[:-1] + (address + table.nbytes - first)
    library().memcpy(address, table.ctypes.data, table.nbytes)
    return _wrap(STRING, (len(array),), address, table.nbytes), table.nbytes + size


def _allocate_strings(table_size: int, text: bytes | int, size: int) -> int:
    """Returns a block with room for the TF_TStrings, followed by the text that they point to.

    They take the large form, not the view: TensorFlow copies a view by its pointer, which would
    dangle in a model that keeps a string, such as in a mutable table.
    """
    c = library()
    address = _allocate(table_size + size + 1)
    c.memcpy(address + table_size, text, size)
    c.memcpy(address + table_size + size, b"\0", 1)
    return address


def _allocate(size: int) -> int:
    address = library().aligned_alloc(_ALIGNMENT, (size // _ALIGNMENT + 1) * _ALIGNMENT)
    if not address:
        raise MemoryError(f"No room for a tensor of {size} bytes.")
    return address


def _wrap(dtype: int, shape: Sequence[int], address: int, size: int) -> int:
    # TensorFlow never writes to this block, and frees it with its last reference.
    c = library()
    dims = struct.pack(f"{len(shape)}q", *shape)
    return c.TF_NewTensor(dtype, dims, len(shape), address, size, c.free, None)


def _short_strings(table: bytes) -> list[bytes] | None:
    """Reads all at once, if each lies within its TF_TString and none ends in a NUL."""
    cells = np.frombuffer(table, np.uint8).reshape(-1, _TSTRING.size)
    sizes = cells[:, :1] >> 2
    if (cells[:, 0] & 3 != _SMALL).any() or not (width := int(sizes.max())):
        return None
    text = (cells[:, 1 : 1 + width] * (np.arange(width) < sizes)).view(f"S{width}")
    return text.ravel().tolist() if (np.strings.str_len(text) == sizes).all() else None


def _read_strings(table: bytes, address: int) -> list[bytes]:
    read = library().PyBytes_FromStringAndSize

    def read_remote(at: int) -> bytes:
        first, second, third = _TSTRING.unpack_from(table, at)
        if first & 3 == _OFFSET:
            return read(address + at + (first >> 32), (first & 0xFFFFFFFF) >> 2)
        return read(second if first & 3 == _VIEW else third, first >> 2)

    return [
        table[at + 1 : at + 1 + (head >> 2)] if head & 3 == _SMALL else read_remote(at)
        for at, head in zip(itertools.count(0, _TSTRING.size), table[:: _TSTRING.size])
    ]
