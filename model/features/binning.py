"""Puts many numeric columns into their bins with one search."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
import tensorflow as tf

from widedeep.model.features.numeric import LARGEST_NUMBER
from widedeep.model.layers import pick_columns, upper_bounds
from widedeep.model.statistics import Statistics

# Bins are padded to one length with a knot above every number, and a missing value is searched
# for as one above that, so it lands in the last cell.
_PADDING, _MISSING = 2 * LARGEST_NUMBER, 3 * LARGEST_NUMBER


class Binning:
    """The bins of some columns. Column `c` owns `stride` cells from `c * stride`."""

    def __init__(self, columns: Sequence[int], knots: Sequence[np.ndarray]) -> None:
        self.columns = list(columns)
        self.knots = list(knots)
        self.stride = max(map(len, knots)) + 1

    def search(self, numbers: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The columns' values, and their bins (int32): `stride - 1` for a missing value."""
        values = pick_columns(numbers, self.columns)
        values = tf.where(tf.math.is_nan(values), _MISSING, values)
        upper = self.pad([knots[1:] for knots in self.knots], _PADDING)[:, :-1]
        return values, tf.transpose(upper_bounds(upper, tf.transpose(values)))

    def locate(self, numbers: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each value's cell, and how far through its bin it lies, from 0 to 1."""
        values, bins = self.search(numbers)
        cells = bins + np.arange(len(self.knots), dtype=np.int32) * self.stride
        widths = [np.diff(knots.astype(float)) for knots in self.knots]
        inverse_widths = [np.minimum(1 / width, LARGEST_NUMBER) for width in widths]
        past_knot = values - tf.gather(self.pad(self.knots).ravel(), cells)
        # Only a value below the first knot is out of range.
        return cells, tf.nn.relu(past_knot * tf.gather(self.pad(inverse_widths).ravel(), cells))

    def interpolate(
        self, heights: Sequence[np.ndarray], cells: tf.Tensor, fractions: tf.Tensor
    ) -> tf.Tensor:
        """A line through the given height at each knot; 0 for a missing value."""
        rises = self.pad([np.diff(column) for column in heights])
        base = tf.gather(self.pad(heights).ravel(), cells)
        return base + fractions * tf.gather(rises.ravel(), cells)

    def pad(self, columns: Sequence[np.ndarray], filler: float = 0.0) -> np.ndarray:
        padded = np.full((len(columns), self.stride), filler, np.float32)
        for row, column in zip(padded, columns, strict=True):
            row[: len(column)] = column
        return padded


def scaled_knots(knots: np.ndarray, shares: np.ndarray, mean: float, spread: float) -> np.ndarray:
    """What the deep side sees at each knot: half the standard score, half the rank's normal score.

    The first keeps linear relations linear, and the second spreads out a skewed column.
    """
    ranks = np.clip(np.cumsum(shares) - shares / 2, 1e-3, 1 - 1e-3)
    normal = np.array([NormalDist().inv_cdf(rank) for rank in ranks])
    if not spread:
        return normal
    return (normal + soft_scores(knots, mean, spread)) / 2


def soft_scores(values: np.ndarray, mean: float, spread: float) -> np.ndarray:
    """Standard scores, bent so that they stay between -5 and 5."""
    standard = (values.astype(float) - mean) / spread
    return standard / np.sqrt(1 + (standard / 5) ** 2)


def heights_of(statistics: Statistics, column: int) -> np.ndarray:
    if statistics.heights:
        return statistics.heights[column]
    knots, shares = statistics.knots[column], statistics.shares[column]
    return scaled_knots(knots, shares, *statistics.moments[column])


def cross_ids_of(statistics: Statistics, column: int) -> np.ndarray:
    if statistics.cross_ids:
        return statistics.cross_ids[column]
    return np.arange(len(statistics.cross_knots[column]) + 1)


def find_knots(values: np.ndarray, bins: int) -> np.ndarray:
    """Where up to `bins` bins of about equal weight start. A frequent value gets its own."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= bins:
        return distinct if len(distinct) else np.zeros(1, np.float32)
    # Capping counts at a bin's size keeps a value such as 0 from using up most of the bins.
    size = counts.sum() / bins
    for _ in range(20):
        size = np.minimum(counts, size).sum() / bins
    capped = np.minimum(counts, size)
    _, starts = np.unique((np.cumsum(capped) - capped + 1e-6) // size, return_index=True)
    return distinct[np.union1d(starts, [len(distinct) - 1])]
