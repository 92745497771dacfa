"""When a change counts: it must be large enough to matter, and too large to be chance."""

from typing import Final, NamedTuple

import numpy as np

from widedeep.evaluation.results import Change, Level

# The chance that some check of a run alarms on unchanged traffic, were the tests exact.
FALSE_ALARMS = 0.001
# The customary thresholds of the population stability index.
SHIFTS = 0.1, 0.25
# With fewer independent rows, only the grossest faults are told from chance.
ENOUGH_ROWS = 30
# The level of what has not moved, in rows that could not have shown it.
TOO_FEW_ROWS: Final = "too few rows"
MOVED = "moderate", "large"


class DriftCheck(NamedTuple):
    """One statistic, before and after."""

    statistic: str
    before: float
    after: float
    # How far it moved, and the effects at which drift is moderate and large.
    effect: float
    thresholds: tuple[float, float]
    chance: float

    @property
    def severity(self) -> float:
        """It is 1 where a change becomes large, whatever the statistic."""
        return self.effect / self.thresholds[1]

    def level(self, checks: int) -> Level:
        """`checks` is how many were made, as each is a further chance of a false alarm."""
        if self.chance * checks > FALSE_ALARMS or self.effect < self.thresholds[0]:
            return "stable"
        return "large" if self.severity >= 1 else "moderate"

    def change(self, checks: int) -> Change:
        return Change(self.statistic, float(self.before), float(self.after), self.level(checks))


def stability_index(before: np.ndarray, after: np.ndarray) -> float:
    """The population stability index of two histograms of counts."""
    if not before.any() or not after.any():
        return 0.0
    # An empty cell counts as half a row of the smaller sample, which keeps the logarithm finite.
    floor = 0.5 / min(before.sum(), after.sum())
    then, now = (np.maximum(counts / counts.sum(), floor) for counts in (before, after))
    return float(((now - then) * np.log(now / then)).sum())
