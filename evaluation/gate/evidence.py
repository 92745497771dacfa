"""Whether the gate's rows can judge a candidate, and whether they show that it learned anything."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from widedeep.evaluation.evaluator import EvaluationRequest
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.report.notebook import Evaluation
from widedeep.evaluation.report.wording import number
from widedeep.evaluation.scoring import ScoredLabel
from widedeep.export.lineage.records import Check
from widedeep.metrics.estimates import Estimate, Undefined, standard_error
from widedeep.trainer.stored.run import Summary

# With fewer, the intervals cannot be trusted: two models can agree on every row by luck.
MIN_ROWS, MIN_CLASS_ROWS = 100, 20
_SIGNIFICANCE = 0.001
_SAME_SCORE = 1e-4
# A model that learned nothing is a random function of the features, and may by luck beat a constant
# on any number of rows. Its own validation shows that, and it must then gain far more.
_LEAST_GAIN_UNVALIDATED, _LEAST_GAIN_UNRECORDED = 0.1, 0.02
# The summed validation loss that a model must save over a constant: a likelihood ratio of e^8.
_VALIDATED_SAVING = 8


def column_checks(
    candidate: ExportedModel, request: EvaluationRequest, result: Evaluation
) -> Iterator[Check]:
    """A missing weight column biases the metrics, and a missing group narrows their intervals."""
    if result.targets and not result.labels:  # recommendations use neither
        return
    grouped = any(head.groups for head in result.by_label().values())
    for name, is_used in (("weight", result.weight), ("group", grouped)):
        field = getattr(candidate.schema, name, None)
        if field and getattr(request, name) is None and not is_used:
            lack = f"the data has no column {field.name!r}, the {name} in training"
            yield Check(f"{name} column", False, f"{lack}. Name it with --{name}", name)


def evidence_checks(candidate: ExportedModel, labels: Sequence[ScoredLabel]) -> Iterator[Check]:
    training: Summary = candidate.metadata.training if candidate.metadata else {}
    if labels and "imported" in training and _scores_as_live(labels[0]):
        # It changes nothing for callers, however good or bad the Estimator is.
        yield Check("same scores", True, "as the live version on every row", "constant")
        return
    for label in labels:
        whose = f" for {label.target.name}" if labels[1:] else ""
        weighted = label.truth.weights > 0
        truth, scores = label.truth.take(weighted), label.scores[0][weighted]
        measured = {
            name: estimate
            for name in label.metric_set.task.tolerances
            if isinstance(estimate := label.metric_set.measure_one(name, truth, scores), Estimate)
        }
        if len(measured) < len(label.metric_set.task.tolerances):
            continue  # the gate refuses what is undefined
        yield _enough_rows(f"enough rows{whose}", measured, truth.groups)
        ratios = dict(label.metric_set.against_constant(truth, scores))
        yield _beats_constant(f"beats a constant{whose}", ratios, truth.groups, training)


def recommendation_checks(result: Evaluation) -> Iterator[Check]:
    """For recommendations, the popular items are the constant."""
    if not (popular := result.popular):
        return
    enough = result.rows >= MIN_ROWS
    detail = f"{result.rows:,}" + ("" if enough else f", of {MIN_ROWS} needed")
    yield Check("enough users", enough, detail, "rows")
    metric = result.headline[0]
    gain = popular.differences[metric]
    chance = 1.0 if gain.p_value is None else gain.p_value / 2  # one-sided
    own, theirs = number(result.metrics[metric]), number(popular.metrics[metric])
    detail = f"its {metric} is {own}, and theirs {theirs}"
    if gain.value > 0 and chance >= _SIGNIFICANCE:
        detail += f", which may be chance (p = {chance:.2g}). Give more users"
    passed = gain.value > 0 and chance < _SIGNIFICANCE
    yield Check("beats the popular items", passed, detail, "constant")


def _scores_as_live(label: ScoredLabel) -> bool:
    if len(label.scores) < 2:
        return False
    new, live = (each["of_label"] if each.dtype.names else each for each in label.scores)
    unit = 1.0 if label.metric_set.task.classes else np.maximum(np.abs(live), live.std())
    return bool((np.abs(new - live) <= _SAME_SCORE * unit).all())


def _enough_rows(name: str, measured: Mapping[str, Estimate], groups: np.ndarray | None) -> Check:
    draws = max(estimate.support for estimate in measured.values())
    rarest = min(estimate.support for estimate in measured.values())
    unit = "rows"
    if groups is not None and groups.max() + 1 < draws:
        draws, unit = groups.max() + 1, "groups"
    if round(draws) < MIN_ROWS:
        return Check(
            name, False, f"they count as {draws:,.0f} {unit}, of {MIN_ROWS} needed", "rows"
        )
    if round(rarest) < MIN_CLASS_ROWS:
        detail = f"the rarer class counts as {rarest:.0f} rows, of {MIN_CLASS_ROWS} needed"
        return Check(name, False, detail, "rows")
    return Check(name, True, f"they count as {draws:,.0f} {unit}", "rows")


def _beats_constant(
    name: str,
    ratios: Mapping[str, Estimate | Undefined],
    groups: np.ndarray | None,
    training: Summary,
) -> Check:
    """One of the task's losses is enough, as a model of the median has a poor squared error."""
    least, why = _least_gain(training)
    checks = []
    for loss, ratio in ratios.items():
        if isinstance(ratio, Undefined):
            checks.append(Check(name, False, f"undefined: {ratio.reason}", "constant"))
            continue
        gain, spread = 1 - ratio.value, standard_error(ratio, groups)
        chance = spread.p_value(gain) / 2 if spread else 1.0  # one-sided
        detail = f"its {loss} is {abs(gain):.2%} {'below' if gain > 0 else 'above'} a constant's"
        if gain > 0 and chance >= _SIGNIFICANCE:
            detail += f", which may be chance (p = {chance:.2g}). Give more rows"
        elif 0 < gain < least:
            detail += f", but {least:.0%} is needed, as {why}"
        checks.append(Check(name, gain > least and chance < _SIGNIFICANCE, detail, "constant"))
    return max(checks, key=lambda check: check.passed)


def _least_gain(training: Summary) -> tuple[float, str]:
    if "imported" in training:  # it is proved to be a model that was already in use
        return 0.0, ""
    if not (validation := training.get("validation")):
        return _LEAST_GAIN_UNRECORDED, "it does not record how it did in training"
    saving = validation["rows"] * (validation["constant_loss"] - validation["loss"])
    if saving < _VALIDATED_SAVING:
        return _LEAST_GAIN_UNVALIDATED, "it did not clearly beat one on its validation rows"
    return 0.0, ""
