"""One evaluation from start to end: score, measure, slice, and write the report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from widedeep.config import Overrides
from widedeep.core import StrPath, WideDeepError, logger
from widedeep.data.inference.partial_config import label_name
from widedeep.evaluation import sampled_negatives
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.importance import ExampleSample, permutation_importance
from widedeep.evaluation.inputs import (
    ModelInput,
    Names,
    check_report,
    column_names,
    open_data,
    path_of,
)
from widedeep.evaluation.report.figures import Figures, figures_of
from widedeep.evaluation.report.notebook import Evaluation
from widedeep.evaluation.results import Groups, LabelEvaluation, Slice
from widedeep.evaluation.scoring import ScoredLabel, ScoredRows, score_rows
from widedeep.evaluation.slices import ColumnValues
from widedeep.evaluation.target import resolve_group, resolve_targets
from widedeep.metrics.comparison import Comparison, compare, lift_by_decile
from widedeep.metrics.metric_sets import METRIC_SETS
from widedeep.metrics.ranking import groups_with_both_classes, groups_with_gain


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
    sampled_negatives: float | None = None
    # With `events`, `data` holds the later events.
    events: Any = None
    users: Any = None

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise WideDeepError(f"--threshold must be from 0 to 1, got {self.threshold}.")
        if self.k < 1:
            raise WideDeepError(f"--k must be at least 1, got {self.k}.")
        if self.sampled_negatives is not None and not 0 < self.sampled_negatives <= 1:
            raise WideDeepError(
                "--sampled_negatives is the share of the negatives that the rows keep, above 0 and "
                f"at most 1, got {self.sampled_negatives}."
            )
        check_report(self.report, self.data)


class Evaluator:
    """`models` holds the model, then any baseline. Data is opened at once, and read by `score`."""

    def __init__(
        self,
        models: Sequence[ExportedModel],
        request: EvaluationRequest,
        inputs: Sequence[ModelInput] = (),
    ) -> None:
        """`inputs` has the data as each model reads it, if it is open already."""
        self._models, self._request = models, request
        self._model_inputs = inputs or open_data(request.data, models, request.set)
        self.source = self._model_inputs[0].source
        label = label_name(request.label)
        self._targets = resolve_targets(models, self.source, label, request.weight)
        self._group = resolve_group(models, self.source, request.group)
        self._sliced = column_names(request.slice, self.source)
        options = request.threshold, bool(self._group), request.k
        # By label, the first one first.
        self.metric_sets = {
            target.name: METRIC_SETS[target.schema.task](target.task, *options)
            for target in self._targets
        }
        for name, metric_set in self.metric_sets.items():
            if metric_set.grouped and not metric_set.group_names:
                logger.warning(
                    "%r has no ranking metrics, as its classes have no order to rank by. If they "
                    "are grades, write them as numbers and train with --set %s.task=regression.",
                    *(name, "label" if name == self._targets[0].name else f"labels.{name}"),
                )
        self._sampled_head, self._trained_share = sampled_negatives.sampled_head(models[0])
        if request.sampled_negatives:
            sampled_negatives.require_binary(self._targets[self._sampled_head])

    @property
    def reusable_request(self) -> EvaluationRequest:
        """A generator cannot be read twice, but its source can."""
        data = self._request.data
        return replace(self._request, data=data if path_of(data) else self.source)

    def run(self, importance: bool = False) -> Evaluation:
        if importance and not self._models[0].metadata:
            name = self._models[0].name
            raise WideDeepError(f"--importance needs features, which {name} does not list.")
        sample = ExampleSample() if importance else None
        return self.measure(self.score(sample.add if sample else None), sample=sample)

    def judged(
        self, watch: Callable[[pa.Array], None], keep_slice_rows: int
    ) -> tuple[Evaluation, list[ScoredLabel]]:
        """`score` and `measure`, as the gate needs them."""
        scored = self.score(watch)
        return self.measure(scored, keep_slice_rows), scored.labels

    def score(self, watch: Callable[[pa.Array], None] | None = None) -> ScoredRows:
        """Reads the data. `watch` is given the Examples that have a label, a batch at a time."""
        self._check_baseline()
        models, targets, group = self._models, self._targets, self._group
        scored = score_rows(
            models, self._model_inputs, targets, self.metric_sets, self._sliced, group, watch
        )
        labels, sampled = scored.labels, self._sampled_head
        if share := self._request.sampled_negatives:
            labels = sampled_negatives.unsampled(labels, sampled, share)
        elif self._trained_share:
            sampled_negatives.refuse_if_in_doubt(labels[sampled], self._trained_share)
        if group:
            labels = [grouped(label, scored.columns[group]) for label in labels]
        return replace(scored, labels=labels)

    def measure(
        self,
        scored: ScoredRows,
        keep_slice_rows: int | None = None,
        sample: ExampleSample | None = None,
    ) -> Evaluation:
        """A `sample` of the scored Examples adds each feature's importance."""
        models, request, targets, labels = self._models, self._request, self._targets, scored.labels
        share, sampled = request.sampled_negatives, self._sampled_head
        slices = [scored.columns[name] for name in self._sliced]
        found = measure_labels(models[0], labels, slices, keep_slice_rows, sample)
        weight = targets[0].schema.weight
        result = Evaluation(
            **vars(found[0]),
            model=models[0].name,
            baseline_model=models[1].name if len(models) > 1 else None,
            data=path_of(request.data),
            weight=weight.name if weight else None,
            sampled_negatives=share,
            sampled_label=targets[sampled].name if share else None,
            drift=scored.drift,
            labels=dict(zip(self.metric_sets, found, strict=True)) if found[1:] else {},
        )
        return finished(result, figures_of(result, labels, models), request.report)

    def _check_baseline(self) -> None:
        for baseline in self._models[1:]:
            if not (compared := {at for target in self._targets for at in target.heads[1:]}):
                raise WideDeepError(
                    f"The models cannot be compared: {self._models[0].name} predicts "
                    f"{self._models[0].labels}, and {baseline.name} {baseline.labels}."
                )
            for head, label in enumerate(baseline.labels):
                if head not in compared:
                    logger.warning("Only the baseline predicts %r, so it is left out.", label)


