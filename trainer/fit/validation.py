"""Measures the weights on the validation rows, with the metrics of `evaluate`."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import tensorflow as tf

from widedeep.core import WideDeepError, task_of
from widedeep.metrics.estimates import Estimate
from widedeep.metrics.metric_sets import METRIC_SETS, GroundTruth
from widedeep.model.batch import TrainingBatch
from widedeep.trainer.fit.stop_metric import StopMetric
from widedeep.trainer.input.batches import InputPipeline
from widedeep.trainer.input.records import without_autograph
from widedeep.trainer.input.split import MAX_FOLD_VALIDATION_ROWS, Split
from widedeep.trainer.plan import memory
from widedeep.trainer.step.learner import Learner

_PARTS = 32
# In standard errors. Chance gains this much once in a hundred comparisons.
_SURE_GAIN = 2.5


def is_surely_lower(losses: Sequence[float], than: Sequence[float]) -> bool:
    """A paired test of two results of `part_losses`. One wild row cannot pass it."""
    gains = np.subtract(than, losses)
    return bool(gains.mean() > _SURE_GAIN * gains.std(ddof=1) / math.sqrt(len(gains)))


def validation_of(learner: Learner, split: Split, training: InputPipeline) -> "Validation":
    """Its rows are weighted to stand for unsampled traffic."""
    spec, cluster, is_shared, cache = learner.network.spec, learner.cluster, True, True
    if split.folds and not spec.schema.group:
        batches = training.first_rows(MAX_FOLD_VALIDATION_ROWS // cluster.size)
    else:
        shares = [split.validation.share(n, cluster.size) for n in range(cluster.size)]
        is_shared = all(share.rows for share in shares)  # or else every worker scores all rows
        rows = shares[cluster.index] if is_shared else split.validation
        cached_rows = rows.rows + training.rows * training.cached
        cache = memory.cache_fits(spec, cached_rows, cluster.holds_tables)
        encodings = training.encodings if split.folds or split.all_rows else None
        pipeline = InputPipeline(
            rows, spec, training.batch_size, False, split.folds, True, encodings
        )
        batches = pipeline.first_rows(rows.rows)

    def unsampled(batch: TrainingBatch) -> TrainingBatch:
        stands_for = spec.head.sampling_weights(batch.target, split.kept_negatives)
        return batch._replace(weight=batch.weight * stands_for)

    if split.kept_negatives < 1:
        batches = batches.map(without_autograph(unsampled))
    return Validation(learner, list(batches) if cache else batches, is_shared)


class Validation:
    """`is_shared` says that each worker's `batches` are its own share of the rows."""

    def __init__(
        self, learner: Learner, batches: Iterable[TrainingBatch], is_shared: bool = True
    ) -> None:
        spec, self._batches, self._is_shared = learner.network.spec, batches, is_shared
        self._learner, self._spec, self.stop_metric = learner, spec, StopMetric.of(spec.config)
        self._metric_sets = {
            name: METRIC_SETS[task.schema_name](task, grouped=True, k=self.stop_metric.k)
            for name, task in ((name, task_of(each)) for name, each in spec.config.labels.items())
        }

    def mapped(self, change: Callable[[TrainingBatch], TrainingBatch]) -> "Validation":
        batches = self._batches
        if isinstance(batches, tf.data.Dataset):
            return Validation(
                self._learner, batches.map(without_autograph(change)), self._is_shared
            )
        return Validation(self._learner, list(map(change, batches)), self._is_shared)

    def loss(self) -> float:
        """That of the averaged weights."""
        scored = self._learner.score(self._batches)
        return self._mean(sum((_sums(batch, losses) for batch, losses, _ in scored), np.zeros(2)))

    def part_losses(self) -> list[float]:
        """The summed loss of the averaged weights, on each of some equal parts of the rows."""
        sums, seen = np.zeros(_PARTS), 0
        for _, losses, _ in self._learner.score(self._batches):
            sums += np.bincount(np.arange(seen, seen + len(losses)) % _PARTS, losses, _PARTS)
            seen += len(losses)
        return self._learner.cluster.sum(sums).tolist()

    def constant_loss(self) -> float:
        """The loss of always predicting the training labels' prior.

        It has any training-only terms too, as the served model gains nothing from those.
        """
        head, total, network = self._spec.head, np.zeros(2), self._learner.network
        averaged = self._learner.averaged_weights()
        for batch in self._batches:
            weights = batch.weight.numpy()
            logits = np.tile(np.float32(head.initial_logits()), (len(weights), 1))
            for layer in network.training_terms:
                with network.using({layer.terms.name: averaged[layer.terms.name].variables[0]}):
                    terms = layer(batch.inputs[layer.name]).numpy()
                logits += terms.reshape(len(weights), -1, head.width).mean(1)
            total += head.batch_loss(tf.constant(logits), batch).numpy() @ weights, weights.sum()
        return self._mean(total)

    def measure(self, live: bool = False) -> dict[str, float]:
        """The `loss` and the metrics of the averaged weights, or of the `live` ones."""
        total, rows, stop = np.zeros(2), defaultdict(list), self.stop_metric
        for batch, losses, outputs in self._learner.score(self._batches, live):
            total += _sums(batch, losses)
            for label, output in outputs.items():
                rows[label].append(self._rows_of(label, batch, output.numpy()))
        measured = {"loss": self._mean(total)}
        if not math.isfinite(measured["loss"]):
            return measured
        by_label = {label: self._metrics(label, np.concatenate(rows[label])) for label in rows}
        measured |= by_label[self._spec.schema.label.name]
        for label, metrics in by_label.items():
            measured |= {self._spec.schema.output_name(label, n): v for n, v in metrics.items()}
        if stop.label and stop.metric:
            if stop.metric not in by_label[stop.label]:
                raise WideDeepError(
                    f"train.stop_metric: {stop.name} is undefined on the validation rows, as when "
                    "no group of them holds both classes. Choose another, or give other rows as "
                    "--eval."
                )
            measured[stop.name] = by_label[stop.label][stop.metric]
        return measured

    def _mean(self, sums: np.ndarray) -> float:
        loss, weight = self._learner.cluster.sum(sums)
        return float(loss / (weight or 1.0))

    def _rows_of(self, label: str, batch: TrainingBatch, output: np.ndarray) -> np.ndarray:
        """A record for each row that has the label and a weight."""
        heads, metric_set = self._spec.head.heads, self._metric_sets[label]
        targets = batch.target.numpy().reshape(len(output), -1)[:, list(heads).index(label)]
        used = ~np.isnan(targets) & ((weights := batch.weight.numpy()) > 0)
        labels, classes = heads[label].labels_of(targets[used]), range(len(metric_set.task.classes))
        scores = metric_set.scores(output[used] if classes else output[used, 0], [*classes], labels)
        layout = {"label": labels.dtype, "weight": "f8", "group": "i8", "scores": scores.dtype}
        rows = np.zeros(len(labels), np.dtype([*layout.items()], align=True))
        rows["label"], rows["weight"], rows["scores"] = labels, weights[used], scores
        rows["group"] = 0 if batch.group is None else batch.group.numpy()[used]
        return rows

    def _metrics(self, label: str, rows: np.ndarray) -> dict[str, float]:
        """Those that are defined on the rows."""
        metric_set, stop = self._metric_sets[label], self.stop_metric
        rows = self._learner.cluster.concatenate(rows) if self._is_shared else rows
        names = [*metric_set.task.validation_metrics]
        if stop.metric and stop.label == label and stop.metric not in names:
            names.append(stop.metric)
        groups = np.unique(rows["group"], return_inverse=True)[1] if stop.needs_groups else None
        truth = GroundTruth(rows["label"], rows["weight"], groups)
        found = metric_set.measure(truth, rows["scores"], names)
        return {n: e.value for n, e in found if isinstance(e, Estimate) and math.isfinite(e.value)}


def _sums(batch: TrainingBatch, losses: np.ndarray) -> np.ndarray:
    return np.array([losses.sum(), batch.weight.numpy().sum(dtype=float)])
