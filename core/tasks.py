"""What can be predicted. A task's loss and graph are in its head, in `model/heads/`."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from widedeep.core.registry import Registry
from widedeep.core.schema import TaskName


class Task:
    """A kind of label: its classes, the output that scores it, and how a model of it is judged."""

    # What the schema calls it. That fixes the shape of its outputs, and which metrics can apply.
    schema_name: ClassVar[TaskName]
    has_classes: ClassVar[bool] = True
    max_classes: ClassVar[int | None] = None
    # What `label.loss` may name, each a head. Unset, the task's own head is used.
    losses: ClassVar[Sequence[str]] = ()
    score_output: ClassVar[str] = "probabilities"
    # Which of TensorFlow Serving's two fixed kinds of signature its exports have.
    signatures: ClassVar[Sequence[str]] = ("classification",)
    metrics: ClassVar[Sequence[str]]
    # Added when the rows have groups. One that ends in `@k` is measured at several cutoffs.
    group_metrics: ClassVar[Sequence[str]] = ()
    # Added for a label that was learned with one of `losses`.
    metrics_of_loss: ClassVar[dict[str | None, Sequence[str]]] = {}
    # The metric by which a feature's importance is measured.
    loss_metric: ClassVar[str] = "log_loss"
    # The headline metrics, each with the loss against the live version that the gate allows.
    tolerances: ClassVar[dict[str, str]]

    def __init__(self, classes: Sequence[str] | None = None, loss: str | None = None) -> None:
        self.classes, self.loss = list(classes or ()), loss

    def describe_classes(self) -> str:
        return ", ".join(self.classes[:20]) + (", ..." if len(self.classes) > 20 else "")

    def score_columns(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        """What a file of predictions shows of `score_output`, besides any predicted class."""
        raise NotImplementedError

    def one_score(self, scores: np.ndarray) -> np.ndarray:
        """A number for each row of `score_output`, whose spread `drift` watches."""
        return scores.reshape(len(scores), -1)[:, -1]


TASKS = Registry[Task]("task")


@TASKS.register("binary")
class Binary(Task):
    schema_name = "binary"
    max_classes = 2
    signatures = ("classification", "regression")
    metrics = (
        *("auc", "pr_auc", "log_loss", "normalized_entropy", "accuracy"),
        *("precision", "recall", "f1", "calibration", "calibration_error"),
    )
    group_metrics = ("gauc", "ndcg@k", "recall@k", "mrr")
    tolerances: ClassVar = {"auc": "0.005", "log_loss": "2%"}

    def describe_classes(self) -> str:
        return f"{super().describe_classes()}; the positive class is {self.classes[-1]!r}"

    def score_columns(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        return {"probability": scores[:, 1]}


@TASKS.register("multiclass")
class Multiclass(Task):
    schema_name = "multiclass"
    metrics = (
        *("accuracy", "top_3_accuracy", "log_loss", "normalized_entropy", "auc"),
        *("precision", "recall", "f1"),
    )
    tolerances: ClassVar = {"accuracy": "0.01", "log_loss": "2%"}

    def score_columns(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        return {f"probability_{name}": scores[:, at] for at, name in enumerate(self.classes)}

    def one_score(self, scores: np.ndarray) -> np.ndarray:
        return scores.max(1)


@TASKS.register("regression")
class Regression(Task):
    schema_name = "regression"
    has_classes = False
    losses = ("squared", "poisson", "huber")
    score_output = "predictions"
    signatures = ("regression",)
    metrics = ("rmse", "mae", "r2")
    group_metrics = ("ndcg@k",)
    metrics_of_loss: ClassVar = {"poisson": ("poisson_deviance",)}
    loss_metric = "rmse"
    tolerances: ClassVar = {"rmse": "2%", "mae": "2%"}

    def score_columns(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        return {"prediction": scores}


def default_task(classes: Sequence[str]) -> Task:
    """The task of a label of which only the classes, if any, are known."""
    return {0: Regression, 2: Binary}.get(len(classes), Multiclass)(classes)
