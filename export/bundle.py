"""Writes TensorFlow's checkpoint format from pieces. Its own writer needs each tensor whole.

The data file has the tensors' bytes, one after another. The index is a LevelDB table of where each
lies, in the order of their names.
"""

import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

import google_crc32c
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import tensor_bundle_pb2

from widedeep.core.tfrecord import masked_crc
from widedeep.core.wire import varint, varints

_TABLE_MAGIC = 0xDB4775248B80FB57
_FOOTER_HANDLES_BYTES = 40
_UNCOMPRESSED = b"\0"


class PiecewiseTensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    # Runs of rows, in order. Strings come in one piece.
    pieces: Iterable[np.ndarray]


def write_bundle(prefix: Path, tensors: Mapping[str, PiecewiseTensor]) -> None:
    header = tensor_bundle_pb2.BundleHeaderProto(num_shards=1, version={"producer": 1})
    entries = {b"": header.SerializeToString()}
    with open(f"{prefix}.data-00000-of-00001", "wb") as file:
        for name, tensor in sorted(tensors.items()):
            offset, crc = file.tell(), 0
            for piece in tensor.pieces:
                if tensor.dtype == object:
                    crc = _write_strings(file, piece.tolist())
                else:
                    file.write(content := piece.tobytes())
                    crc = google_crc32c.extend(crc, content)
            entries[name.encode()] = tensor_bundle_pb2.BundleEntryProto(
                dtype=tf.as_dtype(tensor.dtype).as_datatype_enum,
                shape=tf.TensorShape(tensor.shape).as_proto(),
                offset=offset,
                size=file.tell() - offset,
                crc32c=masked_crc(crc),
            ).SerializeToString()
    Path(f"{prefix}.index").write_bytes(_table(entries))


def _write_strings(file: BinaryIO, strings: list[bytes]) -> int:
    """Their sizes, a checksum of those as 32-bit numbers, and their bytes. Returns the CRC."""
    sizes = np.fromiter(map(len, strings), "<u4", len(strings))
    crc = google_crc32c.value(sizes.tobytes())
    rest = struct.pack("<I", masked_crc(crc)) + b"".join(strings)
    file.write(varints(sizes.astype(np.uint64))[0].tobytes() + rest)
    return google_crc32c.extend(crc, rest)


def _table(entries: Mapping[bytes, bytes]) -> bytes:
    """One block of entries, an empty block of metadata, and an index of the one block."""
    table = bytearray()

    def add(block: bytes) -> bytes:
        """Returns the block's handle."""
        handle = varint(len(table)) + varint(len(block))
        block += _UNCOMPRESSED
        table.extend(block + struct.pack("<I", masked_crc(google_crc32c.value(block))))
        return handle

    data = add(_block(entries))
    handles = add(_block({})) + add(_block({max(entries): data}))
    return (
        bytes(table) + handles.ljust(_FOOTER_HANDLES_BYTES, b"\0") + struct.pack("<Q", _TABLE_MAGIC)
    )


def _block(entries: Mapping[bytes, bytes]) -> bytes:
    """No key shares a prefix with the one before, so a search may start at each."""
    block, starts = bytearray(), []
    for key, value in sorted(entries.items()):
        starts.append(len(block))
        block += varint(0) + varint(len(key)) + varint(len(value)) + key + value
    starts = starts or [0]
    return bytes(block) + struct.pack(f"<{len(starts) + 1}I", *starts, len(starts))
