"""Seconds from launch to a given AUC on the click table, beside LightGBM and CatBoost.

Each has a process of its own and every core, reads the same Parquet file, keeps its defaults, and
scores the same 50,000 other rows as it goes. The time of that scoring counts.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import workload
from workload import IDS, LABEL

HELD_OUT_ROWS, LIMIT = 50_000, 240


def report(auc: float) -> None:
    print(f"auc {auc}", flush=True)


def run_widedeep(table: Path, held_out: Path) -> None:
    import logging

    from widedeep.cli.main import main

    class Validations(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if auc := record.getMessage().partition(", auc ")[2].partition(",")[0]:
                report(float(auc))

    logging.getLogger("widedeep").addHandler(Validations())
    # Validating more often than the default only makes the curve finer.
    keys = ["--set=train.validate_every=160", "--set=train.patience=18"]
    data = [f"--train={table}", f"--eval={held_out}", f"--label={LABEL}"]
    main(["train", *data, *keys, f"--model_dir={held_out.with_name('model')}"])


def run_lightgbm(table: Path, held_out: Path) -> None:
    import lightgbm

    fit, held = (pq.read_table(path, read_dictionary=IDS).to_pandas() for path in (table, held_out))
    lightgbm.LGBMClassifier(n_estimators=5000, metric="auc", verbose=-1).fit(
        fit.drop(columns=LABEL),
        fit[LABEL],
        eval_X=held.drop(columns=LABEL),
        eval_y=held[LABEL],
        callbacks=[
            lambda state: report(state.evaluation_result_list[0][2]),
            lightgbm.early_stopping(50, verbose=False),
        ],
    )


def run_catboost(table: Path, held_out: Path) -> None:
    import catboost

    class Validations:
        def after_iteration(self, info: Any) -> bool:
            report(info.metrics["validation"]["AUC"][-1])
            return True

    blanks = dict.fromkeys(IDS, "")
    fit, held = (pq.read_table(path).to_pandas().fillna(blanks) for path in (table, held_out))
    catboost.CatBoostClassifier(eval_metric="AUC", verbose=False, allow_writing_files=False).fit(
        fit.drop(columns=LABEL),
        fit[LABEL],
        cat_features=IDS,
        eval_set=(held.drop(columns=LABEL), held[LABEL]),
        early_stopping_rounds=50,
        callbacks=[Validations()],
    )


CONTENDERS = {"widedeep": run_widedeep, "lightgbm": run_lightgbm, "catboost": run_catboost}


def curve(
    name: str, table: Path, limit: float = LIMIT, goal: float = 1.0
) -> list[tuple[float, float]]:
    """The seconds since launch and the AUC, until the contender ends, or meets a limit or goal."""
    with tempfile.TemporaryDirectory() as folder:
        held_out = Path(folder, "held_out.parquet")
        pq.write_table(workload.click_table(HELD_OUT_ROWS, seed=2), held_out)
        command = [sys.executable, __file__, "--run", name, str(table), str(held_out)]
        started, points = time.perf_counter(), []
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout or ():
                if (seconds := time.perf_counter() - started) <= limit and line.startswith("auc "):
                    points.append((seconds, float(line.split()[1])))
                if seconds > limit or (points and points[-1][1] >= goal):
                    process.kill()
                    return points
    if process.returncode:
        sys.exit(f"{name} failed.")
    return points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--aucs", type=float, nargs="+", default=[0.70, 0.72, 0.74, 0.75])
    parser.add_argument("--limit", type=float, default=LIMIT, help="seconds for each contender")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--run", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.run:
        return CONTENDERS[arguments.run[0]](*map(Path, arguments.run[1:]))
    table = workload.click_file(arguments.rows)
    for name in arguments.contenders:
        points = curve(name, table, arguments.limit)
        for goal in arguments.aucs:
            reached = next((f"{s:.0f} s" for s, auc in points if auc >= goal), "not reached")
            print(f"{name:<10}AUC {goal}: {reached}")
        seconds, best = max(points, key=lambda point: point[1], default=(0, 0))
        print(f"{name:<10}best AUC {best:.4f}, at {seconds:.0f} s", flush=True)
    return None


if __name__ == "__main__":
    main()
