"""Summaries of values and scores whose size does not grow with the rows. They need no TensorFlow.

Training and `drift` make them in the same way, so that the two compare.
"""

import base64
import math
from collections.abc import Callable
from typing import Self

import numpy as np
from pydantic import BaseModel

from widedeep.core import MISSING_INT64
from widedeep.core.sampling import Reservoir, scramble

_CELLS = 10
# Scores closer than this share of their range may be equal ones that were rounded differently.
_ROUNDING = 1e-4


class RequestSample(Reservoir):
    """One random row from each of up to `size` requests, as a request's rows are alike.

    A request's rows may come in any order. `weights` counts them.
    """

    def __init__(self, size: int, width: int) -> None:
        super().__init__(size)
        self._values = np.empty((0, width), np.int64)

    def add_rows(self, requests: np.ndarray, read: Callable[[np.ndarray], np.ndarray]) -> None:
        """`requests` has an integer for each new row. `read` gives the values of some of them."""
        held, kept = len(self._values), self.add(scramble(requests))
        if (is_new := kept >= held).any():
            values = np.empty((len(kept), self._values.shape[1]), np.int64)
            values[~is_new], values[is_new] = self._values[kept[~is_new]], read(kept[is_new] - held)
            self._values = values

    def column(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The values that are not missing, and their weights."""
        values = self._values[:, index]
        return values[values != MISSING_INT64], self.weights[values != MISSING_INT64]


def independent_rows(weights: np.ndarray) -> float:
    """The effective sample size of requests of these sizes, by Kish's formula."""
    return float(weights.sum() ** 2 / (weights.astype(float) ** 2).sum()) if len(weights) else 0.0


class ValueSketch(BaseModel):
    """A sample of a categorical feature's keys."""

    independent_rows: float
    # How many distinct keys occur once, twice and so on.
    repeats: dict[int, int]
    commonest_share: float
    # The share of a fresh sample whose keys this one would lack: that of the keys seen once.
    new_share: float
    # The distinct keys' low 32 bits, in base64.
    keys: str
    # Whether those bits were hashed.
    is_scrambled: bool = False

    @classmethod
    def of(cls, keys: np.ndarray, weights: np.ndarray) -> Self:
        distinct, places, counts = np.unique(_short(keys), return_inverse=True, return_counts=True)
        shares = np.bincount(places, weights / max(weights.sum(), 1))
        times, numbers = np.unique(counts, return_counts=True)
        return cls(
            independent_rows=independent_rows(weights),
            repeats=dict(zip(times.tolist(), numbers.tolist(), strict=True)),
            commonest_share=min(shares.max(initial=0), 1),
            new_share=min(shares[counts == 1].sum(), 1),
            keys=base64.b64encode(distinct.tobytes()).decode(),
        )

    @property
    def size(self) -> int:
        return sum(times * number for times, number in self.repeats.items())

    def holds(self, keys: np.ndarray) -> np.ndarray:
        short = _short(keys)
        return np.isin(_short(scramble(short)) if self.is_scrambled else short, self._keys())

    def scrambled(self) -> Self:
        """The same sketch, for keys that are no fingerprints yet."""
        keys = base64.b64encode(np.sort(_short(scramble(self._keys()))).tobytes()).decode()
        return self.model_copy(update={"keys": keys, "is_scrambled": True})

    def _keys(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.keys), "<u4")

    def distinct_among(self, size: int) -> float:
        """How many distinct keys a random `size` of the sample holds, on average."""
        total = self.size
        return sum(
            number * -math.expm1(_log_draws(total - times, size) - _log_draws(total, size))
            for times, number in self.repeats.items()
        )


def _log_draws(pool: int, size: int) -> float:
    """The logarithm of the number of ways to draw `size` of `pool` in order."""
    return math.lgamma(pool + 1) - math.lgamma(pool - size + 1) if pool >= size else -math.inf


def _short(keys: np.ndarray) -> np.ndarray:
    return keys.astype("<u4")


class ScoreCounts(BaseModel):
    """A label's scores on validation rows, in the cells that `edges` part."""

    edges: list[float]
    counts: list[int]
    mean: float
    independent_rows: float


def count_scores(scores: np.ndarray, requests: np.ndarray) -> ScoreCounts:
    """Cells of about a tenth each. An edge lies in a gap, so that equal scores stay together."""
    rising = np.sort(scores.astype(float))
    gaps = np.flatnonzero(np.diff(rising) > _ROUNDING * (rising[-1] - rising[0]))
    tenths = np.arange(1, _CELLS) * len(rising) / _CELLS
    cuts = np.unique([gaps[np.abs(gaps + 1 - at).argmin()] for at in tenths if len(gaps)])
    edges = [(rising[cut] + rising[cut + 1]) / 2 for cut in cuts]
    return ScoreCounts(
        edges=edges,
        counts=np.bincount(np.searchsorted(edges, rising)).tolist(),
        mean=rising.mean(),
        independent_rows=independent_rows(np.unique(requests, return_counts=True)[1]),
    )
