"""Each task's metrics, from the labels, weights and scores of some rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol, Self

import numpy as np
from scipy.special import xlogy

from widedeep.core import Task
from widedeep.core.schema import TaskName
from widedeep.metrics.estimates import Estimate, Undefined, effective_rows, mean, ratio
from widedeep.metrics.ranking import ONE_CLASS, GroupRanking, Ranking

# Multiclass AUC keeps every class's probability for every row.
MAX_AUC_CLASSES = 32
TOP_K = 3
# NDCG and recall are measured at `k`, and at those of these ranks that lie before it.
CUTOFFS = (1, 3, 5, 10)
_EPSILON = float(np.finfo(np.float64).eps)
_EQUAL_LABELS = "all labels are equal"

# The model's, then the baseline's if there is one.
Scores = Sequence[np.ndarray]
Measured = Iterator[tuple[str, Estimate | Undefined]]


@dataclass(frozen=True)
class GroundTruth:
    """What happened in each row: a class index or a value, a weight, and perhaps a group."""

    labels: np.ndarray
    weights: np.ndarray
    # Numbered from 0 without gaps.
    groups: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Self:
        groups = self.groups
        if groups is not None:
            groups = np.unique(groups[rows], return_inverse=True)[1]
        return type(self)(self.labels[rows], self.weights[rows], groups)


def count_not_finite(scores: np.ndarray) -> int:
    return int((~np.isfinite(scores["of_label"] if scores.dtype.names else scores)).sum())


class Metrics(Protocol):
    """What comparisons and the gate need of a label's metrics, or of a recommender's."""

    @property
    def names(self) -> list[str]: ...

    @property
    def tolerances(self) -> Mapping[str, str]:
        """The headline metrics, each with the loss against the live version that is allowed."""

    def measure(self, truth: GroundTruth, scores: np.ndarray) -> Measured: ...

    def label_mean(self, truth: GroundTruth) -> float | None: ...


@dataclass(frozen=True)
class MetricSet(ABC):
    """Measures a task's metrics. There is a subclass for each shape of output."""

    task: Task
    threshold: float = 0.5
    grouped: bool = False
    k: int = 10

    @property
    def names(self) -> list[str]:
        names = [*self.task.metrics, *self.task.loss.metrics]
        if len(self.task.classes) <= TOP_K:
            names = [name for name in names if name != "top_3_accuracy"]
        return names + self.group_names

    @property
    def tolerances(self) -> Mapping[str, str]:
        return self.task.tolerances

    @property
    def group_names(self) -> list[str]:
        cutoffs = [*(cutoff for cutoff in CUTOFFS if cutoff < self.k), self.k]
        patterns = self.task.group_metrics if self.grouped else ()
        names = (pattern.replace("@k", f"@{k}") for pattern in patterns for k in cutoffs)
        return list(dict.fromkeys(names))

    def measure_one(
        self, name: str, truth: GroundTruth, scores: np.ndarray
    ) -> Estimate | Undefined:
        return next(self.measure(truth, scores, [name]))[1]

    def measure(
        self, truth: GroundTruth, scores: np.ndarray, names: Sequence[str] = ()
    ) -> Measured:
        """Yields `names`, or all, one at a time, as each holds an array as long as the data.

        All weights must be positive.
        """
        names = names or self.names
        if reason := _why_unmeasurable(scores):
            yield from ((name, Undefined(reason)) for name in names)
            return
        of_groups = [name for name in names if name in self.group_names]
        wanted = (pair for pair in self._estimates(truth, scores) if pair[0] in names)
        yield from islice(wanted, len(names) - len(of_groups))  # the later ones are not computed
        if of_groups:
            yield from _within_groups(of_groups, truth, scores)

    def against_constant(self, truth: GroundTruth, scores: np.ndarray) -> Measured:
        """Each loss over that of the constant which suits these rows best."""
        yield "log loss", self.measure_one("normalized_entropy", truth, scores)

    @property
    def used_threshold(self) -> float | None:
        return None

    def label_mean(self, truth: GroundTruth) -> float | None:
        return float(np.average(truth.labels, weights=truth.weights))

    def predicted_classes(self, scores: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @abstractmethod
    def scores(self, output: np.ndarray, order: list[int], labels: np.ndarray) -> np.ndarray:
        """What `measure` needs of a model's output, whose columns `order` are the classes."""

    @abstractmethod
    def _estimates(self, truth: GroundTruth, scores: np.ndarray) -> Measured: ...


class BinaryMetrics(MetricSet):
    @property
    def used_threshold(self) -> float:
        return self.threshold

    def scores(self, output: np.ndarray, order: list[int], labels: np.ndarray) -> np.ndarray:
        return output[:, order[-1]].copy()

    def predicted_classes(self, scores: np.ndarray) -> np.ndarray:
        return (scores > np.float64(self.threshold)).astype(np.int8)

    def _estimates(self, truth: GroundTruth, scores: np.ndarray) -> Measured:
        positive, weights = truth.labels == 1, truth.weights
        ranking = Ranking(scores, positive, weights)
        yield "auc", ranking.auc()
        yield "pr_auc", ranking.average_precision()
        calibration_error = ranking.calibration_error()
        del ranking
        probability = scores.astype(np.float64)
        # Just below 1 and 1 itself are one rounding apart, which must not double a row's loss.
        of_negative = np.maximum(1 - probability, np.finfo(scores.dtype).epsneg)
        yield from _entropies(np.where(positive, probability, of_negative), truth)
        del of_negative
        flagged = probability > self.threshold
        hits = flagged & positive
        yield "accuracy", mean(flagged == positive, weights)
        yield "precision", ratio(hits, flagged, weights, f"no score is above {self.threshold:g}")
        yield "recall", ratio(hits, positive, weights, "no row is positive")
        either = flagged.astype(np.uint8) + positive
        yield "f1", ratio(2.0 * hits, either, weights, "no row is positive or predicted to be")
        yield "calibration", ratio(probability, positive, weights, "no row is positive")
        yield "calibration_error", calibration_error


class MulticlassMetrics(MetricSet):
    def label_mean(self, truth: GroundTruth) -> None:
        return None

    def predicted_classes(self, scores: np.ndarray) -> np.ndarray:
        return scores["predicted"]

    def scores(self, output: np.ndarray, order: list[int], labels: np.ndarray) -> np.ndarray:
        """A small record for each row, as all classes' probabilities may not fit in memory."""
        probabilities = output[:, order]
        kept = probabilities.shape[1] if probabilities.shape[1] <= MAX_AUC_CLASSES else 0
        layout = [("of_label", "f4"), ("predicted", "i4"), ("confidence", "f4"), ("in_top", "?")]
        scores = np.empty(len(labels), [*layout, ("all", "f4", (kept,))])
        of_label = np.take_along_axis(probabilities, labels[:, None], axis=1)
        # Ties go to the first class, as the export's own `classes` output has it.
        before = np.arange(probabilities.shape[1]) < labels[:, None]
        ahead = (probabilities > of_label) | ((probabilities == of_label) & before)
        finite = np.isfinite(probabilities).all(axis=1)
        scores["of_label"] = np.where(finite, of_label[:, 0], np.nan)
        scores["predicted"] = probabilities.argmax(axis=1)
        scores["confidence"] = probabilities.max(axis=1)
        scores["in_top"] = ahead.sum(axis=1) < TOP_K
        scores["all"] = probabilities[:, :kept]
        return scores

    def _estimates(self, truth: GroundTruth, scores: np.ndarray) -> Measured:
        yield "accuracy", mean(scores["predicted"] == truth.labels, truth.weights)
        yield "top_3_accuracy", mean(scores["in_top"], truth.weights)
        yield from _entropies(scores["of_label"].astype(np.float64), truth)
        yield "auc", _one_against_rest_auc(truth, scores["all"])
        yield from _macro_averages(truth, scores["predicted"], len(self.task.classes))


class RegressionMetrics(MetricSet):
    def scores(self, output: np.ndarray, order: list[int], labels: np.ndarray) -> np.ndarray:
        return output

    def against_constant(self, truth: GroundTruth, scores: np.ndarray) -> Measured:
        labels, weights = truth.labels.astype(np.float64), truth.weights
        if "pinball_loss" in self.names and (level := self.task.loss_parameter):
            best = np.quantile(labels, level, weights=weights, method="inverted_cdf")
            losses = (_pinball_losses(each - labels, level) for each in (scores, best))
            yield "pinball loss", ratio(next(losses), next(losses), weights, _EQUAL_LABELS)
            return
        median = np.quantile(labels, 0.5, weights=weights, method="inverted_cdf")
        yield "squared error", _squared_error_ratio(labels, scores, weights)
        errors, of_median = np.abs(scores - labels), np.abs(labels - median)
        yield "absolute error", ratio(errors, of_median, weights, _EQUAL_LABELS)

    def _estimates(self, truth: GroundTruth, scores: np.ndarray) -> Measured:
        labels, weights = truth.labels.astype(np.float64), truth.weights
        errors = scores - labels
        squared = mean(errors**2, weights)
        rmse = math.sqrt(squared.value)
        yield "rmse", _rescaled(squared, rmse, 0.5 / rmse if rmse else 0.0)
        del squared
        yield "mae", mean(np.abs(errors), weights)
        left = _squared_error_ratio(labels, scores, weights)
        yield "r2", left if isinstance(left, Undefined) else _rescaled(left, 1 - left.value, -1)
        if "poisson_deviance" in self.names:
            yield "poisson_deviance", _deviance(labels, scores, weights, 1)
        parameter = self.task.loss_parameter or 0.0
        if "tweedie_deviance" in self.names:
            yield "tweedie_deviance", _deviance(labels, scores, weights, parameter)
        if "pinball_loss" in self.names:
            yield "pinball_loss", mean(_pinball_losses(errors, parameter), weights)
            yield "quantile_coverage", mean((errors >= 0) / parameter, weights)


METRIC_SETS: dict[TaskName, type[MetricSet]] = {
    "binary": BinaryMetrics,
    "multiclass": MulticlassMetrics,
    "regression": RegressionMetrics,
}


def _why_unmeasurable(scores: np.ndarray) -> str | None:
    if not len(scores):
        return "no row has any weight"
    if broken := count_not_finite(scores):
        return f"the model's score is not finite for {broken:,} rows"
    return None


def _within_groups(names: Sequence[str], truth: GroundTruth, scores: np.ndarray) -> Measured:
    assert truth.groups is not None
    # Class indices are unsigned, and a ranking negates its gains.
    gains = truth.labels.astype(np.promote_types(truth.labels.dtype, np.int8))
    within = GroupRanking(scores, gains, truth.weights, truth.groups)
    whole = {"gauc": within.gauc, "mrr": within.mrr}
    cut_off = {"ndcg": within.ndcg, "recall": within.recall}
    for name in names:
        metric, _, k = name.partition("@")
        yield name, cut_off[metric](int(k)) if k else whole[metric]()


def _squared_error_ratio(
    labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray
) -> Estimate | Undefined:
    centre = np.average(labels, weights=weights) if np.ptp(labels) else labels[0]
    return ratio((predictions - labels) ** 2, (labels - centre) ** 2, weights, _EQUAL_LABELS)


def _pinball_losses(errors: np.ndarray, level: float) -> np.ndarray:
    """`errors` are the predictions less the labels."""
    return np.maximum((1 - level) * errors, -level * errors)


def _deviance(
    labels: np.ndarray, means: np.ndarray, weights: np.ndarray, power: float
) -> Estimate | Undefined:
    """Tweedie's, which at the power 1 is Poisson's."""
    if labels.min() < 0:
        return Undefined("some labels are negative")
    if means.min() <= 0:
        return Undefined("some predictions are not above zero")
    if power == 1:
        return mean(2 * (xlogy(labels, labels / means) - labels + means), weights)
    up, down, means = 2 - power, power - 1, means.astype(np.float64)
    fitted = means**up / up + labels * means**-down / down
    return mean(2 * (fitted - labels**up / (up * down)), weights)


def _rescaled(estimate: Estimate, value: float, slope: float) -> Estimate:
    """A function of `estimate`, given its value and slope there."""
    assert estimate.influence is not None
    return Estimate(value, estimate.influence * slope, estimate.support)


def _entropies(of_label: np.ndarray, truth: GroundTruth) -> Measured:
    """Log loss, then log loss over that of always predicting the classes' frequencies."""
    losses = -np.log(of_label.clip(_EPSILON, 1 - _EPSILON))
    del of_label
    yield "log_loss", mean(losses, truth.weights)
    totals = np.bincount(truth.labels, truth.weights)
    base_losses = -np.log(totals[truth.labels] / totals.sum())
    yield "normalized_entropy", ratio(losses, base_losses, truth.weights, ONE_CLASS.reason)


def _one_against_rest_auc(truth: GroundTruth, probabilities: np.ndarray) -> Estimate | Undefined:
    """The mean over the classes that occur."""
    if not probabilities.shape[1]:
        return Undefined(f"it is computed for up to {MAX_AUC_CLASSES} classes")
    classes = np.flatnonzero(np.bincount(truth.labels))
    value, influence, support = 0.0, np.zeros(len(probabilities)), math.inf
    for index in classes:
        auc = Ranking(probabilities[:, index], truth.labels == index, truth.weights).auc()
        if isinstance(auc, Undefined):
            return auc
        value, support = value + auc.value, min(support, auc.support)
        influence += np.asarray(auc.influence)
    return Estimate(value / len(classes), influence / len(classes), support)


def _macro_averages(truth: GroundTruth, predicted: np.ndarray, n_classes: int) -> Measured:
    """Precision, recall and F1, averaged over the classes that occur or are predicted."""
    labels, weights = truth.labels, truth.weights
    right = predicted == labels
    hits = np.bincount(labels, weights * right, n_classes)
    occurring = np.count_nonzero(np.bincount(np.concatenate([labels, predicted])))
    denominators = {"precision": [predicted], "recall": [labels], "f1": [predicted, labels]}
    for name, sides in denominators.items():
        totals = np.mean([np.bincount(side, weights, n_classes) for side in sides], axis=0)
        totals[totals == 0] = np.inf
        of_class = hits / totals
        slopes = right / totals[labels]
        for side in sides:
            slopes -= (of_class / totals)[side] / len(sides)
        value = float(of_class.sum() / occurring)
        yield name, Estimate(value, slopes * weights / occurring, effective_rows(weights))
