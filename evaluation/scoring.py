"""Streams data through the models, and keeps the few bytes of each row that metrics need."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from widedeep.config import FEATURE_CONFIGS
from widedeep.config.features import ColumnType
from widedeep.core import Field, WideDeepError, logger
from widedeep.data import labels
from widedeep.data.parallel import ordered_map
from widedeep.data.progress import with_progress
from widedeep.data.sources import Batch
from widedeep.evaluation.date_numbers import with_date_checks
from widedeep.evaluation.drift.observer import Observer
from widedeep.evaluation.exported_model import ExportedModel, Scored
from widedeep.evaluation.group_contexts import GroupContexts
from widedeep.evaluation.inputs import ModelInput
from widedeep.evaluation.results import Drift, Groups
from widedeep.evaluation.slices import ColumnValues
from widedeep.evaluation.target import ClassOrderCheck, Target, class_order
from widedeep.metrics.metric_sets import GroundTruth, MetricSet, Scores


@dataclass(frozen=True)
class ScoredLabel:
    """The rows that have one label."""

    target: Target
    metric_set: MetricSet
    truth: GroundTruth
    scores: Scores
    # Of the rows that have any label, those that have this one.
    mask: np.ndarray
    groups: Groups | None = None

    def among(self, rows: np.ndarray) -> np.ndarray:
        """Maps positions in `mask` to positions in `truth`, and drops rows without the label."""
        if len(self.truth.labels) == len(self.mask):
            return rows
        return self._numbers[rows[self.mask[rows]]]

    @cached_property
    def _numbers(self) -> np.ndarray:
        return self.mask.cumsum() - 1


@dataclass(frozen=True)
class ScoredRows:
    labels: list[ScoredLabel]
    # Of the rows that have any label.
    columns: dict[str, ColumnValues]
    # Empty for a foreign model.
    drift: list[Drift]


class _Collector:
    """Gathers one label's values and scores, batch by batch."""

    def __init__(
        self, models: Sequence[ExportedModel], target: Target, metric_set: MetricSet
    ) -> None:
        self._target, self._metric_set = target, metric_set
        heads = list(zip(models, target.heads, strict=False))
        self._orders = [class_order(model, head, target) for model, head in heads]
        self._checks = {
            at: ClassOrderCheck(model, target)
            for at, (model, head) in enumerate(heads)
            if set(model.tasks[head].classes) != set(target.task.classes)
        }
        self._masks: list[np.ndarray] = []
        self._labels: list[np.ndarray] = []
        self._weights: list[np.ndarray] = []
        self._scores: list[list[np.ndarray]] = [[] for _ in target.heads]
        self._late_rows = self._late_labels = 0

    def add(self, batch: Batch, rows: np.ndarray, scored: Sequence[Scored]) -> None:
        schema = self._target.schema
        y = labels.targets(batch, schema, rows) if rows.any() else np.empty(0, np.int64)
        kind = np.min_scalar_type(len(schema.classes)) if schema.classes else np.float64
        self._masks.append(rows)
        self._labels.append(y.astype(kind, copy=False))
        if schema.weight:
            self._weights.append(labels.example_weights(batch, schema, rows))
        for model, of_model in enumerate(scored):
            self._add_scores(model, of_model, rows, y)

    def join(self) -> None:
        """Ends the first pass."""
        self._masks, self._labels = [np.concatenate(self._masks)], [np.concatenate(self._labels)]

    def add_baseline(self, scored: Scored) -> None:
        """Takes the next batch of a second pass."""
        rows = self._masks[0][self._late_rows :][: len(scored.outputs[0])]
        y = self._labels[0][self._late_labels :][: rows.sum()]
        self._add_scores(1, scored, rows, y)
        self._late_rows, self._late_labels = self._late_rows + len(rows), self._late_labels + len(y)

    def result(self, kept: np.ndarray) -> ScoredLabel:
        for check in self._checks.values():
            check.finish()
        (y,), (mask,) = self._labels, self._masks
        weights = np.concatenate(self._weights) if self._weights else np.broadcast_to(1.0, len(y))
        truth, scores = GroundTruth(y, weights), [np.concatenate(parts) for parts in self._scores]
        return ScoredLabel(self._target, self._metric_set, truth, scores, mask[kept])

    def _add_scores(self, model: int, scored: Scored, rows: np.ndarray, y: np.ndarray) -> None:
        if model < len(self._target.heads):
            output = scored.outputs[self._target.heads[model]][rows]
            self._scores[model].append(self._metric_set.scores(output, self._orders[model], y))
            if model in self._checks:
                self._checks[model].add(output, y)


