"""Several heads as one, and the correction for sampled negatives."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from widedeep.config import Config, LabelConfig
from widedeep.core import Schema
from widedeep.model.batch import TrainingBatch
from widedeep.model.features.parsing import DTYPES, Parsed, is_present
from widedeep.model.heads.base import HEADS, Head, Outputs


def head_type(label: LabelConfig) -> type[Head]:
    return HEADS[label.loss or label.task or ""]


def head_of(label: LabelConfig, schema: Schema, prior: np.ndarray | None = None) -> Head:
    """The head of one of `schema`'s labels."""
    head = head_type(label)(schema.by_label()[label.column], prior)
    head.non_negative = bool(label.non_negative)
    return head


def joint_head(config: Config, schema: Schema, priors: Sequence[np.ndarray]) -> Head:
    """The head of all of a model's labels."""
    labels = list(config.labels.values())
    heads = [head_of(label, schema, prior) for label, prior in zip(labels, priors, strict=True)]
    if len(labels) == 1 and not labels[0].sampled_negatives:
        return heads[0]
    return MultiHead(schema, labels, heads)


class MultiHead(Head):
    """The heads' logits lie side by side. Targets are float32 [N, heads], NaN for no label.

    Logits are always those of unsampled traffic, so serving needs no correction, and a warm start
    may sample at another rate.
    """

    def __init__(
        self, schema: Schema, labels: Sequence[LabelConfig], heads: Sequence[Head]
    ) -> None:
        super().__init__(schema, heads[0].prior)
        self._labels, self._heads = labels, heads
        self.width = sum(head.width for head in heads)
        no_labels = [tf.zeros([0], DTYPES[head.schema.label.kind]) for head in heads]
        self._target_types = [
            h.targets(each).dtype for h, each in zip(heads, no_labels, strict=True)
        ]

    @property
    def heads(self) -> dict[str, Head]:
        return {head.schema.label.name: head for head in self._heads}

    @property
    def scale(self) -> float:
        return self._heads[0].scale

    def logit_units(self) -> np.ndarray:
        return np.concatenate([head.logit_units() for head in self._heads], 1)

    def curvature(self) -> np.ndarray:
        return np.concatenate([head.curvature() for head in self._heads])

    def label_prior(self, labels: tf.Tensor, weights: np.ndarray) -> np.ndarray:
        return self._heads[0].label_prior(labels, weights)

    def targets_in(self, columns: Parsed) -> tf.Tensor:
        return self.targets([columns[name] for name in self.heads])

    def targets(self, labels: Sequence[tf.Tensor]) -> tf.Tensor:
        columns = [
            tf.where(is_present(each), tf.cast(head.targets(each), tf.float32), math.nan)
            for head, each in zip(self._heads, labels, strict=True)
        ]
        return tf.stack(columns, 1)

    def initial_logits(self) -> np.ndarray:
        return np.concatenate([head.initial_logits() for head in self._heads])

    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return self.batch_loss(logits, TrainingBatch({}, targets, tf.ones_like(logits[:, 0])))

    def batch_loss(self, logits: tf.Tensor, batch: TrainingBatch) -> tf.Tensor:
        losses = [
            label.loss_weight * present * head.batch_loss(own_logits, own)
            for label, head, own_logits, own, present in self._by_head(logits, batch)
        ]
        return tf.add_n(losses)

    def training_loss(self, logits: tf.Tensor, batch: TrainingBatch) -> tf.Tensor:
        """The sampled label's logit is shifted to that of the kept rows.

        Dropped rows are missing for the other labels too, where no shift makes up for them. There
        a kept negative counts for those that were dropped.
        """
        losses, stands_for = [], self.sampling_weights(batch.target)
        for label, head, own_logits, own, shares in self._by_head(logits, batch):
            if label.sampled_negatives:
                own_logits -= math.log(label.sampled_negatives)
            elif stands_for is not None:  # with a mean of 1, so that `loss_weight` holds
                total = tf.reduce_sum(shares * stands_for)
                shares *= stands_for * tf.math.divide_no_nan(tf.reduce_sum(shares), total)
                own = own._replace(weight=own.weight * stands_for)
            losses.append(label.loss_weight * shares * head.batch_loss(own_logits, own))
        return tf.add_n(losses)

    def sampling_weights(self, targets: tf.Tensor, kept: float | None = None) -> tf.Tensor | None:
        for column, label in enumerate(self._labels):
            if label.sampled_negatives:
                share = kept or label.sampled_negatives
                return tf.where(tf.equal(targets[:, column], 0), 1 / share, 1.0)
        return None

    def predict(self, logits: tf.Tensor) -> Outputs:
        pairs = zip(self._heads, self._split(logits), strict=True)
        results = [head.predict(own) for head, own in pairs]
        return results[0] | {
            self.schema.output_name(label, name): value
            for label, result in zip(self.heads, results, strict=True)
            for name, value in result.items()
        }

    def other_signatures(self, outputs: Outputs) -> dict[str, Outputs]:
        return self._heads[0].other_signatures(outputs)

    def _split(self, logits: tf.Tensor) -> list[tf.Tensor]:
        return tf.split(logits, [head.width for head in self._heads], 1)

    def _by_head(self, logits: tf.Tensor, batch: TrainingBatch) -> Iterator[tuple]:
        """Each label's config, head, logits and batch, and 1 for each row that has the label."""
        present = ~tf.math.is_nan(batch.target)
        # A NaN would reach the gradient, even with no weight.
        targets = tf.unstack(tf.where(present, batch.target, 0.0), axis=1)
        shares = tf.unstack(tf.cast(present, tf.float32), axis=1)
        batches = [
            batch._replace(target=tf.cast(target, dtype), weight=batch.weight * share)
            for target, dtype, share in zip(targets, self._target_types, shares, strict=True)
        ]
        return zip(self._labels, self._heads, self._split(logits), batches, shares, strict=True)
