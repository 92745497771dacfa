"""What a column of doubles or decimals loses as 32-bit floats, the only ones that records hold."""

import math
from dataclasses import dataclass

import numpy as np

from widedeep.core import WideDeepError, logger

# Rounding may move a number by this share of its column's range.
_TOLERANCE = 0.01
# Doubles that differ by less than this share of their size are one number, computed in two ways.
_NOISE = 1e-14


@dataclass
class Narrowing:
    low: float = math.inf
    high: float = -math.inf
    error: float = 0.0
    # A whole number that changed.
    whole: float | None = None

    def add(self, exact: np.ndarray, narrow: np.ndarray) -> None:
        exact, narrow = exact[finite := np.isfinite(narrow)], narrow[finite]
        if len(exact):
            changed = exact[(exact != narrow) & (exact == np.floor(exact))]
            error, whole = np.abs(exact - narrow).max(), next(iter(changed), None)
            self.merge(Narrowing(exact.min(), exact.max(), error, whole))

    def merge(self, other: "Narrowing") -> None:
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.error, self.whole = max(self.error, other.error), self.whole or other.whole

    def check(self, name: str) -> None:
        spread = self.high - self.low
        if _NOISE * abs(self.high) < spread < self.error / _TOLERANCE:
            raise WideDeepError(
                f"Column {name!r} runs from {self.low:.17g} to {self.high:.17g}, which 32-bit "
                "floats cannot tell apart. Cast it to long if it is whole, or subtract "
                f"{self.low:.17g} from it, or cast it to float to accept that."
            )
        if self.whole:
            message = "Column %r was narrowed to 32-bit floats, which changes whole numbers such as"
            fix = "If it holds ids or times, cast it to long."
            logger.warning(f"{message} %.17g. {fix}", name, self.whole)
