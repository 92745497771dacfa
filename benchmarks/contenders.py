"""Runs widedeep or a peer on the click workload, in a process of its own, and measures it."""

import compileall
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import workload

from widedeep.data.shards.records import ShardWriter
from widedeep.data.storage.local import staged

HERE = Path(__file__).resolve().parent
WIDEDEEP = Path(sys.executable).with_name("widedeep")
PYTHONS = {
    "estimator.py": HERE.parent / ".venv-estimator" / "bin" / "python",
    "pytorch.py": HERE.parent / ".venv-torch" / "bin" / "python",
}
RUN_DIR = workload.WORK_DIR / "run"

Figures = dict[str, Any]


@dataclass(frozen=True)
class Contender:
    """A peer's script, stopped after `steps`, or else `widedeep train`, stopped after `epochs`."""

    script: str | None = None
    steps: int = 0
    epochs: int = 1
    cache: bool = False
    buckets: int = workload.BUCKETS
    tenth_of_rows: bool = False
    flags: tuple[str, ...] = ()


CONTENDERS = {
    "widedeep": Contender(),
    "estimator": Contender("estimator.py", steps=300),
    "widedeep-cached": Contender(epochs=3, cache=True),
    "keras": Contender("stock_keras.py", steps=100),
    "pytorch": Contender("pytorch.py", steps=500),
    "torchrec": Contender("pytorch.py", steps=900, flags=("--fused",)),
    "widedeep-10x-buckets": Contender(buckets=10 * workload.BUCKETS),
    "dense": Contender("dense.py", steps=400),
    "widedeep-tenth-of-rows": Contender(tenth_of_rows=True),
    "estimator-10x-buckets": Contender("estimator.py", steps=100, buckets=10 * workload.BUCKETS),
    "keras-10x-buckets": Contender("stock_keras.py", steps=20, buckets=10 * workload.BUCKETS),
}


def convert(table: Path, tenth_of_rows: bool = False) -> Path:
    """The table's shards, which all contenders read. They are made only once."""
    shards = table.with_name(f"{table.stem}{'-tenth' if tenth_of_rows else ''}-shards")
    if shards.exists():
        return shards
    if tenth_of_rows:
        whole, table = pq.ParquetFile(table), RUN_DIR / "tenth.parquet"
        left = whole.metadata.num_rows // 10
        with pq.ParquetWriter(table, workload.SCHEMA) as writer:
            for batch in whole.iter_batches():
                writer.write(batch[: max(0, left)])
                left -= len(batch)
    config = workload.click_config_file()
    launch(WIDEDEEP, "convert", "--input", table, "--output", shards, "--config", config)
    return shards


def check_out(commit: str) -> Path:
    """The folder from which to import widedeep as it was at a commit."""
    package = RUN_DIR / "baseline" / "widedeep"
    package.mkdir(parents=True)
    files = subprocess.check_output(["git", "-C", str(HERE.parent), "archive", commit])
    subprocess.run(["tar", "-x", "-C", str(package)], input=files, check=True)
    compile_package(package)
    return package.parent


def compile_package(package: Path) -> None:
    """As pip would, so that no launch has to."""
    for init in package.glob("[!.]*/__init__.py"):
        compileall.compile_dir(init.parent, quiet=1)


def train(
    contender: Contender, table: Path, export_dir: Path | None = None, code: Path | None = None
) -> Figures:
    """Trains from the table's shards. An export is made after everything has been measured."""
    model_dir = RUN_DIR / "model"
    data = table if contender.script == "pytorch.py" else convert(table, contender.tenth_of_rows)
    flags = [
        *("--train", data, *contender.flags),
        *("--config", workload.click_config_file(contender.buckets, contender.cache)),
        *("--model_dir", model_dir),
    ]
    export_flags = ["--export_dir", export_dir] if export_dir else []
    if contender.script:
        python = PYTHONS.get(contender.script, sys.executable)
        script = HERE / "peers" / contender.script
        figures = launch(python, script, *flags, "--steps", contender.steps, *export_flags)
    else:
        epochs = f"--set=train.epochs={contender.epochs}"
        figures = launch(WIDEDEEP, "train", *flags, epochs, code=code)
        if export_dir:
            launch(WIDEDEEP, "export", "--model_dir", model_dir, *export_flags, code=code)
    return collect(figures, model_dir)


def own_records(table: Path) -> Path:
    """The table as another program's TFRecords: a file for each row group, and no manifest."""
    folder, rows = table.with_name(f"{table.stem}-records"), pq.ParquetFile(table)
    if not folder.exists():
        with staged(folder) as scratch:
            scratch.mkdir()
            for index in range(rows.num_row_groups):
                with (scratch / f"part-{index:05}").open("wb") as file:
                    writer = ShardWriter(file)
                    for batch in rows.iter_batches(10_000, [index]):
                        writer.write(workload.examples_of(batch, labelled=True))
    return folder


def serve(export_dir: Path, table: Path) -> str:
    """The embedded server's throughput and latency, as serving.py prints them."""
    shard = min(convert(table).glob("[!_.]*"))
    flags = ["--model", export_dir, "--examples", shard, "--seconds=3", "--reloads=0"]
    command = [sys.executable, HERE / "serving.py", *flags]
    return subprocess.check_output(list(map(str, command)), text=True)


def collect(process: Figures, model_dir: Path) -> Figures:
    summary = json.loads((model_dir / "summary.json").read_text(encoding="utf-8"))
    shutil.rmtree(model_dir)
    return {
        "examples_per_second": summary["examples_per_second"],
        "steps": summary["steps"],
        "launch_seconds": summary["first_step_time"] - process["started"],
        "wall_seconds": process["seconds"],
        "peak_mib": summary.get("peak_kib", process["peak_kib"]) / 1024,
        "curve": summary.get("curve", []),
    }


def environment_for(code: Path | None = None) -> dict[str, str]:
    """`code` is what `check_out` has returned. Without it, widedeep is the installed one."""
    settings = {"TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": ""}
    return os.environ | settings | ({"PYTHONPATH": str(code)} if code else {})


def launch(*command: Any, code: Path | None = None) -> Figures:
    log, environment = RUN_DIR / "last.log", environment_for(code)
    arguments = list(map(str, command))
    started = time.time()
    with log.open("w") as output:
        process = subprocess.Popen(arguments, stdout=output, stderr=output, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{log.read_text()[-4000:]}\nFailed ({process.returncode}): {' '.join(arguments)}")
    return {"started": started, "seconds": time.time() - started, "peak_kib": usage.ru_maxrss}
