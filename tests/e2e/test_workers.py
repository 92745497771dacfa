import json
import os
import socket
import subprocess
import sys
import time

import pytest

from widedeep import api
from widedeep.trainer.cluster.tf_config import join_cluster
from widedeep.trainer.run.model_dir import ModelDir

# The real command, which also prints a digest of this worker's own weights at the end.
WORKER = """
import hashlib, os, sys
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
from widedeep.cli.main import main
from widedeep.trainer.run.loop import Loop

train = Loop.train
def train_and_digest(loop, *arguments):
    train(loop, *arguments)
    weights = b"".join(v.read().tobytes() for v in loop._learner.state().values())
    print("digest", hashlib.sha256(weights).hexdigest(), flush=True)
Loop.train = train_and_digest
sys.exit(main())
"""


def start_workers(arguments):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
    cluster = {"worker": [f"127.0.0.1:{listener.getsockname()[1]}" for listener in sockets]}
    for listener in sockets:
        listener.close()
    return [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, "train", *arguments],
            env=os.environ
            | {
                "TF_CONFIG": json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": n}}
                )
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for n in range(2)
    ]


def test_two_workers_survive_a_kill_and_agree(tmp_path, census_dir, census_model):
    model_dir = tmp_path / "model"
    arguments = [f"--train={census_dir}/train.csv.gz", f"--config={census_dir}/census.toml"]
    arguments += [f"--model_dir={model_dir}", f"--export_dir={tmp_path}/export"]
    arguments += ["--set=train.max_steps=400", "--set=train.wide.learning_rate=0.5"]
    workers = start_workers([*arguments, "--set=train.checkpoint_seconds=0"])
    try:
        while not ((run := ModelDir(model_dir).read_run()) and run.previous):
            assert workers[0].poll() is None, workers[0].stderr.read()
            time.sleep(0.02)
        workers[1].kill()
        assert "Another worker has died" in workers[0].communicate(timeout=120)[1]
        assert workers[0].returncode == 2

        run = ModelDir(model_dir).read_run()
        os.truncate(model_dir / "weights" / run.progress.checkpoint / "sums.npy", 10)
        workers += start_workers(arguments)
        (chief, log), (other, other_log) = (w.communicate(timeout=400) for w in workers[2:])
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()
    assert [worker.returncode for worker in workers[2:]] == [0, 0], log + other_log
    assert f"Resuming from step {run.previous.step}." in log
    assert chief.startswith("digest")
    assert chief.splitlines()[0] == other.splitlines()[0]
    assert os.listdir(tmp_path / "export") == ["1"]
    together, alone = (
        api.evaluate(model=export, data=census_dir / "test.csv.gz").metrics["auc"]
        for export in (tmp_path / "export", census_model.export)
    )
    assert together == pytest.approx(alone, abs=0.003)


def test_two_workers_with_uneven_shares_of_groups_stop_together(tmp_path, shop_table):
    table = shop_table(1200)[["item", "history", "signal", "bought"]]
    table.assign(request=table.index // 30).to_parquet(tmp_path / "log.parquet")
    arguments = [f"--train={tmp_path}/log.parquet", f"--model_dir={tmp_path}/model"]
    arguments += ["--label=bought", "--label=signal", "--group=request"]
    settings = ["epochs=2", "batch_size=8", "stop_metric=gauc", "wide.learning_rate=0.1"]
    arguments += ["--set=model.members=1", *(f"--set=train.{each}" for each in settings)]
    workers = start_workers(arguments)
    try:
        (chief, log), (other, other_log) = (worker.communicate(timeout=400) for worker in workers)
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0], log + other_log
    assert chief.startswith("digest")
    assert chief == other
    assert ModelDir(tmp_path / "model").read_summary()["steps"] == 2 * 1080 // 8


@pytest.mark.parametrize(
    ("cluster", "task", "message"),
    [
        ({"worker": ["127.0.0.1:1"], "ps": ["127.0.0.1:2"]}, "worker", "'ps'"),
        ({"chief": ["127.0.0.1:1", "127.0.0.1:2"]}, "chief", "more than one chief"),
        ({"worker": ["127.0.0.1:1"]}, "evaluator", "not in its cluster"),
        ("nonsense", "worker", "not valid"),
    ],
)
def test_other_cluster_shapes_are_refused(monkeypatch, cluster, task, message):
    monkeypatch.setenv(
        "TF_CONFIG", json.dumps({"cluster": cluster, "task": {"type": task, "index": 0}})
    )
    with pytest.raises(api.WideDeepError, match=message):
        join_cluster()
