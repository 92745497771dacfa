"""Permutation importance: how much worse a model gets when a feature is shuffled."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from widedeep.core.sampling import Reservoir, row_keys
from widedeep.data.decoding import decode_examples
from widedeep.data.encoding import encode_examples
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.results import Importance
from widedeep.evaluation.scoring import ScoredLabel
from widedeep.evaluation.target import class_order
from widedeep.metrics.comparison import paired
from widedeep.metrics.estimates import Estimate

SAMPLE_ROWS = 10_000
_BATCH_ROWS = 2_000


class ExampleSample:
    """A uniform sample of the Examples of a stream, and their row numbers."""

    def __init__(self) -> None:
        self._reservoir, self._seen = Reservoir(SAMPLE_ROWS), 0
        self.examples, self.rows = pa.array([], pa.large_binary()), np.empty(0, np.int64)

    def add(self, examples: pa.Array) -> None:
        kept = self._reservoir.add(row_keys(self._seen, len(examples), seed=0))
        self.rows = np.append(self.rows, self._seen + np.arange(len(examples)))[kept]
        joined = pa.concat_arrays([self.examples, examples.cast(pa.large_binary())])
        self.examples = joined.take(kept)
        self._seen += len(examples)


class _Loss:
    """One head's loss on those of the sampled `rows` that have its label."""

    def __init__(self, model: ExportedModel, label: ScoredLabel, rows: np.ndarray) -> None:
        self._head, self._metric_set = label.target.heads[0], label.metric_set
        self._order = class_order(model, self._head, label.target)
        self._mask = label.mask[rows]
        self.truth = label.truth.take(label.among(rows))
        self.metric = label.metric_set.task.loss_metric

    def of(self, outputs: Sequence[np.ndarray]) -> Estimate | None:
        output = outputs[self._head][self._mask]
        scores = self._metric_set.scores(output, self._order, self.truth.labels)
        estimate = self._metric_set.measure_one(self.metric, self.truth, scores)
        return estimate if isinstance(estimate, Estimate) else None


def permutation_importance(
    model: ExportedModel, labels: Sequence[ScoredLabel], sample: ExampleSample
) -> list[list[Importance]]:
    """For each label, the features by falling importance; nothing if its loss is undefined."""
    assert model.metadata
    weighted = np.zeros(len(sample.rows), bool)
    for label in labels:
        weighted[label.mask[sample.rows]] = label.truth.weights[label.among(sample.rows)] > 0
    found: list[list[Importance]] = [[] for _ in labels]
    if not len(rows := sample.rows[weighted]):
        return found
    columns = decode_examples(sample.examples.filter(weighted), model.metadata.schema.features)
    losses = [_Loss(model, label, rows) for label in labels]

    def measure(columns: dict[str, pa.Array]) -> list[Estimate | None]:
        examples = encode_examples(columns)
        starts = range(0, len(rows), _BATCH_ROWS)
        parts = [model.score(examples[start : start + _BATCH_ROWS]).outputs for start in starts]
        outputs = [np.concatenate(of_head) for of_head in zip(*parts, strict=True)]
        return [loss.of(outputs) for loss in losses]

    intact, permutation = measure(columns), np.random.default_rng(0).permutation(len(rows))
    for name, feature in model.metadata.config.features.items():
        if name not in columns:  # it is training-only
            continue
        together = filter(None, [name, feature.weights])
        shuffled = measure(columns | {key: columns[key].take(permutation) for key in together})
        for of_label, loss, before, after in zip(found, losses, intact, shuffled, strict=True):
            if before and after:
                change, count = paired(after, before, loss.truth), len(loss.truth.labels)
                of_label.append(Importance(name, loss.metric, change.value, change.interval, count))
    return [sorted(of_label, key=lambda importance: -importance.increase) for of_label in found]
