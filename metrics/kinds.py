"""What each metric is called, what it means, and which way is better."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class MetricKind:
    title: str
    better: Literal["higher", "lower", "one"]
    range: Literal["share", "positive", "any"]
    meaning: str

    def as_loss(self, value: float) -> float:
        """The value as a figure of which lower is better."""
        return {"higher": -value, "lower": value, "one": abs(value - 1)}[self.better]


_KINDS = {
    "auc": MetricKind("AUC", "higher", "share", "Ranking quality; 0.5 is chance, 1 is perfect"),
    "pr_auc": MetricKind("PR AUC", "higher", "share", "Average precision over all thresholds"),
    "log_loss": MetricKind("Log loss", "lower", "positive", "Error of the probabilities"),
    "normalized_entropy": MetricKind(
        "Normalized entropy", "lower", "positive", "Log loss, where 1 is guessing the base rate"
    ),
    "accuracy": MetricKind("Accuracy", "higher", "share", "Rows given the right class"),
    "top_3_accuracy": MetricKind(
        "Top-3 accuracy", "higher", "share", "Rows whose class is among the three likeliest"
    ),
    "precision": MetricKind(
        "Precision", "higher", "share", "Predictions of a class that are right"
    ),
    "recall": MetricKind("Recall", "higher", "share", "Rows of a class that are found"),
    "f1": MetricKind("F1", "higher", "share", "Harmonic mean of precision and recall"),
    "calibration": MetricKind("Calibration", "one", "positive", "Predicted over observed rate"),
    "calibration_error": MetricKind(
        "Calibration error", "lower", "share", "Gap between predicted and observed rate, by decile"
    ),
    "rmse": MetricKind("RMSE", "lower", "positive", "Root of the mean squared error"),
    "mae": MetricKind("MAE", "lower", "positive", "Mean absolute error"),
    "r2": MetricKind("R²", "higher", "any", "Variance explained; 0 is guessing the mean"),
    "poisson_deviance": MetricKind(
        "Poisson deviance", "lower", "positive", "Error of the predicted counts"
    ),
    "tweedie_deviance": MetricKind(
        "Tweedie deviance", "lower", "positive", "Error of the predicted amounts"
    ),
    "pinball_loss": MetricKind(
        "Pinball loss", "lower", "positive", "Error of the predicted quantiles"
    ),
    "quantile_coverage": MetricKind(
        "Coverage over level", "one", "positive", "Labels up to the prediction, over the level"
    ),
    "gauc": MetricKind("GAUC", "higher", "share", "AUC within each group, averaged"),
    "ndcg@": MetricKind("NDCG@", "higher", "share", "Quality of each group's top rows"),
    "recall@": MetricKind("Recall@", "higher", "share", "A group's positives among its top rows"),
    "hit_rate@": MetricKind(
        "Hit rate@", "higher", "share", "Users who chose an item that was recommended"
    ),
    "coverage@": MetricKind(
        "Coverage@", "higher", "share", "Items of the catalogue that are recommended to anyone"
    ),
    "mrr": MetricKind("MRR", "higher", "share", "One over the rank of a group's first positive"),
}


def kind_of(metric: str) -> MetricKind:
    name, at, cutoff = metric.partition("@")
    return replace(_KINDS[name + at], title=_KINDS[name + at].title + cutoff)
