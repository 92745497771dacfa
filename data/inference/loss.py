"""Chooses a regression's loss from the shape of its labels."""

from typing import Any

import numpy as np

from widedeep.data.inference.columns.choice import SampledColumn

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
    if np.mean((values - values.mean()) ** 3) <= _SKEWED * values.std() ** 3:
        return {}
    if not column.stats.fractional and np.median(values[values > 0]) <= _USUAL_COUNT:
        return {"loss": "poisson"}
    return {"loss": "tweedie"}
