"""Clusters of real processes, on loopback."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from local_cluster import LocalCluster

from widedeep import api
from widedeep.trainer.stored.model_dir import ModelDir

pytestmark = pytest.mark.system

# Only attention can learn `seen_before`, and no wide side can learn `agree`.
OWN_LAYER = """
import logging, sys
from widedeep import api
import keras

logging.basicConfig(level=logging.INFO, format="%(message)s")
item = {"type": "categorical", "shared_embedding": "item", "embedding_dim": 8}
config = {
    "labels": {"seen_before": {}, "agree": {}},
    "data": {"group": "request"},
    "features": {
        "a": {"type": "numeric"},
        "b": {"type": "numeric"},
        "item": item,
        "history": item | {"list": True, "attend_to": "item", "context": True},
    },
    "target_encodings": [{"features": ["item"]}, {"features": ["a", "b"], "label": "agree"}],
    "model": {"members": 1},
    "train": {"max_steps": 400, "patience": 0, "batch_size": 128, "stop_metric": "gauc"}
    | {"wide": {"learning_rate": 0.05}},
}
layers = [keras.layers.Dense(32, "relu"), keras.layers.BatchNormalization(momentum=0.9)]
result = api.train(
    train=sys.argv[1] + "/log.parquet",
    config=api.Config.from_dict(config),
    network=keras.Sequential([*layers, keras.layers.Dropout(0.1)]),
    model_dir=sys.argv[1] + "/model",
    export_dir=sys.argv[1] + "/export",
)
print("steps", result.steps, "export", result.export)
"""


def wait_until(cluster, condition):
    deadline = time.monotonic() + 300
    while not condition():
        statuses = {name: task.poll() for name, task in cluster.processes.items()}
        if set(statuses.values()) - {None, -signal.SIGKILL} or time.monotonic() > deadline:
            pytest.fail(
                "\n".join(f"{n}, status {s}:\n{cluster.logs[n]}" for n, s in statuses.items())
            )
        time.sleep(0.02)


def saved_step(model_dir):
    run = ModelDir(model_dir).read_run()
    return run.progress.step if run else 0


def train_on(cluster, model_dir):
    """Waits for another checkpoint."""
    step = saved_step(model_dir)
    wait_until(cluster, lambda: saved_step(model_dir) > step)


def kill_worker(cluster, name):
    """Waits until it is gone, as it holds its port until then."""
    cluster.processes[name].kill()
    wait_until(cluster, lambda: f"{name} has left" in cluster.logs["chief 0"])


def test_a_run_outlives_every_kind_of_death(tmp_path, quick_command, census_dir, census_model):
    model_dir, export_dir = tmp_path / "model", tmp_path / "export"
    arguments = [f"--train={census_dir}/train.csv.gz", f"--config={census_dir}/census.toml"]
    arguments += [f"--model_dir={model_dir}", f"--export_dir={export_dir}"]
    settings = [
        "wide.learning_rate=0.5",
        "checkpoint_seconds=0",
        "validate_every=16",
        "patience=99",
    ]
    command = [*quick_command, "train", *arguments, *(f"--set=train.{s}" for s in settings)]

    with LocalCluster(command, {"chief": 1, "ps": 2, "worker": 2}) as cluster:
        train_on(cluster, model_dir)
        kill_worker(cluster, "worker 0")
        train_on(cluster, model_dir)
        train_on(cluster, model_dir)
        kill_worker(cluster, "worker 1")
        cluster.start("worker 0")
        wait_until(cluster, lambda: "worker 0 has joined again" in cluster.logs["chief 0"])
        cluster.start("worker 1")
        train_on(cluster, model_dir)
        train_on(cluster, model_dir)
        cluster.processes["ps 1"].kill()
        statuses = cluster.wait(120)
    assert statuses == dict.fromkeys(cluster.names, 2) | {"ps 1": -signal.SIGKILL}, cluster.logs
    for name in ("chief 0", "ps 0", "worker 0"):
        assert "ps 1 has died" in cluster.logs[name]
        assert "Traceback" not in cluster.logs[name]

    step = saved_step(model_dir)
    with LocalCluster(command, {"worker": 2, "ps": 1}) as cluster:  # the first worker is chief
        train_on(cluster, model_dir)
        cluster.processes["worker 0"].kill()
        assert cluster.wait(120) == {"worker 0": -signal.SIGKILL, "worker 1": 2, "ps 0": 2}
    assert f"Resuming from step {step}." in cluster.logs["worker 0"]
    assert "The chief has died" in cluster.logs["ps 0"]

    with LocalCluster(command, {"chief": 1, "ps": 1}) as cluster:  # the chief is its own worker
        train_on(cluster, model_dir)
        cluster.processes["ps 0"].terminate()
        assert cluster.wait(120) == {"chief 0": 128 + signal.SIGTERM, "ps 0": 2}
    assert f"with a checkpoint at step {saved_step(model_dir)}." in cluster.logs["ps 0"]

    limit = f"--set=train.max_steps={max(400, saved_step(model_dir) + 16)}"
    subprocess.run([*command, limit], check=True, capture_output=True)
    together, alone = (
        api.evaluate(model=export, data=census_dir / "test.csv.gz").metrics["auc"]
        for export in (export_dir, census_model.export)
    )
    assert together == pytest.approx(alone, abs=0.003)


def test_a_cluster_that_cannot_go_on_gives_up(tmp_path, quick_command, census_dir, monkeypatch):
    """A worker that comes back trains only once all are back."""
    monkeypatch.setenv("WIDEDEEP_CLUSTER_TIMEOUT", "8")
    command = [*quick_command, "train", f"--train={census_dir}/train.csv.gz", "--label=income"]
    command += [
        f"--model_dir={tmp_path}",
        "--set=model.type=wide",
        "--set=model.auto_crosses=false",
    ]
    command += [f"--set=train.{s}" for s in ("wide.learning_rate=0.1", "patience=0", "epochs=9999")]
    with LocalCluster(command, {"chief": 1, "ps": 1, "worker": 2}) as cluster:
        train_on(cluster, tmp_path)
        for name in ("worker 0", "worker 1"):
            kill_worker(cluster, name)
        cluster.start("worker 0")
        statuses = cluster.wait(120)
    assert statuses == dict.fromkeys(cluster.names, 2) | {"worker 1": -signal.SIGKILL}, cluster.logs
    assert "No worker took a step within 8 seconds" in cluster.logs["ps 0"]
    assert "Still missing: worker 1." in cluster.logs["ps 0"], cluster.logs


def test_a_worker_that_does_not_see_the_shards_is_named_as_the_cause(
    tmp_path, quick_command, census_dir, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    apart = """case $TF_CONFIG in *'"type": "worker"'*) mkdir own; cd own;; esac; exec "$@" """
    command = ["sh", "-c", apart, "sh", *quick_command, "train", "--model_dir=model"]
    command += [f"--train={census_dir}/test.csv.gz", "--label=income", "--set=model.type=wide"]
    with LocalCluster(command, {"chief": 1, "ps": 1, "worker": 1}) as cluster:
        assert cluster.wait(300) == dict.fromkeys(cluster.names, 2), cluster.logs
    assert "error: A worker cannot find model/shards/" in cluster.logs["chief 0"]


def requests(count, seed):
    random, rows = np.random.default_rng(seed), []
    for request in range(count):
        history = random.choice(12, 4, replace=False).tolist()
        for item in random.choice(12, 5, replace=False).tolist():
            a, b = random.normal(size=2)
            rows.append([request, history, item, a, b, item in history, a * b > 0])
    return pd.DataFrame(
        rows, columns=["request", "history", "item", "a", "b", "seen_before", "agree"]
    )


def test_several_labels_attention_and_an_own_layer_with_the_estimators_roles(
    tmp_path, quick_python
):
    requests(1500, 0).to_parquet(tmp_path / "log.parquet")
    roles = {"master": 1, "ps": 2, "worker": 2, "evaluator": 1}
    with LocalCluster([*quick_python, "-c", OWN_LAYER, tmp_path], roles) as cluster:
        train_on(cluster, tmp_path / "model")
        cluster.processes["worker 1"].kill()
        statuses = cluster.wait(400)
    assert statuses == dict.fromkeys(cluster.names, 0) | {"worker 1": -signal.SIGKILL}, cluster.logs
    assert f"steps 400 export {tmp_path}/export/1" in cluster.logs["master 0"]
    assert "steps 400 export None" in cluster.logs["ps 0"]
    assert "Step 400: validation" in cluster.logs["evaluator 0"]
    rows = requests(100, 1)
    scores = api.load(tmp_path / "export").predict(rows)
    for label in ("seen_before", "agree"):
        assert (scores[f"{label}/prediction"] == rows[label]).mean() > 0.9


def test_the_script_ends_every_task_with_the_chiefs_error(tmp_path, quick_command, census_dir):
    script = Path(__file__).parents[2] / "examples" / "local_cluster.py"
    command = [
        sys.executable,
        script,
        "--servers=1",
        "--workers=0",
        "--",
        *quick_command,
        "train",
    ]
    command += [f"--train={census_dir}/train.csv.gz", "--label=incme", f"--model_dir={tmp_path}/m"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 2
    assert "[ps 0] error: The chief has stopped:" in done.stdout
    assert done.stdout.count("Did you mean 'income'?") == 2
    assert not os.listdir(tmp_path)
