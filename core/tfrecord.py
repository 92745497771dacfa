"""A TFRecord: its length, the length's checksum, its bytes and their checksum."""

import functools
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import IO, Any

import google_crc32c
import numpy as np

HEADER_BYTES, FOOTER_BYTES = 12, 4
# Up to here, NumPy's overhead is more than it saves.
_FEW_RECORDS = 8


@functools.lru_cache(maxsize=4096)
def header(length: int) -> bytes:
    encoded = length.to_bytes(8, "little")
    return encoded + _checksum(encoded)


def footers(records: Iterable[bytes]) -> np.ndarray:
    """Each record's checksum, as a little-endian uint32."""
    return masked_crc(np.fromiter(map(google_crc32c.value, records), "<u4"))


def frame(records: Sequence[bytes]) -> bytes:
    """The records as a file holds them."""
    is_few = len(records) <= _FEW_RECORDS
    checksums = map(_checksum, records) if is_few else footers(records).view("V4").tolist()
    headers = map(header, map(len, records))
    return b"".join(chain.from_iterable(zip(headers, records, checksums, strict=True)))


def starts_record(data: bytes) -> bool:
    """Whether `data` begins with a record's length and that length's checksum."""
    return data[8:HEADER_BYTES] == _checksum(data[:8])


def intact_bytes(file: IO[bytes]) -> int:
    """The size of the records at the start of a buffered file that are whole and unchanged."""
    size = 0
    while starts_record(head := file.read(HEADER_BYTES)):
        if _checksum(file.read(int.from_bytes(head[:8], "little"))) != file.read(FOOTER_BYTES):
            break
        size = file.tell()
    return size


def _checksum(data: bytes) -> bytes:
    return masked_crc(google_crc32c.value(data)).to_bytes(4, "little")


def masked_crc(crc: Any) -> Any:
    """A CRC-32C, or an array of them, as TensorFlow's files store it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
