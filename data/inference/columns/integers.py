"""Whether whole numbers are ids or a quantity, where their name does not say.

Rows with one value of a quantity are like those with the next value. Rows with one id are like each
other, and unlike those with the next id. An attribute that is constant for each user or item can
pass for an id.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# With fewer values, the label cannot tell ids from a curve.
FEW_VALUES = 8
# Up to about here, each value has a bin of its own as a number, so little is lost on ids.
SOME_VALUES = 50
_MANY_VALUES = 500
_MAX_CLASSES = 10
# A value with this many rows counts half as much as a very common one.
_HALF_WEIGHT_ROWS = 10
# In standard errors. A table may have thousands of columns, so chance must be rare.
_SURE_OF_IDS, _SURE_OF_TREND = 4.5, 3.0


class Evidence(NamedTuple):
    # The label follows the value itself far more than the values next to it.
    for_ids: bool
    # The label rises or falls with the value.
    for_quantity: bool


def label_targets(label: pa.Array, has_classes: bool) -> np.ndarray:
    """A sample's labels as [rows, k] numbers: classes one-hot, else ranks. NaN if missing."""
    if has_classes:
        codes = label.dictionary_encode().indices.fill_null(-1).to_numpy()
        common = np.argsort(-np.bincount(codes[codes >= 0], minlength=1), kind="stable")
        targets = codes[:, None] == common[: 1 if len(common) == 2 else _MAX_CLASSES]
    else:
        targets = pc.rank(sortable(label), tiebreaker="min").to_numpy()[:, None]
    return np.where(label.is_valid().to_numpy(False)[:, None], targets, np.nan)


def sortable(text: pa.Array) -> pa.Array:
    try:
        text[:32].cast(pa.float64())  # a cast that fails is slow to give up
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return text


def held_out_evidence(values: np.ndarray, targets: np.ndarray) -> Evidence:
    """Predicts each row's label from the other rows of its value, and from the next value's."""
    labelled = ~np.isnan(targets[:, 0])
    _, codes, counts = np.unique(values[labelled], return_inverse=True, return_counts=True)
    if len(counts) < FEW_VALUES or counts.max() < 2:
        return Evidence(False, False)
    centred = targets[labelled] - targets[labelled].mean(0)
    sums = np.stack([np.bincount(codes, column) for column in centred.T], 1)
    squares = np.bincount(codes, (centred**2).sum(1))
    noise = ((centred.T @ centred / len(centred)) ** 2).sum()
    trust, pairs = counts / (counts + _HALF_WEIGHT_ROWS), counts * (counts - 1.0)

    def mean_product(total: np.ndarray, pairs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The mean product of two rows' labels over such pairs, and its variance by chance."""
        weights = weights[pairs > 0] / weights[pairs > 0].sum()
        return np.array([total[pairs > 0], noise * weights]) @ (weights / pairs[pairs > 0])

    same, same_variance = mean_product(((sums**2).sum(1) - squares) / 2, pairs / 2, trust**2)
    near, near_variance = mean_product(
        (sums[1:] * sums[:-1]).sum(1), 1.0 * counts[1:] * counts[:-1], trust[1:] * trust[:-1]
    )
    differs = same - max(near, 0) > _SURE_OF_IDS * np.sqrt(same_variance + near_variance)
    for_ids = bool(differs and near < same / 2)
    return Evidence(for_ids, _has_trend(counts, sums))


def _has_trend(counts: np.ndarray, sums: np.ndarray) -> bool:
    """Whether the values' mean labels rise or fall with the value, or bend once."""
    weights = counts / (counts + _HALF_WEIGHT_ROWS)
    means = sums / counts[:, None]
    means -= np.average(means, 0, weights)
    place = (np.cumsum(weights) - weights / 2) / weights.sum() - 0.5
    shapes = np.stack([place, place**2 - np.average(place**2, weights=weights)]) * weights
    # The error is taken from the values' own spread, so that ids' effects are no trend.
    error = np.sqrt(shapes**2 @ means**2)
    return bool((np.abs(shapes @ means) > _SURE_OF_TREND * error).any())


def recur(values: np.ndarray, rows_per_sampled: float) -> bool:
    """Whether enough rows have a value so common in the table that a vocabulary would keep it."""
    counts = np.unique(values, return_counts=True)[1]
    return bool(counts[(counts - 1) * rows_per_sampled >= 3].sum() > len(values) / 4)


def is_spread_like_a_quantity(values: np.ndarray) -> bool:
    """Round amounts, gaps that widen as the values grow, or a few values on a smooth curve."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 3:
        return False
    if counts[distinct == 0].sum() > len(values) / 2:
        return True
    if len(distinct) < FEW_VALUES or len(distinct) > _MANY_VALUES:
        return False
    gaps, last_digits = np.diff(distinct), distinct[distinct > 0] % 10
    is_sparse = np.median(gaps) > 1
    if is_sparse and np.isin(last_digits, (0, 5, 9)).mean() > 0.7:
        return True
    # Counts and amounts start near zero, where they lie close together.
    starts_low = is_sparse and distinct[0] < np.median(distinct) / 4
    if starts_low and _correlation(np.log(gaps), np.arange(len(gaps))) > 0.6:
        return True
    heights = np.log(counts)
    is_curve = counts.std() > counts.mean() / 3 and _correlation(heights[1:], heights[:-1]) > 0.4
    return bool(is_curve and len(distinct) <= SOME_VALUES)


def is_spread_like_ids(values: np.ndarray) -> bool:
    """Common values among rare neighbours, or an even numbering from 0 or 1."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= SOME_VALUES or len(values) < 3 * len(distinct):
        return False
    if distinct[0] <= 1 and len(distinct) > max(101, 0.9 * distinct[-1]):
        quartiles = np.quantile(values, [0.25, 0.5, 0.75]) / distinct[-1]
        if np.abs(quartiles - [0.25, 0.5, 0.75]).max() < 0.08:
            return True
    beside = np.diff(distinct) == 1
    neighbours = np.maximum(np.append(0, counts[:-1] * beside), np.append(counts[1:] * beside, 0))
    # Amounts have peaks too, but at round numbers, or just below them.
    peaks = (counts > 2 * neighbours + 3) & ~np.isin(distinct % 10, (0, 5, 9))
    return bool(peaks.sum() >= 10 and counts[peaks].sum() > 0.3 * len(values))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0
