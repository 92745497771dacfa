"""What each chart shows, as a few hundred points. It holds no text of the user's; the page does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from widedeep.core import Task
from widedeep.evaluation.results import ScoreDrift, Slice
from widedeep.metrics.metric_sets import GroundTruth, Scores
from widedeep.metrics.ranking import Ranking
from widedeep.trainer.stored.run import Summary

BLUE, ORANGE, GREY = "#2458b3", "#d9730d", "#8a93a0"
_MODELS = (("Model", BLUE), ("Baseline", ORANGE))
_CURVE_POINTS, _BARS = 400, 40
_POOLED_SCORES = 200_000


class Series(NamedTuple):
    """The `x` of bars are their edges."""

    style: Literal["line", "steps", "marked", "dotted", "scatter", "bars", "guide"]
    x: Any
    y: Any
    name: str | None = None
    colour: str = GREY


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    # A dashed line across, and a named one that is upright.
    level: float | None = None
    mark: tuple[str, float] | None = None
    log_x: bool = False
    lowest_y: float | None = None
    # The names of the x values 0, 1 and so on.
    x_names: Sequence[str] = ()


def score_drift_plot(scores: ScoreDrift) -> Plot:
    cells = np.arange(1, len(scores.shares) + 1)
    series = [
        Series("marked", cells, 100 * np.array(scores.training_shares), "In training", GREY),
        Series("marked", cells, 100 * np.array(scores.shares), "In this data", BLUE),
    ]
    caption = "The share of the rows in each range of scores, beside that of the validation rows."
    axes = "Range of scores, from the lowest", "Rows, %"
    return Plot(f"Scores of {scores.label}", caption, *axes, series, lowest_y=0)


def prediction_plots(
    task: Task, truth: GroundTruth, scores: Scores, threshold: float | None
) -> list[Plot]:
    """Weights must be positive, and scores finite."""
    if task.has_positive_class:
        return list(_binary(truth, scores, threshold))
    return list((_multiclass if task.has_classes else _regression)(truth, scores))


def recommendation_plots(
    metric: str, popular: np.ndarray, models: Sequence[np.ndarray], by_history: Sequence[Slice]
) -> list[Plot]:
    """`popular` and each of `models` hold the hit rate at each cutoff. `metric` names the last."""
    styles = [*_MODELS[: len(models)], ("Popular items", GREY)]
    cutoffs, places = np.arange(1, len(popular) + 1), np.arange(len(by_history))
    line: Literal["marked", "line"] = "marked" if len(cutoffs) <= _BARS else "line"
    curves = [
        Series(line, cutoffs, 100 * rates, *style)
        for rates, style in zip([*models, popular], styles, strict=True)
    ]
    rates = [
        [of.metrics[metric] for of in (part, part.baseline, part.popular) if of]
        for part in by_history
    ]
    points = [
        Series("marked", places, 100 * of_one, *style)
        for of_one, style in zip(np.array(rates, float).T, styles, strict=True)
    ]
    names = [f"{part.value}\n{part.rows:,} users" for part in by_history]
    return [
        Plot(
            "Hit rate by the length of the list",
            "The users who later chose one of their first k items.",
            *("k", "Hit rate, %", curves),
            lowest_y=0,
        ),
        Plot(
            "Hit rate by the length of the history",
            "A user without a history gets the items that were popular in training.",
            *("Items in the history", f"Hit rate at {len(cutoffs)}, %", points),
            lowest_y=0,
            x_names=names,
        ),
    ]


def training_plots(training: Summary) -> list[Plot]:
    """The curves in a training summary, if it has any."""
    if not (curve := training.get("curve")):
        return []
    series = []
    for name, colour in (("train", GREY), ("validation", BLUE)):
        losses = np.array([(p["step"], p.get(f"{name}_loss")) for p in curve], float)
        if len(losses := losses[np.isfinite(losses[:, 1])]):
            steps, values = losses[_evenly(len(losses), _CURVE_POINTS)].T
            series.append(Series("dotted", steps, values, name.capitalize(), colour))
    caption = "Validation loss rises again once the model starts to memorise."
    kept = ("Weights kept", step) if (step := training.get("best_step")) else None
    return [Plot("Training curves", caption, "Step", "Loss", series, mark=kept)]


def _binary(truth: GroundTruth, scores: Scores, threshold: float | None) -> Iterator[Plot]:
    positive = truth.labels == 1
    rankings = [Ranking(of_model, positive, truth.weights) for of_model in scores]
    if rankings[0].has_both_classes:
        yield from _curves(rankings)
    yield _calibration(rankings, "Predicted probability", "Observed rate")

    ranking, edges = rankings[0], _edges(scores[0], 0)
    if log_x := bool(np.quantile(scores[0], 0.9) < edges[2]):  # rare positives, and scores to match
        edges = np.geomspace(max(edges[0], 1e-8), max(edges[-1], 1e-7), len(edges))
    classes = ((ranking.negatives, "Negative", GREY), (ranking.positives, "Positive", BLUE))
    bars = [
        _histogram(ranking.scores, weights, edges, name, colour)
        for weights, name, colour in classes
        if weights.any()
    ]
    mark = ("Threshold", threshold) if threshold and edges[0] < threshold < edges[-1] else None
    caption = "The less the two classes overlap, the better the model tells them apart."
    yield Plot(
        "Score distribution", caption, "Score", "Share of the class", bars, mark=mark, log_x=log_x
    )


def _multiclass(truth: GroundTruth, scores: Scores) -> Iterator[Plot]:
    if scores[0]["all"].shape[1]:
        pooled = [_pooled(of_model["all"], truth) for of_model in scores]
        yield from _curves(pooled, " All classes are pooled, each against the rest.")
    rankings = [
        Ranking(of_model["confidence"], of_model["predicted"] == truth.labels, truth.weights)
        for of_model in scores
    ]
    yield _calibration(rankings, "Probability of the predicted class", "Accuracy")
    bars = [
        _histogram(of_model["of_label"], truth.weights, np.linspace(0, 1, _BARS + 1), *style)
        for of_model, style in zip(scores, _MODELS, strict=False)
    ]
    caption = "The probability that the model gave to each row's true class."
    yield Plot("Score distribution", caption, "Probability", "Share of rows", bars)


def _regression(truth: GroundTruth, scores: Scores) -> Iterator[Plot]:
    residuals = [truth.labels - of_model for of_model in scores]
    edges = _edges(residuals[0], 0.005)
    bars = [
        _histogram(of_model, truth.weights, edges, *style)
        for of_model, style in zip(residuals, _MODELS, strict=False)
    ]
    caption = "Actual minus predicted, which should gather at zero. The end bars hold outliers."
    yield Plot("Residuals", caption, "Residual", "Share of rows", bars)

    rows = _evenly(len(truth.labels), 1000)
    dots = Series("scatter", scores[0][rows], residuals[0][rows], colour=BLUE)
    caption = "Up to 1,000 rows. A curve or a funnel shows where the model is off."
    yield Plot("Residuals by prediction", caption, "Predicted", "Residual", [dots], level=0)

    points = []
    for of_model in scores:
        tenths = np.searchsorted(np.quantile(of_model, np.arange(1, 10) / 10), of_model)
        points.append(_means(tenths, truth.weights, of_model, truth.labels))
    yield _against_diagonal(points, "Mean prediction", "Mean actual value")


def _curves(rankings: Sequence[Ranking], note: str = "") -> Iterator[Plot]:
    """ROC, then precision and recall."""
    rocs, precisions = [Series("guide", [0, 1], [0, 1])], []
    for ranking, style in zip(rankings, _MODELS, strict=False):
        negatives, positives = ranking.negatives.cumsum(), ranking.positives.cumsum()
        at = _along(negatives / negatives[-1] + positives / positives[-1])
        false = np.append(0, negatives[at] / negatives[-1])
        true = np.append(0, positives[at] / positives[-1])
        precision = positives[at] / (positives[at] + negatives[at])
        rocs.append(Series("line", false, true, *style))
        precisions.append(Series("steps", true, np.append(precision[0], precision), *style))
    caption = "The further above the diagonal of chance, the better the ranking." + note
    yield Plot("ROC", caption, "False positive rate", "True positive rate", rocs)
    caption, chance = "What finding more positives costs. The dashed line is chance.", precision[-1]
    yield Plot(
        "Precision and recall", caption, "Recall", "Precision", precisions, chance, lowest_y=0
    )


def _calibration(rankings: Sequence[Ranking], x_label: str, y_label: str) -> Plot:
    points = []
    for ranking in rankings:
        weights = ranking.positives + ranking.negatives
        rates = ranking.positives / weights
        points.append(_means(ranking.bins(10), weights, ranking.scores, rates))
    return _against_diagonal(points, x_label, y_label)


def _against_diagonal(points: Sequence[np.ndarray], x_label: str, y_label: str) -> Plot:
    ends = [np.hstack(points).min(), np.hstack(points).max()]
    series = [Series("guide", ends, ends)]
    for (x, y), style in zip(points, _MODELS, strict=False):
        series.append(Series("marked", x, y, *style))
    caption = "Each point is a tenth of the rows. On the diagonal, predictions come true."
    return Plot("Calibration", caption, x_label, y_label, series)


def _pooled(probabilities: np.ndarray, truth: GroundTruth) -> Ranking:
    n_classes = probabilities.shape[1]
    rows = _evenly(len(probabilities), _POOLED_SCORES // n_classes)
    is_label = truth.labels[rows, None] == np.arange(n_classes)
    weights = truth.weights[rows].repeat(n_classes)
    return Ranking(probabilities[rows].ravel(), is_label.ravel(), weights)


def _along(length: np.ndarray) -> np.ndarray:
    """Indices of points that are evenly spaced by a curve's rising `length`."""
    return np.unique(np.searchsorted(length, np.linspace(0, length[-1], _CURVE_POINTS)))


def _evenly(rows: int, most: int) -> np.ndarray:
    return np.linspace(0, rows - 1, min(rows, most)).astype(int)


def _edges(values: np.ndarray, tail: float) -> np.ndarray:
    low, high = np.quantile(values, [tail, 1 - tail]).astype(np.float64)
    margin = 0.5 if low == high else 0
    return np.linspace(low - margin, high + margin, _BARS + 1)


def _histogram(
    values: np.ndarray, weights: np.ndarray, edges: np.ndarray, name: str, colour: str
) -> Series:
    """The end bars also hold what lies beyond them."""
    totals = np.bincount(np.searchsorted(edges[1:-1], values, "right"), weights, len(edges) - 1)
    return Series("bars", edges, totals / weights.sum(), name, colour)


def _means(bins: np.ndarray, weights: np.ndarray, *values: np.ndarray) -> np.ndarray:
    totals = np.bincount(bins, weights)
    sums = np.array([np.bincount(bins, weights * each) for each in values])
    return sums[:, totals > 0] / totals[totals > 0]
