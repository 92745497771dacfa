"""An evaluation as one HTML file that needs no network and runs no script."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import jinja2
import numpy as np

from widedeep.evaluation.metrics.kinds import kind_of
from widedeep.evaluation.metrics.metric_sets import GroundTruth, MetricSet, Scores, count_not_finite
from widedeep.evaluation.metrics.slices import OTHER
from widedeep.evaluation.report import wording
from widedeep.evaluation.report.charts import Charts
from widedeep.evaluation.results import Evaluation, Slice

MAX_CONFUSED_CLASSES = 15
# The summary leaves smaller slices out.
_NOTABLE_ROWS = 100


@dataclass(frozen=True)
class Confusion:
    classes: Sequence[str]
    # Weights, with a row for each actual class and a column for each predicted one.
    cells: list[list[float]]


def render_report(
    result: Evaluation, metric_set: MetricSet, truth: GroundTruth, scores: Scores, training: Mapping
) -> str:
    charts, curves, confusion = Charts(result.threshold), Charts(), None
    if not truth.weights.all():
        rows = np.flatnonzero(truth.weights)
        truth, scores = truth.take(rows), [of_model[rows] for of_model in scores]
    if len(truth.labels) and not count_not_finite(scores[0]):
        scores = [of_model for of_model in scores if not count_not_finite(of_model)]
        charts.predictions(result.task, truth, scores)
        if result.classes:
            predicted = metric_set.predicted_classes(scores[0])
            confusion = confusion_of(result.classes, truth, predicted)
    if training.get("curve"):
        curves.training(training["curve"], training.get("best_step"))

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("widedeep.evaluation.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        number=wording.number, interval=wording.interval, percent=wording.percent, kind=kind_of
    )
    templates.filters["count"] = "{:,.0f}".format
    by_column = groupby(result.slices, lambda part: part.column)
    return templates.get_template("report.html").render(
        result=result,
        findings=list(_findings(result)),
        charts=charts,
        confusion=confusion,
        slices=[_slice_table(list(parts), result) for _, parts in by_column],
        curves=curves,
        training=training,
        verdict=wording.verdict,
    )


def confusion_of(classes: Sequence[str], truth: GroundTruth, predicted: np.ndarray) -> Confusion:
    """The confusion matrix, with all but the most frequent classes pooled."""
    totals = np.bincount(truth.labels, truth.weights, len(classes))
    shown = np.sort(np.argsort(-totals, kind="stable")[:MAX_CONFUSED_CLASSES])
    pooled = [OTHER] if len(shown) < len(classes) else []
    names = [classes[index] for index in shown] + pooled
    place = np.full(len(classes), len(shown))
    place[shown] = np.arange(len(shown))
    cells = place[truth.labels] * len(names) + place[predicted]
    matrix = np.bincount(cells, truth.weights, len(names) ** 2).reshape(len(names), -1)
    return Confusion(names, matrix.astype(float).tolist())


def _slice_table(parts: Sequence[Slice], result: Evaluation) -> dict[str, Any]:
    """A column's slices, with the scale on which the first headline metric is drawn."""
    metric = result.headline[0]
    values = [value for of in (*parts, result) if (value := of.metrics[metric]) is not None]
    # The wide intervals of tiny slices are cut off, or they would flatten the rest.
    notable = [part for part in parts if part.rows >= _NOTABLE_ROWS]
    values += [end for part in notable for end in part.intervals.get(metric, ())]
    low, high = min(values, default=0.0), max(values, default=1.0)

    def place(value: float) -> float:
        return round(float(np.clip(2 + 96 * (value - low) / (high - low or 1), 0, 100)), 2)

    return {"column": parts[0].column, "parts": parts, "low": low, "high": high, "place": place}


def _findings(result: Evaluation) -> Iterator[tuple[str, str]]:
    """The summary's sentences, each with its tone."""
    metric = result.headline[0]
    title, value = kind_of(metric).title, result.metrics[metric]
    if value is None:
        yield "worse", f"{title} is undefined: {result.undefined[metric]}."
        return
    miss = wording.number(result.metrics.get("mae"))
    plainly = {
        "binary": f"In {value:.1%} of pairs of a positive and a negative row, the model scores "
        "the positive one higher.",
        "multiclass": f"The model picks the right class for {value:.1%} of rows.",
        "regression": f"Predictions miss by {miss} on average.",
    }
    yield "", plainly[result.task]
    if change := result.differences.get(metric):
        tone = wording.verdict(result, metric)
        relation = f"{tone} than" if tone else "not significantly different from"
        yield tone, f"{title} is {relation} the baseline's ({wording.number(change.value, '+')})."
    if calibration := result.metrics.get("calibration"):
        low, high = result.intervals.get("calibration", (1, 1))
        if low <= 1 <= high:
            yield "", "The predicted rate of positives agrees with the observed rate."
        else:
            side = "above" if calibration > 1 else "below"
            gap = abs(calibration - 1)
            yield "moderate", f"The predicted rate of positives is {gap:.1%} {side} the observed."
    large = [part for part in result.slices if part.rows >= _NOTABLE_ROWS]
    notable = [part for part in large if part.metrics[metric] is not None]
    if len(notable) > 1:
        worst = min if kind_of(metric).better == "higher" else max
        weakest = worst(notable, key=lambda part: part.metrics[metric] or 0.0)
        where = f"{weakest.column} is {weakest.value}: {wording.number(weakest.metrics[metric])}"
        among = f"Of the slices with at least {_NOTABLE_ROWS} rows"
        yield "", f"{among}, {title} is weakest where {where}."
    # Among many slices some look worse by chance, so the level is divided among them.
    level = wording.SIGNIFICANCE / max(len(result.slices), 1)
    if losers := [p for p in result.slices if wording.verdict(p, metric, level) == "worse"]:
        where = _some([f"{part.column} is {part.value}" for part in losers])
        yield "worse", f"{title} is worse than the baseline's where {where}."
    if moved := [drift.feature for drift in result.drift if drift.level != "stable"]:
        yield "moderate", f"These features have drifted from the training data: {_some(moved)}."
    elif result.drift:
        yield "", "No feature has drifted from the training data."


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
