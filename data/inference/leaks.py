"""Notices a column that gives the label away."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_ROWS = (40, 5000)
_TOLERANCE = {True: 0.02, False: 0.002}


def leaks_label(column: pa.Array, label: pa.Array, classes: bool) -> bool:
    """Whether rows that are neighbours by `column` nearly always agree on the label.

    Both are samples of text in a random order, so rows with equal values meet by chance.
    """
    labelled = label[: _ROWS[1]].is_valid()
    column, label = column[: _ROWS[1]].filter(labelled), label[: _ROWS[1]].filter(labelled)
    if len(label) < _ROWS[0]:
        return False
    ranks = pc.rank(_sortable(label), tiebreaker="dense" if classes else "min").to_numpy()
    values = _sortable(column)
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


def _sortable(text: pa.Array) -> pa.Array:
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return text
