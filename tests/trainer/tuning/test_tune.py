import json
import logging
import os
import shutil
import signal
import subprocess
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.cli.main import main
from widedeep.config import override
from widedeep.trainer.plan import memory
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.tuning import tuner
from widedeep.trainer.tuning.study_dir import StudyDir

# Only the batch size and the activation are open. At this rate, the most steps win.
SHORT = {"model.type": "deep", "model.members": 2, "model.hidden_units": [16], "model.dropout": 0}
SHORT |= {"train.epochs": 2, "train.wide.learning_rate": 0.1, "features.item.side": "wide"}
SHORT |= {"train.deep.learning_rate": 0.003, "train.deep.weight_decay": 0}
# The cheapest model to train.
WIDE = {
    "model.type": "wide",
    "model.members": 1,
    "train.wide.learning_rate": 0.01,
    "train.max_steps": 48,
}


@pytest.fixture(scope="module")
def table(clicks, tmp_path_factory):
    file = tmp_path_factory.mktemp("table") / "clicks.csv"
    clicks(600)[0].to_csv(file, index=False)
    return file


@pytest.fixture(scope="module")
def tuned(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    paths = {"model_dir": folder / "model", "output": folder / "best.toml"}
    return api.tune(train=table, label="y", set=SHORT, trials=4, **paths)


@pytest.fixture
def again(tuned, table, tmp_path):
    """Tunes on, in a copy of `tuned`."""
    shutil.copytree(tuned.model_dir, tmp_path / "model")
    given = {
        "train": table,
        "label": "y",
        "set": SHORT,
        "trials": 4,
        "model_dir": tmp_path / "model",
    }
    return lambda **changes: api.tune(**given | changes)


def flags(table, folder, keys):
    settings = [f"--set={key}={value}" for key, value in keys.items()]
    return [f"--train={table}", "--label=y", f"--model_dir={folder}", *settings]


def stored_study(folder):
    return StudyDir(ModelDir(folder)).read()


def choose(monkeypatch, **choices):
    """Makes the next trials differ from the defaults in these places. `__` stands for the dot."""
    changes = {key.replace("__", "."): index for key, index in choices.items()}
    monkeypatch.setattr(tuner, "propose", lambda study, *_: study.trials[0].choices | changes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give a budget"),
        ({"minutes": 0}, "--minutes must be a number above 0"),
        ({"minutes": float("nan")}, "--minutes must be a number above 0"),
        ({"trials": 2.5}, "--trials must be a whole number"),
        ({"trials": 1, "test": "test.csv"}, "needs --export_dir"),
        ({"trials": 1, "output": __file__}, "is not as tune wrote it"),
        ({"trials": 1, "output": "a.toml", "config": "./a.toml"}, "another file than --config"),
        ({"trials": 1, "set": {"train.stop_metric": "rmse"}}, "has no metric 'rmse'"),
    ],
)
def test_a_wrong_argument_is_refused_and_leaves_nothing(arguments, message, table, tmp_path):
    with pytest.raises(api.WideDeepError, match=message):
        api.tune(train=table, label="y", model_dir=tmp_path / "model", **arguments)
    assert not list(tmp_path.iterdir())


