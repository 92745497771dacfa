"""Target encodings in trained models, and in their warm starts."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from widedeep import api
from widedeep.config.model import CrossConfig
from widedeep.export.metadata import read_metadata
from widedeep.trainer.fit.probes import Prober
from widedeep.trainer.fit.trainer import Trainer
from widedeep.trainer.pipeline import run_training
from widedeep.trainer.resolve import TrainingRequest
from widedeep.trainer.stored.model_dir import ModelDir

pytestmark = pytest.mark.slow
EFFECTS = np.random.default_rng(0).normal(0, 2, (30, 30))
QUICK = {"model.members": 2, "model.hidden_units": [16], "train.wide.learning_rate": 0.02}
QUICK |= {"train.max_steps": 144, "train.batch_size": 128}


def pairs(rows, seed):
    random = np.random.default_rng(seed)
    a, b = random.integers(0, 30, (2, rows))
    table = pd.DataFrame({"a": a, "b": b}).map("v{}".format).assign(x=random.random(rows))
    return table.assign(y=random.logistic(size=rows) < EFFECTS[a, b])


@pytest.fixture(scope="module")
def parent(train_once):
    return train_once("pairs", train=pairs(6000, 1), label="y", set=QUICK)


def test_found_encodings_are_served_listed_and_repeated_from_their_config(parent, tmp_path):
    rows = pairs(3000, 2)
    assert roc_auc_score(rows["y"], parent.model.predict(rows)["probability"]) > 0.75
    assert ModelDir(parent.model_dir).read_summary()["found_encodings"] == [["a", "b"]]
    assert "a × b" in parent.model._repr_html_()
    config = api.Config.load(parent.model_dir / "with_crosses.toml")
    assert not config.model.auto_crosses
    again = api.train(train=pairs(6000, 1), config=config, model_dir=tmp_path)
    assert again.metrics == parent.metrics


def test_the_scores_that_drift_expects_are_those_of_new_rows(parent):
    expected = read_metadata(parent.export).profile.scores["y"]

    def in_outer_cells(rows):
        scores = parent.model.predict(rows)["probability"]
        return np.mean(~scores.between(expected.edges[0], expected.edges[-1]))

    share = (expected.counts[0] + expected.counts[-1]) / sum(expected.counts)
    assert abs(in_outer_cells(pairs(6000, 2)) - share) < abs(in_outer_cells(pairs(6000, 1)) - share)


@pytest.mark.parametrize("members", [1, 5])
def test_with_random_labels_validation_stays_at_chance(members, tmp_path):
    """The network knows each id too, so it could undo a rate that held a validation row's label."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"id": random.integers(600, size=6000), "y": random.integers(2, size=6000)}
    )
    config = {
        "label": {"column": "y"},
        "features": {"id": {"type": "categorical"}},
        "target_encodings": [{"features": ["id"], "min_count": 1}],
        "model": {"members": members, "hidden_units": [32], "dropout": 0},
        "train": {"max_steps": 480, "patience": 0, "wide": {"learning_rate": 0.5}},
    }
    config["train"] |= {"validation_fraction": 0.5} if members == 1 else {}
    result = api.train(train=table, config=api.Config.from_dict(config), model_dir=tmp_path)
    curve = ModelDir(result.model_dir).read_summary()["curve"]
    assert curve[-1]["train_loss"] < 0.6  # it has learned the training rows by heart
    assert all(abs(point["validation_auc"] - 0.5) < 0.035 for point in curve)


def test_encodings_that_do_not_help_a_trial_are_left_out(tmp_path, monkeypatch):
    answers, helps = [], Prober.encodings_help
    monkeypatch.setattr(Prober, "encodings_help", lambda *given: answers.append(helps(*given)))
    keys = QUICK | {"train.max_steps": 8, "target_encodings": [{"features": ["a"]}]}
    result = api.train(
        train=pairs(6000, 1), label="y", set=keys, model_dir=tmp_path, split_time="x"
    )
    assert answers == [True]
    plan = (folder := ModelDir(tmp_path)).read_plan(folder.read_run())
    assert [each.features for each in plan.config.target_encodings] == [("a",)]
    assert len(plan.statistics.encodings) == len(plan.encodings.sample_inputs) == 1
    assert not (tmp_path / "with_crosses.toml").exists()
    assert len(result.model.predict(pairs(5, 2))) == 5


