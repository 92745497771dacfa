"""Streams data through the models, and keeps the few bytes of each row that metrics need."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from widedeep.config import FEATURE_CONFIGS
from widedeep.config.features import ColumnType
from widedeep.core import Field, Schema, WideDeepError, logger
from widedeep.data import labels
from widedeep.data.parallel import ordered_map
from widedeep.data.sources import Batch, with_progress
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.inputs import ModelInput
from widedeep.evaluation.metrics.metric_sets import GroundTruth, MetricSet, Scores
from widedeep.evaluation.metrics.slices import ColumnValues
from widedeep.evaluation.spellings import with_spelling_checks
from widedeep.evaluation.target import class_order


class Sample:
    """A uniform sample of the Examples of a stream, the same on every run."""

    def __init__(self, size: int) -> None:
        self._size, self._random = size, np.random.default_rng(0)
        self._keys, self._seen = np.empty(0), 0
        self.examples, self.rows = pa.array([], pa.large_binary()), np.empty(0, np.int64)

    def add(self, examples: pa.Array) -> None:
        keys = np.append(self._keys, self._random.random(len(examples)))
        rows = np.append(self.rows, self._seen + np.arange(len(examples)))
        kept = np.sort(np.argsort(keys)[: self._size])
        both = pa.concat_arrays([self.examples, examples.cast(pa.large_binary())])
        self._keys, self.rows, self.examples = keys[kept], rows[kept], both.take(kept)
        self._seen += len(examples)


@dataclass(frozen=True)
class ScoredRows:
    truth: GroundTruth
    scores: Scores
    columns: dict[str, ColumnValues]
    # The model's counts of feature values, for drift. None for a foreign model.
    profile: np.ndarray | None


def score_rows(
    models: Sequence[ExportedModel],
    model_inputs: Sequence[ModelInput],
    target: Schema,
    metric_set: MetricSet,
    columns: Sequence[str],
    sample: Sample | None = None,
) -> ScoredRows:
    """Scores every labelled row with each model, and collects `columns`."""
    source, options = model_inputs[0]
    orders = [class_order(model, target) for model in models]
    features = [list(model.schema.features) if model.schema else [] for model in models]
    # One pass serves both models only if they read the data alike. A foreign one takes it as it is.
    shared = not all(features) or (features[0], options) == (features[-1], model_inputs[-1].options)
    together = models if shared else models[:1]
    fields = _fields(features[0] or features[-1], target)
    values = {name: ColumnValues(name, options, _column_type(name, models[0])) for name in columns}
    keep = [name for name in columns if name not in fields]

    labelled, targets, weights = [], [], []
    scores: list[list[np.ndarray]] = [[] for _ in models]
    profile = None
    batches = source.batches([*fields.values()], options, keep)
    batches = with_spelling_checks(batches, models[0].metadata if source.is_table else None)
    for batch, outputs in _scored(batches, together):
        everything = np.ones(len(batch), bool)
        rows = labels.labelled(batch, target) if options.skip_unlabelled else everything
        y = labels.targets(batch, target, rows)
        labelled.append(rows)
        targets.append(y.astype(np.min_scalar_type(len(target.classes))) if target.classes else y)
        if target.weight:
            weights.append(labels.example_weights(batch, target, rows))
        for of_model, order, output in zip(scores, orders, outputs, strict=False):
            of_model.append(metric_set.scores(output[0][rows], order, y))
        for counts in outputs[0][1:]:
            profile = counts if profile is None else profile + counts
        for name, collected in values.items():
            collected.add((batch.wire(name) if name in fields else batch.kept[name]).filter(rows))
        if sample:
            sample.add(batch.examples.filter(rows))

    y, rows = np.concatenate(targets), np.concatenate(labelled)
    if not len(y):
        raise WideDeepError(f"No row of {source.name} has a label in {target.label.name!r}.")
    if len(y) < len(rows):
        logger.info(f"Skipped {len(rows) - len(y):,} rows without a label.")
    if not shared:
        used = 0
        for piece in _second_pass(models[1], features[1], model_inputs[1], rows):
            scores[1].append(metric_set.scores(piece, orders[1], y[used : used + len(piece)]))
            used += len(piece)
    truth = GroundTruth(y, np.concatenate(weights) if weights else np.broadcast_to(1.0, len(y)))
    return ScoredRows(truth, [np.concatenate(parts) for parts in scores], values, profile)


def _second_pass(
    model: ExportedModel, features: Sequence[Field], model_input: ModelInput, wanted: np.ndarray
) -> Iterator[np.ndarray]:
    """The model's outputs for the rows that the mask `wanted` picks."""
    read = 0
    batches = model_input.source.batches(features, model_input.options)
    for batch, (outputs,) in _scored(batches, [model]):
        if (read := read + len(batch)) > len(wanted):
            break
        yield outputs[0][wanted[read - len(batch) : read]]
    if read != len(wanted):
        raise WideDeepError(f"{model_input.source.name} changed while it was read.")


def _scored(
    batches: Iterable[Batch], models: Sequence[ExportedModel]
) -> Iterator[tuple[Batch, list[list[np.ndarray]]]]:
    """Encodes and scores some batches while the next is read."""

    def score(batch: Batch) -> tuple[Batch, list[list[np.ndarray]]]:
        return batch, [model.score(batch.examples, model is models[0]) for model in models]

    return ordered_map(score, with_progress(batches))


def _fields(features: Sequence[Field], target: Schema) -> dict[str, Field]:
    fields = {field.name: field for field in features}
    if target.label.name in fields:
        raise WideDeepError(f"{target.label.name!r} is a feature, so it cannot be the label.")
    return {field.name: field for field in target.training_fields} | fields


def _column_type(name: str, model: ExportedModel) -> ColumnType | None:
    """None for a column that is no feature, or whose feature type this process does not know."""
    features = model.metadata.config["features"] if model.metadata else {}
    feature_config = FEATURE_CONFIGS.get(features.get(name, {}).get("type"))
    return feature_config.column_type if feature_config else None
