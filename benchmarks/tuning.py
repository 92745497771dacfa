"""What `tune` gains over the defaults in some minutes, on the tables of tables.py.

The test rows score only the two final models. The interval is the paired 95% one of `evaluate`.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

from tables import TABLES, load

from widedeep import api

TEST_METRICS = {"binary": ("log_loss", "auc"), "multiclass": ("log_loss",), "regression": ("rmse",)}


def measure(name: str, minutes: float, seed: int, criteo: Path | None, folder: Path) -> None:
    table = load(name, criteo)
    train, test, label, task = table.train, table.test, table.label, table.task
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    given = {"train": folder / "train.csv", "label": label, "set": {"train.seed": seed}}
    started = time.monotonic()
    tuned = api.tune(**given, model_dir=folder / "tuned", minutes=minutes)
    seconds = time.monotonic() - started
    defaults = api.train(**given, model_dir=folder / "defaults")
    compared = tuned.model.evaluate(folder / "test.csv", baseline=defaults.model)

    counts = tuned.trials["state"].value_counts()
    states = ("finished", "pruned", "failed", "unfinished")
    trials = ", ".join(f"{counts.get(state, 0)} {state}" for state in states)
    print(f"{name}, {len(train):,} rows: {trials} in {seconds:.0f} s")
    print(f"  best: trial {tuned.best_trial}, {tuned.changes or 'the defaults'}")
    print(f"  validation loss: {defaults.metrics['loss']:.5g} -> {tuned.best_score:.5g}")
    for metric in TEST_METRICS[task]:
        scores = f"{compared.baseline.metrics[metric]:.5g} -> {compared.metrics[metric]:.5g}"
        change = compared.differences[metric]
        interval = " [{:+.3g}, {:+.3g}]".format(*change.interval) if change.interval else ""
        print(f"  test {metric}: {scores}, {change.value:+.3g}{interval}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=["census", "flights", "hpc"])
    parser.add_argument("--minutes", type=float, default=10, help="for each table")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--criteo", type=Path, help="a Criteo-format file with a header")
    parser.add_argument("--verbose", action="store_true", help="print a line for each trial")
    arguments = parser.parse_args()
    if "criteo" in arguments.tables and not arguments.criteo:
        parser.error("the table criteo needs --criteo FILE")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("widedeep").setLevel(logging.INFO if arguments.verbose else logging.WARNING)
    for name in arguments.tables:
        with tempfile.TemporaryDirectory() as folder:
            measure(name, arguments.minutes, arguments.seed, arguments.criteo, Path(folder))


if __name__ == "__main__":
    main()
