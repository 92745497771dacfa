"""A TFRecord: its length, the length's checksum, its bytes and their checksum."""

import functools
from collections.abc import Sequence
from itertools import chain
from typing import IO, Any

import google_crc32c
import numpy as np

HEADER_BYTES = 12
# Up to here, NumPy's overhead is more than it saves.
_FEW_RECORDS = 8


def frame(records: Sequence[bytes]) -> bytes:
    """The records as a file holds them."""
    if len(records) <= _FEW_RECORDS:
        checksums = list(map(_checksum, records))
    else:
        crcs = np.fromiter(map(google_crc32c.value, records), np.uint32, len(records))
        checksums = _masked(crcs).astype("<u4").view("V4").tolist()
    headers = map(_header, map(len, records))
    return b"".join(chain.from_iterable(zip(headers, records, checksums, strict=True)))


def intact_bytes(file: IO[bytes]) -> int:
    """The size of the records at the start of a buffered file that are whole and unchanged."""
    size = 0
    while header := file.read(HEADER_BYTES):
        length = int.from_bytes(header[:8], "little")
        if header != _header(length) or _checksum(file.read(length)) != file.read(4):
            break
        size = file.tell()
    return size


@functools.lru_cache(maxsize=4096)
def _header(length: int) -> bytes:
    encoded = length.to_bytes(8, "little")
    return encoded + _checksum(encoded)


def _checksum(data: bytes) -> bytes:
    return _masked(google_crc32c.value(data)).to_bytes(4, "little")


def _masked(crc: Any) -> Any:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
