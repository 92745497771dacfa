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
        predictions = targets * self.scale + float(self.prior[0])
        return {"predictions": tf.nn.relu(predictions) if self.non_negative else predictions}

    def other_signatures(self, outputs: Outputs) -> dict[str, Outputs]:
        return {"regression": {"outputs": tf.cast(outputs["predictions"], tf.float32)}}


@HEADS.register("poisson")
class PoissonHead(RegressionHead):
    """For counts and amounts of 0 or more. The logit is the log of the label over its mean."""

    def logit_units(self) -> np.ndarray:
        """The log of the prediction."""
        return np.array([[1.0], [np.log(self.prior[1])]])

    def curvature(self) -> np.ndarray:
        return np.ones(1)

    def label_prior(self, labels: tf.Tensor, weights: np.ndarray) -> np.ndarray:
        return np.array([0.0, np.average(labels.numpy().astype(float), weights=weights) or 1.0])

    def predicted_targets(self, logits: tf.Tensor) -> tf.Tensor:
        return tf.exp(tf.minimum(logits, _LARGEST_LOG_RATIO))

    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Half the deviance, which is 0 for an exact prediction."""
        logits = tf.squeeze(logits, -1)
        return tf.exp(logits) - targets * (logits + 1) + tf.math.xlogy(targets, targets)


@HEADS.register("tweedie")
class TweedieHead(PoissonHead):
    """For amounts with many zeros. The variance grows with the mean to a power between 1 and 2."""

    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Half the deviance."""
        logits, power = tf.squeeze(logits, -1), self.schema.loss_parameter or 0.0
        up, down = 2 - power, power - 1
        fitted = tf.exp(up * logits) / up + targets * tf.exp(-down * logits) / down
        return fitted - targets**up / (up * down)


@HEADS.register("huber")
class HuberHead(RegressionHead):
    """Squared for small errors and linear for large ones, so that outliers pull little."""

    def label_prior(self, labels: tf.Tensor, weights: np.ndarray) -> np.ndarray:
        """The median and the spread around it, as outliers would inflate the usual two."""
        values = labels.numpy().astype(float)
        centre = _quantile(values, weights)
        distances = np.abs(values - centre)
        spread = _MAD_TO_DEVIATION * _quantile(distances, weights)
        return np.array([centre, spread or np.average(distances, weights=weights) or 1.0])

    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        errors = tf.abs(tf.squeeze(logits, -1) - targets)
        inner = tf.minimum(errors, _HUBER_DELTA)
        return inner * (errors - inner / 2)


@HEADS.register("quantile")
class QuantileHead(RegressionHead):
    """Predicts the value that a given share of like rows' labels stay at or below."""

    def label_prior(self, labels: tf.Tensor, weights: np.ndarray) -> np.ndarray:
        values = labels.numpy().astype(float)
        centre = _quantile(values, weights, self.schema.loss_parameter or 0.0)
        return np.array([centre, np.average(np.abs(values - centre), weights=weights) or 1.0])

    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """The pinball loss."""
        errors, level = targets - tf.squeeze(logits, -1), self.schema.loss_parameter or 0.0
        return tf.maximum(level * errors, (level - 1) * errors)


def _quantile(values: np.ndarray, weights: np.ndarray, level: float = 0.5) -> float:
    order = np.argsort(values)
    return values[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() * level)]]
