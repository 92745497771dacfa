"""Permutation importance: how much worse a model gets when a feature is shuffled."""

import numpy as np
import pyarrow as pa

from widedeep.core import Schema
from widedeep.data.decoding import decode_examples
from widedeep.data.encoding import encode_examples
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.metrics.comparison import paired
from widedeep.evaluation.metrics.estimates import Estimate
from widedeep.evaluation.metrics.metric_sets import GroundTruth, MetricSet
from widedeep.evaluation.results import Importance
from widedeep.evaluation.scoring import Sample
from widedeep.evaluation.target import class_order

SAMPLE_ROWS = 10_000
_BATCH_ROWS = 2_000


def permutation_importance(
    model: ExportedModel, target: Schema, metric_set: MetricSet, truth: GroundTruth, sample: Sample
) -> list[Importance]:
    """The features by falling importance; nothing if the model's loss is undefined."""
    assert model.metadata
    weighted = truth.weights[sample.rows] > 0
    truth, order = truth.take(sample.rows[weighted]), class_order(model, target)
    columns = decode_examples(sample.examples.filter(weighted), model.metadata.schema.features)
    metric, rows = metric_set.task.loss_metric, len(truth.labels)

    def loss(columns: dict[str, pa.Array]) -> Estimate | None:
        examples = encode_examples(columns)
        starts = range(0, rows, _BATCH_ROWS)
        parts = [model.score(examples[start : start + _BATCH_ROWS])[0] for start in starts]
        scores = metric_set.scores(np.concatenate(parts), order, truth.labels)
        measured = metric_set.measure(truth, scores)
        estimate = next(estimate for name, estimate in measured if name == metric)
        return estimate if isinstance(estimate, Estimate) else None

    if not rows or not (intact := loss(columns)):
        return []
    permutation, found = np.random.default_rng(0).permutation(rows), []
    for name, feature in model.metadata.config["features"].items():
        together = filter(None, [name, feature.get("weights")])
        if shuffled := loss(columns | {key: columns[key].take(permutation) for key in together}):
            change = paired(shuffled, intact, truth)
            found.append(Importance(name, metric, change.value, change.interval, rows))
    return sorted(found, key=lambda importance: -importance.increase)
