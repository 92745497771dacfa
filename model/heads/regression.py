"""The heads of the regression task, one for each loss."""

import numpy as np
import tensorflow as tf

from widedeep.model.heads.base import HEADS, Head, Outputs

_LARGEST_LOG_RATIO = 30.0
# In standard deviations of a normal label, where it keeps 95% of the squared error's efficiency.
_HUBER_DELTA = 1.345
_MAD_TO_DEVIATION = 1.4826


@HEADS.register("regression")
@HEADS.register("squared")
class RegressionHead(Head):
    """Learns the standardised label, so that its unit does not matter to the optimizers."""

    @property
    def scale(self) -> float:
        return float(self.prior[1])

    def logit_units(self) -> np.ndarray:
        """The prediction itself."""
        return np.array([[self.prior[1]], [self.prior[0]]])

    def label_prior(self, labels: tf.Tensor, weights: np.ndarray) -> np.ndarray:
        values = labels.numpy().astype(float)
        mean = np.average(values, weights=weights)
        return np.array([mean, np.average((values - mean) ** 2, weights=weights) ** 0.5 or 1.0])

    def targets(self, labels: tf.Tensor) -> tf.Tensor:
        return tf.cast((tf.cast(labels, tf.float64) - self.prior[0]) / self.prior[1], tf.float32)

    def labels_of(self, targets: np.ndarray) -> np.ndarray:
        # Rounding would leave a label of 0 just below it, where a ranking's gain is undefined.
        labels = targets.astype(float) * self.prior[1] + self.prior[0]
        return np.where(np.abs(labels) < 1e-6 * abs(self.prior[0]), 0.0, labels)

    def initial_logits(self) -> np.ndarray:
        return np.zeros(1)

    def predicted_targets(self, logits: tf.Tensor) -> tf.Tensor:
        """The inverse of the link function, which for the squared error is the identity."""
        return logits

    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return 0.5 * tf.square(tf.squeeze(logits, -1) - targets)

    def predict(self, logits: tf.Tensor) -> Outputs:
        # The prior's centre is subtracted in 64 bits already, so an offset only widens the output.
        dtype = tf.float64 if self.schema.label.offset else tf.float32
        targets = tf.cast(self.predicted_targets(logits), dtype)
        return {"predictions": targets * self.scale + float(self.prior[0])}

    def other_signatures(self, outputs: Outputs) -> dict[str, Outputs]:
        return {"regression": {"outputs": tf.cast(outputs["predictions"], tf.float32)}}


@HEADS.register("poisson")
class PoissonHead(RegressionHead):
    """For counts and amounts of 0 or more. The logit is the log of the label over its mean."""

    def logit_units(self) -> np.ndarray:
        """The log of the prediction."""
        return np.array([[1.0], [np.log(self.prior[1])]])

    def label_prior(self, labels: tf.Tensor, weights: np.ndarray) -> np.ndarray:
        return np.array([0.0, np.average(labels.numpy().astype(float), weights=weights) or 1.0])

    def predicted_targets(self, logits: tf.Tensor) -> tf.Tensor:
        return tf.exp(tf.minimum(logits, _LARGEST_LOG_RATIO))

    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Half the deviance, which is 0 for an exact prediction."""
        logits = tf.squeeze(logits, -1)
        return tf.exp(logits) - targets * (logits + 1) + tf.math.xlogy(targets, targets)


@HEADS.register("huber")
class HuberHead(RegressionHead):
    """Squared for small errors and linear for large ones, so that outliers pull little."""

    def label_prior(self, labels: tf.Tensor, weights: np.ndarray) -> np.ndarray:
        """The median and the spread around it, as outliers would inflate the usual two."""
        values = labels.numpy().astype(float)
        centre = _median(values, weights)
        distances = np.abs(values - centre)
        spread = _MAD_TO_DEVIATION * _median(distances, weights)
        return np.array([centre, spread or np.average(distances, weights=weights) or 1.0])

    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        errors = tf.abs(tf.squeeze(logits, -1) - targets)
        inner = tf.minimum(errors, _HUBER_DELTA)
        return inner * (errors - inner / 2)


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    order = np.argsort(values)
    return values[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]]
