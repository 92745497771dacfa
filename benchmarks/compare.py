"""Measures widedeep beside its peers on the click workload, in interleaved repeats.

All contenders build the same model, with the same batch size, from the same rows.
Examples/s counts training steps only, after the first call. `wait` is the time to a model, as in
waits.py. Its one pass is over another program's TFRecords, 1.3 times as many. `serve` runs once.

The published figures take the default flags, but for the time to a model and `predict`:

    --sections wait --contenders widedeep
    --sections predict --contenders widedeep estimator keras
"""

import argparse
import json
import platform
import shutil
import sys
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import waits
import workload
from contenders import (
    CONTENDERS,
    HERE,
    RUN_DIR,
    check_out,
    compile_package,
    own_records,
    serve,
    train,
)
from latency import predict_milliseconds
from report import WAITS, print_report

from widedeep.core.machine import cpu_count

SECTIONS = ["train", "wait", "predict", "serve"]
EXPORTERS = ["widedeep", "estimator", "keras"]
SLOW = ["estimator-10x-buckets", "keras-10x-buckets"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a Criteo-format file [default: generated rows]")
    parser.add_argument("--rows", type=int, default=1_000_000, help="how many rows to generate")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument(
        "--contenders",
        nargs="+",
        choices=CONTENDERS,
        default=[name for name in CONTENDERS if name not in SLOW],
        help=f"[default: all but {' and '.join(SLOW)}]",
    )
    parser.add_argument("--peer_steps", type=int, help="[default: some ten seconds' worth]")
    parser.add_argument("--baseline", help="a commit to compare the waits and predict with")
    parser.add_argument("--json", type=Path, default=workload.WORK_DIR.with_suffix(".json"))
    return parser.parse_args()


def main(arguments: argparse.Namespace) -> None:
    shutil.rmtree(RUN_DIR, ignore_errors=True)
    RUN_DIR.mkdir(parents=True)
    table = workload.click_file(arguments.rows, arguments.data)
    cpus = f"{cpu_count()} {platform.machine()} CPUs"
    results: dict[str, Any] = {section: {} for section in (*SECTIONS, *WAITS)} | {
        "table": table.name,
        "rows": pq.read_metadata(table).num_rows,
        "machine": f"{cpus}, TensorFlow {version('tensorflow')}",
    }
    compile_package(HERE.parent)
    codes: dict[str, Path | None] = {"widedeep": None}
    if arguments.baseline:
        codes["baseline"] = check_out(arguments.baseline)
    exporters = [name for name in arguments.contenders if name in EXPORTERS]
    export_dirs = {name: RUN_DIR / name for name in exporters if "predict" in arguments.sections}
    if "serve" in arguments.sections:
        export_dirs["widedeep"] = RUN_DIR / "widedeep"

    def save() -> None:
        arguments.json.write_text(json.dumps(results, indent=1), encoding="utf-8")

    def record(section: str, name: str, figures: dict[str, Any]) -> None:
        results[section].setdefault(name, []).append(figures)
        save()
        shown = (f"{key} {value:,.2f}" for key, value in figures.items() if type(value) is float)
        print(f"{section}, {name}:", ", ".join(shown), file=sys.stderr)

    for repeat in range(arguments.repeats if "train" in arguments.sections else 0):
        for name in arguments.contenders[:: -1 if repeat % 2 else 1]:
            contender = CONTENDERS[name]
            contender = replace(contender, steps=arguments.peer_steps or contender.steps)
            export_dir = None if repeat else export_dirs.get(name)
            record("train", name, train(contender, table, export_dir))
    for _ in range(arguments.repeats if "wait" in arguments.sections else 0):
        records = own_records(workload.click_file(arguments.rows * 13 // 10, arguments.data))
        runs = {
            "census": waits.census,
            "small": waits.second_small_run,
            "export": partial(waits.table_to_export, table),
        }
        for (section, run), (name, code) in product(runs.items(), codes.items()):
            record(section, name, run(code))
        for name in ("widedeep", "lightgbm"):
            record("auc", name, waits.to_auc(name, table))
        record("pass", "widedeep", ours := waits.one_pass(records))
        record("pass", "estimator", waits.estimators_pass(records, ours["steps"]))

    if arguments.baseline and "predict" in arguments.sections:
        export_dirs["baseline"] = RUN_DIR / "baseline-export"
    for name, export_dir in export_dirs.items():
        if not export_dir.exists():
            contender = CONTENDERS["widedeep" if name in codes else name]
            short = replace(contender, steps=10, tenth_of_rows=True)
            train(short, table, export_dir, codes.get(name))
    if "serve" in arguments.sections:
        results["serve"] = serve(export_dirs["widedeep"], table)
        save()
    # Last, because it loads models here, and a child's peak memory starts from its parent's.
    if "predict" in arguments.sections:
        exports = {name: next(folder.glob("[0-9]*")) for name, folder in export_dirs.items()}
        for name, repeats in predict_milliseconds(exports, table, arguments.repeats).items():
            for figures in repeats:
                record("predict", name, figures)
    print_report(results)


if __name__ == "__main__":
    main(parse_arguments())
