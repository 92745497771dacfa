"""One metric by its name, for a caller that holds the scores, such as early stopping."""

import math
import re
from dataclasses import replace

import numpy as np

from widedeep.core import Task, WideDeepError, suggest
from widedeep.evaluation.metrics.estimates import Estimate
from widedeep.evaluation.metrics.kinds import kind_of
from widedeep.evaluation.metrics.metric_sets import METRIC_SETS, GroundTruth, MetricSet


class SingleMetric:
    """Measures `name` as `evaluate` does. `grouped` says whether the rows will have groups."""

    def __init__(self, name: str, task: Task, grouped: bool) -> None:
        cutoff = re.search(r"@([1-9][0-9]*)$", name)
        k = int(cutoff[1]) if cutoff else MetricSet.k
        self.name, self._metric_set = name, METRIC_SETS[task.schema_name](task, grouped=True, k=k)
        if name not in self._metric_set.names:
            hint = suggest(name, self._metric_set.names)
            raise WideDeepError(f"A {task.schema_name} label has no metric {name!r}. {hint}")
        self.needs_groups = name in self._metric_set.group_names
        if self.needs_groups and not grouped:
            raise WideDeepError(
                f"{name} is measured within groups. Give --group, the column that names a request."
            )

    def measure(
        self, labels: np.ndarray, output: np.ndarray, weights: np.ndarray, groups: np.ndarray | None
    ) -> float | None:
        """None if the metric is undefined on these rows.

        Args:
            labels: `[N]` class indices or values.
            output: The task's `score_output`, `[N, classes]` or `[N, 1]`.
            weights: `[N]`. A row of weight 0 is left out, whatever its label.
            groups: `[N]` keys, equal within a group.
        """
        rows, classes = np.flatnonzero(weights), self._metric_set.task.classes
        truth = GroundTruth(labels, weights.astype(np.float64), groups).take(rows)
        truth = replace(truth, labels=truth.labels.astype(np.int64 if classes else np.float64))
        output = output[rows] if classes else output[rows, 0]
        scores = self._metric_set.scores(output, list(range(len(classes))), truth.labels)
        estimate = self._metric_set.measure_one(self.name, truth, scores)
        if isinstance(estimate, Estimate) and math.isfinite(estimate.value):
            return estimate.value
        return None

    def as_loss(self, value: float) -> float:
        """The value as a figure of which lower is better."""
        return {"higher": -value, "lower": value, "one": abs(value - 1)}[kind_of(self.name).better]
