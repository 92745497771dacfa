"""The report's charts, as SVG. They hold no text of the user's; the page does."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from widedeep.core.schema import TaskName
from widedeep.evaluation.metrics.metric_sets import GroundTruth, Scores
from widedeep.evaluation.metrics.ranking import Ranking

BLUE, ORANGE, GREY = "#2458b3", "#d9730d", "#8a93a0"
MODELS = (("Model", BLUE), ("Baseline", ORANGE))
_CURVE_POINTS = 400
_STYLE: dict[str, Any] = {
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ecf0",
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "svg.hashsalt": "widedeep",
}


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    uri: str


class Charts(list[Chart]):
    """Charts in the order drawn."""

    def __init__(self, threshold: float | None = None) -> None:
        self._threshold = threshold

    def predictions(self, task: TaskName, truth: GroundTruth, scores: Scores) -> None:
        classifiers = {"binary": self._binary, "multiclass": self._multiclass}
        classifiers.get(task, self._regression)(truth, scores)

    def _binary(self, truth: GroundTruth, scores: Scores) -> None:
        positive = truth.labels == 1
        rankings = [Ranking(of_model, positive, truth.weights) for of_model in scores]
        if rankings[0].has_both_classes:
            self._roc(rankings)
            self._precision_recall(rankings)
        self._calibration(rankings, "Predicted probability", "Observed rate")
        caption = "The less the two classes overlap, the better the model tells them apart."
        with self._draw("Score distribution", caption, "Score", "Share of the class") as axes:
            edges = _edges(scores[0], 0)
            if np.quantile(scores[0], 0.9) < edges[2]:  # rare positives, and scores to match
                edges = np.geomspace(max(edges[0], 1e-8), max(edges[-1], 1e-7), len(edges))
                axes.set_xscale("log")
            for rows, name, colour in ((~positive, "Negative", GREY), (positive, "Positive", BLUE)):
                if rows.any():
                    _histogram(axes, scores[0][rows], truth.weights[rows], edges, name, colour)
            if self._threshold is not None and edges[0] < self._threshold < edges[-1]:
                axes.axvline(self._threshold, color="black", lw=1, ls=":", label="Threshold")

    def _multiclass(self, truth: GroundTruth, scores: Scores) -> None:
        rankings = [
            Ranking(of_model["confidence"], of_model["predicted"] == truth.labels, truth.weights)
            for of_model in scores
        ]
        if scores[0]["all"].shape[1]:
            pooled = [_pooled(of_model["all"], truth) for of_model in scores]
            self._roc(pooled, " All classes are pooled, each against the rest.")
            self._precision_recall(pooled)
        self._calibration(rankings, "Probability of the predicted class", "Accuracy")
        caption = "The probability that the model gave to each row's true class."
        with self._draw("Score distribution", caption, "Probability", "Share of rows") as axes:
            for of_model, style in zip(scores, MODELS, strict=False):
                _histogram(axes, of_model["of_label"], truth.weights, np.linspace(0, 1, 41), *style)

    def _regression(self, truth: GroundTruth, scores: Scores) -> None:
        residuals = [truth.labels - of_model for of_model in scores]
        caption = "Actual minus predicted, which should gather at zero. The end bars hold outliers."
        with self._draw("Residuals", caption, "Residual", "Share of rows") as axes:
            edges = _edges(residuals[0], 0.005)
            for of_model, style in zip(residuals, MODELS, strict=False):
                _histogram(axes, of_model, truth.weights, edges, *style)
        caption = "Up to 1,000 rows. A curve or a funnel shows where the model is off."
        with self._draw("Residuals by prediction", caption, "Predicted", "Residual") as axes:
            rows = _evenly(len(truth.labels), 1000)
            axes.plot(scores[0][rows], residuals[0][rows], ".", color=BLUE, alpha=0.35, ms=4)
            axes.axhline(0, color=GREY, lw=1, ls="--")
        points = []
        for of_model in scores:
            tenths = np.searchsorted(np.quantile(of_model, np.arange(1, 10) / 10), of_model)
            points.append(_means(tenths, truth.weights, of_model, truth.labels))
        self._against_diagonal(points, "Mean prediction", "Mean actual value")

    def training(self, curve: Sequence[Mapping[str, float | None]], best_step: int | None) -> None:
        caption = "Validation loss rises again once the model starts to memorise."
        with self._draw("Training curves", caption, "Step", "Loss") as axes:
            for name, colour in (("train", GREY), ("validation", BLUE)):
                losses = np.array([(p["step"], p.get(f"{name}_loss")) for p in curve], float)
                if len(losses := losses[np.isfinite(losses[:, 1])]):
                    axes.plot(*losses.T, ".-", color=colour, label=name.capitalize())
            if best_step:
                axes.axvline(best_step, color="black", lw=1, ls=":", label="Weights kept")

    def _roc(self, rankings: Sequence[Ranking], note: str = "") -> None:
        caption = "The further above the diagonal of chance, the better the ranking." + note
        with self._draw("ROC", caption, "False positive rate", "True positive rate") as axes:
            axes.plot([0, 1], [0, 1], color=GREY, lw=1, ls="--")
            for ranking, (name, colour) in zip(rankings, MODELS, strict=False):
                false, true = _rates(ranking)
                at = _along(false + true)
                axes.plot([0, *false[at]], [0, *true[at]], color=colour, label=name)

    def _precision_recall(self, rankings: Sequence[Ranking]) -> None:
        caption = "What finding more positives costs. The dashed line is chance."
        with self._draw("Precision and recall", caption, "Recall", "Precision") as axes:
            for ranking, (name, colour) in zip(rankings, MODELS, strict=False):
                false, true = _rates(ranking)
                at, found = _along(false + true), ranking.positives.cumsum()
                precision = (found / (found + ranking.negatives.cumsum()))[at]
                steps = [0, *true[at]], [precision[0], *precision]
                axes.plot(*steps, color=colour, label=name, drawstyle="steps-pre")
            axes.axhline(precision[-1], color=GREY, lw=1, ls="--")
            axes.set_ylim(bottom=0)

    def _calibration(self, rankings: Sequence[Ranking], x_label: str, y_label: str) -> None:
        points = []
        for ranking in rankings:
            weights = ranking.positives + ranking.negatives
            rates = ranking.positives / weights
            points.append(_means(ranking.bins(10), weights, ranking.scores, rates))
        self._against_diagonal(points, x_label, y_label)

    def _against_diagonal(self, points: Sequence[np.ndarray], x_label: str, y_label: str) -> None:
        caption = "Each point is a tenth of the rows. On the diagonal, predictions come true."
        with self._draw("Calibration", caption, x_label, y_label) as axes:
            ends = [np.hstack(points).min(), np.hstack(points).max()]
            axes.plot(ends, ends, color=GREY, lw=1, ls="--")
            for of_model, (name, colour) in zip(points, MODELS, strict=False):
                axes.plot(*of_model, "o-", color=colour, label=name, ms=4)

    @contextmanager
    def _draw(self, title: str, caption: str, x_label: str, y_label: str) -> Iterator[Axes]:
        with matplotlib.style.context(["default", _STYLE]):
            figure = Figure(figsize=(4.8, 3.4), layout="constrained")
            axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
            yield axes
            if len(axes.get_legend_handles_labels()[1]) > 1:
                axes.legend()
            svg = io.BytesIO()
            figure.savefig(svg, format="svg", metadata={"Date": None})
        uri = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
        self.append(Chart(title, caption, uri))


def _pooled(probabilities: np.ndarray, truth: GroundTruth) -> Ranking:
    rows, n_classes = _evenly(len(probabilities), 50_000), probabilities.shape[1]
    is_label = truth.labels[rows, None] == np.arange(n_classes)
    weights = truth.weights[rows].repeat(n_classes)
    return Ranking(probabilities[rows].ravel(), is_label.ravel(), weights)


def _rates(ranking: Ranking) -> tuple[np.ndarray, np.ndarray]:
    negatives, positives = ranking.negatives.cumsum(), ranking.positives.cumsum()
    return negatives / negatives[-1], positives / positives[-1]


def _along(length: np.ndarray) -> np.ndarray:
    """Indices of points that are evenly spaced by a curve's rising `length`."""
    return np.unique(np.searchsorted(length, np.linspace(0, length[-1], _CURVE_POINTS)))


def _evenly(rows: int, most: int) -> np.ndarray:
    return np.linspace(0, rows - 1, min(rows, most)).astype(int)


def _edges(values: np.ndarray, tail: float) -> np.ndarray:
    ends = np.quantile(values, [tail, 1 - tail]).astype(np.float64)
    return np.histogram_bin_edges(ends, 40)


def _histogram(
    axes: Axes, values: np.ndarray, weights: np.ndarray, edges: np.ndarray, name: str, colour: str
) -> None:
    totals, _ = np.histogram(values.clip(edges[0], edges[-1]), edges, weights=weights)
    axes.stairs(totals / weights.sum(), edges, fill=True, alpha=0.55, color=colour, label=name)


def _means(bins: np.ndarray, weights: np.ndarray, *values: np.ndarray) -> np.ndarray:
    totals = np.bincount(bins, weights)
    sums = np.array([np.bincount(bins, weights * each) for each in values])
    return sums[:, totals > 0] / totals[totals > 0]
