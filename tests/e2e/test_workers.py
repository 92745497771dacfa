import os
import time

import pytest
from local_cluster import LocalCluster

from widedeep import api
from widedeep.trainer.stored.model_dir import ModelDir

# The real command, which also prints a digest of this worker's own weights at the end.
WORKER = """
import hashlib, sys
from widedeep.cli.main import main
from widedeep.trainer.fit.loop import Loop

train = Loop.train
def train_and_digest(loop, *arguments):
    train(loop, *arguments)
    weights = b"".join(v.read().tobytes() for v in loop._learner.state().values())
    print("digest", hashlib.sha256(weights).hexdigest(), flush=True)
Loop.train = train_and_digest
sys.exit(main())
"""


@pytest.fixture
def cluster_of(quick_python):
    command = [*quick_python, "-c", WORKER, "train"]
    return lambda arguments, **roles: LocalCluster([*command, *arguments], roles or {"worker": 2})


def digests(cluster):
    lines = [line for log in cluster.logs.values() for line in log.splitlines()]
    return [line for line in lines if line.startswith("digest")]


@pytest.mark.system
def test_two_workers_survive_a_kill_and_agree(cluster_of, tmp_path, census_dir, census_model):
    model_dir = tmp_path / "model"
    arguments = [f"--train={census_dir}/train.csv.gz", f"--config={census_dir}/census.toml"]
    arguments += [f"--model_dir={model_dir}", f"--export_dir={tmp_path}/export"]
    arguments += ["--set=train.max_steps=400", "--set=train.wide.learning_rate=0.5"]
    with cluster_of([*arguments, "--set=train.checkpoint_seconds=0"]) as cluster:
        while not ((run := ModelDir(model_dir).read_run()) and run.previous):
            assert cluster.processes["worker 0"].poll() is None, cluster.logs
            time.sleep(0.02)
        cluster.processes["worker 1"].kill()
        assert cluster.wait(120)["worker 0"] == 2
    assert "Another worker has died" in cluster.logs["worker 0"]

    run = ModelDir(model_dir).read_run()
    os.truncate(model_dir / "weights" / run.progress.checkpoint / "sums.npy", 10)
    with cluster_of(arguments) as cluster:
        assert set(cluster.wait(400).values()) == {0}, cluster.logs
    assert f"Resuming from step {run.previous.step}." in cluster.logs["worker 0"]
    first, second = digests(cluster)
    assert first == second
    assert sorted(os.listdir(tmp_path / "export")) == [".widedeep", "1"]
    together, alone = (
        api.evaluate(model=export, data=census_dir / "test.csv.gz").metrics["auc"]
        for export in (tmp_path / "export", census_model.export)
    )
    assert together == pytest.approx(alone, abs=0.003)


def test_two_workers_with_uneven_shares_of_groups_stop_together(cluster_of, tmp_path, shop_table):
    table = shop_table(1200)[["item", "history", "signal", "bought"]]
    table.assign(request=table.index // 30).to_parquet(tmp_path / "log.parquet")
    arguments = [f"--train={tmp_path}/log.parquet", f"--model_dir={tmp_path}/model"]
    arguments += ["--label=bought", "--label=signal", "--group=request"]
    settings = ["epochs=2", "batch_size=40", "stop_metric=gauc", "wide.learning_rate=0.1"]
    arguments += [
        "--set=model.members=1",
        "--set=model.type=wide",
        *(f"--set=train.{each}" for each in settings),
    ]
    with cluster_of(arguments) as cluster:
        assert set(cluster.wait(400).values()) == {0}, cluster.logs
    first, second = digests(cluster)
    assert first == second
    assert ModelDir(tmp_path / "model").read_summary()["steps"] == 2 * 1080 // 40


def test_a_master_and_a_worker_stop_together_when_one_has_a_row_more(
    cluster_of, tmp_path, shop_table
):
    """Its 1,025 rows are three batches of 512, and the other's 1,024 are two."""
    shop_table(2049)[["signal", "bought"]].to_parquet(tmp_path / "rows.parquet")
    arguments = [f"--train={tmp_path}/rows.parquet", f"--model_dir={tmp_path}/model"]
    settings = ["epochs=3", "batch_size=1024", "wide.learning_rate=0.1"]
    arguments += [
        "--label=bought",
        "--set=model.type=wide",
        *(f"--set=train.{each}" for each in settings),
    ]
    with cluster_of(arguments, master=1, worker=1, evaluator=1) as cluster:
        assert set(cluster.wait(400).values()) == {0}, cluster.logs
    first, second = digests(cluster)
    assert first == second
    assert all("Trained 9 steps" in log for log in cluster.logs.values())
    assert "Step 9: validation loss" in cluster.logs["evaluator 0"]
