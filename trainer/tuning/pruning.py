"""Decides when a trial is not worth finishing.

Curves are compared by epoch, as the batch size changes what a step means. Optuna's pruners need
the same steps in all trials, and look only at where a curve is, not at how fast it falls.
"""

import math
import statistics
from collections.abc import Sequence

from widedeep.trainer.tuning.study import Curve

_MIN_VALIDATIONS = 3
# A trial is credited with this many times the gain of its latest half.
_FURTHER_GAINS = 2


def is_hopeless(curve: Curve, finished: Sequence[Curve]) -> bool:
    """Whether a trial is behind the median of the `finished`, and too slow to catch their best."""
    if len(curve) < _MIN_VALIDATIONS or not finished:
        return False
    epoch = curve[-1][0]
    lowest, lowest_at = min((loss, at) for other in finished for at, loss in other)
    now = _best_until(curve, epoch)
    if epoch < lowest_at / 2 or now <= statistics.median(_best_until(c, epoch) for c in finished):
        return False
    gain = _best_until(curve, epoch / 2) - now
    return now - _FURTHER_GAINS * gain > lowest


def _best_until(curve: Curve, epoch: float) -> float:
    return min((loss for at, loss in curve if at <= epoch), default=math.inf)
