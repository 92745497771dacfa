"""What the report needs beyond an evaluation's fields. Its size does not grow with the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.report.plots import Plot, prediction_plots, training_plots
from widedeep.evaluation.results import LabelEvaluation, ModelEvaluation
from widedeep.evaluation.scoring import ScoredLabel
from widedeep.evaluation.slices import OTHER
from widedeep.metrics.metric_sets import GroundTruth, count_not_finite
from widedeep.trainer.stored.run import Summary

MAX_CONFUSED_CLASSES = 15


@dataclass(frozen=True)
class Confusion:
    classes: Sequence[str]
    # Weights, with a row for each actual class and a column for each predicted one.
    cells: list[list[float]]


@dataclass(frozen=True)
class LabelFigures:
    plots: Sequence[Plot] = ()
    confusion: Confusion | None = None


@dataclass(frozen=True)
class Figures:
    labels: Mapping[str, LabelFigures] = field(default_factory=dict)
    # The model's, then any baseline's.
    versions: Sequence[str] = ("", "")
    training_plots: Sequence[Plot] = ()
    training_rows: int = 0
    training_steps: int = 0


def figures_of(
    result: ModelEvaluation, labels: Sequence[ScoredLabel], models: Sequence[ExportedModel]
) -> Figures:
    pairs = zip(result.by_label().items(), labels, strict=True)
    return model_figures(models, {name: _label_figures(of, label) for (name, of), label in pairs})


def model_figures(models: Sequence[ExportedModel], labels: Mapping[str, LabelFigures]) -> Figures:
    training: Summary = models[0].metadata.training if models[0].metadata else {}
    return Figures(
        labels=labels,
        versions=[version_of(model) for model in models],
        training_plots=training_plots(training),
        training_rows=training.get("rows", 0),
        training_steps=training.get("steps", 0),
    )


def _label_figures(result: LabelEvaluation, label: ScoredLabel) -> LabelFigures:
    truth, scores = label.truth, label.scores
    if not truth.weights.all():
        rows = np.flatnonzero(truth.weights)
        truth, scores = truth.take(rows), [of_model[rows] for of_model in scores]
    if not len(truth.labels) or count_not_finite(scores[0]):
        return LabelFigures()
    scores = [of_model for of_model in scores if not count_not_finite(of_model)]
    plots = prediction_plots(label.target.task, truth, scores, result.threshold)
    if not result.classes:
        return LabelFigures(plots)
    predicted = label.metric_set.predicted_classes(scores[0])
    return LabelFigures(plots, confusion_of(result.classes, truth, predicted))


def version_of(model: ExportedModel) -> str:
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
