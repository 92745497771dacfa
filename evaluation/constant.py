"""Whether a model beats a constant. The gate, the report and the terminal all ask here.

For recommendations, the most popular items are the constant.
"""

from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from widedeep.evaluation.report.wording import number
from widedeep.evaluation.results import LabelEvaluation
from widedeep.metrics.estimates import Estimate, Undefined, standard_error
from widedeep.metrics.metric_sets import GroundTruth, Measured, MetricSet
from widedeep.trainer.stored.run import Summary

_SIGNIFICANCE = 0.001
# A model that learned nothing is a random function of the features, and may by luck beat a constant
# on any number of rows. Its own validation shows that, and it must then gain far more.
_LEAST_GAIN_UNVALIDATED, _LEAST_GAIN_UNRECORDED = 0.1, 0.02
# The summed validation loss that a model must save over a constant: a likelihood ratio of e^8.
_VALIDATED_SAVING = 8
# A constant that was rounded to 32 bits differs this little from the exact one, on every row.
_ROUNDING = 1e-6
_DEVIANCES = {"poisson_deviance": "Poisson deviance", "tweedie_deviance": "Tweedie deviance"}
_BEST_FIRST = ("better", "unclear", "worse")


class Standing(NamedTuple):
    """How a model does beside a constant."""

    outcome: Literal["better", "unclear", "worse"]
    # Why, as a clause: "its log loss is 0.12% above a constant's".
    reason: str
    # It gains, but on too few rows to rule out chance.
    needs_more_rows: bool = False


def against_constant(
    metric_set: MetricSet, truth: GroundTruth, scores: np.ndarray, training: Summary
) -> Standing:
    """One of the task's losses is enough, as a model of the median has a poor squared error.

    All weights must be positive, and all scores finite.
    """
    ratios = chain(
        _deviance_ratios(metric_set, truth, scores), metric_set.against_constant(truth, scores)
    )
    standings = [_standing(loss, ratio, truth.groups, training) for loss, ratio in ratios]
    return min(standings, key=lambda standing: _BEST_FIRST.index(standing.outcome))


def against_popular_items(result: LabelEvaluation) -> Standing:
    assert result.popular
    metric = result.headline[0]
    gain = result.popular.differences[metric]
    own, theirs = number(result.metrics[metric]), number(result.popular.metrics[metric])
    return _tested(gain.value, gain.p_value, f"its {metric} is {own}, and theirs {theirs}")


def _standing(
    loss: str, ratio: Estimate | Undefined, groups: np.ndarray | None, training: Summary
) -> Standing:
    """`ratio` is the model's loss over the constant's."""
    if isinstance(ratio, Undefined):
        return Standing("unclear", ratio.reason)
    gain, spread = 1 - ratio.value, standard_error(ratio, groups)
    reason = f"its {loss} is {abs(gain):.2%} {'below' if gain > 0 else 'above'} a constant's"
    standing = _tested(gain, spread.p_value(gain) if spread else None, reason)
    least, why = _least_gain(training)
    if standing.outcome == "better" and gain <= least:
        return Standing("unclear", f"{reason}, but {least:.0%} is needed, as {why}")
    return standing


def _tested(gain: float, p_value: float | None, reason: str) -> Standing:
    chance = 1.0 if p_value is None else p_value / 2  # one-sided
    if chance < _SIGNIFICANCE and abs(gain) > _ROUNDING:
        return Standing("better" if gain > 0 else "worse", reason)
    if gain <= _ROUNDING:
        return Standing("unclear", reason)
    doubt = f"which may be chance (p = {chance:.2g}, and under {_SIGNIFICANCE} is needed)"
    return Standing("unclear", f"{reason}, {doubt}", needs_more_rows=True)


def _deviance_ratios(metric_set: MetricSet, truth: GroundTruth, scores: np.ndarray) -> Measured:
    """Where most labels are 0 and a few are huge, only the deviance shows what a model gains."""
    for metric in (name for name in metric_set.names if name in _DEVIANCES):
        mean = np.full(len(scores), metric_set.label_mean(truth))
        own, constant = (metric_set.measure_one(metric, truth, each) for each in (scores, mean))
        if isinstance(own, Estimate) and isinstance(constant, Estimate) and np.ptp(truth.labels):
            assert own.influence is not None and constant.influence is not None
            ratio = own.value / constant.value
            influence = (own.influence - ratio * constant.influence) / constant.value
            yield _DEVIANCES[metric], Estimate(ratio, influence, own.support)


def _least_gain(training: Summary) -> tuple[float, str]:
    if "imported" in training:  # it is proved to be a model that was already in use
        return 0.0, ""
    if not (validation := training.get("validation")):
        return _LEAST_GAIN_UNRECORDED, "it does not record how it did in training"
    saving = validation["rows"] * (validation["constant_loss"] - validation["loss"])
    if saving < _VALIDATED_SAVING:
        return _LEAST_GAIN_UNVALIDATED, "it did not clearly beat one on its validation rows"
    return 0.0, ""
