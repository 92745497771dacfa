"""Each task's metrics, from the labels, weights and scores of some rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from widedeep.core.schema import Task
from widedeep.evaluation.metrics.estimates import Estimate, Undefined, effective_rows, mean, ratio
from widedeep.evaluation.metrics.ranking import ONE_CLASS, GroupRanking, Ranking

# Multiclass AUC keeps every class's probability for every row.
MAX_AUC_CLASSES = 32
TOP_K = 3
_EPSILON = float(np.finfo(np.float64).eps)

Measured = Iterator[tuple[str, Estimate | Undefined]]


@dataclass(frozen=True)
class MetricKind:
    title: str
    better: Literal["higher", "lower", "one"]
    range: Literal["share", "positive", "any"]
    meaning: str


_KINDS = {
    "auc": MetricKind("AUC", "higher", "share", "Ranking quality; 0.5 is chance, 1 is perfect"),
    "pr_auc": MetricKind("PR AUC", "higher", "share", "Average precision over all thresholds"),
    "log_loss": MetricKind("Log loss", "lower", "positive", "Error of the probabilities"),
    "normalized_entropy": MetricKind(
        "Normalized entropy", "lower", "positive", "Log loss, where 1 is guessing the base rate"
    ),
    "accuracy": MetricKind("Accuracy", "higher", "share", "Rows given the right class"),
    "top_3_accuracy": MetricKind(
        "Top-3 accuracy", "higher", "share", "Rows whose class is among the three likeliest"
    ),
    "precision": MetricKind(
        "Precision", "higher", "share", "Predictions of a class that are right"
    ),
    "recall": MetricKind("Recall", "higher", "share", "Rows of a class that are found"),
    "f1": MetricKind("F1", "higher", "share", "Harmonic mean of precision and recall"),
    "calibration": MetricKind("Calibration", "one", "positive", "Predicted over observed rate"),
    "calibration_error": MetricKind(
        "Calibration error", "lower", "share", "Gap between predicted and observed rate, by decile"
    ),
    "rmse": MetricKind("RMSE", "lower", "positive", "Root of the mean squared error"),
    "mae": MetricKind("MAE", "lower", "positive", "Mean absolute error"),
    "r2": MetricKind("R²", "higher", "any", "Variance explained; 0 is guessing the mean"),
    "gauc": MetricKind("GAUC", "higher", "share", "AUC within each group, averaged"),
    "ndcg": MetricKind("NDCG", "higher", "share", "Quality of each group's top rows"),
}


def kind_of(metric: str) -> MetricKind:
    name, at, cutoff = metric.partition("@")
    return replace(_KINDS[name], title=_KINDS[name].title + at + cutoff)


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


def condense(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """What the metrics need of a multiclass model's `[rows, classes]` output: a record a row."""
    kept = probabilities.shape[1] if probabilities.shape[1] <= MAX_AUC_CLASSES else 0
    layout = [("of_label", "f4"), ("predicted", "i4"), ("confidence", "f4"), ("in_top", "?")]
    scores = np.empty(len(labels), [*layout, ("all", "f4", (kept,))])
    of_label = np.take_along_axis(probabilities, labels[:, None], axis=1)
    # Ties go to the first class, as the export's own `classes` output has it.
    earlier = np.arange(probabilities.shape[1]) < labels[:, None]
    ahead = (probabilities > of_label) | ((probabilities == of_label) & earlier)
    scores["of_label"] = np.where(np.isfinite(probabilities).all(axis=1), of_label[:, 0], np.nan)
    scores["predicted"] = probabilities.argmax(axis=1)
    scores["confidence"] = probabilities.max(axis=1)
    scores["in_top"] = ahead.sum(axis=1) < TOP_K
    scores["all"] = probabilities[:, :kept]
    return scores


def count_not_finite(scores: np.ndarray) -> int:
    return int((~np.isfinite(scores["of_label"] if scores.dtype.names else scores)).sum())


