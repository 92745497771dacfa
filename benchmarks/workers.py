"""Measures a step's time and network traffic with one worker and with two, on Linux's loopback.

The traffic is all that crosses the loopback device, so run nothing else meanwhile.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import workload
from contenders import RUN_DIR, WIDEDEEP, convert

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
from local_cluster import LocalCluster

LOOPBACK_BYTES = Path("/sys/class/net/lo/statistics/tx_bytes")


def measure(shards: Path, workers: int, batch_size: int, steps: int) -> tuple[float, float]:
    """Examples a second, and the bytes that each worker sends in a step."""
    with tempfile.TemporaryDirectory(dir=workload.WORK_DIR) as folder:
        command = [str(WIDEDEEP), "train", f"--train={shards}", f"--model_dir={folder}"]
        command += [f"--config={workload.click_config_file(cache=False)}"]
        command += [f"--set=train.batch_size={batch_size}", f"--set=train.max_steps={steps}"]
        before = int(LOOPBACK_BYTES.read_text())
        with LocalCluster(command, {"worker": workers}) as cluster:
            if any(cluster.wait().values()):
                raise SystemExit(f"A worker failed: {cluster.logs}")
        sent = int(LOOPBACK_BYTES.read_text()) - before
        summary = json.loads(Path(folder, "summary.json").read_text(encoding="utf-8"))
    return summary["examples_per_second"], sent / steps / workers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    steps = parser.parse_args().steps
    RUN_DIR.mkdir(parents=True, exist_ok=True)
    shards = convert(workload.click_file())
    for workers in (1, 2):
        batch_size = 1024 * workers
        speed, sent = measure(shards, workers, batch_size, steps)
        print(
            f"{workers} x 1,024 rows a step: {1000 * batch_size / speed:.1f} ms, "
            f"{speed:,.0f} examples/s, {sent / 1e6:.2f} MB sent by each worker"
        )


if __name__ == "__main__":
    main()
