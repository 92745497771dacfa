"""A recommender of generated events over a large catalogue: its memory, and the time of a call.

The published figures are single runs of the first two of these, and three of the last:

    train
    prepare
    call --events 300000 --items 100000
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from widedeep.core.example import ExampleList
from widedeep.data.encoding import encode_examples
from widedeep.export.metadata import read_metadata
from widedeep.serving.runtime import SavedModel

KINDS, EVENTS_A_USER, CALLS, TURN = 1000, 20, 600, 20


def generate(folder: Path, events: int, items: int) -> list[str]:
    """Each user keeps to two kinds of item, in which the popular ones are likelier."""
    random, users = np.random.default_rng(0), events // EVENTS_A_USER
    user = (users * random.random(events) ** 1.5).astype(np.int64)
    kind = random.integers(KINDS, size=(users, 2))[user, random.integers(2, size=events)]
    item = (items // KINDS * random.random(events) ** 3).astype(np.int64) * KINDS + kind
    times = 1_700_000_000 + np.sort(random.integers(90 * 86_400, size=events))
    pq.write_table(pa.table({"user": user, "item": item, "time": times}), folder / "events.parquet")
    features = {"category": np.char.add("c", (np.arange(items) % KINDS).astype(str))}
    features["price"] = random.lognormal(size=items).round(2)
    pq.write_table(pa.table({"item": np.arange(items)} | features), folder / "items.parquet")
    tables = [f"--{name}={folder / name}.parquet" for name in ("events", "items")]
    return [*tables, "--user=user", "--item=item", "--time=time"]


def run(*arguments: str) -> str:
    """The time and the peak memory of a command, or of the check that it starts if that is more."""
    started = time.perf_counter()
    process = subprocess.Popen([str(Path(sys.executable).with_name("widedeep")), *arguments])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"widedeep {arguments[0]} failed.")
    times = f"{time.perf_counter() - started:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} CPU s"
    return f"{times}, peak {usage.ru_maxrss / 2**20:.2f} GiB"


def call_times(version: Path, shortlist: int) -> dict[str, float]:
    """The median milliseconds for one user with 50 items of history, taking turns."""
    random, items = np.random.default_rng(0), read_metadata(version).catalogue.items
    vectors, user = random.random((items, 64), np.float32), random.random(64, np.float32)
    [context] = encode_examples(
        {"history": pa.array([random.integers(items, size=50)])}
    ).to_pylist()
    candidates = encode_examples({"item": pa.array(random.integers(items, size=shortlist))})
    request = ExampleList(examples=candidates.to_pylist(), context=[context]).SerializeToString()

    def top_k() -> np.ndarray:
        scores = vectors @ user
        best = np.argpartition(scores, -shortlist)[-shortlist:]
        return best[np.argsort(-scores[best])]

    with SavedModel(version, always_optimize=True, intra_op_threads=1) as model:
        calls: dict[str, Callable[[], object]] = {
            "recommend": lambda: model.run("recommend", {"examples": [context]}),
            "numpy and rank": lambda: (top_k(), model.run("rank", {"examples": [request]})),
            "numpy": top_k,
        }
        times: dict[str, list[float]] = {name: [] for name in calls}
        for _ in range(CALLS // TURN):
            for name, call in calls.items():
                for _ in range(TURN):
                    started = time.perf_counter()
                    call()
                    times[name].append(time.perf_counter() - started)
    return {name: round(1000 * statistics.median(each), 3) for name, each in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["prepare", "train", "call"])
    parser.add_argument("--events", type=int, nargs="+", default=[10_000_000])
    parser.add_argument("--items", type=int, default=1_000_000)
    arguments = parser.parse_args()
    for events in arguments.events:
        with tempfile.TemporaryDirectory() as scratch:
            flags, folder = generate(Path(scratch), events, arguments.items), Path(scratch)
            train = [
                "train",
                *flags,
                f"--model_dir={folder}/model",
                f"--export_dir={folder}/export",
            ]
            if arguments.what == "prepare":
                print(f"{events:,} events:", run("convert", *flags, f"--output={folder}/shards"))
            elif arguments.what == "train":
                print(f"{events:,} events:", run(*train))
            else:  # with the ranker, whether or not it helps. The weights do not change the time.
                run(*train, "--set=events.ranker_weight=1", "--set=train.max_steps=8")
                shortlist = read_metadata(folder / "export/1").config.as_dict()["events"][
                    "shortlist"
                ]
                print(call_times(folder / "export/1", shortlist))


if __name__ == "__main__":
    main()
