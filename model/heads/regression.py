"""The head of the regression task."""

import numpy as np
import tensorflow as tf

from widedeep.model.heads.base import HEADS, Head, Outputs


@HEADS.register("regression")
class RegressionHead(Head):
    """Learns the standardised label, so that its unit does not matter to the optimizers."""

    @property
    def scale(self) -> float:
        return float(self.prior[1])

    def label_prior(self, labels: tf.Tensor, weights: np.ndarray) -> np.ndarray:
        values = labels.numpy().astype(float)
        mean = np.average(values, weights=weights)
        return np.array([mean, np.average((values - mean) ** 2, weights=weights) ** 0.5 or 1.0])

    def targets(self, labels: tf.Tensor) -> tf.Tensor:
        return tf.cast((tf.cast(labels, tf.float64) - self.prior[0]) / self.prior[1], tf.float32)

    def initial_logits(self) -> np.ndarray:
        return np.zeros(1)

    def predicted_targets(self, logits: tf.Tensor) -> tf.Tensor:
        """The inverse of the link function, which for the squared error is the identity."""
        return logits

    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return 0.5 * tf.square(tf.squeeze(logits, -1) - targets)

    def metric_sums(self, logits: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        errors = self.predicted_targets(logits)[:, 0] - targets
        return tf.reduce_sum(tf.stack([tf.square(errors), tf.abs(errors)]) * weights, 1)

    def metrics(self, sums: np.ndarray, total_weight: float) -> dict[str, float]:
        squared, absolute = sums / total_weight
        return {"rmse": float(squared**0.5 * self.prior[1]), "mae": float(absolute * self.prior[1])}

    def predict(self, logits: tf.Tensor) -> Outputs:
        return {"predictions": self.predicted_targets(logits) * self.scale + float(self.prior[0])}

    def other_signatures(self, outputs: Outputs) -> dict[str, Outputs]:
        return {"regression": {"outputs": outputs["predictions"]}}
