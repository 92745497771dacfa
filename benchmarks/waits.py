"""What a user waits for, from launch to exit. Each function returns one run's `seconds`.

`code` is what `contenders.check_out` has returned, or None for the installed widedeep.
"""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import time_to_auc
import tomlkit
import workload
from contenders import HERE, PYTHONS, RUN_DIR, WIDEDEEP, Figures, collect, environment_for, launch

CENSUS = HERE.parent / "data" / "census"
AUC = 0.72
_TWICE = """
import sys, tempfile, time
import pandas as pd
from widedeep import api

rows = pd.read_csv(sys.argv[1], nrows=2000)
for _ in range(2):
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        api.train(train=rows, label="income", model_dir=f"{folder}/m", export_dir=f"{folder}/e")
        seconds = time.perf_counter() - started
print(seconds)
"""


def census(code: Path | None) -> Figures:
    data = "--train", CENSUS / "train.csv.gz", "--test", CENSUS / "test.csv.gz"
    return _to_export(WIDEDEEP, "train", *data, "--label", "income", code=code)


def second_small_run(code: Path | None) -> Figures:
    """`api.train` on 2,000 rows, in a process that has done so before."""
    command = [sys.executable, "-P", "-c", _TWICE, str(CENSUS / "train.csv.gz")]
    return {"seconds": float(subprocess.check_output(command, env=environment_for(code)))}


def table_to_export(table: Path, code: Path | None) -> Figures:
    """What a new user runs: no config, so inference and conversion are included."""
    return _to_export(WIDEDEEP, "train", "--train", table, "--label", workload.LABEL, code=code)


def one_pass(records: Path) -> Figures:
    """With a config as a person writes it: types and sizes, but no kinds, classes or step sizes."""
    config, path = workload.click_config(cache=False), RUN_DIR / "written.toml"
    for keys in (config["label"], *config["features"].values()):
        del keys["kind"]
    del config["label"]["classes"]
    del config["train"]["wide"]["learning_rate"], config["train"]["deep"]["learning_rate"]
    path.write_text(tomlkit.dumps(config), encoding="utf-8")
    flags = "--train", records, "--config", path, "--set=train.epochs=1"
    return _to_export(WIDEDEEP, "train", *flags)


def estimators_pass(records: Path, steps: int) -> Figures:
    script = PYTHONS["estimator.py"], HERE / "peers" / "estimator.py"
    config = workload.click_config_file(cache=False)
    return _to_export(*script, "--train", records, "--config", config, "--steps", steps)


def to_auc(name: str, table: Path) -> Figures:
    """`name` is one of the contenders of time_to_auc.py."""
    points = time_to_auc.curve(name, table, goal=AUC)
    return {"seconds": next((seconds for seconds, auc in points if auc >= AUC), float("inf"))}


def _to_export(*command: Any, code: Path | None = None) -> Figures:
    model_dir, export_dir = RUN_DIR / "model", RUN_DIR / "export"
    process = launch(*command, "--model_dir", model_dir, "--export_dir", export_dir, code=code)
    shutil.rmtree(export_dir)
    figures = collect(process, model_dir)
    return figures | {"seconds": figures["wall_seconds"]}
