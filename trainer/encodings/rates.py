"""From labels to sums, and from a key's sums to the inputs of the network."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from widedeep.config import LabelConfig
from widedeep.trainer.stored.encodings import Target

# Of more classes, only the most frequent get a rate.
_MAX_CLASSES = 8
# In standard deviations. One wild label would otherwise decide its value's mean.
_FARTHEST = 5.0
# A rate is shrunk as if its value had so many more rows with the usual label. The network gets
# one rate for each, and so can choose how far to trust few rows.
_PRIOR_ROWS = (2.0, 20.0)


def target_of(label: LabelConfig, values: np.ndarray, weights: np.ndarray) -> Target:
    """From a sample. `values` are class indices or numbers, and NaN where a row has none."""
    used = ~np.isnan(values) & (weights > 0)
    values, weights = (values[used], weights[used]) if used.any() else (np.ones(1), np.ones(1))
    unit = weights.mean(keepdims=True)
    if classes := len(label.classes or ()):
        counts = np.bincount(values.astype(int), weights / unit, classes) + 0.5
        kept = np.argsort(-counts, kind="stable")[:_MAX_CLASSES] if classes > 2 else np.array([1])
        return Target(kept, counts[kept] / counts.sum(), np.ones(1), unit)
    mean = np.average(values, weights=weights, keepdims=True)
    spread = np.sqrt(np.average((values - mean) ** 2, weights=weights, keepdims=True))
    return Target(np.empty(0, int), mean, spread + (spread == 0), unit)


def row_sums(target: Target, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What each row adds to its key's sums: [N, 2 + targets]. One without a label adds nothing."""
    used = ~np.isnan(values) & (weights > 0)
    weights = np.where(used, weights / target.unit, 0)[:, None]
    if len(target.classes):
        scores = values[:, None] == target.classes
    else:
        scores = np.nan_to_num((values[:, None] - target.centre) / target.spread)
        scores = scores.clip(-_FARTHEST, _FARTHEST)
    return np.hstack([used[:, None], weights, weights * scores], dtype=np.float32)


def is_known(rows: Any, min_count: Any) -> Any:
    """A warm start's counts are decayed, and so no whole numbers."""
    return rows >= min_count - 0.5


def shrunk_rates(target: Target, weight: Any, sums: Any, prior_rows: float, log: Callable) -> Any:
    """How far a value's labels lie from the usual one, in log odds, or in standard deviations.

    It takes NumPy's arrays and `log`, or TensorFlow's. The targets are the last axis of `sums`.
    """
    if len(target.classes):
        share = target.centre.astype(np.float32)
        prior = prior_rows / (4 * share * (1 - share))  # a row says less about a rare class
        return log((sums / share + prior) / (abs(weight - sums) / (1 - share) + prior))
    return sums / (weight + prior_rows)


def input_width(target: Target) -> int:
    return len(_PRIOR_ROWS) * len(target.centre) + 1


def network_inputs(target: Target, sums: tf.Tensor, min_count: Any) -> tf.Tensor:
    """The last axis of the result holds the rates, and then the logarithm of the count."""
    sums = tf.where(is_known(sums[..., :1], min_count), sums, 0.0)
    rows, weight = sums[..., :1], sums[..., 1:2]
    rates = [shrunk_rates(target, weight, sums[..., 2:], n, tf.math.log) for n in _PRIOR_ROWS]
    return tf.concat([*rates, tf.math.log1p(rows) / 3 - 1], -1)
