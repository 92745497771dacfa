"""Smaller embedding tables: 16-bit floats, or 8-bit integers with a scale for each row."""

import numpy as np

TABLE_BITS = (32, 16, 8)


def quantize(table: np.ndarray, bits: int) -> dict[str, np.ndarray]:
    """A table's `values`, and for 8 bits the `scales` to multiply them by."""
    largest = np.finfo(np.float16).max
    if bits == 16:
        return {"values": np.clip(table, -largest, largest).astype(np.float16)}
    scales = np.clip(np.abs(table).max(1, keepdims=True) / 127, 1e-6, largest).astype(np.float16)
    return {"values": np.clip(np.rint(table / scales), -127, 127).astype(np.int8), "scales": scales}


def rounded(table: np.ndarray, bits: int) -> np.ndarray:
    """The float32 values that a quantized table stands for."""
    parts = quantize(table, bits)
    return parts["values"].astype(np.float32) * parts.get("scales", np.float32(1))
