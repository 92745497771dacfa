"""examples/daily.sh, run by the command and with the settings of examples/cronjob.yaml."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import kubernetes_validate
import numpy as np
import pandas as pd
import pytest
import yaml

from widedeep import api
from widedeep.cli.exit_status import ExitStatus

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]
CRON_JOB = yaml.safe_load((ROOT / "examples/cronjob.yaml").read_text())
JOB = CRON_JOB["spec"]["jobTemplate"]["spec"]
[CONTAINER] = JOB["template"]["spec"]["containers"]
[(SCRIPT, INSTALLED)] = re.findall(
    r"^COPY --chmod=755 (\S+) /usr/local/bin/(\S+)$",
    (ROOT / "docker/trainer.Dockerfile").read_text(),
    re.MULTILINE,
)
QUICK = ["model.type=wide", "model.members=1", "model.auto_crosses=false", "train.max_steps=64"]
QUICK += ["train.wide.learning_rate=0.3", "train.checkpoint_seconds=0", "train.validate_every=16"]
PRUNING = "widedeep.export.pruning.pruner:Pruner.prune"


def rows(count, seed, **columns):
    random = np.random.default_rng(seed)
    x, colour = random.normal(size=count), random.choice(["red", "green", "blue"], count)
    income = random.logistic(size=count) < 3 * x + 2 * (colour == "red")
    return pd.DataFrame({"x": x, "colour": colour, "income": income.astype(int)} | columns)


class Pod:
    """The container's folders and programs under `root`. A day is one of October 2026."""

    def __init__(self, root, python):
        self.root, self.live, self.days = root, root / "models/census", root / "days/census"
        (programs := root / "bin").mkdir(parents=True)
        (programs / INSTALLED).symlink_to(ROOT / SCRIPT)
        command = shlex.join([*python, str(Path(__file__).with_name("daily_command.py"))])
        (programs / "widedeep").write_text(f'#!/bin/sh\nexec {command} "$PPID" "$@"\n')
        (programs / "widedeep").chmod(0o755)
        mounts = tuple(f"{mount['mountPath']}/" for mount in CONTAINER["volumeMounts"])
        self.settings = {"PATH": f"{programs}:{os.environ['PATH']}"}
        for each in CONTAINER["env"]:
            if value := each.get("value"):
                self.settings[each["name"]] = (
                    f"{root}{value}" if value.startswith(mounts) else value
                )
        self.settings["TRAIN_FLAGS"] = " ".join(f"--set {key}" for key in QUICK)
        for day in range(1, 6):
            self.write(day, "train", rows(1500, day))
            self.write(day, "gate", rows(1500, 100 + day))

    def write(self, day, part, table):
        (folder := self.root / f"data/2026-10-{day:02}" / part).mkdir(parents=True, exist_ok=True)
        table.to_csv(folder / "rows.csv", index=False)

    def start(self, day, **settings):
        """As the CronJob does, at three on the next morning."""
        minutes = int(datetime(2026, 10, day + 1, 3, tzinfo=UTC).timestamp()) // 60
        name = {"JOB_NAME": f"{CRON_JOB['metadata']['name']}-{minutes}"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        environment = os.environ | self.settings | name | settings
        return subprocess.Popen(CONTAINER["command"], env=environment, cwd=self.root, **pipes)

    def run(self, day, status=0, **settings):
        process = self.start(day, **settings)
        output = process.communicate(timeout=600)[0]
        assert process.returncode == status, output
        return output

    def folder(self, day):
        return self.days / f"2026-10-{day:02}"

    def result(self, day, command):
        return json.loads((self.folder(day) / f"{command}.json").read_text())

    def versions(self):
        return sorted(int(path.name) for path in self.live.glob("[0-9]*"))

    def models(self):
        return sorted(int(path.parts[-3][-2:]) for path in self.days.glob("*/model/model.json"))

    def save(self):
        shutil.copytree(self.root, self.root.with_name("saved"), symlinks=True)

    def restore(self):
        """At the same path, as versions record where their model directories are."""
        shutil.rmtree(self.root)
        shutil.copytree(self.root.with_name("saved"), self.root, symlinks=True)


@pytest.fixture(scope="module")
def two_days(tmp_path_factory, quick_python):
    pod = Pod(tmp_path_factory.mktemp("job") / "a pod's root", quick_python)
    pod.settings["KEEP_VERSIONS"] = "2"
    flags = {"TRAIN_FLAGS": f"{pod.settings['TRAIN_FLAGS']} --default_signature classification"}
    # The retry finds a live version, which the first day began without.
    pod.run(1, -signal.SIGKILL, SIGNAL_AT="SIGKILL widedeep.api:promote+", **flags)
    pod.run(1, **flags)
    copies = [pod.start(2), pod.start(2, JOB_NAME="by-hand-2026-10-02")]
    pod.second_output = "".join(copy.communicate(timeout=600)[0] for copy in copies)
    assert [copy.returncode for copy in copies] == [0, 0], pod.second_output
    pod.save()
    return pod


@pytest.fixture
def pod(two_days):
    two_days.restore()
    return two_days


def test_the_manifest():
    assert kubernetes_validate.validate(CRON_JOB, "1.34", strict=True) == "1.34"
    misspelt = json.loads(json.dumps(CRON_JOB).replace("onExitCodes", "onExitCode"))
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(misspelt, "1.34", strict=True)
    [codes] = [r["onExitCodes"] for r in JOB["podFailurePolicy"]["rules"] if "onExitCodes" in r]
    final = [ExitStatus.USER_ERROR, ExitStatus.CHECK_FAILED, ExitStatus.TOO_FEW_ROWS]
    assert (codes["containerName"], codes["values"]) == (CONTAINER["name"], final)
    # Kubernetes would replace these before the shell sees them.
    assert not re.search(r"\$\$|\$\(\w+\)", CONTAINER["command"][-1])
    assert f"!{SCRIPT}" in (ROOT / "docker/trainer.Dockerfile.dockerignore").read_text().split()


def test_the_first_day_and_two_copies_of_the_second_publish_a_version_each(pod):
    assert "Waiting for another job" in pod.second_output
    assert "has been published already" in pod.second_output
    assert pod.result(1, "train")["parent"] is None
    assert pod.versions() == [1, 2]
    assert pod.result(2, "train")["parent"]["model_id"] == pod.result(1, "train")["model_id"]
    assert pod.result(2, "drift")["drifted"] == []
    checks = {check["name"]: check["detail"] for check in pod.result(2, "promote")["checks"]}
    assert checks["default signature kept"] == "classification"
    assert {path.name for path in pod.folder(2).glob("*.html")} == {"drift.html", "gate.html"}


def test_a_day_that_was_rolled_back_stays_so_and_its_model_is_removed(pod):
    api.rollback(to=pod.live)
    pod.run(2)
    assert pod.versions() == [1, 2, 3]

    # Version 3 is a copy of the first day's, whose model therefore outlasts the second day's.
    (notes := pod.folder(2) / "model/weights/notes.txt").write_text("mine")
    pod.run(3)
    assert pod.result(3, "train")["parent"]["model_dir"] == str(pod.folder(1) / "model")
    assert (pod.versions(), pod.models()) == ([3, 4], [1, 3])
    assert [path for path in pod.folder(2).glob("*/**/*") if path.is_file()] == [notes]
    assert pod.result(2, "promote")["passed"]
    pod.run(2)
    assert pod.versions() == [3, 4]


def test_a_job_that_is_stopped_at_every_step_ends_as_an_unbroken_one(pod):
    def outcome():
        model_id = api.versions(pod.live)[0].lineage.model_id
        training = api.inspect(pod.folder(3) / "model").training
        files = sorted(path.name for path in pod.folder(3).iterdir())
        return pod.versions(), pod.models(), model_id, training["validation"], files

    pod.run(3)
    unbroken = outcome()
    assert unbroken[:2] == ([2, 3], [2, 3])
    pod.restore()
    for place in (
        "SIGKILL widedeep.evaluation.drift.observer:Observer.add",
        "SIGKILL widedeep.trainer.shard:training_shards+",
        "SIGKILL widedeep.trainer.fit.loop:Loop._checkpoint+",
        "SIGTERM widedeep.trainer.fit.loop:Loop._take_steps",
        "SIGKILL widedeep.trainer.fit.loop:Loop.train+",
        "SIGKILL widedeep.export.exporter:write_checksums",
        "SIGKILL widedeep.evaluation.gate.promotion:write_verdict",
        f"SIGKILL {PRUNING}",
    ):
        status = ExitStatus.TERMINATED if "SIGTERM" in place else -signal.SIGKILL
        output = pod.run(3, status, SIGNAL_AT=place)
        assert ("Stopped, with a checkpoint" in output) == ("SIGTERM" in place)
        assert pod.versions() == ([1, 2, 3] if PRUNING in place else [1, 2])

    # This `rm` removes one file of the first day's model, and then kills its caller.
    (remover := pod.root / "bin/rm").write_text('#!/bin/sh\n/bin/rm "$2"\nkill -KILL "$PPID"\n')
    remover.chmod(0o755)
    pod.run(3, ExitStatus.KILLED)
    remover.unlink()
    pod.run(3)
    assert outcome() == unbroken
    assert not list(pod.folder(1).glob("*/")) and not list(pod.root.glob("**/.tmp-*"))


@pytest.mark.parametrize(("place", "status"), [("promote+", 0), ("promote", 3)])
def test_a_retry_does_not_undo_a_rollback(pod, place, status):
    pod.run(3, -signal.SIGKILL, SIGNAL_AT=f"SIGKILL widedeep.api:{place}")
    api.rollback(to=pod.live)
    before = pod.versions()
    pod.run(3, status)
    assert pod.versions() == before


def test_bad_rows_and_settings_stop_the_job_before_it_trains(pod):
    assert "2026-10-09/train" in pod.run(9, 2)
    assert "Give one day" in pod.run(3, 2, JOB_NAME="by-hand")
    assert "needs {day}" in pod.run(3, 2, TRAIN_DATA="data/2026-10-03/train")
    assert "holds the days of" in pod.run(3, 2, SERVING_DIR="elsewhere")
    pod.write(3, "train", rows(5, 2))
    assert "too few rows" in pod.run(3, 4)
    pod.write(3, "train", rows(1500, 2, colour="red"))
    assert "have drifted" in pod.run(3, 3)
    assert pod.result(3, "drift")["drifted"] == ["colour"]
    assert (pod.versions(), pod.models()) == ([1, 2], [1, 2])


def test_a_refused_day_is_gated_again_until_a_later_day_has_trained(pod):
    strict = {"PROMOTE_FLAGS": "--min auc=0.999"}
    assert "The gate refused" in pod.run(3, 3, **strict)
    assert "is trained already" in pod.run(3, 3, **strict)
    assert not pod.result(3, "promote")["passed"]
    pod.run(5, 3, SKIP_DRIFT="1", **strict)
    assert pod.models() == [1, 2, 5] and not (pod.folder(5) / "drift.json").exists()
    for day in (3, 4):
        assert "is a later day" in pod.run(day, 3)
    assert pod.versions() == [1, 2]
    pod.run(5)
    assert pod.versions() == [2, 3]
