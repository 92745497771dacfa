"""Ranking on a log, given only its labels and its group: quality, sampled negatives and `rank`.

    python benchmarks/ranking.py --log FOLDER --labels watched liked --group request

The folder holds train.parquet and test.parquet. Without one, a shop's log is generated.

The film log is made from MovieLens-100k, which may not be shipped. Each rating but a user's first
is a request with five candidates: the film, and four that the user had not yet rated, drawn by
popularity. `watched` marks the film, and `liked` marks it if it got four stars or more. The
features are the user with age, gender and occupation, the 30 films before, and the candidate with
year and genres. Each user's first 70% of requests train, and the last 20% test.
"""

import argparse
import logging
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import shop_log

from widedeep import api
from widedeep.serving import Client

PARTS = ["heads", "alone", "averaged", "sampled", "speed"]
KEPT_NEGATIVES, CANDIDATES, CALLS = 0.25, 500, 200
FORMS: dict[str, Any] = {"dicts": list, "a DataFrame": pd.DataFrame, "Arrow": pa.Table.from_pylist}


class Log:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.labels, self.group, self._scratch = arguments.labels, arguments.group, scratch
        self._seeds = range(arguments.seeds)
        if arguments.log:
            names = ("train", arguments.test)
            self.train, self.test = (pd.read_parquet(arguments.log / f"{n}.parquet") for n in names)
        else:
            self.train, self.test = shop_log.generate()

    def measure(self, title: str, labels: list[str], kept: float = 1.0, **keys: object) -> Path:
        """Prints each label's test metrics over the seeds, and returns the last export."""
        runs = []
        for seed in self._seeds:
            folder, rows = Path(tempfile.mkdtemp(dir=self._scratch)), self.train
            settings: dict[str, object] = {"train.seed": seed}
            if kept < 1:
                draws = np.random.default_rng(seed).random(len(rows))
                rows = rows[(rows[labels[0]] == 1) | (draws < kept)]
                settings["label.sampled_negatives"] = kept
            arguments = {"label": labels, "group": self.group, "set": settings} | keys
            unused = [*self.labels, self.group]
            arguments["ignore"] = [n for n in unused if n not in (*labels, arguments["group"])]
            started = time.perf_counter()
            trained = api.train(
                train=rows, model_dir=folder / "m", export_dir=folder / "e", **arguments
            )
            print(
                f"{title:<9}seed {seed}: {time.perf_counter() - started:.0f} s to the export, "
                f"{trained.steps:,} steps at {trained.examples_per_second:,.0f} examples/s"
            )
            result = api.evaluate(model=folder / "e", data=self.test, group=self.group).to_dict()
            runs.append(result.get("labels") or {labels[0]: result})
        for label in labels:
            shown = []
            for metric in ("auc", "gauc", "calibration"):
                values = [run[label]["metrics"][metric] for run in runs]
                shown.append(
                    f"{metric} {np.mean(values):.4f} ({min(values):.4f} to {max(values):.4f})"
                )
            print(f"{title:<9}{label:<9}{', '.join(shown)}", flush=True)
        return folder / "e"


def measure_speed(export: Path, rows: pd.DataFrame) -> None:
    """`rank` and `predict` take turns on the same rows, through a server in another process."""
    schema = api.inspect(export).schema
    assert schema
    own = [field.name for field in schema.features if field.name not in schema.context]
    contexts = _records(rows[list(schema.context)].sample(CALLS, random_state=0))
    items = _records(rows[own].sample(CANDIDATES, random_state=0))
    command = [str(Path(sys.executable).with_name("widedeep")), "serve", "--port=0"]
    command += [f"--model_base_path={export}", "--model_name=log"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            with Client(server.stdout.readline().split()[4], "log") as client:
                for form in FORMS:
                    _take_turns(client, contexts, items, form)
        finally:
            server.terminate()


def _records(rows: pd.DataFrame) -> list[dict]:
    return pa.Table.from_pandas(rows, preserve_index=False).to_pylist()


def _take_turns(client: Client, contexts: list[dict], records: list[dict], form: str) -> None:
    ranking, predicting, gap = [], [], 0.0
    for context in contexts:
        whole = [context | record for record in records]
        candidates, whole_rows = FORMS[form](records), FORMS[form](whole)
        started = time.perf_counter()
        ranked = client.rank(context, candidates)
        between = time.perf_counter()
        predicted = client.predict(whole_rows)
        ranking.append(between - started)
        predicting.append(time.perf_counter() - between)
        gap = max(gap, np.abs(ranked["probabilities"] - predicted["probabilities"]).max())
    rank, predict = (1000 * statistics.median(times) for times in (ranking, predicting))
    print(
        f"{CANDIDATES} candidates as {form}: rank {rank:.1f} ms, "
        f"predict {predict:.1f} ms, {predict / rank:.1f} times; scores differ by {gap:.1e}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path)
    parser.add_argument("--labels", nargs="+", default=["clicked", "bought"])
    parser.add_argument("--group", default="request")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--test", default="test", help="another file to score, for tuning")
    parser.add_argument("--export", type=Path, help="an export of the log to time")
    arguments = parser.parse_args()
    logging.getLogger("widedeep").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        log, parts = Log(arguments, Path(scratch)), arguments.parts
        export = arguments.export
        if "heads" in parts or ("speed" in parts and not export):
            export = log.measure("heads", log.labels)
        for label in log.labels if "alone" in parts else ():
            log.measure("alone", [label])
        if "averaged" in parts:  # without a group, a history is not attended to
            log.measure("averaged", log.labels, group=None)
        if "sampled" in parts:
            log.measure("sampled", log.labels, KEPT_NEGATIVES)
        if "speed" in parts:
            measure_speed(export, log.test)


if __name__ == "__main__":
    main()
