import numpy as np
import pytest
import tensorflow as tf

from widedeep.config import Config
from widedeep.model.batch import TrainingBatch
from widedeep.model.network import WideDeep
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import Statistics
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.step.learner import Learner


def wide_learner(members=1, **optimizer):
    """A regression on five rows of wide weights, all zero."""
    config = Config.from_dict(
        {
            "label": {"column": "y", "task": "regression", "kind": "float"},
            "features": {"c": {"type": "categorical", "kind": "int64", "identity_buckets": 3}},
            "model": {"type": "wide", "members": members},
            "train": {"wide": {"learning_rate": 0.5, "initial_accumulator": 9.0, **optimizer}},
        }
    )
    statistics = Statistics([], [], np.empty((0, 2)), [], {}, np.array([0.0, 1.0]), 1.0)
    learner = Learner(WideDeep(NetworkSpec(config, statistics)), Cluster())
    learner.initialise()
    learner.restart()
    return learner


def take_steps(learner, steps, folds=None):
    """Row 2 comes twice, with targets 1 and 3, and row 4 once, with -2 at twice the weight."""
    inputs, targets = {"wide_0": tf.constant([[2], [4], [2]])}, tf.constant([1.0, -2.0, 3.0])
    fold = tf.constant(folds) if folds else None
    batch = TrainingBatch(inputs, targets, tf.constant([1.0, 2.0, 1.0]), fold=fold)
    learner.train(iter(tf.data.Dataset.from_tensors(batch).repeat()), 0, steps)
    return learner.state()["wide.wide"].read()


def test_adagrad_sums_the_gradients_of_a_repeated_id():
    """The gradients are -4 and 4, so the first step is 0.5 * 4 / sqrt(9 + 16) = 0.4.

    Then they are -3.2 and 3.2, and the second step is 0.5 * 3.2 / sqrt(25 + 10.24). The bias has
    no gradient, as the two cancel.
    """
    weights = take_steps(wide_learner(optimizer="adagrad"), 2)
    moved = 0.4 + 1.6 / 35.24**0.5
    np.testing.assert_allclose(weights[:, 0], [0, 0, moved, 0, -moved], rtol=1e-6)


def test_ftrl_with_l1_and_l2():
    """Step 1: z = -4 and n = 25, so w = (4 - 1) / (5 / 0.5 + 2 * 2.5) = 0.2.

    Step 2: g = -3.6, n = 37.96, and z = -4 - 3.6 - 0.2 * (sqrt(n) - 5) / 0.5.
    """
    weights = take_steps(wide_learner(optimizer="ftrl", l1=1.0, l2=2.5), 2)
    root = 37.96**0.5
    moved = (7.6 + 0.4 * (root - 5) - 1) / (2 * root + 5)
    np.testing.assert_allclose(weights[:, 0], [0, 0, moved, 0, -moved], rtol=1e-6)


def test_l1_holds_a_weak_weight_at_zero():
    assert not take_steps(wide_learner(optimizer="ftrl", l1=4.5), 1).any()


def test_ftrl_goes_on_from_weights_that_it_did_not_learn():
    learner = wide_learner(optimizer="ftrl", l1=1.0, l2=2.5)
    learner.state()["wide.wide"].write(0, np.float32([[0], [0], [2], [0], [-2]]))  # the optimum
    learner.restart()
    np.testing.assert_allclose(take_steps(learner, 1)[:, 0], [0, 0, 2, 0, -2], rtol=1e-6)


def test_adam_on_rows_is_keras_adam_where_every_step_touches_them():
    import keras

    from widedeep.trainer.step import optimizers

    weight = keras.Variable(0.0)
    oracle = keras.optimizers.Adam(0.5, beta_1=optimizers.BETA1, beta_2=optimizers.BETA2)
    for _ in range(3):
        oracle.apply([2 * weight - 4], [weight])
    moved = float(weight.numpy())
    weights = take_steps(wide_learner(optimizer="adam"), 3)
    np.testing.assert_allclose(weights[:, 0], [0, 0, moved, 0, -moved], rtol=1e-4)


def test_a_member_never_learns_from_its_own_fold():
    weights = take_steps(wide_learner(members=2, optimizer="adagrad"), 1, folds=(0, 3, 4))
    assert weights[[2, 4]] == pytest.approx(np.array([[0, 0.4], [-0.4, 0]]))


def test_weight_decay_shrinks_the_rows_that_a_step_touches_and_dense_weights():
    """Step 1 is as without decay. Step 2 first keeps 1 - 0.5 * 0.2 of each weight."""
    plain, decayed = (wide_learner(optimizer="adagrad", weight_decay=d) for d in (0.0, 0.2))
    for learner in (plain, decayed):
        learner.state()["wide.wide"].write(0, np.float32([[7], [0], [0], [0], [0]]))
    lost = take_steps(plain, 2) - take_steps(decayed, 2)
    np.testing.assert_allclose(lost[:, 0], [0, 0, 0.04, 0, -0.04], atol=1e-6)

    for learner in (plain, decayed):
        learner.initialise()
        learner.network.logits.bias.assign([[[3.0]]])
        learner.restart()
        take_steps(learner, 1)
    biases = [learner.network.logits.bias.numpy().item() for learner in (plain, decayed)]
    assert biases[0] - biases[1] == pytest.approx(0.3)
