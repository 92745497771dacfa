"""Protobuf's varints and field headers, one at a time or as NumPy arrays."""

import numpy as np

MAX_VARINT_BYTES = 10
# Wire types.
VARINT, DELIMITED = 0, 2


def varint(number: int) -> bytes:
    digits = bytearray()
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*digits, number])


def read_varint(data: bytes | memoryview, start: int) -> tuple[int, int]:
    """The number at `start`, and the position after it."""
    number = 0
    for place in range(MAX_VARINT_BYTES):
        byte = data[start + place]
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            break
    return number, start + place + 1


def field_header(number: int, size: int) -> bytes:
    """What precedes the `size` bytes of a string or message in field `number`, from 1 to 15."""
    return bytes([number << 3 | DELIMITED]) + varint(size)


def varints(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of some uint64, and the offsets at which each starts and the last ends."""
    width = len(varint(int(numbers.max(initial=0))))
    sizes = np.ones(len(numbers), np.int64)
    for place in range(1, width):
        sizes += numbers >= 1 << 7 * place
    offsets = np.append(0, np.cumsum(sizes))
    data = np.empty(offsets[-1], np.uint8)
    positions = offsets[:-1]
    for _ in range(width):
        data[positions] = numbers.astype(np.uint8) | 0x80
        longer = numbers > 0x7F
        positions, numbers = positions[longer] + 1, numbers[longer] >> 7
    data[offsets[1:] - 1] &= 0x7F
    return data, offsets


def read_varints(data: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number at each position, and the position after it."""
    first = data[positions]
    numbers, after = (first & 0x7F).astype(np.int64), positions + 1
    longer = np.flatnonzero(first > 0x7F)
    for place in range(1, MAX_VARINT_BYTES):
        if not len(longer):
            break
        digit = data[after[longer]]
        numbers[longer] |= (digit & 0x7F).astype(np.int64) << 7 * place
        after[longer] += 1
        longer = longer[digit > 0x7F]
    return numbers, after