@pytest.mark.parametrize(("as_numbers", "trials"), [(False, 0), (True, 1)])
def test_on_random_rows_only_encodings_of_numbers_need_a_trial(
    tmp_path, monkeypatch, as_numbers, trials
):
    class Probed(Exception):
        pass

    def begin(self, plan, *_):
        raise Probed(plan)

    asked, table = [], pairs(6000, 1)
    monkeypatch.setattr(Prober, "encodings_help", lambda *given: not asked.append(given))
    monkeypatch.setattr(Trainer, "begin", begin)
    if as_numbers:
        table["a"] = table["a"].str[1:].astype(float) + table["x"] / 100
    with pytest.raises(Probed) as stop:
        api.train(train=table, label="y", set=QUICK, model_dir=tmp_path)
    assert stop.value.args[0].found_encodings
    assert len(asked) == trials


def test_the_config_with_what_was_found_keeps_a_wide_rate_that_no_trial_chose(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(Trainer, "fit", lambda *_: None)
    keys = {key: value for key, value in QUICK.items() if "rate" not in key}
    request = TrainingRequest(train=pairs(6000, 1), labels=["y"], overrides=keys)
    with run_training(request, tmp_path):
        config = api.Config.load(tmp_path / "with_crosses.toml")
    assert config.train.wide.learning_rate == 0.004


def counted(plan):
    [sums] = plan.encodings.sums
    return sums.by_fold[:, :, 0].sum() + sums.rare_sums[:, 0].sum()


def test_a_warm_start_adds_decayed_counts_but_never_a_rows_own_label(parent, planned, caplog):
    caplog.set_level("INFO", "widedeep")
    plan = planned(pairs(600, 2), warm_start=parent.model_dir).plan
    assert counted(plan) == pytest.approx(0.9 * 6000 + 600, rel=1e-4)
    assert "new rows alone" not in caplog.text
    again = pd.concat([pairs(6000, 1)[:100], pairs(500, 2)])
    assert counted(planned(again, warm_start=parent.model_dir).plan) == 600
    assert "has learned from some of them" in caplog.text
    fewer = planned(pairs(600, 2), labels=["y"], ignore=["x"], warm_start=parent.model_dir)
    assert counted(fewer.plan) == 600


def test_a_warm_start_begins_as_good_as_its_parent_with_a_renamed_and_a_new_label(parent, tmp_path):
    rows = pairs(1500, 2).rename(columns={"y": "clicked"})
    rows["other"] = rows["a"] < "v2"
    keys = {"train.max_steps": 8, "train.wide.learning_rate": 0.02}
    options = {"label": ["clicked", "other"], "warm_start": parent.model_dir, "set": keys}
    api.train(train=rows, model_dir=tmp_path, **options)
    first = ModelDir(tmp_path).read_summary()["curve"][0]
    auc = roc_auc_score(rows["clicked"], parent.model.predict(rows)["probability"])
    assert (first["step"], first["validation_auc"]) == (0, pytest.approx(auc, abs=0.02))


def test_crosses_that_a_stored_model_has_found_are_kept(parent, planned, tmp_path):
    folder = ModelDir(shutil.copytree(parent.model_dir, tmp_path / "stored"))
    run = folder.read_run()
    run.found_crosses = [CrossConfig(features=("a", "b"), hash_buckets=64)]
    folder.write_run(run)
    plan = planned(pairs(600, 2), warm_start=folder.path).plan
    assert plan.found_crosses == [*plan.config.crosses] == run.found_crosses
