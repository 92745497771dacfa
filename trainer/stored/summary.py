"""`summary.json`: how a run has gone, which its exports repeat."""

from typing import TypedDict

# `step`, `epoch`, `train_loss`, and each of the validation's metrics as `validation_NAME`.
CurvePoint = dict[str, float]


class AgainstConstant(TypedDict):
    """The validation loss of the final weights, beside that of the best constant."""

    rows: int
    loss: float
    constant_loss: float


class Summary(TypedDict, total=False):
    version: int
    rows: int
    steps: int
    finished: bool
    best_step: int
    stopped_early: bool
    examples_per_second: float
    first_step_time: float | None
    # The wide side's step sizes that were tried, best first.
    probes: list[dict[str, float]]
    found_crosses: list[list[str]]
    curve: list[CurvePoint]
    validation: AgainstConstant


def validation_metrics(point: CurvePoint) -> dict[str, float]:
    prefix = "validation_"
    return {k.removeprefix(prefix): v for k, v in point.items() if k.startswith(prefix)}


def best_metrics(summary: Summary) -> dict[str, float]:
    """The validation's metrics at the step whose weights were kept."""
    best = [point for point in summary.get("curve", ()) if point["step"] == summary["best_step"]]
    return validation_metrics(best[-1]) if best else {}


def distinct_metrics(metrics: dict[str, float]) -> dict[str, float]:
    """The first label's metrics have two names, and are shown under the longer."""
    first = next((name.rpartition("/")[0] for name in metrics if "/" in name), None)
    return {name: value for name, value in metrics.items() if f"{first}/{name}" not in metrics}
