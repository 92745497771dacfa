"""Watches one run of a study, and stops it at the deadline or when it is hopeless."""

import time
from collections.abc import Callable
from typing import Any

from widedeep.trainer.monitors.base import Monitor, Schedule
from widedeep.trainer.stored.summary import CurvePoint
from widedeep.trainer.tuning.budget import Budget

# A kill forgets at most about this much of the time that was used.
_SECONDS_BETWEEN_SAVES = 2.0


class TrialMonitor(Monitor):
    """`is_hopeless` is given the curve after each validation, and `save` is called now and then."""

    def __init__(
        self,
        budget: Budget,
        is_hopeless: Callable[[list[CurvePoint]], bool],
        save: Callable[[], None],
    ) -> None:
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
