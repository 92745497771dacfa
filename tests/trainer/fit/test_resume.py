import json
import os
import shutil
import signal
import subprocess
import time
from functools import partial

import pytest

from widedeep import api
from widedeep.cli.main import main
from widedeep.trainer.stored.model_dir import ModelDir


def truncate(model_dir, kind):
    folder = ModelDir(model_dir)
    file = max(folder.weights(getattr(folder.read_run().progress, kind)).iterdir())
    os.truncate(file, file.stat().st_size - 1)


def curve(model_dir):
    return ModelDir(model_dir).read_summary()["curve"]


def wait_for_step(model_dir, process, step):
    """Returns the checkpointed step once it has passed `step`."""
    while process.poll() is None:
        file = model_dir / "model.json"
        if file.exists() and (reached := json.loads(file.read_text())["progress"]["step"]) > step:
            return reached
        time.sleep(0.01)
    pytest.fail(f"The trainer ended early: {process.stderr.read()}")


@pytest.mark.system
def test_a_killed_run_resumes_to_the_same_weights(
    tmp_path, clicks, quick_command, final_weights, capsys
):
    clicks(20_000)[0].to_csv(tmp_path / "data.csv", index=False)
    keys = ["model.hidden_units=[16]", "model.members=2", "model.batch_norm=true"]
    keys += ["train.max_steps=403", "train.patience=100", "train.checkpoint_seconds=0"]
    command = ["train", f"--train={tmp_path}/data.csv", "--label=y", *(f"--set={k}" for k in keys)]
    command.append("--set=train.wide.learning_rate=0.1")
    broken, step = tmp_path / "broken", 40

    for stop, status in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 143)):
        with subprocess.Popen(
            [*quick_command, *command, f"--model_dir={broken}"], stderr=subprocess.PIPE, text=True
        ) as process:
            step = wait_for_step(broken, process, step) + 20
            process.send_signal(signal.SIGTSTP)
            assert main([*command, f"--model_dir={broken}"]) == 2
            process.send_signal(stop)
            process.send_signal(signal.SIGCONT)
            message = process.stderr.read()
        assert process.returncode == status
        assert "Another trainer is using" in capsys.readouterr().err
    stopped_at = json.loads((broken / "model.json").read_text())["progress"]["step"]
    assert f"checkpoint at step {stopped_at}" in message
    assert stopped_at < 403
    assert main(["inspect", str(broken)]) == 0
    printed = capsys.readouterr().out
    assert f"not finished. Its last checkpoint is at step {stopped_at}" in printed
    assert "Trained" not in printed and not api.inspect(broken).training

    before = ModelDir(broken).read_run().previous.step
    truncate(broken, "checkpoint")
    (broken / ".tmp-notes").touch()

    assert main([*command, f"--model_dir={broken}", "--set=train.cache=false"]) == 0
    assert f"Going back to step {before}." in capsys.readouterr().err
    assert len(list(broken.glob("weights/checkpoint-*"))) == 2
    assert (
        main([*command, f"--model_dir={tmp_path}/whole", "--set=train.checkpoint_seconds=99"]) == 0
    )
    assert final_weights(broken) == final_weights(tmp_path / "whole")
    assert curve(broken) == curve(tmp_path / "whole")
    assert list(broken.rglob(".tmp-*")) == [broken / ".tmp-notes"]


@pytest.mark.slow
def test_damaged_weights_are_made_again_or_the_remedy_is_given(
    fit, clicks, final_weights, tmp_path, caplog
):
    keys = {"model__members": 1, "train__validate_every": 16, "train__checkpoint_seconds": 0}
    train = partial(fit, clicks(2000)[0], train__max_steps=48, **keys)
    whole = train("whole").model_dir
    run = ModelDir(whole).read_run()
    assert (run.previous.best, run.progress.final) == ("best-32", "best-48")

    def damaged(name, *folders):
        shutil.copytree(whole, tmp_path / name)
        for folder in folders:
            shutil.rmtree(tmp_path / name / "weights" / folder)
        return name

    assert final_weights(train(damaged("best", "best-48")).model_dir) == final_weights(whole)
    assert "Going back to step 32." in caplog.text
    lost = train(damaged("both", "best-32", "best-48"))
    assert final_weights(lost.model_dir) == final_weights(whole)
    assert "goes on without them" in caplog.text

    name = damaged("checkpoints", "checkpoint-32", "checkpoint-48")
    assert train(name).steps == 48  # a finished run needs none
    with pytest.raises(api.WideDeepError, match=r"checkpoint-48 is damaged.* --warm_start"):
        train(name, train__max_steps=64)
    os.truncate(whole / "statistics.npz", 50)
    with pytest.raises(api.WideDeepError, match=r"statistics\.npz is missing or damaged\. Restore"):
        train("whole")


@pytest.mark.slow
def test_a_finished_run_may_be_extended_but_not_changed(fit, clicks, final_weights):
    table = clicks(1000)[0]
    assert fit(table, train__epochs=1, train__patience=0).steps == 15
    extended = fit(table, train__epochs=5, train__patience=0)
    whole = fit(table, "whole", train__epochs=5, train__patience=0)
    assert extended.steps == 75
    assert final_weights(extended.model_dir) == final_weights(whole.model_dir)

    files = sorted(extended.model_dir.rglob("*"))
    for data, keys, message in (
        (table, {"train__epochs": 2}, "may only rise"),
        (table, {"train__seed": 1}, r"train\.seed was 0 and is now 1"),
        (table[1:], {}, "training data changed, from 1,000 rows .* to 999 rows"),
    ):
        with pytest.raises(api.WideDeepError, match=message):
            fit(data, train__patience=0, **keys)
    assert sorted(extended.model_dir.rglob("*")) == files


def test_a_newer_model_directory_is_refused(tmp_path):
    (tmp_path / "model.json").write_text('{"version": 2}')
    with pytest.raises(api.WideDeepError, match="newer widedeep"):
        api.export(model_dir=tmp_path, export_dir=tmp_path / "export")
