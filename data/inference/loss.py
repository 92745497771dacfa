"""Chooses a regression's loss from the shape of its labels."""

from typing import Any

import numpy as np

from widedeep.core import WideDeepError
from widedeep.data.inference.columns.choice import SampledColumn
from widedeep.data.shards.wild_labels import WildLabels

_FEW_ROWS = 100
_MANY_ZEROS = 0.1
# Whole numbers whose usual size is above this are amounts, such as cents or seconds.
_USUAL_COUNT = 20
_SKEWED = 1.0


def choose_loss(column: SampledColumn) -> dict[str, Any]:
    """The label's keys. Counts and amounts are skewed, often 0 and never below."""
    values = column.numbers[1]
    if column.stats.low != 0 or len(values) < _FEW_ROWS or np.mean(values == 0) < _MANY_ZEROS:
        return {}
    if not values.any() or _has_wild_values(
        np.append(values[values < column.stats.high], column.stats.high)
    ):
        return {}  # the check that names their rows is made only for the default loss
    if np.mean((values - values.mean()) ** 3) < _SKEWED * values.std() ** 3:
        return {}
    if not column.stats.fractional and np.median(values[values > 0]) <= _USUAL_COUNT:
        return {"loss": "poisson"}
    return {"loss": "tweedie"}


def _has_wild_values(values: np.ndarray) -> bool:
    wild = WildLabels("", "")
    wild.add(values, np.arange(len(values)), str)
    try:
        wild.refuse()
    except WideDeepError:
        return True
    return False
