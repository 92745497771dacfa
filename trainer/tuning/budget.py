"""When a study ends, and when one of its trials is stopped: at the deadline, or as hopeless."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

from widedeep.core import WideDeepError
from widedeep.trainer.monitors.base import Monitor, Schedule
from widedeep.trainer.stored.run import CurvePoint
from widedeep.trainer.tuning.study_dir import Curve

# A kill forgets at most about this much of the time that was used.
_SECONDS_BETWEEN_SAVES = 2.0
_MIN_VALIDATIONS = 3
# A trial is credited with this many times the gain of its latest half.
_FURTHER_GAINS = 2


class Budget:
    """Minutes, trials or both, over all runs of a study. The clock starts when it is made."""

    def __init__(self, minutes: float | None, trials: int | None) -> None:
        if minutes is None and trials is None:
            raise WideDeepError(
                "Give a budget: --minutes, --trials or both (in Python, minutes= or trials=)."
            )
        if minutes is not None and not (isinstance(minutes, Real) and 0 < minutes < math.inf):
            raise WideDeepError(f"--minutes must be a number above 0, got {minutes!r}.")
        if trials is not None and not (isinstance(trials, Integral) and trials >= 1):
            raise WideDeepError(f"--trials must be a whole number, 1 or more, got {trials!r}.")
        self._seconds = math.inf if minutes is None else 60 * minutes
        self._trials = trials or math.inf
        self._started = time.monotonic()
        # What the study's earlier runs have used.
        self.earlier_seconds = 0.0

    @property
    def used_seconds(self) -> float:
        return self.earlier_seconds + time.monotonic() - self._started

    @property
    def is_out_of_time(self) -> bool:
        return self.used_seconds >= self._seconds

    def allows(self, number: int) -> bool:
        """Whether the trial with this number, from 0, may train."""
        return number < self._trials and not self.is_out_of_time


class TrialMonitor(Monitor):
    """`is_hopeless` is given the curve after each validation, and `save` is called now and then."""

    def __init__(
        self,
        budget: Budget,
        is_hopeless: Callable[[list[CurvePoint]], bool],
        save: Callable[[], None],
        may_win: Callable[[list[CurvePoint]], bool],
    ) -> None:
        self._may_win = may_win
        self._budget, self._is_hopeless, self._save = budget, is_hopeless, save
        self._saved_at = time.monotonic()
        self.is_pruned = self.is_cut_off = False

    def begin(self, learner: Any, schedule: Schedule, validate: Callable) -> None:
        self._limit, self._curve = schedule.limit, schedule.curve

    def after_steps(self, step: int) -> None:
        if step < self._limit and self._budget.is_out_of_time:
            self.is_cut_off = self.should_stop = True
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self._save()
            self._saved_at = time.monotonic()

    def validated(self, step: int, loss: float) -> None:
        if self._is_hopeless(self._curve) and step < self._limit:
            self.is_pruned = self.should_stop = True

    def keeps_model(self, curve: list[CurvePoint]) -> bool:
        return self._may_win(curve)


def is_hopeless(curve: Curve, finished: Sequence[Curve]) -> bool:
    """Whether a trial is behind the median of the `finished`, and too slow to catch their best.

    Curves are compared by epoch, as the batch size changes what a step means. Optuna's pruners need
    the same steps in all trials, and ignore how fast a curve is falling.
    """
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
