"""A metric's value with its sampling error, and the intervals and tests that follow from it.

Each metric reports every row's influence: w_i times the derivative of the metric by that row's
weight w_i. The sum of squared influences estimates the variance (the infinitesimal jackknife; for
AUC it is DeLong's estimate), and subtracting two models' influences row by row gives the variance
of their paired difference. That takes one pass where a bootstrap takes hundreds.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

CONFIDENCE = 0.95
Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    value: float
    # None for a figure that has no interval.
    influence: np.ndarray | None = None
    # How many equally weighted rows the value rests on: for recall, the positives.
    support: float = 0.0


@dataclass(frozen=True)
class Undefined:
    reason: str


@dataclass(frozen=True)
class StandardError:
    """A standard error, and the degrees of freedom of its t distribution."""

    error: float
    freedom: float

    @property
    def quantile(self) -> float:
        return float(stdtrit(self.freedom, (1 + CONFIDENCE) / 2))

    def around(self, value: float) -> Interval:
        return value - self.quantile * self.error, value + self.quantile * self.error

    def around_positive(self, value: float) -> Interval:
        """Symmetric in the logarithm, for a loss or a ratio."""
        if value <= 0:
            return self.around(value)
        factor = math.exp(min(self.quantile * self.error / value, 50))
        return value / factor, value * factor

    def around_share(self, value: float) -> Interval:
        """Wilson's interval, which stays within 0 to 1 and is not empty at either end."""
        variance, spread = self.error**2, value * (1 - value)
        rows = spread / variance if min(variance, spread) > 1e-20 else self.freedom + 1
        pull = self.quantile**2 / rows
        centre = (value + pull / 2) / (1 + pull)
        half = math.sqrt(pull * max(spread, 0) + pull**2 / 4) / (1 + pull)
        return max(min(centre - half, value), 0.0), min(max(centre + half, value), 1.0)

    def p_value(self, difference: float) -> float:
        """The two-sided chance of a difference this large if there is none in truth."""
        if self.error == 0:
            return float(difference == 0)
        return float(2 * stdtr(self.freedom, -abs(difference) / self.error))


def standard_error(estimate: Estimate, groups: np.ndarray | None = None) -> StandardError | None:
    """None if there are too few rows to tell. The rows of a group count as one draw.

    So does a row, whatever its weight. The error is too large where weights count identical rows.
    """
    influence, support = estimate.influence, estimate.support
    if influence is None or support < 2:
        return None
    variance = float(np.square(influence).sum())
    if groups is not None and len(of_groups := np.bincount(groups, influence)) > 1:
        # Influences sum to zero, so a group that holds most rows would seem to have no error.
        variance = max(variance, float(np.square(of_groups).sum()))
        support = min(support, len(of_groups))
    variance *= support / (support - 1)
    return StandardError(math.sqrt(variance), support - 1) if math.isfinite(variance) else None


def difference(first: Estimate, second: Estimate) -> Estimate:
    """`first` minus `second`, both measured on the same rows."""
    if first.influence is None or second.influence is None:
        return Estimate(first.value - second.value)
    support = min(first.support, second.support)
    return Estimate(first.value - second.value, first.influence - second.influence, support)


def effective_rows(weights: np.ndarray) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def mean(values: np.ndarray, weights: np.ndarray) -> Estimate:
    total = weights.sum()
    value = float((values * weights).sum() / total)
    return Estimate(value, (values - value) * (weights / total), effective_rows(weights))


def ratio(
    above: np.ndarray, below: np.ndarray, weights: np.ndarray, if_zero: str
) -> Estimate | Undefined:
    """The weighted sum of `above` over that of `below`."""
    total = (below * weights).sum()
    if total == 0:
        return Undefined(if_zero)
    value = float((above * weights).sum() / total)
    influence = (above - value * below) * (weights / total)
    return Estimate(value, influence, effective_rows(weights[below != 0]))
