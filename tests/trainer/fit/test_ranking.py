"""Training with groups, several labels, sampled negatives, a stop metric and found crosses."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score

from widedeep import api
from widedeep.config import Config
from widedeep.core import WideDeepError
from widedeep.data.shards.prepare import prepare_shards
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import Statistics
from widedeep.trainer.input.batches import InputPipeline
from widedeep.trainer.input.split import split_rows
from widedeep.trainer.stored.model_dir import ModelDir


@pytest.fixture
def log(clicks):
    """Requests of five rows. `z` needs a click, and `minutes` is known only after one."""

    def make(rows, seed=0):
        table, _ = clicks(rows, seed, offset=-2.0)
        random = np.random.default_rng(seed + 100)
        table["z"] = table["y"] * (random.logistic(size=rows) < table["x"])
        table["minutes"] = np.where(table["y"], random.poisson(np.exp(table["x"] / 2 + 1)), np.nan)
        return table.assign(request=np.arange(rows) // 5)

    return make


def grouped_shards(groups, folder):
    label = {"column": "y", "task": "regression", "kind": "float"}
    features = {"c": {"type": "categorical", "kind": "int64", "identity_buckets": 2}}
    data = {"group": "g", "shard_rows": 300}
    config = Config.from_dict({"label": label, "features": features, "data": data})
    table = pd.DataFrame({"g": groups, "c": 0, "y": np.arange(len(groups), dtype=float)})
    return config, prepare_shards(table, config, folder)


def row_numbers(records):
    examples = map(tf.train.Example.FromString, records.examples().as_numpy_iterator())
    return [int(each.features.feature["y"].float_list.value[0]) for each in examples]


@pytest.mark.slow
def test_whole_groups_are_held_out(tmp_path):
    """The last 200 rows name no group, so each is one."""
    groups = [f"r{n % 200}" for n in range(1000)] + [None] * 200
    config, shards = grouped_shards(groups, tmp_path)
    split = split_rows(config, shards, members=1)
    held, kept = row_numbers(split.validation), row_numbers(split.training)
    assert sorted(held + kept) == list(range(1200))
    assert (split.validation.rows, split.training.rows) == (len(held), len(kept))
    assert abs(len(held) - 120) <= 5
    assert {groups[n] for n in held} & {groups[n] for n in kept} == {None}
    shares = [split.training.share(worker, 3) for worker in range(3)]
    assert sorted(n for share in shares for n in row_numbers(share)) == sorted(kept)
    assert sum(share.rows for share in shares) == len(kept)


def test_a_group_lies_in_one_fold(tmp_path):
    config, shards = grouped_shards([n % 200 for n in range(1000)], tmp_path)
    split = split_rows(config, shards, members=3)
    model = config.model.model_copy(update={"type": "wide", "members": 3})
    statistics = Statistics([], [], np.empty((0, 2)), [], {}, np.array([0.0, 1.0]), 1.0)
    spec = NetworkSpec(config.model_copy(update={"model": model}), statistics)
    [batch] = InputPipeline(split.training, spec, 64, False, split.folds).first_rows(1000)
    folds = pd.Series(batch.fold.numpy() % 3).groupby(batch.target.numpy() % 200)
    assert (folds.nunique().max(), set(folds.first())) == (1, {0, 1, 2})


def test_one_group_is_refused(tmp_path):
    config, shards = grouped_shards(["a"] * 50, tmp_path)
    with pytest.raises(WideDeepError, match="'g' has one value"):
        split_rows(config, shards, members=5)


@pytest.mark.slow
def test_sampled_negatives_leave_every_head_calibrated(log, fit, answers):
    rows, fresh = log(30_000), log(20_000, seed=1)
    sampled = rows[(rows["y"] == 1) | (rows.index % 4 == 0)]
    settings = {"label__sampled_negatives": 0.25, "labels__minutes__loss": "poisson"}
    result = fit(sampled, label=["y", "z", "minutes"], data__group="request", **settings)
    outputs, clicked = answers(result.model_dir, fresh), fresh["y"] == 1
    for label in ("y", "z"):
        assert outputs[f"{label}/logistic"].mean() / fresh[label].mean() == pytest.approx(
            1, abs=0.06
        )
    true_minutes = np.exp(fresh["x"][clicked] / 2 + 1)
    assert np.median(np.abs(outputs["minutes/predictions"][clicked, 0] / true_minutes - 1)) < 0.08
    # Validation stands for unsampled traffic too.
    right = (outputs["class_ids"][:, 0] == fresh["y"]).mean()
    assert result.metrics["accuracy"] == pytest.approx(right, abs=0.03)


@pytest.mark.slow
def test_it_stops_on_the_metric_of_any_label(log, fit, answers):
    rows, held = log(2000).drop(columns="minutes"), log(1000, seed=1)
    settings = {"train__stop_metric": "z/gauc", "train__validate_every": 8, "train__patience": 4}
    settings |= {"label__sampled_negatives": 0.2, "data__group": "request"}
    rows = rows[(rows["y"] == 1) | (rows.index % 5 == 0)]
    result = fit(rows, label=["y", "z"], eval=held, flags={"eval_sampled_negatives": 1}, **settings)
    curve = ModelDir(result.model_dir).read_summary()["curve"]
    assert result.best_step == max(curve, key=lambda point: point["validation_z/gauc"])["step"]
    assert result.best_step != min(curve, key=lambda point: point["validation_loss"])["step"]
    scored = held.assign(score=answers(result.model_dir, held)["z/logistic"][:, 0])
    mixed = [group for _, group in scored.groupby("request") if group["z"].nunique() == 2]
    expected = np.mean([roc_auc_score(group["z"], group["score"]) for group in mixed])
    assert result.metrics["z/gauc"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("metric", "message"),
    [("gauc", "Give --group"), ("rmse", "no metric 'rmse'"), ("w/auc", "'w' is no label")],
)
def test_a_stop_metric_that_cannot_be_measured(clicks, fit, metric, message):
    with pytest.raises(WideDeepError, match=f"train.stop_metric: .*{message}"):
        fit(clicks(100)[0], train__stop_metric=metric)


@pytest.mark.slow
def test_it_says_when_the_first_weights_were_the_best(clicks, fit, caplog):
    rows = clicks(500)[0]
    opposite = rows.assign(y=1 - rows["y"])
    fit(rows, eval=opposite, model__type="wide", train__validate_every=8, train__patience=2)
    assert "those of the first validation, at step 8" in caplog.text


@pytest.mark.slow
def test_a_warm_start_may_add_reorder_and_drop_labels(log, fit, answers):
    """With a step too small to matter, each head that stays scores as it did."""
    rows = log(1500)
    rows["history"] = [rows["item"].iloc[max(0, n - 4) : n].tolist() for n in range(len(rows))]
    shared = {"features__item__shared_embedding": "i", "features__history__shared_embedding": "i"}
    first = fit(
        rows.drop(columns=["z", "request"]),
        "first",
        ["y", "minutes"],
        labels__minutes__loss="poisson",
        features__history__attend_to="item",
        model__members=2,
        train__max_steps=100,
        **shared,
    )
    still = {f"train__{part}__learning_rate": 1e-9 for part in ("wide", "deep", "embeddings")}
    still |= {"train__max_steps": 1, "features__x__context": True}
    still |= {"features__history__max_length": 5}
    table = rows.drop(columns=["y", "request"])
    second = fit(table, "second", ["minutes", "z"], first.model_dir, **still)
    before, after = (answers(result.model_dir, rows) for result in (first, second))
    assert before["minutes/predictions"].std() > 0.3
    np.testing.assert_allclose(after["predictions"], before["minutes/predictions"], 1e-4)
    assert after["z/logistic"].mean() == pytest.approx(rows["z"].mean(), abs=0.03)
    with pytest.raises(WideDeepError, match=r"cannot change labels\.minutes\.loss"):
        fit(table, "third", ["minutes", "z"], first.model_dir, labels__minutes__loss="huber")


def test_the_dataset_has_each_label(log):
    rows = log(50)
    settings = {"labels.minutes.task": "regression"}
    data = api.dataset(
        data=rows.assign(z=rows["z"].mask(rows["y"] == 0)),
        label=["y", "z", "minutes"],
        set=settings,
    )
    [(_, labels)] = data
    clicked = labels["y"].numpy() == 1
    assert clicked.sum() == rows["y"].sum()
    np.testing.assert_array_equal(labels["z"].numpy() >= 0, clicked)
    np.testing.assert_array_equal(np.isfinite(labels["minutes"]), clicked)
