"""Metrics of recommendations out of a whole catalogue."""

from dataclasses import dataclass

import numpy as np

from widedeep.metrics.estimates import mean
from widedeep.metrics.metric_sets import GroundTruth, Measured

# What is kept of each user. `first` is the rank of the first hit, from 1, or 0 without a hit.
_OUTCOME = np.dtype([("first", "i2"), ("found", "i2"), ("gain", "f8")])
_TOLERANCE = "5%"


def gains_at(ranks: np.ndarray, k: int) -> np.ndarray:
    """What NDCG at `k` gives for an item at each rank, from 0."""
    return np.where(ranks < k, 1 / np.log2(np.minimum(ranks, k) + 2.0), 0.0)


@dataclass(frozen=True)
class RetrievalMetrics:
    """A row is a user, whose label is the number of targets: the items that the user chose."""

    k: int

    @property
    def names(self) -> list[str]:
        return [self.hit_rate, self.recall, self.ndcg, self.coverage]

    @property
    def hit_rate(self) -> str:
        return f"hit_rate@{self.k}"

    @property
    def recall(self) -> str:
        return f"recall@{self.k}"

    @property
    def ndcg(self) -> str:
        return f"ndcg@{self.k}"

    @property
    def coverage(self) -> str:
        """It is no mean over users, so `measure` leaves it out."""
        return f"coverage@{self.k}"

    @property
    def tolerances(self) -> dict[str, str]:
        return dict.fromkeys([self.ndcg, self.hit_rate], _TOLERANCE)

    def scores(self, hits: np.ndarray) -> np.ndarray:
        """What `measure` needs. `hits` is [users, k], and true where a target was recommended."""
        outcomes = np.empty(len(hits), _OUTCOME)
        outcomes["first"] = (hits.argmax(1) + 1) * hits.any(1)
        outcomes["found"] = hits.sum(1)
        outcomes["gain"] = hits @ gains_at(np.arange(self.k), self.k)
        return outcomes

    def measure(self, truth: GroundTruth, scores: np.ndarray) -> Measured:
        ideal = gains_at(np.arange(self.k), self.k).cumsum()[np.minimum(truth.labels, self.k) - 1]
        yield self.hit_rate, mean(scores["found"] > 0, truth.weights)
        yield self.recall, mean(scores["found"] / truth.labels, truth.weights)
        yield self.ndcg, mean(scores["gain"] / ideal, truth.weights)

    def label_mean(self, truth: GroundTruth) -> None:
        return None

    def hit_rates(self, scores: np.ndarray) -> np.ndarray:
        """At each cutoff from 1 to `k`."""
        return np.bincount(scores["first"], minlength=self.k + 1)[1:].cumsum() / len(scores)
