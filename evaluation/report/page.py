"""An evaluation as one HTML file that needs no network and runs no script."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import jinja2
import numpy as np

from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.metrics.kinds import kind_of
from widedeep.evaluation.metrics.metric_sets import GroundTruth, count_not_finite
from widedeep.evaluation.metrics.slices import OTHER
from widedeep.evaluation.report import wording
from widedeep.evaluation.report.charts import Charts
from widedeep.evaluation.report.findings import NOTABLE_ROWS, drift_findings, label_findings
from widedeep.evaluation.results import Evaluation, LabelEvaluation, Slice
from widedeep.evaluation.scoring import ScoredLabel

MAX_CONFUSED_CLASSES = 15
_TILES = ("auc", "gauc", "pr_auc", "log_loss", "calibration", "accuracy", "rmse", "mae", "r2")
_ALSO_ON_SLICES = ("gauc", "calibration")


@dataclass(frozen=True)
class Confusion:
    classes: Sequence[str]
    # Weights, with a row for each actual class and a column for each predicted one.
    cells: list[list[float]]


def render_report(
    result: Evaluation, labels: Sequence[ScoredLabel], models: Sequence[ExportedModel]
) -> str:
    training = models[0].metadata.training if models[0].metadata else {}
    curves = Charts()
    if training.get("curve"):
        curves.training(training["curve"], training.get("best_step"))
    pairs = zip(result.by_label().items(), labels, strict=True)
    heads = [_head(name, found, label) for (name, found), label in pairs]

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
    templates.filters.update(count="{:,.0f}".format, change=wording.change)
    return templates.get_template("report.html").render(
        whole=result,
        heads=heads,
        versions=[_version(model) for model in models],
        date=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        drift_findings=list(drift_findings(result)),
        curves=curves,
        training=training,
        verdict=wording.verdict,
        sampling_note=wording.sampling_note,
    )


def _head(name: str, result: LabelEvaluation, label: ScoredLabel) -> dict[str, Any]:
    """What the page shows of one label."""
    charts, confusion = Charts(result.threshold), None
    truth, scores = label.truth, label.scores
    if not truth.weights.all():
        rows = np.flatnonzero(truth.weights)
        truth, scores = truth.take(rows), [of_model[rows] for of_model in scores]
    if len(truth.labels) and not count_not_finite(scores[0]):
        scores = [of_model for of_model in scores if not count_not_finite(of_model)]
        charts.predictions(result.task, truth, scores)
        if result.classes:
            predicted = label.metric_set.predicted_classes(scores[0])
            confusion = confusion_of(result.classes, truth, predicted)
    by_column = groupby(result.slices, lambda part: part.column)
    extra = [metric for metric in _ALSO_ON_SLICES if metric in result.metrics]
    return {
        "name": name,
        "number": label.target.heads[0] + 1,
        "result": result,
        "tiles": [metric for metric in _TILES if metric in result.metrics],
        "findings": list(label_findings(result)),
        "charts": charts,
        "confusion": confusion,
        "slices": [_slice_table(list(parts), result) for _, parts in by_column],
        "slice_metrics": list(dict.fromkeys([*result.headline, *extra])),
    }


def _version(model: ExportedModel) -> str:
    """Its number, and the id that stays the same when it is promoted to another."""
    number = "" if model.version is None else f"Version {model.version}"
    model_id = f"model id {model.metadata.model_id}" if model.metadata else ""
    return ", ".join(filter(None, [number, model_id]))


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


def _slice_table(parts: Sequence[Slice], result: LabelEvaluation) -> dict[str, Any]:
    """A column's slices, with the scale on which the first headline metric is drawn."""
    metric = result.headline[0]
    values = [value for of in (*parts, result) if (value := of.metrics[metric]) is not None]
    # The wide intervals of tiny slices are cut off, or they would flatten the rest.
    notable = [part for part in parts if part.rows >= NOTABLE_ROWS]
    values += [end for part in notable for end in part.intervals.get(metric, ())]
    low, high = min(values, default=0.0), max(values, default=1.0)

    def place(value: float) -> float:
        return round(float(np.clip(2 + 96 * (value - low) / (high - low or 1), 0, 100)), 2)

    return {"column": parts[0].column, "parts": parts, "low": low, "high": high, "place": place}
