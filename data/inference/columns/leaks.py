"""Notices a column that gives the label away."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data.inference.columns.integers import sortable

_ROWS = (40, 5000)
_TOLERANCE = {True: 0.02, False: 0.002}
_FEW_ROWS = 15
# A leak is seldom perfect, as some rows are late or wrong.
_PRESENCE_AUC, _VALUE_AUC = 0.95, 0.98
_BINS = 32


def find_leak(column: pa.Array, present: np.ndarray, label: pa.Array, classes: bool) -> str | None:
    """What of a column gives the label away, if anything. All are samples in a random order."""
    labelled = label.is_valid()
    column, label = column.filter(labelled), label.filter(labelled)
    if len(label) < _ROWS[0]:
        return None
    codes = label.dictionary_encode().indices.to_numpy()
    if _presence_tells(present[labelled.to_numpy(False)], codes):
        return "whether it is filled"
    values = sortable(column)
    is_binary = classes and codes.max() == 1
    if _neighbours_agree(values[: _ROWS[1]], label[: _ROWS[1]], classes) or (
        is_binary and _held_out_auc(values, codes) >= _VALUE_AUC
    ):
        return "it"
    return None


def _presence_tells(present: np.ndarray, codes: np.ndarray) -> bool:
    """Whether it is filled for one value of the label alone, or for all but one, such as 0."""
    rows, filled = np.bincount(codes), np.bincount(codes, present)
    usable = (rows >= _FEW_ROWS) & (len(codes) - rows >= _FEW_ROWS)
    rows, filled = rows[usable], filled[usable]
    gap = np.abs(filled / rows - (present.sum() - filled) / (len(codes) - rows))
    # Any rare value of a label may, by its nature, lack a column that few rows lack.
    matters = rows >= 0.1 * min(present.sum(), len(codes) - present.sum())
    return bool((matters & ((1 + gap) / 2 >= _PRESENCE_AUC)).any())


def _held_out_auc(values: pa.Array, targets: np.ndarray) -> float:
    """Scores each half of the rows by the other half's mean label for the value, or its bin."""
    rarer = targets == np.bincount(targets).argmin()
    if rarer.sum() < 2 * _FEW_ROWS:
        return 0.5
    # The common class is thinned, which keeps the AUC and saves sorting it.
    kept = (np.where(rarer, rarer.cumsum(), (~rarer).cumsum()) <= _ROWS[1] // 2).nonzero()[0]
    values, rarer = values.take(kept), rarer[kept]
    groups = pc.rank(values, tiebreaker="min").to_numpy().astype(int)
    if pa.types.is_floating(values.type) and len(np.unique(groups)) > _BINS:
        groups = np.where(values.is_valid(), groups * _BINS // len(groups), _BINS + 1)
    half = np.arange(len(groups)) % 2
    cells, size = 2 * groups + half, 2 * groups.max() + 2
    means = (np.bincount(cells, rarer, size) + rarer.mean()) / (np.bincount(cells, None, size) + 1)
    scores = means[cells ^ 1]
    others = np.sort(scores[~rarer])
    below = [np.searchsorted(others, scores[rarer], side).mean() for side in ("left", "right")]
    return float(sum(below) / 2 / len(others))


def _neighbours_agree(values: pa.Array, label: pa.Array, classes: bool) -> bool:
    """Whether rows that are neighbours by `values` nearly always agree on the label."""
    ranks = pc.rank(sortable(label), tiebreaker="dense" if classes else "min").to_numpy()
    order = pc.sort_indices(values).to_numpy()
    steps = np.diff(ranks[order].astype(float))
    if not classes:
        return bool(np.mean(steps**2) < _TOLERANCE[classes] * 2 * np.var(ranks))
    by_chance = (1 - np.sum((np.bincount(ranks.astype(int)) / len(ranks)) ** 2)) * len(steps)
    changes = np.count_nonzero(steps) - (int(ranks.max()) - 1)
    # Between two values the label may change, as long as most rows share their value with others.
    groups = pc.rank(values, tiebreaker="dense").to_numpy()[order]
    if (same := groups[1:] == groups[:-1]).mean() > 0.9:
        changes = np.count_nonzero(steps[same])
    return bool(by_chance >= 15 and changes <= _TOLERANCE[classes] * by_chance)
