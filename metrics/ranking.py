"""Metrics that depend only on the order of the scores. All are exact, with ties and weights."""

from functools import cached_property

import numpy as np
from scipy.special import gammaln

from widedeep.metrics.estimates import Estimate, Undefined, effective_rows, mean

ONE_CLASS = Undefined("the rows hold one class only")


class Ranking:
    """The weight of positives and of negatives at each distinct score, from the highest down."""

    def __init__(self, scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> None:
        negated, self._level = np.unique(-scores, return_inverse=True)
        self.scores = -negated
        self._positive, self._weights = positive, weights
        self.positives = np.bincount(self._level, weights * positive)
        self.negatives = np.bincount(self._level, weights * ~positive)
        self.has_both_classes = bool(self.positives.any() and self.negatives.any())

    def auc(self) -> Estimate | Undefined:
        if not self.has_both_classes:
            return ONE_CLASS
        all_positives, all_negatives = self.positives.sum(), self.negatives.sum()
        # The share of the other class that a row at each score is ordered rightly against.
        of_positive = 1 - (self.negatives.cumsum() - self.negatives / 2) / all_negatives
        of_negative = (self.positives.cumsum() - self.positives / 2) / all_positives
        value = float((self.positives * of_positive).sum() / all_positives)
        slopes = (of_positive - value) / all_positives, (of_negative - value) / all_negatives
        return self._estimate(value, *slopes)

    def average_precision(self) -> Estimate | Undefined:
        if not self.has_both_classes:
            return ONE_CLASS
        flagged = (self.positives + self.negatives).cumsum()
        precision = self.positives.cumsum() / flagged
        share = self.positives / self.positives.sum()
        value = float((share * precision).sum())
        # A row also moves the precision at every score from its own down.
        share /= flagged
        of_negative = -(share * precision)[::-1].cumsum()[::-1]
        of_positive = of_negative + share[::-1].cumsum()[::-1]
        of_positive += (precision - value) / self.positives.sum()
        return self._estimate(value, of_positive, of_negative)

    def bins(self, count: int) -> np.ndarray:
        """For each distinct score, which of `count` bins of about equal weight it falls in."""
        weights = self.positives + self.negatives
        middle = (weights.cumsum() - weights / 2) / weights.sum()
        return np.minimum(middle * count, count - 1).astype(np.uint8)

    def calibration_error(self, count: int = 10) -> Estimate:
        """The mean gap between predicted and observed rate over bins of equal weight."""
        weights = self.positives + self.negatives
        gaps = np.bincount(self.bins(count), weights * self.scores - self.positives)
        return Estimate(float(np.abs(gaps).sum() / weights.sum()))

    def tenths(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean score and the rate of positives in each tenth of the weight, from the top.

        Tied rows that straddle a border count on both sides, in proportion.
        """
        weights = self.positives + self.negatives
        ends = np.append(0, weights.cumsum())
        borders = np.linspace(0, ends[-1], 11)

        def means(amounts: np.ndarray) -> np.ndarray:
            sums = np.interp(borders, ends, np.append(0, amounts.cumsum()))
            return np.diff(sums) / np.diff(borders)

        return means(weights * self.scores), means(self.positives)

    @cached_property
    def _support(self) -> float:
        sides = self._positive, ~self._positive
        return min(effective_rows(self._weights[side]) for side in sides)

    def _estimate(self, value: float, of_positive: np.ndarray, of_negative: np.ndarray) -> Estimate:
        influence = of_negative[self._level]
        influence[self._positive] = of_positive[self._level[self._positive]]
        influence *= self._weights
        return Estimate(min(max(value, 0.0), 1.0), influence, self._support)


class GroupRanking:
    """The rows of each group, such as a user or a query, from the highest score down.

    `groups` numbers the groups from 0 without gaps. Where scores tie, a metric is its mean over
    all orders of the tied rows.
    """

    def __init__(
        self, scores: np.ndarray, gains: np.ndarray, weights: np.ndarray, groups: np.ndarray
    ) -> None:
        order = np.lexsort((-scores, groups))
        self._groups_of_rows = groups
        self._gains, self._weights, self._groups = gains[order], weights[order], groups[order]
        self._sizes = np.bincount(groups)
        scores = scores[order]
        changes = (scores[1:] != scores[:-1]) | (self._groups[1:] != self._groups[:-1])
        # A tie is a run of rows with one group and one score.
        self._tie_starts = np.flatnonzero(np.concatenate([[True], changes]))
        self._tie_groups = self._groups[self._tie_starts]

    def gauc(self) -> Estimate | Undefined:
        """The mean of the groups' AUCs, each weighted by the group's total weight."""
        positives = np.add.reduceat(self._weights * self._gains, self._tie_starts)
        negatives = np.add.reduceat(self._weights * (1 - self._gains), self._tie_starts)
        all_positives = np.bincount(self._tie_groups, positives)
        all_negatives = np.bincount(self._tie_groups, negatives)
        used = (all_positives > 0) & (all_negatives > 0)
        if not used.any():
            return Undefined("no group holds both classes")
        # Shares of a group's positives, so that one group's large weights cost others no digits.
        positives /= np.where(used, all_positives, np.inf)[self._tie_groups]
        above = positives.cumsum() - positives / 2 - (used.cumsum() - used)[self._tie_groups]
        aucs = np.bincount(self._tie_groups, negatives * above)[used] / all_negatives[used]
        return self._mean(aucs, (all_positives + all_negatives)[used], used)

    def ndcg(self, k: int) -> Estimate | Undefined:
        """The mean NDCG@k, with the label as the gain."""
        if self._gains.min() < 0:
            return Undefined("some labels are negative")
        discounts = (self._ranks < k) / np.log2(self._ranks + 2)
        best = np.bincount(self._groups, self._best_gains * discounts)
        return self._mean_with_gain(self._gain_at(discounts), best)

    def recall(self, k: int) -> Estimate | Undefined:
        """The mean share of a group's positives that are among its first `k` rows."""
        positives = np.bincount(self._groups, self._gains)
        return self._mean_with_gain(self._gain_at(self._ranks < k), positives)

    def mrr(self) -> Estimate | Undefined:
        """The mean of one over the rank of a group's first positive."""
        positives = np.add.reduceat(self._gains, self._tie_starts, dtype=np.int64)
        ties = np.flatnonzero(positives)
        ties = ties[np.unique(self._tie_groups[ties], return_index=True)[1]]
        # Among n tied rows with m positives, the first of these follows j negatives with the
        # chance C(n - j - 1, m - 1) / C(n, m), for j from 0 to n - m.
        places = self._tie_sizes[ties] - positives[ties] + 1
        j = np.arange(places.sum()) - np.repeat(places.cumsum() - places, places)
        ties = np.repeat(ties, places)
        n, m = self._tie_sizes[ties], positives[ties]
        chances = np.exp(_log_choose(n - j - 1, m - 1) - _log_choose(n, m))
        ranks = self._ranks[self._tie_starts[ties]] + j + 1
        reciprocals = np.bincount(self._tie_groups[ties], chances / ranks, len(self._sizes))
        return self._mean_with_gain(reciprocals, np.ones(len(self._sizes)))

    @cached_property
    def _ranks(self) -> np.ndarray:
        """Each row's place in its group, from 0."""
        return np.arange(len(self._groups)) - (self._sizes.cumsum() - self._sizes)[self._groups]

    @cached_property
    def _best_gains(self) -> np.ndarray:
        return self._gains[np.lexsort((-self._gains, self._groups))]

    @property
    def _tie_sizes(self) -> np.ndarray:
        return np.diff(self._tie_starts, append=len(self._groups))

    def _gain_at(self, discounts: np.ndarray) -> np.ndarray:
        """Each group's sum of gains, each times the discount of its place."""
        gains = np.add.reduceat(self._gains, self._tie_starts, dtype=np.float64)
        gains /= self._tie_sizes
        gains *= np.add.reduceat(discounts, self._tie_starts, dtype=np.float64)
        return np.bincount(self._tie_groups, gains)

    def _mean_with_gain(self, reached: np.ndarray, best: np.ndarray) -> Estimate | Undefined:
        """The mean of `reached` over `best`. A group weighs what its rows do on average."""
        used = groups_with_gain(self._gains, self._groups)
        if not used.any():
            return Undefined("no group of two or more rows holds a positive label")
        mean_weights = np.bincount(self._groups, self._weights) / self._sizes
        return self._mean(reached[used] / best[used], mean_weights[used], used)

    def _mean(self, values: np.ndarray, weights: np.ndarray, used: np.ndarray) -> Estimate:
        of_groups = mean(values.clip(0, 1), weights)
        shares = np.zeros(len(used))
        shares[used] = of_groups.influence / self._sizes[used]
        return Estimate(of_groups.value, shares[self._groups_of_rows], of_groups.support)


def _log_choose(n: np.ndarray, m: np.ndarray) -> np.ndarray:
    return gammaln(n + 1) - gammaln(m + 1) - gammaln(n - m + 1)


def groups_with_both_classes(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    positives = np.bincount(groups, labels)
    return (positives > 0) & (positives < np.bincount(groups))


def groups_with_gain(gains: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return (np.bincount(groups, gains > 0) > 0) & (np.bincount(groups) > 1)
