"""Measures a chief, two parameter servers and two workers on Linux's loopback, beside one process.

cost      CPU time and bytes of a step for each role, and what they imply for larger clusters
memory    each role's peak when the tables grow by a gigabyte, with a warm start and an export
quality   test AUC when a worker is killed, and when a server is killed and the run resumed

The published figures for criteo take `quality --criteo FILE`, which gives widedeep only the label.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import workload
from contenders import RUN_DIR, WIDEDEEP, convert
from tables import criteo

from widedeep import api
from widedeep.trainer.stored.model_dir import ModelDir

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
from local_cluster import LocalCluster

ALONE, CLUSTER = {"chief": 1}, {"chief": 1, "ps": 2, "worker": 2}
BATCH_ROWS = 1024
# A bucket of each id has a wide weight and an embedding of 16.
BUCKETS_A_GIGABYTE = 10**9 // (len(workload.IDS) * 17 * 4)
# What the estimates assume of each task's machine, and of a call's way there and back.
CORES, LINK_BYTES_A_SECOND, ROUND_TRIP_SECONDS = 8, 10e9 / 8, 0.0005


def train_command(shards: Path, model_dir: Path, *settings: str) -> list[str]:
    config = workload.click_config_file(cache=False)
    command = [str(WIDEDEEP), "train", f"--train={shards}", f"--config={config}"]
    return [*command, f"--model_dir={model_dir}", *(f"--set={each}" for each in settings)]


def wait_until(cluster: LocalCluster, condition: Callable[[], object]) -> None:
    while not condition():
        if cluster.processes["chief 0"].poll() is not None:
            raise SystemExit(f"The chief ended too soon:\n{cluster.logs['chief 0']}")
        time.sleep(0.01)


def finish(cluster: LocalCluster) -> None:
    if cluster.wait()["chief 0"]:
        raise SystemExit(cluster.logs["chief 0"])


def usage(cluster: LocalCluster) -> dict[str, np.ndarray]:
    """By task: CPU seconds, bytes sent and bytes received so far."""
    totals = {}
    for task in cluster.processes.values():
        ticks = Path(f"/proc/{task.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        totals[task.pid] = np.array([sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), 0, 0])
    sockets = subprocess.check_output(["ss", "-tinpOH"], text=True)
    for line in sockets.splitlines():
        if (pid := re.search(r"pid=(\d+)", line)) and int(pid[1]) in totals:
            counts = dict(re.findall(r"bytes_(\w+):(\d+)", line))
            totals[int(pid[1])][1:] += int(counts.get("acked", 0)), int(counts.get("received", 0))
    return {name: totals[task.pid] for name, task in cluster.processes.items()}


def step_cost(shards: Path, roles: dict[str, int], folder: Path) -> dict[str, np.ndarray]:
    """Between two validations, of one batch each, and with no checkpoint."""
    steps, marks = 1024, []
    settings = [f"train.max_steps={3 * steps}", f"train.validate_every={steps}"]
    settings += ["train.validation_fraction=0.001", "train.checkpoint_seconds=9999"]
    with LocalCluster(train_command(shards, folder, *settings), roles) as cluster:
        for line in (f"step {steps}:", f"step {2 * steps}:"):
            wait_until(cluster, lambda line=line: line in cluster.logs["chief 0"])
            marks.append((time.monotonic(), usage(cluster)))
    (started, before), (ended, after) = marks
    print(f"{roles}: {steps * BATCH_ROWS / (ended - started):,.0f} examples/s")
    costs = {name: (after[name] - before[name]) / steps for name in after}
    for name, (seconds, sent, received) in costs.items():
        traffic = f"{sent / 1e6:.3f} MB sent, {received / 1e6:.3f} MB received"
        print(f"  {name}: {1000 * seconds:.2f} ms of CPU, {traffic}", flush=True)
    return costs


def estimate(costs: dict[str, np.ndarray], workers: int, servers: int) -> None:
    """The rows' work is shared evenly, but the server of the largest kernel keeps its excess."""
    worker = sum(cost for name, cost in costs.items() if name.startswith("worker"))
    light, heavy = sorted((costs["ps 0"], costs["ps 1"]), key=lambda cost: cost[1])
    busiest = 2 * light / servers + abs(heavy - light)
    # A worker waits for the servers' work and the network, and overlaps none of it with its own.
    waiting = heavy[0] + worker[1:].sum() / LINK_BYTES_A_SECOND + 4 * ROUND_TRIP_SECONDS
    limits = {
        "the workers": workers / (worker[0] + waiting),
        "the busiest server's CPU": CORES / busiest[0],
        "the busiest server's link": LINK_BYTES_A_SECOND / busiest[1:].max(),
        "the chief's one Python thread": 1 / costs["chief 0"][0],
    }
    print(f"Estimate for {workers} workers of one core and {servers} servers, in examples/s:")
    for name, steps in sorted(limits.items(), key=lambda pair: pair[1]):
        print(f"  at most {steps * BATCH_ROWS:,.0f}, by {name}")


