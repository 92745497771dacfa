"""Metrics with their intervals, and lift by decile, for a model and any baseline beside it."""

from dataclasses import dataclass, field

import numpy as np

from widedeep.metrics.estimates import Estimate, Undefined, difference, standard_error
from widedeep.metrics.kinds import kind_of
from widedeep.metrics.metric_sets import GroundTruth, Metrics, Scores, count_not_finite
from widedeep.metrics.ranking import Ranking


@dataclass(frozen=True)
class Difference:
    """A change in a metric between two models on the same rows."""

    value: float
    """The model's metric minus the other's."""
    interval: tuple[float, float] | None
    """The paired 95% interval of the difference. None if there are too few rows."""
    p_value: float | None
    """The two-sided p-value of the difference. None if there are too few rows."""


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """One model's metrics on some rows."""

    rows: int
    """The number of rows. For recommendations, it is the number of users."""
    metrics: dict[str, float | None] = field(default_factory=dict)
    """Each metric's value, by its name. It is None if the metric is undefined."""
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Each metric's 95% interval, if it has one."""
    undefined: dict[str, str] = field(default_factory=dict)
    """For each undefined metric, the reason, such as rows of only one class."""


@dataclass(frozen=True, kw_only=True)
class Comparison(Measurement):
    """A measurement, with the baseline's and the model's difference from it if there is one."""

    label_mean: float | None = None
    """The positive class's share of the rows, or the mean label. None for a multiclass task."""
    baseline: Measurement | None = None
    """The baseline's results on the same rows, if there is a baseline."""
    differences: dict[str, Difference] = field(default_factory=dict)
    """For each metric, the model's value minus the baseline's."""


@dataclass(frozen=True)
class Decile:
    """A tenth of the rows, by weight. The first has the highest scores."""

    decile: int
    """Its number, from 1 for the highest scores to 10."""
    mean_score: float
    """The mean score of its rows."""
    label_mean: float
    """The share of its rows that are positive."""
    lift: float
    """That share, divided by the share of positives among all rows."""
    cumulative_recall: float
    """The share of all positives that are in this tenth or an earlier one."""
    baseline_lift: float | None
    """The lift of the baseline's own tenth, if there is a baseline."""


def compare(
    metric_set: Metrics, truth: GroundTruth, scores: Scores, rows: np.ndarray | None = None
) -> Comparison:
    """Measures `rows`, or all."""
    count = len(truth.labels) if rows is None else len(rows)
    if rows is not None:
        rows = rows[truth.weights[rows] > 0]
    elif not truth.weights.all():
        rows = np.flatnonzero(truth.weights)
    if rows is not None:
        truth, scores = truth.take(rows), [of_model[rows] for of_model in scores]

    result = Comparison(
        rows=count,
        label_mean=metric_set.label_mean(truth) if len(truth.labels) else None,
        baseline=Measurement(rows=count) if len(scores) > 1 else None,
    )
    measured = [metric_set.measure(truth, of_model) for of_model in scores]
    for name, estimate in measured[0]:
        _record(result, name, estimate, truth)
        if result.baseline:
            _, other = next(measured[1])
            _record(result.baseline, name, other, truth)
            if isinstance(estimate, Estimate) and isinstance(other, Estimate):
                result.differences[name] = paired(estimate, other, truth)
    return result


def paired(first: Estimate, second: Estimate, truth: GroundTruth) -> Difference:
    change = difference(first, second)
    if spread := standard_error(change, truth.groups):
        return Difference(change.value, spread.around(change.value), spread.p_value(change.value))
    return Difference(change.value, None, None)


def _record(
    into: Measurement, name: str, estimate: Estimate | Undefined, truth: GroundTruth
) -> None:
    if isinstance(estimate, Estimate) and not np.isfinite(estimate.value):
        estimate = Undefined("it is not finite")
    if isinstance(estimate, Undefined):
        into.metrics[name] = None
        into.undefined[name] = estimate.reason
        return
    into.metrics[name] = estimate.value
    if spread := standard_error(estimate, truth.groups):
        around = {"share": spread.around_share, "positive": spread.around_positive}
        into.intervals[name] = around.get(kind_of(name).range, spread.around)(estimate.value)


def lift_by_decile(truth: GroundTruth, scores: Scores) -> list[Decile]:
    """From the highest scores down. Nothing if there is no positive, or a score is not finite."""
    positive = truth.labels == 1
    if not truth.weights[positive].any() or count_not_finite(scores[0]):
        return []
    finite = [of_model for of_model in scores if not count_not_finite(of_model)]
    tenths = [Ranking(of_model, positive, truth.weights).tenths() for of_model in finite]
    means, rates = tenths[0]
    lifts = [(of_model / of_model.mean()).tolist() for _, of_model in tenths]
    return [
        Decile(
            decile=at + 1,
            mean_score=float(means[at]),
            label_mean=float(rates[at]),
            lift=lifts[0][at],
            cumulative_recall=min(float(np.sum(lifts[0][: at + 1])) / 10, 1.0),
            baseline_lift=lifts[1][at] if lifts[1:] else None,
        )
        for at in range(10)
    ]
