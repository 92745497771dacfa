"""Two-sample tests. Each gives the chance of so large a difference where nothing has changed."""

import math

import numpy as np
from scipy.special import betainc, chdtrc, ndtr, rel_entr


def of_cells(before: np.ndarray, after: np.ndarray, rows: tuple[float, float]) -> float:
    """The G-test, on two histograms that are worth `rows` independent rows each."""
    if not (before.any() and after.any() and all(rows)):
        return 1.0
    shares = [counts / counts.sum() for counts in (before, after)]
    pooled = np.average(shares, 0, rows)
    statistic = 2 * sum(
        n * rel_entr(own, pooled).sum() for n, own in zip(rows, shares, strict=True)
    )
    return float(chdtrc(max(np.count_nonzero(pooled) - 1, 1), max(statistic, 0)))


def of_shares(before: float, after: float, rows: tuple[float, float]) -> float:
    return of_cells(np.array([before, 1 - before]), np.array([after, 1 - after]), rows)


def of_fall(before: float, after: float, ratio: float) -> float:
    """That a count falls so far, in `ratio` times as many draws. It is exact for rare events."""
    return float(betainc(before, after + 1, 1 / (1 + ratio))) if before else 1.0


def of_distinct(before: float, after: float) -> float:
    """The variance of a sample's number of distinct values is at most its mean."""
    return _two_sided((after - before) / math.sqrt(before + after))


def of_means(before: float, after: float, spread: float, rows: tuple[float, float]) -> float:
    """Compares means of positive values whose standard deviation is `spread` times their mean."""
    return _two_sided(math.log(after / before) / spread / math.sqrt(1 / rows[0] + 1 / rows[1]))


def _two_sided(deviations: float) -> float:
    return float(2 * ndtr(-abs(deviations)))