def cost(shards: Path, folder: Path) -> None:
    step_cost(shards, ALONE, folder / "alone")
    costs = step_cost(shards, CLUSTER, folder / "cluster")
    for workers, servers in ((10, 2), (100, 10)):
        estimate(costs, workers, servers)


def peaks(command: list[str]) -> dict[str, float]:
    """Megabytes by task. The process in which the chief checks the export is not counted."""
    found: dict[str, float] = defaultdict(float)
    with LocalCluster(command, CLUSTER) as cluster:
        while cluster.processes["chief 0"].poll() is None:
            for name, task in cluster.processes.items():
                status = Path(f"/proc/{task.pid}/status")
                if task.returncode is None and (
                    peak := re.search(r"VmHWM:\s*(\d+)", status.read_text())
                ):
                    found[name] = int(peak[1]) * 1024 / 1e6
            time.sleep(0.05)
        finish(cluster)
    return found


def memory(shards: Path, folder: Path) -> None:
    found = []
    for buckets in (workload.BUCKETS, workload.BUCKETS + BUCKETS_A_GIGABYTE):
        sizes = [f"features.{name}.hash_buckets={buckets}" for name in workload.IDS]
        settings = [*sizes, "train.max_steps=256", "train.validate_every=128", "train.patience=2"]
        first, second = (folder / f"{buckets}-{run}" for run in ("first", "second"))
        fresh = peaks([*train_command(shards, first, *settings), f"--export_dir={first}-export"])
        warm = peaks([*train_command(shards, second, *settings), f"--warm_start={first}"])
        found.append({"with an export": fresh, "with a warm start": warm})
    print("Peak MB. The tables grow by 1,000 MB, or 2,059 MB with their optimizers' slots.")
    for run, small in found[0].items():
        for name, large in found[1][run].items():
            print(
                f"  {run}, {name}: {small[name]:,.0f} -> {large:,.0f}, {large - small[name]:+,.0f}"
            )


def quality(command: Callable[[Path], list[str]], test: Path, folder: Path) -> None:
    def run(name: str, roles: dict[str, int], victim: str | None = None) -> None:
        model = ModelDir(folder / name)
        with LocalCluster(
            [*command(model.path), f"--export_dir={model.path}-export"], roles
        ) as cluster:
            if victim:
                wait_until(
                    cluster, lambda: (run := model.read_run()) and run.progress.step >= third
                )
                cluster.processes[victim].kill()
                print(f"  killed {victim} after step {model.read_run().progress.step:,}")
            print(f"  exit statuses: {cluster.wait()}")

    def report(name: str) -> None:
        auc = api.evaluate(model=folder / f"{name}-export", data=test).metrics["auc"]
        steps = ModelDir(folder / name).read_summary()["steps"]
        print(f"{name}: test AUC {auc:.4f}, after {steps:,} steps", flush=True)

    run("alone", ALONE)
    report("alone")
    third = ModelDir(folder / "alone").read_summary()["best_step"] // 3
    run("worker-killed", CLUSTER, "worker 1")
    report("worker-killed")
    run("server-killed", CLUSTER, "ps 1")
    run("server-killed", CLUSTER)
    report("server-killed")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["cost", "memory", "quality"])
    parser.add_argument("--criteo", type=Path, help="for quality: a real log with a header")
    arguments = parser.parse_args()
    RUN_DIR.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=workload.WORK_DIR) as name:
        folder, test = Path(name), Path(name, "test.csv")
        if arguments.measure != "quality":
            {"cost": cost, "memory": memory}[arguments.measure](
                convert(workload.click_file()), folder
            )
        elif arguments.criteo:
            table = criteo(arguments.criteo)
            train, rows, label = table.train, table.test, table.label
            train.to_csv(folder / "train.csv", index=False)
            rows.to_csv(test, index=False)
            flags = [
                f"--train={folder}/train.csv",
                f"--label={label}",
                "--set=train.checkpoint_seconds=0",
            ]
            quality(
                lambda model: [str(WIDEDEEP), "train", *flags, f"--model_dir={model}"], test, folder
            )
        else:
            shards, test = convert(workload.click_file()), folder / "test.parquet"
            pq.write_table(workload.click_table(200_000, seed=2), test)
            settings = ["train.epochs=1", "train.checkpoint_seconds=0", "train.validate_every=128"]
            quality(lambda model: train_command(shards, model, *settings), test, folder)


if __name__ == "__main__":
    main()
