"""Validation's metrics and the stop metric, from planted logits."""

from math import log, nan

import numpy as np
import pytest
import tensorflow as tf
from sklearn import metrics as sk

from widedeep.config import Config
from widedeep.core import WideDeepError
from widedeep.model.batch import TrainingBatch
from widedeep.model.network import WideDeep
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import Statistics
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.fit.stop_metric import StopMetric
from widedeep.trainer.fit.validation import Validation
from widedeep.trainer.step.learner import Learner

BINARY = {"task": "binary", "kind": "int64", "classes": [0, 1]}
REGRESSION = {"task": "regression", "kind": "float"}
THREE_CLASSES = {"task": "multiclass", "kind": "bytes", "classes": list("sml")}
HALVES = [0.5, 0.5]
# The last row has no weight. The first group's positive is second of three, the other's first.
LABELS = [0, 1, 1, 0, 0, 1]
SCORES = np.array([[0.9], [0.8], [0.7], [0.2], [0.1], [0.95]])
WEIGHTS = [1.0, 1, 1, 1, 1, 0]
GROUPS = np.array([-(2**62), 5, -(2**62), 5, -(2**62), 5])


def config_of(labels, stop_metric=None, group=None):
    train = {"wide": {"optimizer": "ftrl"}, "stop_metric": stop_metric}
    features = {"c": {"type": "categorical", "kind": "int64", "identity_buckets": 50}}
    sections = {"labels": labels, "features": features, "data": {"group": group}, "train": train}
    return Config.from_dict(sections | {"model": {"type": "wide"}})


def measured(config, priors, logits, targets, weights, groups=None):
    """In batches of four, so that the metrics must join them."""
    first, *others = map(np.array, priors)
    statistics = Statistics([], [], np.empty((0, 2)), [], {}, first, 1.0, others)
    network = WideDeep(NetworkSpec(config, statistics))
    network.named_weights()["wide.wide"].assign(np.pad(logits, [(2, 50 - len(logits)), (0, 0)]))
    network.named_weights()["bias"].assign(np.zeros((1, 1, len(logits[0]))))
    inputs = {"wide_0": 2 + tf.range(len(logits))[:, None]}
    rows = TrainingBatch(inputs, tf.constant(targets), tf.constant(weights, tf.float32), groups)
    batches = tf.data.Dataset.from_tensor_slices(rows).batch(4)
    return Validation(Learner(network, Cluster()), batches).measure()


@pytest.mark.parametrize(
    ("name", "value", "loss"),
    [
        ("auc", 4 / 6, -4 / 6),
        ("gauc", 0.7, -0.7),
        ("mrr", 0.75, -0.75),
        ("recall@1", 0.5, -0.5),
        ("ndcg@7", 0.81546, -0.81546),
        ("calibration", 1.35, 0.35),
        ("log_loss", 0.64218, 0.64218),
    ],
)
def test_a_binary_stop_metric_by_hand(name, value, loss):
    config = config_of({"y": BINARY}, name, "g")
    found = measured(config, [HALVES], np.log(SCORES / (1 - SCORES)), LABELS, WEIGHTS, GROUPS)[name]
    assert (found, StopMetric.of(config).as_loss(found)) == pytest.approx((value, loss), abs=1e-5)


def test_an_undefined_metric_is_left_out_unless_the_run_stops_on_it():
    one_class = [HALVES], SCORES, [1] * 6, WEIGHTS
    assert measured(config_of({"y": BINARY}), *one_class).keys() == {"loss", "accuracy"}
    with pytest.raises(WideDeepError, match="auc is undefined on the validation rows"):
        measured(config_of({"y": BINARY}, "auc"), *one_class)


def test_the_other_tasks():
    rng = np.random.default_rng(0)
    y, p, w = rng.integers(0, 3, 50), rng.dirichlet(np.ones(3), 50), rng.random(50)
    found = measured(config_of({"y": THREE_CLASSES}), [[1 / 3] * 3], np.log(p), y.tolist(), w)
    assert found["accuracy"] == pytest.approx(sk.accuracy_score(y, p.argmax(1), sample_weight=w))
    config = config_of({"y": REGRESSION | {"loss": "poisson"}}, "poisson_deviance")
    found = measured(config, [[0.0, 1.0]], np.log(p[:, :1]), np.float32(y), w)
    expected = sk.mean_poisson_deviance(y, p[:, 0], sample_weight=w)
    assert found["poisson_deviance"] == pytest.approx(expected, rel=1e-5)


def test_each_label_is_measured_on_the_rows_that_have_it():
    """Row 0 has all labels, row 1 only `size`, and row 2 only `minutes`, predicted as 12."""
    config = config_of({"click": BINARY, "size": THREE_CLASSES, "minutes": REGRESSION})
    targets = [[1, 2, 1], [nan, 0, nan], [nan, nan, -1]]
    priors, logits = [HALVES, [1 / 3] * 3, [10.0, 4.0]], [[log(3), 0, 0, log(2), 0.5]] * 3
    found = measured(config, priors, logits, np.float32(targets), [1, 3, 1])
    del found["loss"]
    assert found == pytest.approx(
        {"accuracy": 1, "click/accuracy": 1, "size/accuracy": 1 / 4}
        | {"minutes/rmse": ((2**2 + 6**2) / 2) ** 0.5, "minutes/mae": 4}
    )


@pytest.mark.parametrize(
    ("name", "label", "message"),
    [
        ("acu", BINARY, "Did you mean 'auc'"),
        ("ndcg", BINARY, "Did you mean 'ndcg@"),
        ("ndcg@0", BINARY, "no metric 'ndcg@0'"),
        ("auc@3", BINARY, "no metric 'auc@3'"),
        ("gauc", BINARY, "Give --group"),
        ("gauc", REGRESSION, "A regression label has no metric 'gauc'"),
        ("top_3_accuracy", THREE_CLASSES, "no metric"),
    ],
)
def test_a_name_that_evaluate_would_not_print_is_refused(name, label, message):
    with pytest.raises(WideDeepError, match=message):
        StopMetric.of(config_of({"y": label}, name))
