"""From each label's scored rows to its results: overall, within groups and on slices."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from widedeep.core import logger
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.importance import ExampleSample, permutation_importance
from widedeep.evaluation.results import Groups, LabelEvaluation, Slice
from widedeep.evaluation.scoring import ScoredLabel
from widedeep.evaluation.slices import ColumnValues
from widedeep.metrics.comparison import Comparison, compare, lift_by_decile
from widedeep.metrics.ranking import groups_with_both_classes, groups_with_gain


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
