"""What every head offers."""

from abc import ABC, abstractmethod

import numpy as np
import tensorflow as tf

from widedeep.core import Registry, Schema, task_of
from widedeep.model.batch import TrainingBatch
from widedeep.model.features.parsing import Parsed

Outputs = dict[str, tf.Tensor]


class Head(ABC):
    """Turns logits [N, width] into a task's loss and outputs. It has no weights.

    `prior` is what `label_prior` found in the training labels.
    """

    def __init__(self, schema: Schema, prior: np.ndarray | None = None) -> None:
        self.schema, self.width = schema, task_of(schema).logits
        self.prior = np.zeros(0) if prior is None else prior
        self.non_negative = False

    @property
    def heads(self) -> dict[str, "Head"]:
        """The head of each label, in the order of their logits."""
        return {self.schema.label.name: self}

    @property
    def scale(self) -> float:
        """The size of a typical difference between two scores."""
        return 1.0

    def logit_units(self) -> np.ndarray:
        """[2, width]: the scale and then the shift that give logits as users know them."""
        return np.repeat([[1.0], [0.0]], self.width, 1)

    def curvature(self) -> np.ndarray:
        """[width]: a score's second derivative by its logit over its first, near the prior."""
        return np.zeros(self.width)

    def in_units(self, logits: tf.Tensor) -> tf.Tensor:
        """Logits by `logit_units`: float32, or float64 if a label has an offset."""
        is_exact = any(head.schema.label.offset for head in self.heads.values())
        dtype = tf.float64 if is_exact else tf.float32
        scale, shift = self.logit_units().astype(dtype.as_numpy_dtype)
        return tf.cast(logits, dtype) * scale + shift

    @abstractmethod
    def label_prior(self, labels: tf.Tensor, weights: np.ndarray) -> np.ndarray:
        """What the head needs to know of a sample of wire labels."""

    @abstractmethod
    def targets(self, labels: tf.Tensor) -> tf.Tensor:
        """Wire labels [N] as `loss` takes them."""

    def targets_in(self, columns: Parsed) -> tf.Tensor:
        return self.targets(columns[self.schema.label.name])

    def labels_of(self, targets: np.ndarray) -> np.ndarray:
        """The inverse of `targets`, but with each class as its index."""
        return targets.astype(np.int64)

    @abstractmethod
    def initial_logits(self) -> np.ndarray:
        """The best constant logits, [width]."""

    @abstractmethod
    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Each row's loss, [N]."""

    def batch_loss(self, logits: tf.Tensor, batch: TrainingBatch) -> tf.Tensor:
        """`loss`, for a head that needs more of the batch than its targets, such as its groups.

        The caller multiplies it by the rows' weights, some of which may be 0.
        """
        return self.loss(logits, batch.target)

    def training_loss(self, logits: tf.Tensor, batch: TrainingBatch) -> tf.Tensor:
        """`batch_loss`, where the rows are sampled as the training rows are."""
        return self.batch_loss(logits, batch)

    def sampling_weights(self, targets: tf.Tensor, kept: float | None = None) -> tf.Tensor | None:
        """How many rows each row stands for. None if no row was dropped.

        `kept` is the share of the negatives in these rows, if not that in the training rows.
        """
        return None

    @abstractmethod
    def predict(self, logits: tf.Tensor) -> Outputs:
        """The outputs of the `predict` signature, named and shaped as the Estimator's."""

    @abstractmethod
    def other_signatures(self, outputs: Outputs) -> dict[str, Outputs]:
        """The outputs of `classification` and `regression`, picked from those of `predict`."""


# By the name of their task, or of one of a task's `losses`.
HEADS = Registry[Head]("head for the task")
