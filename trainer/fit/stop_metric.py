"""The figure that early stopping watches, and by which `tune` compares its trials."""

import re
from dataclasses import dataclass
from typing import Self

from widedeep.config import Config
from widedeep.core import WideDeepError, suggest, task_of
from widedeep.metrics.kinds import kind_of
from widedeep.metrics.metric_sets import METRIC_SETS, MetricSet
from widedeep.trainer.stored.run import CurvePoint


@dataclass(frozen=True)
class StopMetric:
    """By default the loss. `name` is as the config gives it, with any label before a slash."""

    name: str = "loss"
    label: str | None = None
    metric: str | None = None
    # The rank at which a metric such as `ndcg@5` is cut off.
    k: int = MetricSet.k
    needs_groups: bool = False

    @classmethod
    def of(cls, config: Config) -> Self:
        if (name := config.train.stop_metric or "loss") == "loss":
            return cls()
        if config.events and (found := re.fullmatch(r"(?:hit_rate|ndcg)@([1-9][0-9]*)", name)):
            return cls(name, None, name, int(found[1]))  # of the whole catalogue
        if config.draws_negatives:
            raise WideDeepError(
                f"train.stop_metric: events without a label have no metric {name!r}. Choose from "
                "loss, hit_rate@K and ndcg@K."
            )
        column, _, metric = name.rpartition("/")
        if not (label := config.labels.get(column or config.label.column)):
            hint = suggest(column, config.labels)
            raise WideDeepError(f"train.stop_metric: {column!r} is no label. {hint}")
        cutoff, task = re.search(r"@([1-9][0-9]*)$", metric), task_of(label)
        k = int(cutoff[1]) if cutoff else cls.k
        known = METRIC_SETS[task.schema_name](task, grouped=True, k=k)
        if metric not in known.names:
            raise WideDeepError(
                f"train.stop_metric: A {task.schema_name} label has no metric {metric!r}. "
                + suggest(metric, known.names)
            )
        if metric in known.group_names and not config.data.group:
            raise WideDeepError(
                f"train.stop_metric: {metric} is measured within groups. Give --group, the column "
                "that names a request."
            )
        return cls(name, label.column, metric, k, metric in known.group_names)

    def as_loss(self, value: float) -> float:
        """A number that is lower for a better value."""
        return kind_of(self.metric).as_loss(value) if self.metric else value

    def loss_at(self, point: CurvePoint) -> float:
        return self.as_loss(point[f"validation_{self.name}"])
