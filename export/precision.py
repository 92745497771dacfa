"""Smaller embedding tables: 16-bit floats, or 8-bit integers with a scale for each row."""

from dataclasses import dataclass

import numpy as np

TABLE_BITS = (32, 16, 8)


@dataclass(frozen=True)
class PackedTable:
    values: np.ndarray
    scales: np.ndarray | None = None

    def unpacked(self) -> np.ndarray:
        values = self.values.astype(np.float32, copy=False)
        return values if self.scales is None else values * self.scales.astype(np.float32)


def pack_table(table: np.ndarray, bits: int) -> PackedTable:
    if bits == 32:
        return PackedTable(table)
    largest = np.finfo(np.float16).max
    if bits == 16:
        return PackedTable(np.clip(table, -largest, largest).astype(np.float16))
    scales = np.clip(np.abs(table).max(1, keepdims=True) / 127, 1e-6, largest).astype(np.float16)
    return PackedTable(np.clip(np.rint(table / scales), -127, 127).astype(np.int8), scales)