@dataclass(frozen=True)
class MetricSet:
    """The metrics of one task.

    Scores are the positive class's probability, `condense`d probabilities, or the predicted value.
    """

    task: Task
    n_classes: int = 0
    threshold: float = 0.5
    grouped: bool = False
    k: int = 10

    @property
    def names(self) -> list[str]:
        ndcg = [f"ndcg@{self.k}"] * self.grouped
        at_threshold = ["precision", "recall", "f1"]
        if self.task == "regression":
            return ["rmse", "mae", "r2", *ndcg]
        if self.task == "multiclass":
            top = ["top_3_accuracy"] * (self.n_classes > TOP_K)
            return ["accuracy", *top, "log_loss", "normalized_entropy", "auc", *at_threshold]
        return [
            *("auc", "pr_auc", "log_loss", "normalized_entropy", "accuracy", *at_threshold),
            *("calibration", "calibration_error", *["gauc"] * self.grouped, *ndcg),
        ]

    @property
    def headline(self) -> list[str]:
        """The metrics that slices are shown with and that the gate compares."""
        if self.task == "regression":
            return ["rmse", "mae"]
        return ["auc" if self.task == "binary" else "accuracy", "log_loss"]

    def measure(self, truth: GroundTruth, scores: np.ndarray) -> Measured:
        """Yields the metrics one at a time, as each holds an array as long as the data.

        All weights must be positive.
        """
        if not len(scores):
            return ((name, Undefined("no row has any weight")) for name in self.names)
        if broken := count_not_finite(scores):
            reason = Undefined(f"the model's score is not finite for {broken:,} rows")
            return ((name, reason) for name in self.names)
        tasks = {"binary": self._binary, "multiclass": self._multiclass}
        estimates = tasks.get(self.task, self._regression)(truth, scores)
        return zip(self.names, estimates, strict=True)

    def _binary(self, truth: GroundTruth, scores: np.ndarray) -> Iterator[Estimate | Undefined]:
        positive, weights = truth.labels == 1, truth.weights
        ranking = Ranking(scores, positive, weights)
        yield ranking.auc()
        yield ranking.average_precision()
        calibration_error = ranking.calibration_error()
        del ranking
        probability = scores.astype(np.float64)
        yield from _entropies(np.where(positive, probability, 1 - probability), truth)
        flagged = probability > self.threshold
        hits = flagged & positive
        yield mean(flagged == positive, weights)
        yield ratio(hits, flagged, weights, f"no score is above {self.threshold:g}")
        yield ratio(hits, positive, weights, "no row is positive")
        either = flagged.astype(np.uint8) + positive
        yield ratio(2.0 * hits, either, weights, "no row is positive or predicted to be")
        yield ratio(probability, positive, weights, "no row is positive")
        yield calibration_error
        if truth.groups is not None:
            within = GroupRanking(scores, positive.astype(np.int8), weights, truth.groups)
            yield within.gauc()
            yield within.ndcg(self.k)

    def _multiclass(self, truth: GroundTruth, scores: np.ndarray) -> Iterator[Estimate | Undefined]:
        yield mean(scores["predicted"] == truth.labels, truth.weights)
        if self.n_classes > TOP_K:
            yield mean(scores["in_top"], truth.weights)
        yield from _entropies(scores["of_label"].astype(np.float64), truth)
        yield _one_against_rest_auc(truth, scores["all"])
        yield from _macro_averages(truth, scores["predicted"], self.n_classes)

    def _regression(self, truth: GroundTruth, scores: np.ndarray) -> Iterator[Estimate | Undefined]:
        labels, weights = truth.labels.astype(np.float64), truth.weights
        errors = scores - labels
        squared = mean(errors**2, weights)
        rmse = math.sqrt(squared.value)
        yield _rescaled(squared, rmse, 0.5 / rmse if rmse else 0.0)
        del squared
        yield mean(np.abs(errors), weights)
        centre = np.average(labels, weights=weights) if np.ptp(labels) else labels[0]
        left = ratio(errors**2, (labels - centre) ** 2, weights, "all labels are equal")
        yield left if isinstance(left, Undefined) else _rescaled(left, 1 - left.value, -1)
        if truth.groups is not None:
            yield GroupRanking(scores, labels, weights, truth.groups).ndcg(self.k)


def _rescaled(estimate: Estimate, value: float, slope: float) -> Estimate:
    """A function of `estimate`, given its value and slope there."""
    assert estimate.influence is not None
    return Estimate(value, estimate.influence * slope, estimate.support)


def _entropies(of_label: np.ndarray, truth: GroundTruth) -> Iterator[Estimate | Undefined]:
    """Log loss, then log loss over that of always predicting the classes' frequencies."""
    losses = -np.log(of_label.clip(_EPSILON, 1 - _EPSILON))
    del of_label
    yield mean(losses, truth.weights)
    totals = np.bincount(truth.labels, truth.weights)
    base_losses = -np.log(totals[truth.labels] / totals.sum())
    yield ratio(losses, base_losses, truth.weights, ONE_CLASS.reason)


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


def _macro_averages(
    truth: GroundTruth, predicted: np.ndarray, n_classes: int
) -> Iterator[Estimate]:
    """Precision, recall and F1, averaged over the classes that occur or are predicted."""
    labels, weights = truth.labels, truth.weights
    right = predicted == labels
    hits = np.bincount(labels, weights * right, n_classes)
    occurring = np.count_nonzero(np.bincount(np.concatenate([labels, predicted])))
    for sides in ([predicted], [labels], [predicted, labels]):
        totals = np.mean([np.bincount(side, weights, n_classes) for side in sides], axis=0)
        totals[totals == 0] = np.inf
        of_class = hits / totals
        slopes = right / totals[labels]
        for side in sides:
            slopes -= (of_class / totals)[side] / len(sides)
        value = float(of_class.sum() / occurring)
        yield Estimate(value, slopes * weights / occurring, effective_rows(weights))
