"""Measures recommenders with the defaults: their quality on public logs, and on new items.

The published figures take `--logs movielens_100k`, with and without `--new_items`, and one seed for
each other log. The CPU seconds run from the tables to a checked export.
"""

import argparse
import resource
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from event_logs import LOGS, EventLog

from widedeep import api
from widedeep.cli.startup import set_up_tensorflow

COLUMNS = {"user": "user", "item": "item", "time": "time"}
METRICS = ("hit_rate@10", "ndcg@10")
NEW_SHARE = 0.2


def train(log: EventLog, folder: Path, seed: int) -> api.TrainResult:
    return api.train(
        events=log.past,
        **COLUMNS,
        users=log.users,
        items=log.items,
        group="basket" if "basket" in log.past else None,
        model_dir=folder / "model",
        export_dir=folder / "export",
        set={"train.seed": seed, "data.seed": seed},
    )


def quality(log: EventLog, folder: Path, seed: int) -> dict[str, float]:
    started, cpu = time.perf_counter(), _cpu_seconds()
    trained = train(log, folder, seed)
    times = {"seconds": time.perf_counter() - started, "cpu": _cpu_seconds() - cpu}
    result = api.evaluate(model=trained.export, events=log.past, data=log.later, users=log.users)
    found = {name: result.metrics[name] for name in METRICS}
    found |= {f"popular {name}": result.popular.metrics[name] for name in METRICS}
    if trained.model.schema.recommender.repeats:
        found |= most_repeated(log)
    return found | {"ranker_weight": trained.metrics["ranker_weight"]} | times


def most_repeated(log: EventLog) -> dict[str, float]:
    """The metrics of giving each user the ten items that they have had most often."""
    counts = log.past.groupby(["user", "item"]).size().rename("count").reset_index()
    best = counts.sort_values(["user", "count"], ascending=[True, False]).groupby("user").head(10)
    targets, gains = log.later.drop_duplicates(["user", "item"]), 1 / np.log2(np.arange(10) + 2)
    hits = best.assign(gain=gains[best.groupby("user").cumcount()]).merge(targets)
    ideal = targets.groupby("user").size().map(lambda count: gains[:count].sum())
    shares = hits.groupby("user")["gain"].sum() / ideal
    return {
        "repeated hit_rate@10": shares.notna().mean(),
        "repeated ndcg@10": shares.fillna(0).mean(),
    }


def new_items(log: EventLog, folder: Path, seed: int) -> dict[str, float]:
    """A fifth of the items lose all their events, and are then the whole catalogue.

    Each user is asked just before their last event with such an item.
    """
    is_new = np.random.default_rng(seed).random(len(log.items)) < NEW_SHARE
    events = pd.concat([log.past, log.later]).sort_values("time", kind="stable", ignore_index=True)
    of_new = events["item"].isin(log.items["item"][is_new])
    later = events[of_new].groupby("user").tail(1)
    before = events.index < events["user"].map(pd.Series(later.index, later["user"])).fillna(np.inf)
    past = events[before & ~of_new]
    trained = train(EventLog(past, later, log.users, log.items[~is_new]), folder, seed)
    export = api.export(
        model_dir=trained.model_dir, export_dir=folder / "new", items=log.items[is_new]
    )
    result = api.evaluate(model=export.export, events=past, data=later, users=log.users)
    return {name: result.metrics[name] for name in METRICS} | {"chance": 10 / is_new.sum()}


def _cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--new_items", action="store_true", help="measure items without events")
    parser.add_argument("--write", type=Path, help="only write the first log here, for a peer")
    arguments = parser.parse_args()
    if arguments.write:
        LOGS[arguments.logs[0]]().write(arguments.write)
        return
    set_up_tensorflow()
    for name in arguments.logs:
        log, runs = LOGS[name](), []
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as folder:
                runs.append(
                    (new_items if arguments.new_items else quality)(log, Path(folder), seed)
                )
            print(f"{name}, seed {seed}: {_shown(runs[-1])}", flush=True)
        means = {key: statistics.mean(run[key] for run in runs) for key in runs[0]}
        print(f"{name}, mean: {_shown(means)}", flush=True)


def _shown(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in figures.items())


if __name__ == "__main__":
    main()
