"""The metric that early stopping watches in place of the loss."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from widedeep.config import Config
from widedeep.core import TASKS, Task, WideDeepError, suggest

if TYPE_CHECKING:
    from widedeep.model.spec import NetworkSpec


class Metric(Protocol):
    """One of the metrics of `evaluate`. The caller of a run supplies them."""

    def measure(
        self, labels: np.ndarray, output: np.ndarray, weights: np.ndarray, groups: np.ndarray | None
    ) -> float | None:
        """None if the rows leave it undefined."""

    def as_loss(self, value: float) -> float:
        """A number that is lower for a better `value`."""


# From a metric's name, the task, and whether the rows have groups.
MakeMetric = Callable[[str, Task, bool], Metric]


@dataclass(frozen=True)
class StopMetric:
    name: str
    label: str
    metric: Metric

    @classmethod
    def of(cls, config: Config, make_metric: MakeMetric) -> "StopMetric | None":
        """None if the config stops on the loss."""
        if (name := config.train.stop_metric) in (None, "loss"):
            return None
        column, _, plain_name = str(name).rpartition("/")
        if not (label := config.labels.get(column or config.label.column)):
            hint = suggest(column, config.labels)
            raise WideDeepError(f"train.stop_metric: {column!r} is no label. {hint}")
        task = TASKS[label.task or ""](label.classes, label.loss)
        try:
            return cls(
                str(name), label.column, make_metric(plain_name, task, bool(config.data.group))
            )
        except WideDeepError as error:
            raise WideDeepError(f"train.stop_metric: {error}") from None

    def measure(self, spec: "NetworkSpec", rows: dict[str, np.ndarray]) -> float:
        """`rows` has the validation rows' `logits`, `target`, `weight` and any `group`."""
        import tensorflow as tf  # late, so that a wrong name is reported without it

        head, task = spec.head.heads[self.label], TASKS[spec.config.labels[self.label].task or ""]
        outputs = spec.head.predict(tf.constant(rows["logits"]))
        output = outputs[spec.schema.output_name(self.label, task.score_output)].numpy()
        targets = rows["target"].reshape(len(output), -1)[
            :, list(spec.head.heads).index(self.label)
        ]
        used = ~np.isnan(targets)
        groups = rows["group"][used] if "group" in rows else None
        labels, weights = head.labels_of(targets[used]), rows["weight"][used].astype(float)
        if (value := self.metric.measure(labels, output[used], weights, groups)) is None:
            raise WideDeepError(
                f"train.stop_metric: {self.name} is undefined on the validation rows, as when no "
                "group of them holds both classes. Choose another, or give other rows as --eval."
            )
        return value
