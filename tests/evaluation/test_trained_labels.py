"""One trained model with a group, sampled negatives and heads of all three tasks."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

from widedeep import api

pytestmark = pytest.mark.slow


def log(count, seed):
    rng, request = np.random.default_rng(seed), np.arange(count) // 5
    x, hour = rng.normal(size=count), rng.integers(0, 24, count)[request]
    size = np.array(["l", "m", "s"])[np.digitize(x + rng.normal(0, 0.3, count), [-0.5, 0.5])]
    return pd.DataFrame(
        {
            "request": request,
            "x": x,
            "hour": hour,
            "plays": pd.Series(rng.poisson(np.exp(x / 2))).mask(rng.random(count) < 0.3),
            "clicked": (rng.random(count) < expit(2 * x - 2)).astype(int),
            "size": pd.Series(size).mask(rng.random(count) < 0.3),
        }
    )


def sampled(rows):
    return rows[(rows.clicked == 1) | (np.random.default_rng(0).random(len(rows)) < 0.25)]


@pytest.fixture(scope="module")
def export(train_once):
    keys = {"labels.clicked.sampled_negatives": 0.25, "labels.plays.loss": "poisson"}
    keys |= {"model.members": 1, "model.hidden_units": [16], "model.auto_crosses": False}
    keys |= {"train.max_steps": 150, "train.wide.learning_rate": 0.3}
    options = {"label": ["size", "clicked", "plays"], "group": "request", "set": keys}
    return train_once("three-labels", train=sampled(log(20_000, 0)), **options).export


def test_metrics_are_those_of_the_predictions_local_and_served(export, tmp_path):
    data, output = log(2000, 1), tmp_path / "out.parquet"
    api.predict(model=export, data=data, keep=["clicked", "plays", "size"], output=output)
    local = pd.read_parquet(output)
    with api.serve(model_base_path=export.parent, port=0, rest_api_port=-1) as server:
        for target in (server.target, server.rest_url):
            api.predict(target=target, model_name="default", data=data, output=output)
            pd.testing.assert_frame_equal(pd.read_parquet(output), local.iloc[:, 3:], atol=1e-5)

    size, clicked, plays = api.evaluate(model=export, data=data).labels.values()
    rows = local.dropna(subset="size")
    assert size.metrics["accuracy"] == pytest.approx((rows["size"] == rows.prediction).mean())
    auc = sk.roc_auc_score(local.clicked, local["clicked/probability"])
    assert clicked.metrics["auc"] == pytest.approx(auc, abs=1e-5)
    assert clicked.metrics["gauc"] > 0.8
    rows = local.dropna(subset="plays")
    deviance = sk.mean_poisson_deviance(rows.plays, rows["plays/prediction"])
    assert plays.metrics["poisson_deviance"] == pytest.approx(deviance, abs=1e-5)


def test_sampled_rows_give_the_metrics_of_all_rows_once_that_is_said(export, tmp_path, caplog):
    data, report = log(20_000, 2), tmp_path / "report.html"
    whole = api.evaluate(model=export, data=data).labels
    assert "--sampled_negatives" not in caplog.text
    with pytest.raises(api.WideDeepError, match=r"--sampled_negatives 0\.25"):
        api.evaluate(model=export, data=sampled(data))
    found = api.evaluate(model=export, data=sampled(data), sampled_negatives=0.25, report=report)
    for label, metric in (("clicked", "calibration"), ("clicked", "pr_auc"), ("plays", "mae")):
        expected = whole[label].metrics[metric]
        assert found.labels[label].metrics[metric] == pytest.approx(expected, rel=0.04)
    assert "Poisson deviance" in report.read_text()


def test_each_label_and_class_is_explained_in_its_own_units(export):
    model, rows = api.load(export), log(50, 2)
    predicted = model.predict(rows)
    assert predicted["clicked/prediction"].dtype == rows["clicked"].dtype
    for label, inverse, column in (
        ("clicked", expit, "probability"),
        ("plays", np.exp, "prediction"),
    ):
        found = model.explain(rows, label=label)
        np.testing.assert_allclose(inverse(found.sum(axis=1)), predicted[f"{label}/{column}"], 1e-4)
        assert found["x"].std() > 3 * found["hour"].std()
    by_class = [model.explain(rows, class_name=name).sum(axis=1) for name in "lms"]
    expected = predicted[[f"probability_{name}" for name in "lms"]]
    np.testing.assert_allclose(softmax(np.transpose(by_class), 1), expected, atol=1e-5)
    np.testing.assert_allclose(model.explain(rows).sum(axis=1), np.max(by_class, 0))
    for options, message in (
        ({"label": "play"}, "no label 'play'"),
        ({"class_name": "xl"}, "no class 'xl'"),
        ({"label": "clicked", "class_name": 1}, "one logit"),
    ):
        with pytest.raises(api.WideDeepError, match=message):
            model.explain(rows, **options)
