"""How long a study may go on."""

import math
import time
from numbers import Integral, Real

from widedeep.core import WideDeepError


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
