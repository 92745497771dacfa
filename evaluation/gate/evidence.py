"""Whether the gate's rows can judge a candidate, and whether they show that it learned anything."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from widedeep.evaluation.constant import Standing, against_constant, against_popular_items
from widedeep.evaluation.evaluator import EvaluationRequest
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.report.notebook import Evaluation
from widedeep.evaluation.scoring import ScoredLabel
from widedeep.export.lineage.records import Check
from widedeep.metrics.estimates import Estimate
from widedeep.trainer.stored.run import Summary

# With fewer, the intervals cannot be trusted: two models can agree on every row by luck.
MIN_ROWS, MIN_CLASS_ROWS = 100, 20
_SAME_SCORE = 1e-4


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
        standing = against_constant(label.metric_set, truth, scores, training)
        yield _check_of(f"beats a constant{whose}", standing, "rows")


def recommendation_checks(result: Evaluation) -> Iterator[Check]:
    """For recommendations, the popular items are the constant."""
    if not result.popular:
        return
    enough = result.rows >= MIN_ROWS
    detail = f"{result.rows:,}" + ("" if enough else f", of {MIN_ROWS} needed")
    yield Check("enough users", enough, detail, "rows")
    yield _check_of("beats the popular items", against_popular_items(result), "users")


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


def _check_of(name: str, standing: Standing, unit: str) -> Check:
    advice = f". Give more {unit}" if standing.needs_more_rows else ""
    return Check(name, standing.outcome == "better", standing.reason + advice, "constant")
