"""How often `drift` alarms on fresh samples of the same traffic, and on a broken column.

    python benchmarks/drift.py [--criteo FILE] [--log FOLDER]

Each table is split at random, by request if it has any, and a model is trained on the one part.
Samples are drawn from the other, again in whole requests. FOLDER is that of ranking.py.
"""

import argparse
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shop_log
import tables as real_tables
import workload

from widedeep import api

SIZES = [10, 30, 100, 300, 1000, 10_000]
HELD_OUT = 0.4
# A fault, as the column that it makes of a good one.
FAULTS: dict[str, Callable[[pd.Series], Any]] = {
    "constant": lambda column: column.dropna().iloc[0],
    "all new": lambda column: column + "x",
    "cut to 1": lambda column: column.map(lambda items: items[-1:]),
}
Table = tuple[str, pd.DataFrame, dict[str, Any], dict[str, str]]


def tables(arguments: argparse.Namespace) -> Iterator[Table]:
    """Each one's name, its rows, the arguments of `train`, and the column that a fault breaks."""
    census = real_tables.census().rows
    yield "census", census, {"label": "income"}, {"constant": "native_country"}
    yield "flights", real_tables.flights().rows, {"label": "late"}, {"constant": "tailnum"}
    config = api.Config.from_dict(workload.click_config())
    hashed = {"config": config, "set": {"train.epochs": 1}}
    yield "hashed clicks", workload.click_table(100_000).to_pandas(), hashed, {"all new": "C3"}
    if arguments.criteo:
        criteo = real_tables.criteo(arguments.criteo).rows
        yield "criteo", criteo, {"label": "label"}, {"all new": criteo.columns[16]}
    shop = {"label": ["clicked", "bought"], "group": "request"}
    yield "shop log", pd.concat(shop_log.generate()), shop, {"cut to 1": "history"}
    ungrouped = {"label": "clicked", "ignore": ["request", "bought"]}
    yield "shop log, no group", pd.concat(shop_log.generate()), ungrouped, {"cut to 1": "history"}
    if arguments.log:
        film = {"label": ["watched", "liked"], "group": "request", "set": {"train.epochs": 2}}
        rows = pd.read_parquet(arguments.log / "train.parquet")
        yield "film log", rows, film, {"cut to 1": "history"}


def measure(table: Table, arguments: argparse.Namespace) -> None:
    name, rows, training, faults = table
    random, rows = np.random.default_rng(arguments.seed), rows.reset_index(drop=True)
    requests = pd.factorize(rows.get("request", rows.index))[0]
    held_out = np.flatnonzero(random.random(requests.max() + 1) < HELD_OUT)
    folder = workload.WORK_DIR / "drift" / f"{name}-{arguments.seed}"
    folders = {"model_dir": folder / "model", "export_dir": folder / "export"}
    export = api.train(train=rows[~np.isin(requests, held_out)], **folders, **training).export
    model = api.load(export)
    ((fault, column),) = faults.items()
    request_rows = len(rows) / (requests.max() + 1)
    for size in SIZES:
        samples = arguments.samples // (10 if size > 1000 else 1)
        alarms, scores, named = [], 0, 0
        for number in range(samples):
            picked = random.choice(held_out, max(round(size / request_rows), 1), replace=False)
            sample = rows[np.isin(requests, picked)]
            result = api.drift(model=model, data=sample)
            alarms += [result.drifted] if result.drifted else []
            scores += any(each.level in ("moderate", "large") for each in result.scores)
            if number < samples // 5:
                broken = sample.assign(**{column: FAULTS[fault](sample[column])})
                named += api.drift(model=model, data=broken).drifted[:1] == [column]
        print(
            f"{name}, {size:,} rows: of {samples} fresh samples, {len(alarms)} alarm and {scores} "
            f"have moved scores; {column} {fault} is named in {named} of {samples // 5}",
            *alarms[:3],
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--criteo", type=Path, help="a Criteo-format file with a header")
    parser.add_argument("--log", type=Path, help="the film log's folder")
    parser.add_argument("--samples", type=int, default=100, help="of each size; a tenth of 10,000")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.getLogger("widedeep").setLevel(logging.ERROR)
    for table in tables(arguments):
        measure(table, arguments)


if __name__ == "__main__":
    main()
