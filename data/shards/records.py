"""Writes and reads whole TFRecord files, as Arrow arrays of records."""

import struct
import zlib
from collections.abc import Iterator
from typing import IO

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core import WideDeepError
from widedeep.core.tfrecord import FOOTER_BYTES, HEADER_BYTES, footers, header, starts_record
from widedeep.data import arrays
from widedeep.data.shards.manifest import Shard
from widedeep.data.storage.compression import decompressed

MAX_RECORD_BYTES = 256 << 20
_READ_BYTES, _WRITE_BYTES = 4 << 20, 1 << 20
_LENGTH = struct.Struct("<Q")


def _headers(sizes: np.ndarray) -> np.ndarray:
    distinct, choices = np.unique(sizes, return_inverse=True)
    headers = b"".join(map(header, distinct.tolist()))
    return np.frombuffer(headers, np.uint8).reshape(-1, HEADER_BYTES)[choices]


def frame_records(records: pa.Array) -> pa.Array:
    """Each record as an uncompressed TFRecord file holds it."""
    records = arrays.single_chunk(records).cast(pa.large_binary())
    steps = np.arange(len(records) + 1)
    head = arrays.binary_of(_headers(pc.binary_length(records).to_numpy()), steps * HEADER_BYTES)
    foot = arrays.binary_of(footers(records.to_numpy(False)), steps * FOOTER_BYTES)
    return arrays.joined([head, records, foot])


class ShardWriter:
    """Writes records to an open file, which stays the caller's to close.

    writer = ShardWriter(file, gzip=True)
    writer.write(examples)
    shard = writer.finish("part-00000.tfrecord.gz")
    """

    def __init__(self, file: IO[bytes], gzip: bool = False) -> None:
        self._file = file
        # Unlike the gzip module, zlib stamps no time, so equal records give equal files.
        self._deflate = zlib.compressobj(level=3, wbits=31) if gzip else None
        self.rows = self._size = self._crc = 0

    def write(self, records: pa.Array) -> None:
        self.write_framed(frame_records(records))

    def write_framed(self, framed: pa.Array) -> None:
        data = arrays.buffers_of(framed)[0]
        for start in range(0, len(data), _WRITE_BYTES):
            piece = data[start : start + _WRITE_BYTES].tobytes()
            self._store(self._deflate.compress(piece) if self._deflate else piece)
        self.rows += len(framed)

    def finish(self, name: str) -> Shard:
        """Ends the file, and returns its entry for the manifest."""
        if self._deflate:
            self._store(self._deflate.flush())
        return Shard(
            name=name,
            rows=self.rows,
            size=self._size,
            checksum=f"{self._crc:08x}",
            compression="gzip" if self._deflate else "none",
        )

    def _store(self, data: bytes) -> None:
        self._file.write(data)
        self._size += len(data)
        self._crc = google_crc32c.extend(self._crc, data)


def file_checksum(file: IO[bytes]) -> str:
    """The checksum that a manifest holds for the rest of `file`."""
    crc = 0
    while data := file.read(_READ_BYTES):
        crc = google_crc32c.extend(crc, data)
    return f"{crc:08x}"


def read_records(file: IO[bytes], name: str) -> Iterator[pa.Array]:
    """Yields the verified records of a seekable file, compressed or not, as binary arrays."""
    return (records for records, _ in read_framed(file, name))


def read_framed(file: IO[bytes], name: str) -> Iterator[tuple[pa.Array, pa.Array]]:
    """As `read_records`, and beside each array what `frame_records` would make of it."""
    with decompressed(file, name) as content:
        yield from _verified(content, name)


def _verified(file: IO[bytes], name: str) -> Iterator[tuple[pa.Array, pa.Array]]:
    def damaged(record: int, fault: str) -> WideDeepError:
        return WideDeepError(f"{name}, record {record + 1}: {fault}. Copy or write the file again.")

    count, rest = 0, b""
    while fresh := file.read(max(_READ_BYTES, len(rest))):
        data = rest + fresh
        bounds = _record_bounds(data)
        starts, ends = bounds[:-1] + HEADER_BYTES, bounds[1:] - FOOTER_BYTES
        records = arrays.spans_of(data, starts, ends).cast(pa.binary())
        raw = np.frombuffer(data, np.uint8)
        headers = raw[bounds[:-1, None] + np.arange(HEADER_BYTES)]
        checksums = raw[ends[:, None] + np.arange(FOOTER_BYTES)].view("<u4").ravel()
        wrong = (headers != _headers(ends - starts)).any(axis=1)
        wrong |= checksums != footers(records.to_numpy(zero_copy_only=False))
        if wrong.any():
            raise damaged(count + int(wrong.argmax()), "corrupt, as its checksum does not match")
        count, rest = count + len(records), data[bounds[-1] :]
        if len(rest) >= HEADER_BYTES:
            if not starts_record(rest):
                raise damaged(count, "corrupt, as its checksum does not match")
            if _LENGTH.unpack_from(rest)[0] > MAX_RECORD_BYTES:
                limit = f"{MAX_RECORD_BYTES >> 20} MB"
                raise WideDeepError(f"{name}, record {count + 1}: over the limit of {limit}.")
        if len(records):
            yield records, arrays.binary_of(data, bounds)
    if rest:
        raise damaged(count, "truncated, as the file ends inside it")


def _record_bounds(data: bytes) -> np.ndarray:
    """Where each complete record of `data` starts, and where the last one ends."""
    bounds, position, size, length_at = [0], 0, len(data), _LENGTH.unpack_from
    while position + HEADER_BYTES <= size:
        position += HEADER_BYTES + length_at(data, position)[0] + FOOTER_BYTES
        if position <= size:
            bounds.append(position)
    return np.array(bounds)
