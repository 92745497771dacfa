"""Heads turn logits into a loss, metrics and the outputs that callers get."""

from abc import ABC, abstractmethod

import numpy as np
import tensorflow as tf

from widedeep.core import Schema
from widedeep.core.cells import class_values

_AUC_BINS = 8192
_AUC_LOGIT_RANGE = 16.0


class Head(ABC):
    """One task. `prior` is what `describe` found in the training labels."""

    width = 1  # logits a row

    def __init__(self, schema: Schema, prior: np.ndarray | None = None) -> None:
        self.schema = schema
        self.prior = np.zeros(0) if prior is None else prior

    @property
    def unit(self) -> float:
        """The size of a typical difference between two outputs."""
        return 1.0

    @abstractmethod
    def describe(self, labels: tf.Tensor, weights: np.ndarray) -> np.ndarray:
        """The prior of a sample of wire labels."""

    @abstractmethod
    def targets(self, labels: tf.Tensor) -> tf.Tensor:
        """Wire labels [N] as `loss` takes them."""

    @abstractmethod
    def initial_logits(self) -> np.ndarray:
        """The best constant answer."""

    @abstractmethod
    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """[..., N, width] and [N] -> [..., N]."""

    @abstractmethod
    def tally(self, logits: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """A vector of sums over rows, from which `metrics` follow."""

    @abstractmethod
    def metrics(self, tally: np.ndarray, total_weight: float) -> dict[str, float]: ...

    @abstractmethod
    def predict(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        """The outputs of the `predict` signature, named and shaped as the Estimator's."""

    @abstractmethod
    def other_signatures(self, outputs: dict[str, tf.Tensor]) -> dict[str, dict[str, tf.Tensor]]:
        """The outputs of `classification` and `regression`, picked from those of `predict`."""


class _Classifier(Head):
    def describe(self, labels: tf.Tensor, weights: np.ndarray) -> np.ndarray:
        counts = np.bincount(self.targets(labels).numpy(), weights, len(self.schema.classes)) + 0.5
        return counts / counts.sum()

    def targets(self, labels: tf.Tensor) -> tf.Tensor:
        classes = tf.constant(class_values(self.schema), labels.dtype)
        return tf.argmax(tf.equal(labels[:, None], classes), 1, output_type=tf.int32)

    def other_signatures(self, outputs: dict[str, tf.Tensor]) -> dict[str, dict[str, tf.Tensor]]:
        scores = {"classes": outputs["all_classes"], "scores": outputs["probabilities"]}
        return {"classification": scores}

    def _class_outputs(self, probabilities: tf.Tensor, best: tf.Tensor) -> dict[str, tf.Tensor]:
        names = tf.constant(list(self.schema.classes))
        rows = tf.shape(best) * [1, 0] + [0, 1]
        return {
            "probabilities": probabilities,
            "class_ids": best,
            "classes": tf.gather(names, best),
            "all_class_ids": _tile(tf.range(len(self.schema.classes)), rows),
            "all_classes": _tile(names, rows),
        }


class BinaryHead(_Classifier):
    def initial_logits(self) -> np.ndarray:
        return np.log(self.prior[1:] / self.prior[0])

    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return tf.nn.softplus(tf.squeeze(logits, -1) * tf.cast(1 - 2 * targets, tf.float32))

    def tally(self, logits: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        position = tf.cast((logits[:, 0] / _AUC_LOGIT_RANGE + 1) * (_AUC_BINS / 2), tf.int32)
        cell = tf.clip_by_value(position, 0, _AUC_BINS - 1) + targets * _AUC_BINS
        return tf.math.unsorted_segment_sum(weights, cell, 2 * _AUC_BINS)

    def metrics(self, tally: np.ndarray, total_weight: float) -> dict[str, float]:
        negatives, positives = tally.reshape(2, _AUC_BINS)
        right = negatives[: _AUC_BINS // 2].sum() + positives[_AUC_BINS // 2 :].sum()
        metrics = {}
        if pairs := negatives.sum() * positives.sum():
            metrics["auc"] = float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs)
        return metrics | {"accuracy": float(right / total_weight)}

    def predict(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        logistic = tf.sigmoid(logits)
        probabilities = tf.sigmoid(logits * [-1.0, 1.0])
        outputs = self._class_outputs(probabilities, tf.cast(logits > 0, tf.int64))
        return outputs | {"logits": logits, "logistic": logistic}

    def other_signatures(self, outputs: dict[str, tf.Tensor]) -> dict[str, dict[str, tf.Tensor]]:
        return super().other_signatures(outputs) | {"regression": {"outputs": outputs["logistic"]}}


class MulticlassHead(_Classifier):
    def __init__(self, schema: Schema, prior: np.ndarray | None = None) -> None:
        super().__init__(schema, prior)
        self.width = len(schema.classes)

    def initial_logits(self) -> np.ndarray:
        return np.log(self.prior * self.width)

    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        labels = tf.broadcast_to(targets, tf.shape(logits)[:-1])
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)

    def tally(self, logits: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        right = tf.equal(tf.argmax(logits, 1, output_type=tf.int32), targets)
        return tf.reduce_sum(tf.where(right, weights, 0.0), keepdims=True)

    def metrics(self, tally: np.ndarray, total_weight: float) -> dict[str, float]:
        return {"accuracy": float(tally[0] / total_weight)}

    def predict(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        best = tf.argmax(logits, 1)[:, None]
        return self._class_outputs(tf.nn.softmax(logits), best) | {"logits": logits}


class RegressionHead(Head):
    """Learns the standardised label, so that its unit does not matter to the optimizers."""

    @property
    def unit(self) -> float:
        return float(self.prior[1])

    def describe(self, labels: tf.Tensor, weights: np.ndarray) -> np.ndarray:
        values = labels.numpy().astype(float)
        mean = np.average(values, weights=weights)
        return np.array([mean, np.average((values - mean) ** 2, weights=weights) ** 0.5 or 1.0])

    def targets(self, labels: tf.Tensor) -> tf.Tensor:
        return tf.cast((tf.cast(labels, tf.float64) - self.prior[0]) / self.prior[1], tf.float32)

    def initial_logits(self) -> np.ndarray:
        return np.zeros(1)

    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return 0.5 * tf.square(tf.squeeze(logits, -1) - targets)

    def tally(self, logits: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        errors = logits[:, 0] - targets
        return tf.reduce_sum(tf.stack([tf.square(errors), tf.abs(errors)]) * weights, 1)

    def metrics(self, tally: np.ndarray, total_weight: float) -> dict[str, float]:
        squared, absolute = tally / total_weight
        return {"rmse": float(squared**0.5 * self.prior[1]), "mae": float(absolute * self.prior[1])}

    def predict(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"predictions": logits * self.unit + float(self.prior[0])}

    def other_signatures(self, outputs: dict[str, tf.Tensor]) -> dict[str, dict[str, tf.Tensor]]:
        return {"regression": {"outputs": outputs["predictions"]}}


HEADS: dict[str, type[Head]] = {
    "binary": BinaryHead,
    "multiclass": MulticlassHead,
    "regression": RegressionHead,
}


def make_head(schema: Schema, prior: np.ndarray | None = None) -> Head:
    return HEADS[schema.task](schema, prior)


def _tile(row: tf.Tensor, multiples: tf.Tensor) -> tf.Tensor:
    tiled = tf.tile(row[None], multiples)
    tiled.set_shape([None, row.shape[0]])
    return tiled
