"""Measures test AUC after training on TFRecords that are in order, and on the same rows shuffled.

Every run has the default settings, but for `--set`. The files of a case take over 32 MiB.

With rare positives the result depends on which rows are held out. So that case's published figures
are means over `--set data.seed=0` to `4`, but for the one with `--set data.reshuffle=false`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa

from widedeep.data.encoding import encode_examples
from widedeep.data.shards.records import ShardWriter

ROWS, TEST_ROWS = 240_000, 200_000
Columns = dict[str, np.ndarray]


def generate(effect: Callable[[Columns], np.ndarray], rows: int, seed: int) -> Columns:
    random = np.random.default_rng(seed)
    columns = {
        "hour": random.uniform(0, 24, rows).astype(np.float32),
        "price": random.lognormal(3, 1, rows).astype(np.float32),
        "quality": random.standard_normal(rows).astype(np.float32),
        "distance": random.standard_normal(rows).astype(np.float32),
        "shop_id": random.integers(0, 50, rows),
        "category_id": random.integers(0, 20, rows),
    }
    logits = effect(columns) + 0.5 * columns["quality"] + 0.4 * np.sin(columns["shop_id"])
    return columns | {"clicked": (random.logistic(size=rows) < logits).astype(np.int64)}


def daily_files(columns: Columns) -> list[np.ndarray]:
    return [day[np.argsort(columns["hour"][day])] for day in np.split(np.arange(ROWS), 30)]


def priced_files(columns: Columns) -> list[np.ndarray]:
    return [part[np.argsort(columns["price"][part])] for part in np.split(np.arange(ROWS), 12)]


def late_positives(columns: Columns) -> list[np.ndarray]:
    places = np.random.default_rng(2).random(ROWS)
    return [np.argsort(np.where(columns["clicked"], 1 - places / 3, places))]


# Each case's part of the logit, and the rows of each of its files.
CASES = {
    "hours": (lambda c: np.sin(c["hour"] * np.pi / 6) - 1, daily_files),
    "prices": (lambda c: 2 * np.sin(2 * np.log(c["price"])) - 1, priced_files),
    "positives": (lambda c: 1.2 * c["distance"] - 5.8, late_positives),
}


def write(folder: Path, columns: Columns, files: list[np.ndarray]) -> Path:
    folder.mkdir()
    examples = encode_examples({name: pa.array(values) for name, values in columns.items()})
    for number, rows in enumerate(files):
        with (folder / f"part-{number:02}").open("wb") as file:
            ShardWriter(file).write(examples.take(rows))
    return folder


def auc_after_training(train: Path, test: Path, arguments: argparse.Namespace) -> float:
    def run(*flags: object) -> bytes:
        done = subprocess.run([arguments.widedeep, *map(str, flags)], capture_output=True)
        return done.stdout if not done.returncode else sys.exit(done.stderr.decode())

    flags = ["--model_dir", f"{train}-model", "--export_dir", export_dir := f"{train}-export"]
    flags += [f"--set={each}" for each in arguments.set]
    run("train", "--train", train, "--label", "clicked", *flags)
    report = json.loads(run("evaluate", "--model", export_dir, "--data", test, "--json"))
    return report["metrics"]["auc"]


def main(arguments: argparse.Namespace) -> None:
    for name in arguments.cases:
        effect, in_order = CASES[name]
        columns = generate(effect, ROWS, seed=0)
        files = {"ordered": in_order(columns)}
        mixed = np.random.default_rng(3).permutation(ROWS)
        files["shuffled"] = np.split(mixed, len(files["ordered"]))
        with tempfile.TemporaryDirectory() as scratch:
            unseen = generate(effect, TEST_ROWS, seed=1)
            test = write(Path(scratch, "test"), unseen, [np.arange(TEST_ROWS)])
            for order in arguments.orders:
                train = write(Path(scratch, order), columns, files[order])
                auc = auc_after_training(train, test, arguments)
                print(f"{name}, {order}: AUC {auc:.4f}", flush=True)


if __name__ == "__main__":
    orders = ["ordered", "shuffled"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--orders", nargs="+", choices=orders, default=orders)
    parser.add_argument("--set", action="append", default=[], help="as train takes it")
    parser.add_argument(
        "--widedeep", default=Path(sys.executable).with_name("widedeep"), help="the command to run"
    )
    main(parser.parse_args())
