"""What trials are judged by: the figure that early stopping watches."""

from typing import Any

from widedeep.trainer.step.stop_metric import StopMetric
from widedeep.trainer.tuning.study import Curve


class Objective:
    def __init__(self, stop_metric: StopMetric | None) -> None:
        self._stop_metric = stop_metric
        self.name = stop_metric.name if stop_metric else "loss"

    def as_loss(self, score: float) -> float:
        """A number that is lower for a better score."""
        return self._stop_metric.metric.as_loss(score) if self._stop_metric else score

    def is_better(self, score: float | None, other: float | None) -> bool:
        """Any score is better than none."""
        return score is not None and (other is None or self.as_loss(score) < self.as_loss(other))

    def score(self, summary: dict[str, Any]) -> float:
        """That of the weights which a run has kept."""
        by_step = {point["step"]: point for point in summary["curve"]}
        return by_step[summary["best_step"]][f"validation_{self.name}"]

    def curve(self, points: list[dict[str, Any]]) -> Curve:
        return [(p["epoch"], self.as_loss(p[f"validation_{self.name}"])) for p in points]
