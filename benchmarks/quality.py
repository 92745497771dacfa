"""Quality with only the label given, beside boosted trees, TabM and TF-IDF on the same split.

    make bench-quality BENCH_FLAGS="--criteo FILE"

Defaults are chosen with `--validation`, on parts of the development tables' training rows. The
published cost of leaving rare values out of the target encodings compares `--validation --seeds 1`
with and without `--set model.encoding_min_count=1`.
"""

import argparse
import json
import logging
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import learners
import numpy as np
import pandas as pd
from sklearn import metrics
from tables import DEVELOPMENT, REPORTING, TABLES, Table, load, split

CONTENDERS: dict[str, Callable[[Table, int], np.ndarray]] = {
    "widedeep": learners.run_widedeep,
    "lightgbm": learners.run_lightgbm,
    "catboost": learners.run_catboost,
    "tfidf": learners.run_tfidf,
    "tuned_catboost": learners.run_tuned_catboost,
    "tabm": learners.run_tabm,
}
# These take hours, so they run only if they are named.
SLOW = ("tuned_catboost", "tabm")
HALVES = {"development": DEVELOPMENT, "reporting": REPORTING}


def score(table: Table, predicted: np.ndarray) -> dict[str, float]:
    """`error` is the RMSE, 1 - AUC, or the log loss of several classes."""
    labels = table.test[table.label]
    if table.task == "regression":
        return {"error": metrics.root_mean_squared_error(labels, predicted)}
    classes = sorted(table.train[table.label].unique())
    truth = labels.map(classes.index).to_numpy()
    predicted = predicted / predicted.sum(1, keepdims=True, dtype=float)
    log_loss = metrics.log_loss(truth, predicted, labels=range(len(classes)))
    if table.task != "binary":
        return {"error": log_loss}
    order = np.array_split(np.argsort(predicted[:, 1]), 10)
    gaps = [abs((predicted[rows, 1] - truth[rows]).sum()) for rows in order]
    auc = metrics.roc_auc_score(truth, predicted[:, 1])
    return {"error": 1 - auc, "auc": auc, "log_loss": log_loss, "ece": sum(gaps) / len(truth)}


def measure(run: Callable[[Table, int], np.ndarray], table: Table, seed: int) -> dict[str, float]:
    before = sum(os.times()[:4])  # with the processes that it starts
    scores = score(table, run(table, seed))
    return scores | {"cpu_seconds": sum(os.times()[:4]) - before}


def summarize(runs: pd.DataFrame) -> None:
    errors = runs.pivot_table("error", "table", "contender", sort=False)
    print(errors.to_string(float_format="{:.5g}".format))
    print("\nCPU seconds of a run")
    seconds = runs.pivot_table("cpu_seconds", "table", "contender", sort=False)
    print(seconds.to_string(float_format="{:.0f}".format))
    for half, names in HALVES.items():
        if "catboost" in errors and len(own := errors[errors.index.isin(names)]):
            ratios = own.div(own["catboost"], axis=0)
            summary = {"geometric mean": np.exp(np.log(ratios).mean()), "worst": ratios.max()}
            print(f"\nError over CatBoost's, {half} half")
            print(pd.DataFrame(summary | {"tables": ratios.count()}).round(3).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=[*HALVES, *TABLES], default=list(HALVES))
    usual = [name for name in CONTENDERS if name not in SLOW]
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=usual)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--criteo", type=Path, help="a Criteo-format file with a header")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=JSON", help="for widedeep")
    parser.add_argument("--results", type=Path, help="keeps each run, and skips those that it has")
    parser.add_argument(
        "--validation",
        action="store_true",
        help="score on a fifth of the training rows and leave the test rows alone, for tuning",
    )
    arguments = parser.parse_args()
    logging.getLogger("widedeep").setLevel(logging.ERROR)
    settings = {key: json.loads(value) for key, value in (s.split("=") for s in arguments.set)}
    contenders = CONTENDERS | {"widedeep": partial(learners.run_widedeep, settings=settings)}
    results, runs = arguments.results, []
    if results and results.exists():
        runs = [json.loads(line) for line in results.read_text().splitlines()]
    for name in (each for given in arguments.tables for each in HALVES.get(given, [given])):
        if name == "criteo" and not arguments.criteo:
            print("criteo: skipped, as --criteo names no file")
            continue
        table = load(name, arguments.criteo)
        if arguments.validation:
            train, test = split(table.train)
            table = replace(table, train=train, test=test)
        for contender in (c for c in arguments.contenders if c != "tfidf" or table.texts):
            for seed in range(arguments.seeds):
                run = {"table": name, "contender": contender, "seed": seed}
                if any(run.items() <= known.items() for known in runs):
                    continue
                run |= {"rows": len(table.train)} | measure(contenders[contender], table, seed)
                runs.append(run)
                print(json.dumps(run), flush=True)
                if results:
                    with results.open("a") as file:
                        print(json.dumps(run), file=file)
    summarize(pd.DataFrame(runs))


if __name__ == "__main__":
    main()
