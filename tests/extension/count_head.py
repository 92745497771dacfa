"""The task `count`: a label such as visits, learned with a Poisson loss."""

import numpy as np
import tensorflow as tf

from widedeep.core.tasks import TASKS, Regression
from widedeep.model.heads import HEADS
from widedeep.model.heads.regression import RegressionHead


@TASKS.register("count")
class Count(Regression):
    loss_metric = "mae"


@HEADS.register("count")
class PoissonHead(RegressionHead):
    def label_prior(self, labels, weights):
        # What is subtracted from the label, and what it is then divided by.
        return np.array([0.0, np.average(labels, weights=weights)])

    def predicted_targets(self, logits):
        return tf.exp(logits)

    def logit_units(self):
        # The scale and the shift from a logit to what explanations add up to.
        return np.array([[1.0], [np.log(self.prior[1])]])

    def loss(self, logits, targets):
        return tf.nn.log_poisson_loss(targets, logits[:, 0])
