"""Random keys that depend only on a seed, and uniform samples of streams by those keys."""

import numpy as np


def scramble(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64's finalizer: a one-to-one map of uint64, after which neighbours are unrelated."""
    keys = numbers.astype(np.uint64, copy=False)
    keys = (keys ^ keys >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return keys ^ keys >> np.uint64(31)


def mix(numbers: np.ndarray, seed: int) -> np.ndarray:
    """SplitMix64 of each uint64. Each seed gives another map."""
    offset = np.uint64(seed * 0xD1342543DE82EF95 % 2**64)
    return scramble((numbers + offset) * np.uint64(0x9E3779B97F4A7C15))


def row_keys(first_row: int, rows: int, seed: int) -> np.ndarray:
    return mix(np.arange(first_row + 1, first_row + rows + 1, dtype=np.uint64), seed)


class Reservoir:
    """A uniform sample of a stream: the rows with the `size` lowest keys, in the keys' order.

    Rows with equal keys count as one, for which a random one of them stands. The caller holds the
    rows themselves:

        rows = np.append(rows, new_rows)[reservoir.add(new_keys)]
    """

    def __init__(self, size: int) -> None:
        self._size, self._random = size, np.random.default_rng(0)
        self.keys, self._draws = np.empty(0, np.uint64), np.empty(0)
        # For each key, the summed weight of its rows.
        self.weights = np.empty(0, np.int64)

    @property
    def limit(self) -> np.uint64:
        """Every key up to this one is in the sample."""
        return self.keys[-1] if len(self.keys) == self._size else np.uint64(2**64 - 1)

    def add(self, keys: np.ndarray, weights: np.ndarray | int = 1) -> np.ndarray:
        """Returns the sample, as indices into the previous sample followed by the new rows."""
        held, entering = len(self.keys), np.flatnonzero(keys <= self.limit)
        if not len(entering):
            return np.arange(held)
        weights = np.append(self.weights, np.broadcast_to(weights, keys.shape)[entering])
        keys = np.append(self.keys, keys[entering])
        draws = np.append(self._draws, self._random.random(len(entering)))
        order = np.argsort(keys, kind="stable")  # which is quick, as the held keys are in order
        is_first = np.append(True, np.diff(keys[order]) != 0)
        starts = np.flatnonzero(is_first)
        lowest = np.minimum.reduceat(draws[order], starts)[is_first.cumsum() - 1]
        kept = order[draws[order] == lowest][: self._size]
        self.keys, self._draws = keys[kept], draws[kept]
        self.weights = np.add.reduceat(weights[order], starts)[: self._size]
        return np.append(np.arange(held), held + entering)[kept]