def score_rows(
    models: Sequence[ExportedModel],
    model_inputs: Sequence[ModelInput],
    targets: Sequence[Target],
    metric_sets: Mapping[str, MetricSet],
    sliced: Sequence[str],
    group: str | None,
    watch: Callable[[pa.Array], None] | None = None,
) -> ScoredRows:
    """Scores every labelled row with all heads of each model, and collects the named columns."""
    columns = [*sliced, *filter(None, [group])]
    source, options = model_inputs[0]
    collectors = [_Collector(models, target, metric_sets[target.name]) for target in targets]
    features = [list(model.schema.features) if model.schema else [] for model in models]
    # One pass serves both models only if they read the data alike. A foreign one takes it as it is.
    shared = not all(features) or (features[0], model_inputs[0]) == (features[-1], model_inputs[-1])
    fields = _fields(features[0] or features[-1], targets)
    values = {name: ColumnValues(name, options, column_type(name, models[0])) for name in columns}
    keep = [name for name in columns if name not in fields]

    labelled, contexts = [], GroupContexts(models, group)
    has_profile = models[0].metadata and models[0].metadata.profile.features
    observer = Observer(models[0], source.is_table) if has_profile else None
    batches = source.batches([*fields.values()], options, keep)
    batches = with_date_checks(batches, models[0].metadata if source.is_table else None)
    for batch, scored in _scored(batches, models if shared else models[:1]):
        masks = _labelled(batch, targets, options.skip_unlabelled)
        for collector, mask in zip(collectors, masks, strict=True):
            collector.add(batch, mask, scored)
        labelled.append(rows := np.logical_or.reduce(masks))
        cells = {name: batch.wire(name) if name in fields else batch.kept[name] for name in values}
        for name, collected in values.items():
            collected.add(cells[name].filter(rows))
        contexts.add(batch, rows)
        if observer:
            observer.add(batch, scored[0], cells[group] if group else None)
        if watch:
            watch(batch.examples.filter(rows))

    kept = np.concatenate(labelled)
    if not kept.any():
        names = " or ".join(repr(each.schema.label.name) for each in targets if each.has_column)
        raise WideDeepError(f"No row of {source.name} has a label in {names}.")
    if not kept.all():
        logger.info(f"Skipped {len(kept) - kept.sum():,} rows without a label.")
    if group:
        contexts.refuse_reused_ids(values[group], source.name)
    for collector in collectors:
        collector.join()
    for late in () if shared else _second_pass(models[1], features[1], model_inputs[1], len(kept)):
        for collector in collectors:
            collector.add_baseline(late)
    drift = observer.features() if observer else []
    return ScoredRows([collector.result(kept) for collector in collectors], values, drift)


def _labelled(batch: Batch, targets: Sequence[Target], skip_unlabelled: bool) -> list[np.ndarray]:
    """A mask for each label. A row with no label is in the first mask, so that it is refused."""
    masks = [
        labels.labelled(batch, target.schema) if target.has_column else np.zeros(len(batch), bool)
        for target in targets
    ]
    if not skip_unlabelled and all(target.has_column for target in targets):
        masks[0] = masks[0] | ~np.logical_or.reduce(masks)
    return masks


def _second_pass(
    model: ExportedModel, features: Sequence[Field], model_input: ModelInput, rows: int
) -> Iterator[Scored]:
    read = 0
    batches = model_input.source.batches(features, model_input.options)
    for batch, (scored,) in _scored(batches, [model]):
        if (read := read + len(batch)) > rows:
            break
        yield scored
    if read != rows:
        raise WideDeepError(f"{model_input.source.name} changed while it was read.")


def _scored(
    batches: Iterable[Batch], models: Sequence[ExportedModel]
) -> Iterator[tuple[Batch, list[Scored]]]:
    """Encodes and scores some batches while the next is read."""

    def score(batch: Batch) -> tuple[Batch, list[Scored]]:
        return batch, [model.score(batch.examples, model is models[0]) for model in models]

    return ordered_map(score, with_progress(batches))


def _fields(features: Sequence[Field], targets: Sequence[Target]) -> dict[str, Field]:
    fields = {field.name: field for field in features}
    schemas = [target.schema for target in targets if target.has_column]
    for schema in schemas:
        if schema.label.name in fields:
            raise WideDeepError(f"{schema.label.name!r} is a feature, so it cannot be the label.")
    return {field.name: field for schema in schemas for field in schema.training_fields} | fields


def column_type(name: str, model: ExportedModel) -> ColumnType | None:
    """None for a column that is no feature, or whose feature type this process does not know."""
    feature_config = FEATURE_CONFIGS.get(model.feature_type(name) or "")
    return feature_config.column_type if feature_config else None
