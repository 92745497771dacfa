"""What can be predicted. A task's loss and graph are in its head, in `model/heads/`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import ClassVar, Protocol

import numpy as np

from widedeep.core.registry import Registry
from widedeep.core.schema import TaskName


@dataclass(frozen=True, eq=False)
class Loss:
    """What a head's loss asks of the data, and how it is judged."""

    # Measured beside the task's own.
    metrics: Sequence[str] = ()
    # Set if the task's own headline metrics would prefer another model than this loss does.
    tolerances: Mapping[str, str] | None = None
    lowest_label: float = -math.inf
    # What to do about a lower label.
    advice: str = ""
    # Whether it compares the rows of a group, so that a batch must hold whole groups.
    whole_groups: bool = False


class Task:
    """A kind of label: its classes, the output that scores it, and how a model of it is judged."""

    # What the schema calls it. That fixes the shape of its outputs, and which metrics can apply.
    schema_name: ClassVar[TaskName]
    has_classes: ClassVar[bool] = True
    max_classes: ClassVar[int | None] = None
    # That of the task's own head, and the other heads that `label.loss` may name.
    default_loss: ClassVar[Loss] = Loss()
    losses: ClassVar[Mapping[str, Loss]] = {}
    score_output: ClassVar[str] = "probabilities"
    # Which of TensorFlow Serving's two fixed kinds of signature its exports have.
    signatures: ClassVar[Sequence[str]] = ("classification",)
    metrics: ClassVar[Sequence[str]]
    # Those of them that training measures at each validation.
    validation_metrics: Sequence[str]
    # Added when the rows have groups. One that ends in `@k` is measured at several cutoffs.
    group_metrics: ClassVar[Sequence[str]] = ()
    # The metric by which a feature's importance is measured.
    loss_metric: str = "log_loss"
    # The headline metrics, each with the loss against the live version that the gate allows.
    tolerances: Mapping[str, str]

    def __init__(
        self,
        classes: Sequence[str] | None = None,
        loss: str | None = None,
        loss_parameter: float | None = None,
    ) -> None:
        self.classes = list(classes or ())
        self.loss = self.losses.get(loss or "", self.default_loss)
        self.loss_parameter = loss_parameter
        if own := self.loss.tolerances:
            self.tolerances, self.loss_metric = own, next(iter(own))
            self.validation_metrics = self.loss.metrics

    @property
    def has_positive_class(self) -> bool:
        return self.max_classes == 2

    @property
    def logits(self) -> int:
        """How many its head has."""
        return len(self.classes) if self.has_classes and not self.has_positive_class else 1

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
    # The softmax keeps the probabilities calibrated, so the same metrics judge it.
    losses: ClassVar = {"softmax": Loss(whole_groups=True)}
    signatures = ("classification", "regression")
    metrics = (
        *("auc", "pr_auc", "log_loss", "normalized_entropy", "accuracy"),
        *("precision", "recall", "f1", "calibration", "calibration_error"),
    )
    validation_metrics = ("auc", "accuracy")
    group_metrics = ("gauc", "ndcg@k", "recall@k", "mrr")
    tolerances = MappingProxyType({"auc": "0.005", "log_loss": "2%"})

    def describe_classes(self) -> str:
        return f"{super().describe_classes()}; the positive class is {self.classes[-1]!r}"

    def score_columns(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        return {"probability": scores[:, 1]}


@TASKS.register("multiclass")
class Multiclass(Task):
    schema_name = "multiclass"
    # There are no ranking metrics, as the classes have no order.
    metrics = (
        *("accuracy", "top_3_accuracy", "log_loss", "normalized_entropy", "auc"),
        *("precision", "recall", "f1"),
    )
    validation_metrics = ("accuracy",)
    tolerances = MappingProxyType({"accuracy": "0.01", "log_loss": "2%"})

    def score_columns(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        return {f"probability_{name}": scores[:, at] for at, name in enumerate(self.classes)}

    def one_score(self, scores: np.ndarray) -> np.ndarray:
        return scores.max(1)


@TASKS.register("regression")
class Regression(Task):
    schema_name = "regression"
    has_classes = False
    default_loss = Loss()
    losses: ClassVar = {
        "squared": default_loss,
        "poisson": Loss(
            metrics=("poisson_deviance",),
            lowest_label=0,
            advice='A Poisson loss is for counts; use "squared" or "huber".',
        ),
        "tweedie": Loss(
            metrics=("tweedie_deviance",),
            lowest_label=0,
            advice='A Tweedie loss is for amounts of 0 or more; use "squared" or "huber".',
        ),
        "huber": Loss(),
        "quantile": Loss(
            metrics=("pinball_loss", "quantile_coverage"), tolerances={"pinball_loss": "2%"}
        ),
    }
    score_output = "predictions"
    signatures = ("regression",)
    metrics = ("rmse", "mae", "r2")
    group_metrics = ("ndcg@k",)
    validation_metrics = ("rmse", "mae")
    loss_metric = "rmse"
    tolerances = MappingProxyType({"rmse": "2%", "mae": "2%"})

    def score_columns(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        return {"prediction": scores}


class _Label(Protocol):
    @property
    def task(self) -> str | None: ...
    @property
    def classes(self) -> Sequence[str] | None: ...
    @property
    def loss(self) -> str | None: ...
    @property
    def loss_parameter(self) -> float | None: ...


def task_of(label: _Label) -> Task:
    """The task of a label in a complete config, or in a schema."""
    return TASKS[label.task or ""](label.classes, label.loss, label.loss_parameter)


def default_task(classes: Sequence[str]) -> Task:
    """The task of a label of which only the classes, if any, are known."""
    return {0: Regression, 2: Binary}.get(len(classes), Multiclass)(classes)