def test_a_cluster_is_refused(table, tmp_path, monkeypatch):
    workers = {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}
    cluster = {"cluster": workers, "task": {"type": "worker", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(cluster))
    with pytest.raises(api.WideDeepError, match="one process, but TF_CONFIG has 2 tasks"):
        api.tune(train=table, label="y", model_dir=tmp_path, trials=1)


def test_a_folder_of_the_users_is_left_alone(table, tmp_path):
    (notes := tmp_path / "tuning/trial-1/model.json").parent.mkdir(parents=True)
    notes.write_text("mine")
    with pytest.raises(api.WideDeepError, match="holds tuning, which widedeep did not write"):
        api.tune(train=table, label="y", model_dir=tmp_path, trials=1, overwrite=True)
    assert notes.read_text() == "mine"


@pytest.mark.slow
def test_the_first_trial_is_what_train_gives(tuned, table, tmp_path):
    trained = api.train(train=table, label="y", set=SHORT, model_dir=tmp_path)
    assert tuned.default_score == tuned.trials["score"][0] == trained.metrics["loss"]
    with pytest.raises(api.WideDeepError, match=r"holds a run of train.*overwrite=True"):
        api.tune(train=table, label="y", set=SHORT, model_dir=tmp_path, trials=1)


@pytest.mark.slow
def test_train_repeats_the_best_trial(tuned, table, tmp_path, final_weights):
    output = tuned.model_dir.parent / "best.toml"
    trained = api.train(train=table, config=output, model_dir=tmp_path)
    assert tuned.best_trial > 0
    assert trained.metrics["loss"] == tuned.best_score < tuned.default_score
    assert final_weights(tmp_path) == final_weights(tuned.model_dir)
    assert api.Config.load(output) == tuned.config
    assert api.inspect(tuned.model_dir).training["finished"]
    assert not SHORT.keys() & set(tuned.trials.columns)
    assert os.listdir(tuned.model_dir / "tuning") == ["widedeep-study.json"]


@pytest.mark.slow
def test_a_spent_budget_only_exports_and_tests(tuned, table, again, tmp_path, capsys):
    more = ["--trials=4", f"--export_dir={tmp_path / 'export'}", f"--test={table}"]
    assert main(["tune", *flags(table, tmp_path / "model", SHORT), *more]) == 0
    printed = capsys.readouterr()
    assert f"Trial {tuned.best_trial} is the best" in printed.out
    assert "log_loss" in printed.out.lower().replace(" ", "_")
    assert "Trial" not in printed.err
    rows = pd.read_csv(table, nrows=20)
    pd.testing.assert_frame_equal(
        api.load(tmp_path / "export").predict(rows), tuned.model.predict(rows)
    )
    # The time of the earlier runs counts.
    minutes = tuned.trials["seconds"].sum() / 60
    pd.testing.assert_frame_equal(again(trials=None, minutes=minutes).trials, tuned.trials)


@pytest.mark.slow
def test_another_study_is_refused(again, clicks, tmp_path):
    for change, named in [
        ({"train": clicks(600, seed=1)[0]}, "the training data changed"),
        ({"set": SHORT | {"train.seed": 1}}, "train.seed was 0"),
        ({"set": SHORT | {"train.epochs": 3}}, "train.epochs changed, from 2 to 3"),
        ({"set": SHORT | {"model.activation": "relu"}}, "model.activation"),
    ]:
        with pytest.raises(api.WideDeepError, match=f"{named}.*overwrite=True"):
            again(**change)
    with (
        ModelDir(tmp_path / "model").locked(),
        pytest.raises(api.WideDeepError, match="Another trainer"),
    ):
        again()
    (notes := tmp_path / "model/tuning/notes.txt").write_text("mine")
    assert len(again(set=WIDE, trials=1, overwrite=True).trials) == 1
    assert notes.read_text() == "mine"


@pytest.mark.slow
def test_a_trial_fails_alone(tuned, again, monkeypatch, caplog):
    trial_plan, huge = tuner.trial_plan, {"train.deep.learning_rate": 1e30}
    monkeypatch.setattr(
        tuner,
        "trial_plan",
        lambda job, *more: trial_plan(replace(job, config=override(job.config, huge)), *more),
    )
    with caplog.at_level(logging.INFO, "widedeep"):
        again(trials=5)
    [line] = [
        message for message in caplog.messages if not message.startswith(("Label", "Inferred"))
    ]
    assert "failed. Training diverged." in line

    monkeypatch.setattr(memory, "memory_limit", lambda: 1000)
    result = again(trials=6)
    assert list(result.trials["state"][4:]) == ["failed", "failed"]
    assert "of memory" in result.trials["error"][5]
    assert result.best_score == tuned.best_score


@pytest.mark.slow
def test_a_trial_that_is_killed_again_and_again_fails(again, tmp_path):
    study = stored_study(tmp_path / "model")
    update = {"number": 4, "state": "unfinished", "starts": 3}
    study.trials.append(study.trials[1].model_copy(update=update))
    StudyDir(ModelDir(tmp_path / "model")).write(study)
    assert "killed each time" in again(trials=5).trials["error"][4]


@pytest.mark.slow
def test_a_promotion_that_was_cut_short_is_completed(tuned, again, tmp_path, final_weights):
    folder = ModelDir(tmp_path / "model")
    ignored = shutil.ignore_patterns("tuning", "shards", "*.lock")
    StudyDir(folder).claim(trial := StudyDir(folder).trial(tuned.best_trial))
    shutil.copytree(tuned.model_dir, trial.path, ignore=ignored, dirs_exist_ok=True)
    trial.files.remove([], forget=trial.files.names("tuning/"))
    (notes := folder.trained()[1] / "notes.txt").write_text("mine")
    folder.clear()
    assert again().best_score == tuned.best_score
    assert os.listdir(notes.parent) == ["notes.txt"]
    assert final_weights(folder.path) == final_weights(tuned.model_dir)
    assert os.listdir(folder.path / "tuning") == ["widedeep-study.json"]


@pytest.mark.slow
def test_a_win_with_one_seed_is_not_enough(table, tmp_path, monkeypatch):
    keys = {key: value for key, value in WIDE.items() if "rate" not in key}
    given = {
        "train": table,
        "label": "y",
        "set": keys | {"train.stop_metric": "auc"},
        "model_dir": tmp_path,
    }
    api.tune(**given, trials=1)
    # Any AUC beats 0.5 here, and none beats 1.
    study, folder = stored_study(tmp_path), ModelDir(tmp_path)
    study.trials[0].score, study.trials[0].repeat_score = 0.5, 1.0
    StudyDir(folder).write(study)
    summary = folder.read_summary()
    folder.write_summary(
        summary | {"curve": [p | {"validation_auc": 0.5} for p in summary["curve"]]}
    )
    choose(monkeypatch, train__wide__l2=1)
    result = api.tune(**given, trials=2)
    assert (result.metric, result.best_trial, result.changes) == ("auc", 0, {})
    assert min(result.trials.loc[1, ["score", "repeat_score"]]) > 0.7


@pytest.mark.slow
def test_the_deadline_cuts_off_the_first_trial_and_more_time_goes_on(
    table, tmp_path, caplog, final_weights
):
    given = {"train": table, "label": "y", "set": WIDE}
    cut = api.tune(**given, model_dir=tmp_path / "tuned", minutes=1e-9)
    assert list(cut.trials["state"]) == ["unfinished"]
    assert api.inspect(cut.model_dir).training["steps"] == 16
    assert "The time ran out before the defaults had finished" in caplog.text
    resumed = api.tune(**given, model_dir=tmp_path / "tuned", minutes=60, trials=1)
    assert list(resumed.trials["state"]) == ["finished"]
    trained = api.train(**given, model_dir=tmp_path / "trained")
    assert final_weights(resumed.model_dir) == final_weights(trained.model_dir)


@pytest.mark.slow
def test_a_warm_start_is_repeated_too(tuned, clicks, tmp_path, monkeypatch, final_weights):
    given = {"train": clicks(600, seed=1, offset=2)[0], "warm_start": tuned.model_dir}
    keys = {key: value for key, value in SHORT.items() if key != "model.hidden_units"}
    keys["model.activation"] = tuned.config.model.activation
    choose(monkeypatch, train__batch_size=0)
    result = api.tune(**given, label="y", set=keys, model_dir=tmp_path / "tuned", trials=2)
    assert result.changes == {"train.batch_size": 32}
    assert "model.hidden_units" not in result.trials
    api.train(**given, config=result.config, model_dir=tmp_path / "trained")
    assert final_weights(tmp_path / "trained") == final_weights(result.model_dir)


@pytest.mark.slow
def test_found_encodings_and_the_probed_rate_are_repeated_too(tmp_path, monkeypatch, final_weights):
    a, b = np.random.default_rng(0).integers(0, 4, (2, 2000))
    rows = pd.DataFrame({"a": [f"a{n}" for n in a], "b": [f"b{n}" for n in b], "y": (a + b) % 2})
    keys = {"model.type": "wide", "model.members": 2, "train.epochs": 2}
    choose(monkeypatch, train__batch_size=2)
    monkeypatch.setattr(tuner.Tuner, "_is_better", lambda *_: True)
    result = api.tune(train=rows, label="y", set=keys, model_dir=tmp_path / "tuned", trials=2)
    assert [set(each.features) for each in result.config.target_encodings] == [{"a", "b"}]
    api.train(train=rows, config=result.config, model_dir=tmp_path / "trained")
    assert final_weights(tmp_path / "trained") == final_weights(result.model_dir)


@pytest.mark.system
def test_after_signals_it_ends_as_an_unbroken_study(
    tuned, table, tmp_path, quick_command, final_weights
):
    command = [*quick_command, "tune", *flags(table, tmp_path, SHORT), "--trials=4"]
    for number, trial in ((signal.SIGTERM, 1), (signal.SIGKILL, 2)):
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while not (tmp_path / f"tuning/trial-{trial}/tensorboard").exists():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
            process.send_signal(number)
            assert process.wait() in (128 + number, -number)
    resumed = api.tune(train=table, label="y", set=SHORT, model_dir=tmp_path, trials=4)
    pd.testing.assert_frame_equal(*(r.trials.drop(columns="seconds") for r in (resumed, tuned)))
    assert final_weights(tmp_path) == final_weights(tuned.model_dir)


@pytest.mark.slow
def test_a_signal_while_the_final_weights_are_saved_is_not_lost(table, tmp_path, monkeypatch):
    write, handler = ModelDir.write_summary, signal.getsignal(signal.SIGINT)

    def interrupted(folder, summary):
        if summary["finished"]:
            signal.raise_signal(signal.SIGINT)
        write(folder, summary)

    monkeypatch.setattr(ModelDir, "write_summary", interrupted)
    with pytest.raises(KeyboardInterrupt, match="The same command resumes"):
        api.tune(train=table, label="y", set=WIDE, model_dir=tmp_path, trials=2)
    assert signal.getsignal(signal.SIGINT) is handler
