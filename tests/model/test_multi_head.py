"""Several heads, other losses and sampled negatives, with arithmetic done by hand."""

from math import e, log, nan

import numpy as np
import pytest
import tensorflow as tf

from widedeep.config import Config, schema_of
from widedeep.core import MISSING_INT64, WideDeepError
from widedeep.model.batch import TrainingBatch
from widedeep.model.heads.multi import joint_head

BINARY = {"task": "binary", "kind": "int64", "classes": [0, 1]}
HALVES = np.array([0.5, 0.5])


def head_for(labels, priors):
    config = Config.from_dict({"labels": labels})
    return joint_head(config, schema_of(config), priors)


def test_a_row_counts_for_the_labels_that_it_has():
    """Row 0 has all labels, row 1 only `size`, and row 2 only `minutes`, standardised as -1."""
    labels = {
        "click": BINARY,
        "size": {"task": "multiclass", "kind": "bytes", "classes": list("sml"), "loss_weight": 0.5},
        "minutes": {"task": "regression", "kind": "float", "loss_weight": 2},
    }
    head = head_for(labels, [HALVES, np.ones(3) / 3, np.array([10.0, 4.0])])
    wire = [1, MISSING_INT64, MISSING_INT64], ["l", "s", ""], [14.0, nan, 6.0]
    targets = head.targets((tf.constant(wire[0], tf.int64), *map(tf.constant, wire[1:])))
    logits = tf.constant([[log(3), 0, 0, log(2), 0.5]] * 3)
    with tf.GradientTape() as tape:
        tape.watch(logits)
        losses = head.training_loss(logits, TrainingBatch({}, targets, tf.ones(len(targets))))
    expected = [-log(3 / 4) - 0.5 * log(2 / 4) + 0.5**2, -0.5 * log(1 / 4), 1.5**2]
    np.testing.assert_allclose(losses, expected, 1e-6)
    learns = [[1, 1, 1, 1, 1], [0, 1, 1, 1, 0], [0, 0, 0, 0, 1]]
    np.testing.assert_array_equal(np.abs(tape.gradient(losses, logits)) > 0, learns)

    outputs = head.predict(logits)
    assert outputs["logistic"] is outputs["click/logistic"]
    np.testing.assert_allclose(outputs["logistic"][0], [0.75], 1e-6)
    np.testing.assert_allclose(outputs["size/probabilities"][0], [0.25, 0.25, 0.5], 1e-6)
    np.testing.assert_allclose(outputs["minutes/predictions"][0], [12])
    assert "predictions" not in outputs


def test_sampled_negatives_shift_their_label_and_weight_the_others():
    """Odds of 1 are 4 among the kept rows. For `buy`, the weights 1 and 4 become 0.4 and 1.6."""
    head = head_for({"click": BINARY | {"sampled_negatives": 0.25}, "buy": BINARY}, [HALVES] * 2)
    logits, targets = tf.zeros([2, 2]), tf.constant([[1.0, 1.0], [0.0, 0.0]])
    expected = [-log(4 / 5) + 0.4 * log(2), -log(1 / 5) + 1.6 * log(2)]
    np.testing.assert_allclose(
        head.training_loss(logits, TrainingBatch({}, targets, tf.ones(len(targets)))),
        expected,
        1e-6,
    )
    np.testing.assert_allclose(head.loss(logits, targets), [2 * log(2)] * 2, 1e-6)
    np.testing.assert_allclose(head.predict(logits)["logistic"], [[0.5], [0.5]])


def test_poisson():
    """The mean is 2, so the labels 0 and 6 are 0 and 3, and the logits 0 and 1 predict 2 and 2e."""
    labels = {"y": {"loss": "poisson", "kind": "int64"}}
    prior = head_for(labels, [None]).label_prior(tf.constant([0, 6]), np.array([2.0, 1.0]))
    head, logits = head_for(labels, [prior]), tf.constant([[0.0], [1.0]])
    losses = head.loss(logits, head.targets(tf.constant([0, 6])))
    np.testing.assert_allclose(losses, [1, e - 3 + 3 * log(3 / e)], 1e-5)
    np.testing.assert_allclose(head.predict(logits)["predictions"], [[2], [2 * e]], 1e-6)
    assert np.isfinite(head.predict(tf.constant([[1e4]]))["predictions"]).all()


def test_huber():
    """The median is 3 and the median distance 1, whatever the outlier."""
    labels = {"y": {"loss": "huber", "kind": "float"}}
    prior = head_for(labels, [None]).label_prior(tf.constant([1.0, 2, 3, 4, 1e9]), np.ones(5))
    np.testing.assert_allclose(prior, [3, 1.4826])
    losses = head_for(labels, [prior]).loss(tf.zeros([2, 1]), tf.constant([1.0, -10.0]))
    np.testing.assert_allclose(losses, [0.5, 1.345 * (10 - 1.345 / 2)], 1e-6)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"a": {"loss": "poison"}}, "Did you mean 'poisson'"),
        ({"a": BINARY | {"loss": "huber"}}, "a binary label has no loss 'huber'"),
        ({"a": {"task": "regression", "sampled_negatives": 0.5}}, "is for a binary label"),
        ({name: {"sampled_negatives": 0.5} for name in "ab"}, "both a and b"),
        ({"a": {}, "b": {"weight": "w"}}, "give it on the first label"),
        ({"a": {"column": "b"}}, "named after its column"),
    ],
)
def test_labels_that_are_refused(labels, message):
    with pytest.raises(WideDeepError, match=message):
        Config.from_dict({"labels": labels})
