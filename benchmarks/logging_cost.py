"""What `log_to` adds to a call. A client that logs every call takes turns with one that logs none.

    python benchmarks/logging_cost.py [--export FOLDER] [--turns 10]

The rows are census rows with their label, so an export must be of census. Without one, a model is
trained briefly. The server is another process, so the CPU time is that of the client alone.
"""

import argparse
import itertools
import logging
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from widedeep.serving import Client

CENSUS = Path(__file__).parents[1] / "data" / "census"
WIDEDEEP = str(Path(sys.executable).with_name("widedeep"))
TURN_SECONDS = 1.0
# For the log's thread to catch up, so that its work is not charged to the other client.
PAUSE_SECONDS = 0.25


def take_turn(client: Client, calls: list[Any]) -> tuple[list[float], float]:
    """Each call's seconds, and the CPU seconds of all threads."""
    times, cpu, end = [], time.process_time(), time.perf_counter() + TURN_SECONDS
    for rows in itertools.cycle(calls):
        if (started := time.perf_counter()) > end:
            break
        client.predict(rows)
        times.append(time.perf_counter() - started)
    time.sleep(PAUSE_SECONDS)
    return times, time.process_time() - cpu


def compare(title: str, calls: list[Any], target: str, log: Path, turns: int) -> None:
    times: dict[str, list[float]] = defaultdict(list)
    cpu: dict[str, float] = defaultdict(float)
    with Client(target, "census") as off, Client(target, "census", log_to=log) as on:
        clients = [("off", off), ("on", on)]
        for _, client in clients:
            take_turn(client, calls)
        for turn in range(turns):
            for name, client in clients[:: -1 if turn % 2 else 1]:
                seconds, used = take_turn(client, calls)
                times[name] += seconds
                cpu[name] += used
    for name, seconds in times.items():
        figures = [*np.percentile(seconds, [50, 99]), np.mean(seconds), cpu[name] / len(seconds)]
        shown = "".join(f"{1000 * figure:>9.3f}" for figure in figures)
        print(f"{title:<20}{name:<5}{len(seconds):>7}{shown}", flush=True)


def train(scratch: Path) -> Path:
    command = [WIDEDEEP, "train", f"--train={CENSUS / 'train.csv.gz'}", "--set=train.max_steps=20"]
    command += [f"--config={CENSUS / 'census.toml'}", f"--model_dir={scratch / 'model'}"]
    subprocess.run([*command, f"--export_dir={scratch / 'export'}"], check=True, stdout=sys.stderr)
    return scratch / "export"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--export", type=Path, help="the folder of a census export's versions")
    parser.add_argument("--turns", type=int, default=10, help="of a second each, for each client")
    arguments = parser.parse_args()
    logging.basicConfig()  # a dropped call would flatter the figures, so its warning must show
    table = pd.read_csv(CENSUS / "test.csv.gz", nrows=5000)
    frames = [table[start : start + 500] for start in range(0, len(table), 500)]
    cases = {
        "1 row": table.to_dict("records"),
        "500 dicts": [frame.to_dict("records") for frame in frames],
        "500 in a DataFrame": frames,
    }
    with tempfile.TemporaryDirectory() as scratch:
        export = arguments.export or train(Path(scratch))
        command = [WIDEDEEP, "serve", "--port=0", "--model_name=census"]
        command.append(f"--model_base_path={export}")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                target = server.stdout.readline().split()[4]
                heads = "".join(f"{head:>9}" for head in ("median", "p99", "mean", "CPU"))
                print(f"{'ms a call':<20}{'log':<5}{'calls':>7}{heads}")
                for title, calls in cases.items():
                    compare(title, calls, target, Path(scratch) / "log", arguments.turns)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
