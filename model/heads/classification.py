"""The heads of the binary and the multiclass task."""

import numpy as np
import tensorflow as tf

from widedeep.core.cells import class_values
from widedeep.model.heads.base import HEADS, Head, Outputs


class ClassifierHead(Head):
    def label_prior(self, labels: tf.Tensor, weights: np.ndarray) -> np.ndarray:
        counts = np.bincount(self.targets(labels).numpy(), weights, len(self.schema.classes)) + 0.5
        return counts / counts.sum()

    def targets(self, labels: tf.Tensor) -> tf.Tensor:
        classes = tf.constant(class_values(self.schema), labels.dtype)
        return tf.argmax(tf.equal(labels[:, None], classes), 1, output_type=tf.int32)

    def other_signatures(self, outputs: Outputs) -> dict[str, Outputs]:
        scores = {"classes": outputs["all_classes"], "scores": outputs["probabilities"]}
        return {"classification": scores}

    def _class_outputs(self, probabilities: tf.Tensor, best: tf.Tensor) -> Outputs:
        names = tf.constant(list(self.schema.classes))
        rows = tf.shape(best)  # [N, 1]
        return {
            "probabilities": probabilities,
            "class_ids": best,
            "classes": tf.gather(names, best),
            "all_class_ids": _tile(tf.range(len(self.schema.classes)), rows),
            "all_classes": _tile(names, rows),
        }


@HEADS.register("binary")
class BinaryHead(ClassifierHead):
    def initial_logits(self) -> np.ndarray:
        return np.log(self.prior[1:] / self.prior[0])

    def curvature(self) -> np.ndarray:
        return 1 - 2 * self.prior[1:]

    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return tf.nn.softplus(tf.squeeze(logits, -1) * tf.cast(1 - 2 * targets, tf.float32))

    def predict(self, logits: tf.Tensor) -> Outputs:
        logistic = tf.sigmoid(logits)
        probabilities = tf.sigmoid(logits * [-1.0, 1.0])
        outputs = self._class_outputs(probabilities, tf.cast(logits > 0, tf.int64))
        return outputs | {"logits": logits, "logistic": logistic}

    def other_signatures(self, outputs: Outputs) -> dict[str, Outputs]:
        return super().other_signatures(outputs) | {"regression": {"outputs": outputs["logistic"]}}


@HEADS.register("multiclass")
class MulticlassHead(ClassifierHead):
    def initial_logits(self) -> np.ndarray:
        return np.log(self.prior * self.width)

    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)

    def predict(self, logits: tf.Tensor) -> Outputs:
        best = tf.argmax(logits, 1)[:, None]
        return self._class_outputs(tf.nn.softmax(logits), best) | {"logits": logits}


def _tile(row: tf.Tensor, multiples: tf.Tensor) -> tf.Tensor:
    tiled = tf.tile(row[None], multiples)
    tiled.set_shape([None, row.shape[0]])
    return tiled
