"""Each head's loss, metrics and outputs, from planted weights and arithmetic done by hand."""

from math import log

import numpy as np
import pytest
import tensorflow as tf

from widedeep.config import Config
from widedeep.model.batch import TrainingBatch
from widedeep.model.network import WideDeep
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import Statistics
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.fit.validation import Validation
from widedeep.trainer.step.learner import Learner


def run_planted(label, prior, rows, bias, labels, weights):
    """The validation metrics and the outputs of a wide model; example `i` has `rows[i]`."""
    feature = {"type": "categorical", "kind": "int64", "identity_buckets": len(rows)}
    config = Config.from_dict(
        {
            "label": {"column": "y", **label},
            "features": {"c": feature},
            "model": {"type": "wide"},
            "train": {"wide": {"optimizer": "ftrl"}},
        }
    )
    statistics = Statistics([], [], np.empty((0, 2)), [], {}, np.array(prior), 1.0)
    spec = NetworkSpec(config, statistics)
    network = WideDeep(spec)
    network.named_weights()["wide.wide"].assign(np.pad(rows, [(2, 0), (0, 0)]))
    network.named_weights()["bias"].assign([[bias]])
    inputs = {"wide_0": 2 + tf.range(len(rows))[:, None]}
    batch = TrainingBatch(inputs, spec.head.targets(tf.constant(labels)), tf.constant(weights))
    outputs = spec.head.predict(network(inputs))
    batches = tf.data.Dataset.from_tensors(batch)
    metrics = Validation(Learner(network, Cluster()), batches).measure()
    return metrics, {name: tensor.numpy() for name, tensor in outputs.items()}


def test_binary():
    """The logits are log 3, -log 4 and log 9, so the positive class has 3/4, 1/5 and 9/10.

    The positive row ranks above the negative of weight 2, and below the one of weight 1.
    """
    metrics, outputs = run_planted(
        {"task": "binary", "kind": "bytes", "classes": ["no", "yes"]},
        prior=[0.5, 0.5],
        rows=[[0.0], [-log(12)], [log(3)]],
        bias=[log(3)],
        labels=["yes", "no", "no"],
        weights=[1.0, 2.0, 1.0],
    )
    loss = -(log(3 / 4) + 2 * log(4 / 5) + log(1 / 10)) / 4
    assert metrics == pytest.approx({"loss": loss, "auc": 2 / 3, "accuracy": 3 / 4})
    np.testing.assert_allclose(outputs["logits"], np.log([[3], [1 / 4], [9]]), 1e-6)
    np.testing.assert_allclose(outputs["logistic"], [[0.75], [0.2], [0.9]], 1e-6)
    np.testing.assert_allclose(
        outputs["probabilities"], [[0.25, 0.75], [0.8, 0.2], [0.1, 0.9]], 1e-6
    )
    assert outputs["class_ids"].tolist() == [[1], [0], [1]]
    assert outputs["classes"].tolist() == [[b"yes"], [b"no"], [b"yes"]]
    assert outputs["all_class_ids"].tolist() == [[0, 1]] * 3
    assert outputs["all_classes"].tolist() == [[b"no", b"yes"]] * 3


def test_multiclass():
    """The bias doubles the first class, so the odds are 2:3:5 and 6:1:1."""
    metrics, outputs = run_planted(
        {"task": "multiclass", "kind": "bytes", "classes": ["c", "a", "b"]},
        prior=[1 / 3] * 3,
        rows=np.log([[1, 3, 5], [3, 1, 1]]),
        bias=[log(2), 0.0, 0.0],
        labels=["a", "c"],
        weights=[1.0, 3.0],
    )
    loss = -(log(3 / 10) + 3 * log(6 / 8)) / 4
    assert metrics == pytest.approx({"loss": loss, "accuracy": 3 / 4})
    np.testing.assert_allclose(outputs["logits"], np.log([[2, 3, 5], [6, 1, 1]]), 1e-6)
    np.testing.assert_allclose(
        outputs["probabilities"], [[0.2, 0.3, 0.5], [0.75, 0.125, 0.125]], 1e-6
    )
    assert outputs["class_ids"].tolist() == [[2], [0]]
    assert outputs["classes"].tolist() == [[b"b"], [b"c"]]
    assert outputs["all_classes"].tolist() == [[b"c", b"a", b"b"]] * 2


def test_regression():
    """Labels have mean 100 and deviation 10, so the logits 1.5 and -0.5 predict 115 and 95.

    They miss by 5 and -20, which is 0.5 and -2 deviations. The loss is half of their square.
    """
    metrics, outputs = run_planted(
        {"task": "regression", "kind": "float"},
        prior=[100.0, 10.0],
        rows=[[1.0], [-1.0]],
        bias=[0.5],
        labels=[110.0, 115.0],
        weights=[3.0, 1.0],
    )
    expected = {"loss": (3 * 0.125 + 2) / 4, "rmse": (475 / 4) ** 0.5, "mae": 35 / 4}
    assert metrics == pytest.approx(expected)
    assert {name: values.tolist() for name, values in outputs.items()} == {
        "predictions": [[115], [95]]
    }
