"""Metrics of recommendations out of a whole catalogue."""

import numpy as np


def gains_at(ranks: np.ndarray, k: int) -> np.ndarray:
    """What NDCG at `k` gives for an item at each rank, from 0."""
    return np.where(ranks < k, 1 / np.log2(np.minimum(ranks, k) + 2.0), 0.0)
