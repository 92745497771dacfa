import json
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy.special import expit
from sklearn import datasets
from sklearn.metrics import roc_auc_score
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from widedeep import api
from widedeep.trainer.fit.probes import Trial, ranked
from widedeep.trainer.fit.reporting import reporting
from widedeep.trainer.stored.model_dir import ModelDir


def test_census_reaches_its_quality_floor(census_model, census_dir):
    metrics = api.evaluate(model=census_model.export, data=census_dir / "test.csv.gz").metrics
    assert metrics["auc"] >= 0.925
    assert metrics["calibration_error"] < 0.02


def test_every_feature_type_carries_its_signal(shop_model, shop_table, answers):
    table = shop_table(3000, seed=1)
    logits = answers(shop_model.model_dir, table)["logits"][:, 0]
    causes = [table["age"] == "red", table["when"].dt.day_of_week >= 5, table["unit price"] < 1]
    for cause in [*causes, table["history"].map(lambda items: 3 in items)]:
        assert logits[cause].mean() - logits[~cause].mean() > 0.6


@pytest.mark.parametrize(
    ("keys", "stored"),
    [
        ({"model__type": "wide"}, {"bias", "wide"}),
        ({"model__type": "deep", "train__deep__optimizer": "adagrad"}, None),
    ],
)
@pytest.mark.slow
def test_one_side_alone(fit, clicks, answers, final_weights, keys, stored):
    result = fit(clicks(3000)[0], train__max_steps=200, **keys)
    table, signal = clicks(2000, seed=1)
    logits = answers(result.model_dir, table)["logits"][:, 0]
    assert roc_auc_score(table["y"], logits) > roc_auc_score(table["y"], signal) - 0.03
    names = {name.split(".")[0] for name in final_weights(result.model_dir)}
    assert names == stored if stored else not any("wide" in name for name in names)


@pytest.mark.slow
def test_a_tiny_multiclass_table_trains_untuned(tmp_path, answers):
    iris = datasets.load_iris(as_frame=True).frame.sample(frac=1, random_state=0)
    result = api.train(train=iris[:100], label="target", model_dir=tmp_path)
    predicted = answers(result.model_dir, iris[100:])["class_ids"][:, 0]
    assert (predicted == iris["target"][100:]).mean() >= 0.9


@pytest.mark.slow
def test_rare_positives_are_ranked_and_calibrated(fit, clicks, answers):
    result = fit(clicks(40_000, offset=-7)[0])
    table, signal = clicks(40_000, seed=1, offset=-7)
    scores = answers(result.model_dir, table)["logistic"][:, 0]
    assert table["y"].mean() < 0.01
    assert roc_auc_score(table["y"], scores) > roc_auc_score(table["y"], signal) - 0.03
    assert scores.mean() == pytest.approx(expit(signal).mean(), rel=0.25)


@pytest.mark.slow
def test_regression_on_large_labels_with_dirty_columns(fit, clicks, answers):
    table, signal = clicks(2000)
    dirty = np.resize([np.inf, -np.inf, 1e38, -2.0, np.nan, 1e-44, 0.0], 2000)
    table = table.assign(y=250_000 + 40_000 * signal, dirty=dirty, empty=np.nan, constant=1.0)
    table.loc[0, "constant"] = np.nan
    numeric = {f"features__{name}__type": "numeric" for name in ("empty", "constant")}
    result = fit(table, train__max_steps=600, **numeric)
    errors = answers(result.model_dir, table)["predictions"][:, 0] - table["y"]
    assert np.sqrt(np.mean(errors**2)) < 0.15 * table["y"].std()


@pytest.mark.slow
def test_example_weights_count(fit, answers):
    table = pd.DataFrame({"c": ["a", "a", "b", "b"], "y": [0, 1] * 2, "w": [100, 900, 900, 100]})
    result = fit(pd.concat([table] * 500), label__weight="w", train__max_steps=200)
    assert answers(result.model_dir, table)["logistic"][::2, 0] == pytest.approx(
        [0.9, 0.1], abs=0.03
    )


@pytest.mark.slow
def test_early_stopping_keeps_the_best_weights(fit, clicks, answers):
    table, validation = clicks(300, items=range(100))[0], clicks(500, 1, range(100))[0]
    result = fit(table, eval=validation, train__patience=2, train__validate_every=16)
    curve = json.loads((result.model_dir / "summary.json").read_text())["curve"]
    losses = [point["validation_loss"] for point in curve]
    assert curve[np.argmin(losses)]["step"] == result.best_step < result.steps
    logits = answers(result.model_dir, validation)["logits"][:, 0]
    kept_loss = np.logaddexp(0, logits * (1 - 2 * validation["y"])).mean()
    assert kept_loss == pytest.approx(min(losses), rel=1e-5)
    assert result.metrics["auc"] == pytest.approx(roc_auc_score(validation["y"], logits), abs=1e-3)

    events = EventAccumulator(str(result.model_dir / "tensorboard" / "validation")).Reload()
    assert "loss" in events.PluginTagToContent("scalars")
    assert [event.step for event in events.Tensors("loss")] == [point["step"] for point in curve]


