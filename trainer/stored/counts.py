"""How often each value has been seen, over a chain of warm starts. It needs no TensorFlow."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from widedeep.model.statistics import from_npz, to_npz

DEFAULT_DECAY = 0.7


class KeyCounts(NamedTuple):
    # Rising.
    keys: np.ndarray = np.empty(0, np.int64)
    counts: np.ndarray = np.empty(0, np.float32)

    def of(self, keys: np.ndarray) -> np.ndarray:
        """0 for a key that it lacks."""
        if not len(self.keys):
            return np.zeros(len(keys))
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.counts[places], 0)

    def plus(self, other: "KeyCounts") -> "KeyCounts":
        if not len(other.keys):
            return self
        keys = np.union1d(self.keys, other.keys)
        return KeyCounts(keys, self.of(keys) + other.of(keys))


@dataclass(frozen=True)
class CarriedCounts:
    """`rows` were counted, and decay as the counts do. Features that share a vocabulary are one."""

    rows: float = 0.0
    features: dict[str, KeyCounts] = field(default_factory=dict)

    def decay_factor(self, new_rows: int, decay: float | None) -> float:
        """It forgets no more rows than arrive, so that a small update drops no values."""
        return max(DEFAULT_DECAY if decay is None else decay, 1 - new_rows / max(self.rows, 1))

    def scaled(self, factor: float) -> "CarriedCounts":
        features = {n: KeyCounts(keys, factor * each) for n, (keys, each) in self.features.items()}
        return CarriedCounts(factor * self.rows, features)

    def to_bytes(self) -> bytes:
        keys = [each.keys for each in self.features.values()]
        counts = [each.counts.astype(np.float32) for each in self.features.values()]
        names = json.dumps(list(self.features))
        return to_npz({"rows": self.rows, "names": names, "keys": keys, "counts": counts})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = from_npz(content)
        counts = map(KeyCounts, arrays["keys"], arrays["counts"])
        features = dict(zip(json.loads(str(arrays["names"])), counts, strict=True))
        return cls(float(arrays["rows"]), features)
