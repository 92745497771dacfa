"""How a number travels with every digit: its whole part as an int64, and the rest as a float."""

import numpy as np
from numpy.typing import ArrayLike

_LARGEST_INT64 = np.nextafter(2.0**63, 0)


def split_fractions(numbers: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The whole parts, and the float32 fractions, which have their numbers' signs."""
    exact = np.clip(np.asarray(numbers, np.float64), -(2.0**63), _LARGEST_INT64)
    rest, whole = np.modf(exact)
    fractions = rest.astype(np.float32)
    # Rounded twice, 1.7 could miss the float32 of 1.7, and fall into another bin than that does.
    misses = (whole + fractions).astype(np.float32) != exact.astype(np.float32)
    towards = np.where(rest > fractions, np.float32(2), np.float32(-2))
    return whole.astype(np.int64), np.where(misses, np.nextafter(fractions, towards), fractions)


def as_received(numbers: ArrayLike) -> np.ndarray:
    """The float64 numbers that the graph puts together from `split_fractions`."""
    whole, fractions = split_fractions(numbers)
    return whole.astype(np.float64) + fractions
