"""What the report needs beyond an evaluation's fields. Its size does not grow with the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from widedeep.evaluation.constant import Standing, against_constant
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
    # Beside a constant. None if a headline metric is undefined, as it is for rows of one class.
    standing: Standing | None = None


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
    training = _training_of(models[0])
    by_name = {name: _label_figures(of, label, training) for (name, of), label in pairs}
    return model_figures(models, by_name)


def model_figures(models: Sequence[ExportedModel], labels: Mapping[str, LabelFigures]) -> Figures:
    training = _training_of(models[0])
    return Figures(
        labels=labels,
        versions=[version_of(model) for model in models],
        training_plots=training_plots(training),
        training_rows=training.get("rows", 0),
        training_steps=training.get("steps", 0),
    )


def _training_of(model: ExportedModel) -> Summary:
    return model.metadata.training if model.metadata else {}


def _label_figures(result: LabelEvaluation, label: ScoredLabel, training: Summary) -> LabelFigures:
    truth, scores = label.truth, label.scores
    if not truth.weights.all():
        rows = np.flatnonzero(truth.weights)
        truth, scores = truth.take(rows), [of_model[rows] for of_model in scores]
    if not len(truth.labels) or count_not_finite(scores[0]):
        return LabelFigures()
    scores = [of_model for of_model in scores if not count_not_finite(of_model)]
    plots = prediction_plots(label.target.task, truth, scores, result.threshold)
    is_defined = not result.undefined.keys() & result.headline
    standing = (
        against_constant(label.metric_set, truth, scores[0], training) if is_defined else None
    )
    if not result.classes:
        return LabelFigures(plots, standing=standing)
    predicted = label.metric_set.predicted_classes(scores[0])
    return LabelFigures(plots, confusion_of(result.classes, truth, predicted), standing)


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
