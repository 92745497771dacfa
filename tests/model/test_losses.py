"""The regression losses: their values against scikit-learn's, and which one is chosen."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn import metrics as sk

from widedeep import api
from widedeep.config import Config, schema_of
from widedeep.core import WideDeepError, task_of
from widedeep.data.inference.infer import infer_config
from widedeep.data.shards.prepare import prepare_shards
from widedeep.metrics.metric_sets import GroundTruth, RegressionMetrics
from widedeep.model.heads.multi import head_of
from widedeep.trainer.input.split import Split, split_rows
from widedeep.trainer.plan.planner import make_plan

RANDOM = np.random.default_rng(0)
ROWS = 2000
SPEND = RANDOM.lognormal(3, 1, ROWS) * (RANDOM.random(ROWS) < 0.4)
WEIGHTS = RANDOM.random(ROWS) + 0.5


def head_for(**keys):
    label = {"column": "y", "kind": "float", "task": "regression", **keys}
    config = Config.from_dict(
        {"label": label, "features": {"x": {"type": "numeric", "kind": "float"}}}
    )
    prior = head_of(config.label, schema_of(config)).label_prior(tf.constant(SPEND), WEIGHTS)
    return head_of(config.label, schema_of(config), prior), task_of(config.label)


@pytest.mark.parametrize(
    ("keys", "metric", "oracle", "options", "unit"),
    [
        ({"loss": "tweedie"}, "tweedie_deviance", sk.mean_tweedie_deviance, {"power": 1.2}, 0.8),
        ({"tweedie_power": 1.5}, "tweedie_deviance", sk.mean_tweedie_deviance, {"power": 1.5}, 0.5),
        ({"loss": "quantile"}, "pinball_loss", sk.mean_pinball_loss, {"alpha": 0.5}, 1),
        ({"quantile": 0.9}, "pinball_loss", sk.mean_pinball_loss, {"alpha": 0.9}, 1),
    ],
)
def test_a_loss_and_its_metric(keys, metric, oracle, options, unit):
    head, task = head_for(**keys)
    logits = tf.constant(RANDOM.normal(size=(ROWS, 1)), tf.float32)
    predicted = head.predict(logits)["predictions"].numpy()[:, 0]
    wanted = oracle(SPEND, predicted, sample_weight=WEIGHTS, **options)
    found = RegressionMetrics(task).measure_one(metric, GroundTruth(SPEND, WEIGHTS), predicted)
    assert found.value == pytest.approx(wanted, rel=1e-5)

    def loss(logits):
        return np.average(head.loss(logits, head.targets(tf.constant(SPEND))), weights=WEIGHTS)

    halved = 2 if "power" in options else 1
    assert halved * loss(logits) * head.scale**unit == pytest.approx(wanted, rel=1e-4)
    best, *others = (loss(tf.fill([ROWS, 1], shift)) for shift in (0.0, -0.05, 0.05))
    assert best < min(others)  # training starts from the best constant


def test_a_quantile_model_is_gated_on_its_own_loss():
    _, task = head_for(quantile=0.9)
    assert (list(task.tolerances), task.loss_metric) == (["pinball_loss"], "pinball_loss")
    truth, high = GroundTruth(np.arange(10.0), np.ones(10)), np.full(10, 8.0)
    [(_, ratio)] = RegressionMetrics(task).against_constant(truth, high)
    assert ratio.value == pytest.approx(1)
    assert RegressionMetrics(task).measure_one(
        "quantile_coverage", truth, high
    ).value == pytest.approx(1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"loss": "huber", "quantile": 0.5}, "quantile is for the loss quantile, not huber"),
        ({"quantile": 90}, "less than 1"),
        ({"tweedie_power": 2}, "less than 2"),
        ({"loss": "tweedie", "offset": 5, "kind": "int64"}, "takes no offset"),
    ],
)
def test_wrong_keys_are_refused(keys, message):
    with pytest.raises(WideDeepError, match=message):
        head_for(**keys)


def table_of(labels):
    return pd.DataFrame({"x": RANDOM.normal(size=len(labels)), "y": labels})


@pytest.mark.parametrize(
    ("labels", "loss"),
    [
        (RANDOM.negative_binomial(1, 0.2, ROWS), "poisson"),
        (SPEND, "tweedie"),
        ((100 * SPEND).round(), "tweedie"),
        (SPEND + 1, None),
        (np.append(SPEND, -5), None),
        (RANDOM.normal(1, 1, ROWS).clip(0, 2), None),
    ],
    ids=["counts", "spend", "cents", "no zeros", "a refund", "no skew"],
)
def test_counts_and_amounts_get_their_loss(labels, loss):
    assert infer_config(table_of(labels), None, ["y"]).config.label.loss == loss


def test_a_chosen_loss_outlasts_convert_and_yields_to_a_given_one(tmp_path):
    api.convert(input=table_of(SPEND), output=tmp_path / "shards", label="y")
    assert infer_config(tmp_path / "shards", None, ["y"]).config.label.loss == "tweedie"
    for data in (table_of(SPEND), tmp_path / "shards"):
        given = infer_config(data, None, ["y"], overrides={"label.loss": "squared"})
        assert given.config.label.loss == "squared"


@pytest.mark.parametrize(("last", "lowest"), [(1.0, 0), (-1.0, -1)])
def test_a_label_that_is_never_negative_is_never_predicted_so(last, lowest, tmp_path, monkeypatch):
    monkeypatch.setattr(Split, "sample_rows", 20)  # one negative row is enough, wherever it is
    table = table_of(np.append(SPEND + 1, last))
    config = infer_config(table, None, ["y"], overrides={"model.auto_crosses": False}).config
    plan = make_plan(config, split_rows(config, prepare_shards(table, config, tmp_path)))
    head = head_of(plan.config.label, schema_of(config), plan.statistics.label)
    assert np.sign(head.predict(tf.constant([[-9.0], [0.0]]))["predictions"]).tolist() == [
        [lowest],
        [1],
    ]


@pytest.mark.slow
def test_a_quantile_is_learned_exported_and_evaluated(tmp_path):
    def rows(seed):
        x, noise = np.random.default_rng(seed).random((2, 4000))
        return pd.DataFrame({"x": x, "y": 100 * x * noise})

    keys = {"label.quantile": 0.9, "model.members": 1, "model.auto_crosses": False}
    keys |= {"train.wide.learning_rate": 0.004, "train.max_steps": 400}
    model = api.train(train=rows(0), label="y", set=keys, model_dir=tmp_path).model
    predicted = model.predict(pd.DataFrame({"x": [0.25, 0.75]}))["prediction"]
    assert predicted.tolist() == pytest.approx([22.5, 67.5], rel=0.06)
    assert model.evaluate(rows(1)).metrics["quantile_coverage"] == pytest.approx(1, abs=0.03)
