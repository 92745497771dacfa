"""Metrics with their intervals for a model and, row by row beside it, a baseline."""

import numpy as np

from widedeep.evaluation.metrics.estimates import Estimate, Undefined, difference, standard_error
from widedeep.evaluation.metrics.kinds import kind_of
from widedeep.evaluation.metrics.metric_sets import GroundTruth, MetricSet, Scores
from widedeep.evaluation.results import Comparison, Difference, Measurement


def compare(
    metric_set: MetricSet, truth: GroundTruth, scores: Scores, rows: np.ndarray | None = None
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