def finished(result: Evaluation, figures: Figures, report: StrPath | None) -> Evaluation:
    """Gives the result its charts, and writes any report."""
    result._figures = figures
    if report is not None:
        from widedeep.evaluation.report.page import render_report, write_report  # slow to import

        write_report(render_report(result, figures), report)
    return result


def measure_labels(
    model: ExportedModel,
    labels: Sequence[ScoredLabel],
    sliced: Sequence[ColumnValues],
    keep_slice_rows: int | None,
    sample: ExampleSample | None,
) -> list[LabelEvaluation]:
    """A `sample` adds each feature's importance."""
    slices: list[list[Slice]] = [[] for _ in labels]
    for column in sliced:
        for value, rows in column.slices(keep_slice_rows):
            for label, of_label in zip(labels, slices, strict=True):
                if len(own := label.among(rows)):
                    part = compare(label.metric_set, label.truth, label.scores, own)
                    of_label.append(Slice(column=column.name, value=value, **vars(part)))
    importances = permutation_importance(model, labels, sample) if sample else None
    return [
        LabelEvaluation(
            **vars(_overall(label)),
            task=schema.task,
            classes=list(schema.classes),
            label=schema.label.name,
            threshold=label.metric_set.used_threshold,
            headline=list(label.metric_set.task.tolerances),
            groups=label.groups,
            lift=lift_by_decile(label.truth, label.scores)
            if label.target.task.has_positive_class
            else [],
            slices=slices[at],
            importance=importances[at] if importances else [],
        )
        for at, label in enumerate(labels)
        for schema in [label.target.schema]
    ]


def _overall(label: ScoredLabel) -> Comparison:
    result = compare(label.metric_set, label.truth, label.scores)
    if not result.rows:
        target, column = label.target, label.target.schema.label.name
        lack = "no row has a value in" if target.has_column else "the data has no column"
        logger.warning("%r is not measured: %s %r.", target.name, lack, column)
        for measured in filter(None, [result, result.baseline]):
            measured.undefined.update(dict.fromkeys(result.metrics, f"{lack} {column!r}"))
    return result


def grouped(label: ScoredLabel, column: ColumnValues) -> ScoredLabel:
    """A row without a group is in one of its own, which no ranking metric can use."""
    if not label.mask.any():
        return label
    truth, codes = label.truth, column.groups()[label.mask]
    alone = codes < 0
    if not label.mask.all():  # some groups may have no row left
        codes[~alone] = np.unique(codes[~alone], return_inverse=True)[1]
    count = int(codes.max()) + 1
    codes[alone] = count + np.arange(alone.sum())
    weighted = truth.weights > 0
    usable = {"gauc": groups_with_both_classes, f"ndcg@{label.metric_set.k}": groups_with_gain}
    left_out = {
        name: count - int(is_usable(truth.labels[weighted], codes[weighted]).sum())
        for name, is_usable in usable.items()
        if name in label.metric_set.names
    }
    groups = Groups(column.name, count, left_out, int(alone.sum()))
    return replace(label, truth=replace(truth, groups=codes), groups=groups)
