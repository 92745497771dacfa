"""The loss `softmax`, with arithmetic done by hand."""

from itertools import product
from math import log, nan

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep.config import Config, schema_of
from widedeep.core import WideDeepError
from widedeep.data.inference.infer import infer_config
from widedeep.model.batch import TrainingBatch
from widedeep.model.heads.multi import joint_head

BINARY = {"task": "binary", "kind": "int64", "classes": [0, 1]}
SOFTMAX = BINARY | {"loss": "softmax"}


def head_for(**labels):
    config = Config.from_dict({"labels": labels})
    return joint_head(config, schema_of(config), [np.array([0.5, 0.5])] * len(labels))


def logits_of(*chances):
    chances = np.float32(chances).reshape(len(chances), -1)
    return tf.constant(np.log(chances / (1 - chances)))


def batch_of(targets, groups, weights=None):
    weights = tf.constant([1] * len(groups) if weights is None else weights, tf.float32)
    return TrainingBatch({}, tf.constant(targets), weights, tf.constant(groups, tf.int64))


def loss(chance, share=1.0):
    """Of a row whose label has that chance, and which has that share of its group's chances."""
    return -0.25 * log(chance) - 0.75 * log(share)


def gradient(head, logits, batch):
    with tf.GradientTape() as tape:
        tape.watch(logits)
        total = tf.reduce_sum(head.training_loss(logits, batch) * batch.weight)
    return tape.gradient(total, logits).numpy()


def test_each_positive_row_competes_within_its_group():
    """Group 7 has two positives, group 3 has none, and group 9 has one row."""
    batch = batch_of([1, 0, 1, 0, 0, 1], [7, 3, 7, 7, 3, 9])
    losses = head_for(y=SOFTMAX).batch_loss(logits_of(0.5, 0.4, 0.2, 0.1, 0.3, 0.6), batch)
    expected = [loss(0.5, 5 / 8), loss(0.6), loss(0.2, 2 / 8), loss(0.9), loss(0.7), loss(0.6)]
    np.testing.assert_allclose(losses, expected, 1e-5)


def test_a_row_is_a_rival_by_its_weight():
    head, logits = head_for(y=SOFTMAX), logits_of(0.2, 0.1, 0.9, 0.5)
    batch = batch_of([1, 0, 1, 1], [1, 1, 1, 2], [2, 6, 0, 0])
    assert head.batch_loss(logits, batch).numpy()[0] == pytest.approx(loss(0.2, 0.4 / (0.4 + 0.6)))
    np.testing.assert_array_equal(gradient(head, logits, batch)[2:], 0)


def test_extreme_logits_have_finite_gradients():
    batch, logits = batch_of([1, 0, 1], [1, 1, 1], [1, 1, 0]), [[-300.0], [-200.0], [300.0]]
    found = gradient(head_for(y=SOFTMAX), tf.constant(logits), batch)
    np.testing.assert_allclose(found[:, 0], [-1, 0.75, 0], atol=1e-6)


@pytest.mark.parametrize("kept", [None, 0.25])
def test_true_probabilities_minimise_the_expected_loss(kept):
    """Each outcome of three rows is a group, weighted by its chance among the kept rows."""
    true, outcomes = np.array([0.6, 0.3, 0.05]), np.array(list(product([0, 1], repeat=3)))
    seen = true / (true + (1 - true) * (kept or 1))
    weights = np.where(outcomes, seen, 1 - seen).prod(1).repeat(3)
    targets = np.float32(outcomes.reshape(-1, 1)) if kept else np.int32(outcomes.ravel())
    batch = batch_of(targets, np.arange(8).repeat(3), weights)
    head = head_for(y=SOFTMAX | {"sampled_negatives": kept})
    found = gradient(head, logits_of(*np.tile(true, 8)), batch)
    np.testing.assert_allclose(found.reshape(8, 3).sum(0), 0, atol=1e-6)


def test_a_row_without_the_label_is_no_rival():
    batch = batch_of([[nan, 1], [nan, 0], [0, nan]], [1, 1, 1])
    logits = logits_of([0.5, 0.3], [0.5, 0.1], [0.5, 0.9])
    losses = head_for(a=BINARY, b=SOFTMAX).training_loss(logits, batch)
    np.testing.assert_allclose(losses, [loss(0.3, 3 / 4), loss(0.9), log(2)], 1e-5)


def test_a_rival_counts_for_the_rows_that_another_label_dropped():
    """The rows stand for 1 and 4, which are scaled to 0.4 and 1.6."""
    head = head_for(a=BINARY | {"sampled_negatives": 0.25}, b=SOFTMAX)
    batch = batch_of([[1.0, 1.0], [0.0, 0.0]], [1, 1])
    losses = head.training_loss(logits_of([0.2, 0.4], [0.2, 0.1]), batch)
    assert losses.numpy()[0] == pytest.approx(log(2) + 0.4 * loss(0.4, 0.4 / (0.4 + 4 * 0.1)))


def test_each_member_has_groups_of_its_own():
    batch = batch_of([1, 0], [5, 5]).by_members(2)
    losses = head_for(y=SOFTMAX).batch_loss(logits_of(0.3, 0.1, 0.2, 0.6), batch)
    np.testing.assert_allclose(losses[::2], [loss(0.3, 3 / 4), loss(0.2, 1 / 4)], 1e-5)


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_only_a_binary_label_takes_it(task):
    with pytest.raises(WideDeepError, match="It ranks a binary label's rows within a group"):
        Config.from_dict({"label": {"column": "y", "task": task, "loss": "softmax"}})


def test_grades_are_refused_because_of_the_loss():
    table = pd.DataFrame({"x": np.arange(40) / 7, "y": np.arange(40) % 4})
    with pytest.raises(WideDeepError, match="has 2, and the loss softmax is only for such a label"):
        infer_config(table, None, ["y"], overrides={"label.loss": "softmax"})