def test_the_best_of_three_wide_rates_is_chosen(census_model):
    run = ModelDir(census_model.model_dir).read_run()
    losses = [trial["validation_loss"] for trial in run.probes]
    assert len(losses) == 3
    assert losses[0] <= 1.03 * min(losses)
    assert run.resolved.train.wide.learning_rate == run.probes[0]["learning_rate"]


def test_close_trials_are_judged_by_where_they_are_heading():
    """0.02 is heading for 0.97 and 0.1 for 0.98. 0.004 gains fastest, but is too far behind."""
    trials = {0.1: (1.0, 0.01), 0.02: (1.01, 0.02), 0.004: (1.2, 0.3), 0.5: (np.inf, 0)}
    assert ranked({rate: Trial(*each) for rate, each in trials.items()}, 0) == [0.02, 0.1, 0.004]


def test_a_higher_rate_must_gain_the_margin_for_each_step_up():
    losses = {0.004: 1.025, 0.02: 1.005, 0.1: 1.0}
    trials = {rate: Trial(loss, 0) for rate, loss in losses.items()}
    assert ranked(trials, 0) == [0.1, 0.02, 0.004]
    assert ranked(trials, 0.01) == [0.02, 0.1, 0.004]


@pytest.mark.slow
def test_a_diverging_run_stops_and_exports_nothing(tmp_path, clicks):
    table, signal = clicks(500)
    with pytest.raises(api.WideDeepError, match="finite"):
        api.train(
            train=table.assign(y=signal),
            label="y",
            set=["train.deep.learning_rate=1e30", "train.wide.learning_rate=1", "model.members=1"],
            model_dir=tmp_path / "model",
            export_dir=tmp_path / "export",
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_record_that_fails_in_the_graph_gets_a_plain_message(tmp_path):
    many = list(range(400))
    table = pd.DataFrame({"a": [many] * 20, "b": [many] * 20, "y": [0, 1] * 10})
    listed = {"type": "categorical", "list": True}
    config = {"label": {"column": "y"}, "features": {"a": listed, "b": listed}}
    config |= {"crosses": [{"features": ["a", "b"]}]}
    with pytest.raises(api.WideDeepError, match="over 100,000 items in one row") as refusal:
        api.train(train=table, config=api.Config.from_dict(config), model_dir=tmp_path)
    assert len(str(refusal.value)) < 150


def test_logs_that_cannot_be_written_are_named(tmp_path, monkeypatch):
    denied = tf.errors.PermissionDeniedError(
        None, None, "events.out; Permission denied\n\tCreating"
    )
    monkeypatch.setattr(tf.summary, "create_file_writer", Mock(side_effect=denied))
    with pytest.raises(api.WideDeepError) as caught, reporting(1, 1, ModelDir(tmp_path)):
        pass
    assert str(caught.value) == f"Cannot write {tmp_path}/tensorboard: Permission denied."


def test_a_table_too_large_for_memory_is_refused(fit, clicks):
    with pytest.raises(api.WideDeepError, match=r"GiB.*'item', with 2,000,000,001 rows"):
        fit(clicks(100)[0], features__item__hash_buckets=2 * 10**9, model__embedding_dim=1024)


def test_a_folder_with_other_peoples_files_is_left_alone(fit, clicks, tmp_path):
    (tmp_path / "model" / "weights").mkdir(parents=True)
    with pytest.raises(api.WideDeepError, match="did not write"):
        fit(clicks(100)[0])
    assert [path.name for path in (tmp_path / "model").iterdir()] == ["weights"]


@pytest.mark.slow
def test_more_columns_than_rows_stay_near_a_constant_and_say_so(tmp_path, caplog):
    random = np.random.default_rng(0)
    cells = random.normal(size=(1120, 150))
    y = cells[:, :3].sum(1) + random.logistic(size=len(cells)) > 0
    table = pd.DataFrame(cells).add_prefix("f").assign(y=y)
    result = api.train(train=table[:120], label="y", model_dir=tmp_path)
    assert result.model.evaluate(table[120:]).metrics["normalized_entropy"] < 1.05
    assert "than a constant" in caplog.text
