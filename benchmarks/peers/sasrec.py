"""RecTools' SASRec on the events that benchmarks/recommending.py writes. It imports no widedeep.

It chooses the number of epochs once, on each user's last training event, and then trains afresh on
all events for each seed. Only that last training is timed.
"""

import argparse
import json
import logging
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from pytorch_lightning import Trainer, seed_everything
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel

K, EPOCHS_AT_ONCE, PATIENCE = 10, 10, 3


def read(path: Path) -> pd.DataFrame:
    """Each event gets a time of its own, so that equal times keep the file's order."""
    events = pd.read_parquet(path).sort_values("time", kind="stable")
    times = pd.to_datetime(np.arange(len(events)), unit="s")
    columns = {Columns.User: events["user"], Columns.Item: events["item"]}
    return pd.DataFrame(columns).assign(**{Columns.Datetime: times, Columns.Weight: 1.0})


def new_model(epochs: int, seed: int) -> SASRecModel:
    def trainer() -> Trainer:
        quiet = dict.fromkeys(["enable_checkpointing", "enable_progress_bar", "logger"], False)
        return Trainer(accelerator="cpu", max_epochs=epochs, enable_model_summary=False, **quiet)

    seed_everything(seed, verbose=False)
    sizes = {"n_factors": 64, "n_heads": 2, "n_blocks": 2, "session_max_len": 200}
    return SASRecModel(**sizes, batch_size=32, lr=0.002, loss="softmax", get_trainer_func=trainer)


def measure(model: SASRecModel, past: Dataset, later: pd.DataFrame) -> dict[str, float]:
    found = model.recommend(later[Columns.User].to_numpy(), past, K, filter_viewed=True)
    ranks = later.merge(found, on=[Columns.User, Columns.Item])[Columns.Rank]
    gain = float((1 / np.log2(ranks + 1)).sum())
    return {f"hit_rate@{K}": len(ranks) / len(later), f"ndcg@{K}": gain / len(later)}


def best_epochs(events: pd.DataFrame) -> int:
    is_last = events.groupby(Columns.User).cumcount(ascending=False) == 0
    past, model, curve = Dataset.construct(events[~is_last]), new_model(1, 0), list[float]()
    while not curve or len(curve) - 1 - np.argmax(curve) < PATIENCE:
        model.fit_partial(past, EPOCHS_AT_ONCE, EPOCHS_AT_ONCE)
        curve.append(measure(model, past, events[is_last])[f"ndcg@{K}"])
        print(f"{len(curve) * EPOCHS_AT_ONCE} epochs: validation NDCG {curve[-1]:.4f}", flush=True)
    return int(np.argmax(curve) + 1) * EPOCHS_AT_ONCE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="it holds past.parquet and later.parquet")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, help="in place of the search")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    events, later = (read(arguments.folder / f"{name}.parquet") for name in ("past", "later"))
    epochs, past = arguments.epochs or best_epochs(events), Dataset.construct(events)
    for seed in range(arguments.seeds):
        started, cpu = time.perf_counter(), time.process_time()
        model = new_model(epochs, seed).fit(past)
        times = {"seconds": time.perf_counter() - started, "cpu": time.process_time() - cpu}
        print(json.dumps({"epochs": epochs, **measure(model, past, later), **times}), flush=True)


if __name__ == "__main__":
    main()
