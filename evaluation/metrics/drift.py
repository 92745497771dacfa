"""How far the features have moved from the rows that a model was trained on."""

from collections.abc import Sequence

import numpy as np

from widedeep.evaluation.results import Drift
from widedeep.model.statistics import FeatureCounts

MISSING_CELL, UNSEEN_CELL = 0, 1
# The customary thresholds of the population stability index.
MODERATE_SHIFT, LARGE_SHIFT = 0.1, 0.25


def drift_of_features(features: Sequence[FeatureCounts], counts: np.ndarray | None) -> list[Drift]:
    """The features by falling shift. `counts` holds all their cells, one feature after another."""
    assert counts is not None
    parts = np.split(counts, np.cumsum([len(feature.counts) for feature in features]))
    found = [
        drift_of(feature.name, feature.labels, np.array(feature.counts), now)
        for feature, now in zip(features, parts, strict=False)
    ]
    return sorted(found, key=lambda drift: -drift.shift)


def drift_of(name: str, labels: Sequence[str], trained: np.ndarray, now: np.ndarray) -> Drift:
    """Compares a feature's counts in training with its counts now, cell by cell."""
    before, after = trained / max(trained.sum(), 1), now / max(now.sum(), 1)
    shift = _stability_index(trained, now)
    # What two samples of these sizes from one distribution score: a scaled chi-square variable,
    # taken two standard deviations above its mean.
    freedom = max(int(np.count_nonzero(trained + now)) - 1, 0)
    scale = 1 / max(trained.sum(), 1) + 1 / max(now.sum(), 1)
    beyond_chance = shift - (freedom + 2 * np.sqrt(2 * freedom)) * scale
    moved, is_large = int(np.abs(after - before).argmax()), beyond_chance >= LARGE_SHIFT
    return Drift(
        feature=name,
        level="large" if is_large else "moderate" if beyond_chance >= MODERATE_SHIFT else "stable",
        shift=shift,
        missing_rate=float(after[MISSING_CELL]),
        training_missing_rate=float(before[MISSING_CELL]),
        unseen_rate=float(after[UNSEEN_CELL]),
        training_unseen_rate=float(before[UNSEEN_CELL]),
        largest_change=(labels[moved], float(before[moved]), float(after[moved])),
    )


def _stability_index(trained: np.ndarray, now: np.ndarray) -> float:
    if not trained.any() or not now.any():
        return 0.0
    # An empty cell counts as half a row of the smaller sample, which keeps the logarithm finite.
    floor = 0.5 / min(trained.sum(), now.sum())
    before, after = (np.maximum(counts / counts.sum(), floor) for counts in (trained, now))
    return float(((after - before) * np.log(after / before)).sum())
