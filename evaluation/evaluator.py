"""One evaluation from start to end: score, measure, slice, and write the report."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from widedeep.config import Overrides
from widedeep.core import StrPath, WideDeepError, logger
from widedeep.data.inference.partial_config import label_name
from widedeep.data.storage import locate
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.inputs import Names, check_output, column_names, open_data, path_of
from widedeep.evaluation.metrics.comparison import compare
from widedeep.evaluation.metrics.drift import drift_of_features
from widedeep.evaluation.metrics.importance import SAMPLE_ROWS, permutation_importance
from widedeep.evaluation.metrics.metric_sets import METRIC_SETS, GroundTruth
from widedeep.evaluation.metrics.ranking import groups_with_both_classes, groups_with_gain
from widedeep.evaluation.metrics.slices import ColumnValues
from widedeep.evaluation.results import Evaluation, Groups, Slice
from widedeep.evaluation.scoring import Sample, score_rows
from widedeep.evaluation.target import resolve_target


@dataclass(frozen=True)
class EvaluationRequest:
    """The flags that `evaluate` and `promote` share."""

    data: Any
    label: str | None
    weight: str | None
    slice: Names
    group: str | None
    k: int
    threshold: float
    report: StrPath | None
    set: Overrides

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise WideDeepError(f"--threshold must be from 0 to 1, got {self.threshold}.")
        if self.k < 1:
            raise WideDeepError(f"--k must be at least 1, got {self.k}.")
        if self.report is not None:
            check_output(self.report, self.data)
            if not os.fspath(self.report).lower().endswith((".html", ".htm")):
                raise WideDeepError(f"The report is HTML, so end {self.report} in .html.")


class Evaluator:
    """`models` holds the model, then any baseline. Data is opened at once, and read by `run`."""

    def __init__(self, models: Sequence[ExportedModel], request: EvaluationRequest) -> None:
        self._models, self._request = models, request
        self._model_inputs = open_data(request.data, models, request.set)
        self.source = self._model_inputs[0].source
        label = label_name(request.label)
        self._target = target = resolve_target(models, self.source, label, request.weight)
        task = type(models[0].task)(target.classes)
        metric_set = METRIC_SETS[task.schema_name]
        self.metric_set = metric_set(task, request.threshold, bool(request.group), request.k)

    def run(self, importance: bool = False, keep_slice_rows: int | None = None) -> Evaluation:
        models, request, target = self._models, self._request, self._target
        metadata = models[0].metadata
        if importance and not metadata:
            name = models[0].name
            raise WideDeepError(f"--importance needs features, which {name} does not list.")
        sliced = column_names(request.slice, self.source)
        columns = [*sliced, *filter(None, [request.group])]
        sample = Sample(SAMPLE_ROWS) if importance else None
        scored = score_rows(models, self._model_inputs, target, self.metric_set, columns, sample)

        truth, groups = scored.truth, None
        if request.group:
            truth, groups = self._grouped(truth, scored.columns[request.group])
        slices = [
            Slice(column=name, value=value, **vars(part))
            for name in sliced
            for value, rows in scored.columns[name].slices(keep_slice_rows)
            for part in [compare(self.metric_set, truth, scored.scores, rows)]
        ]
        importances = []
        if sample:
            importances = permutation_importance(models[0], target, self.metric_set, truth, sample)
        result = Evaluation(
            **vars(compare(self.metric_set, truth, scored.scores)),
            model=models[0].name,
            baseline_model=models[1].name if len(models) > 1 else None,
            data=path_of(request.data),
            task=target.task,
            classes=list(target.classes),
            label=target.label.name,
            weight=target.weight.name if target.weight else None,
            threshold=self.metric_set.used_threshold,
            headline=list(self.metric_set.task.tolerances),
            groups=groups,
            slices=slices,
            drift=drift_of_features(metadata.profile.features, scored.profile) if metadata else [],
            importance=importances,
        )
        if request.report is not None:
            from widedeep.evaluation.report.page import render_report  # slow to import

            training = metadata.training if metadata else {}
            page = render_report(result, self.metric_set, truth, scored.scores, training)
            with locate(request.report).staged_file() as path:
                path.write_text(page, encoding="utf-8", errors="backslashreplace")
            logger.info("Wrote the report to %s.", request.report)
        return result

    def _grouped(self, truth: GroundTruth, column: ColumnValues) -> tuple[GroundTruth, Groups]:
        """A row without a group is in one of its own, which no ranking metric can use."""
        codes = column.groups()
        count, alone = int(codes.max()) + 1, codes < 0
        codes[alone] = count + np.arange(alone.sum())
        weighted = truth.weights > 0
        usable = {"gauc": groups_with_both_classes, f"ndcg@{self._request.k}": groups_with_gain}
        left_out = {
            name: count - int(is_usable(truth.labels[weighted], codes[weighted]).sum())
            for name, is_usable in usable.items()
            if name in self.metric_set.names
        }
        return replace(truth, groups=codes), Groups(column.name, count, left_out, int(alone.sum()))
