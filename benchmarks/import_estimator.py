"""Imports the click workload's Estimator: time, memory, `predict`, and a swap under load.

The swap's callers are threads of this process. Each calls Classify with no signature name, through
the official stubs. `--server` is the command of a TensorFlow Serving, in place of the embedded one.
"""

import argparse
import itertools
import shlex
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import contenders
import grpc
import latency
import numpy as np
import pyarrow.parquet as pq
import workload
from contenders import RUN_DIR, WIDEDEEP
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

CALLERS, ROWS_A_CALL, SECONDS_A_SIDE = 8, 20, 10
LOAD_TENSORFLOW = (
    "from widedeep.model.tensorflow_import import *; import_tensorflow(); import keras"
)
PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def trained_estimator(table: Path) -> Path:
    """It is trained only once."""
    if not (export := table.with_name(f"{table.stem}-estimator")).exists():
        contenders.train(contenders.CONTENDERS["estimator"], table, export)
    return max(export.iterdir())


def seconds_and_mib(*command: object) -> tuple[float, float]:
    """A process inherits its parent's peak, so a small one in between starts the command."""
    started = time.monotonic()
    kib = subprocess.check_output([sys.executable, "-c", PRINT_PEAK, *map(str, command)])
    return time.monotonic() - started, int(kib) / 1024


def report_import(estimator: Path, model_dir: Path, test: Path) -> None:
    size = sum(file.stat().st_size for file in estimator.rglob("*")) / 2**20
    idle = seconds_and_mib(sys.executable, "-c", LOAD_TENSORFLOW)[1]
    print(f"The Estimator takes {size:.0f} MiB. Loading TensorFlow alone takes {idle:.0f}.")
    flags = ["--estimator", estimator, "--label", workload.LABEL, "--model_dir", model_dir]
    for title, data in (("alone", []), ("with --data", ["--data", test])):
        seconds, peak = seconds_and_mib(WIDEDEEP, "import", *flags, *data, "--overwrite")
        print(
            f"Import {title}: {seconds:.1f} s, and {peak:.0f} MiB at the peak. That is "
            f"{peak / size:.1f} times its size, or {(peak - idle) / size:.1f} beside TensorFlow."
        )


def report_latency(estimator: Path, export: Path, table: Path) -> None:
    results = latency.predict_milliseconds({"Estimator": estimator, "import": export}, table, 3)
    for name, runs in results.items():
        medians = (f"{key} {statistics.median(run[key] for run in runs):.2f}" for key in runs[0])
        print(f"predict, {name}: {', '.join(medians)}")


def requests_of(test: Path) -> list[ClassificationRequest]:
    examples = workload.examples_of(next(pq.ParquetFile(test).iter_batches(2000))).to_pylist()
    requests = []
    for start in range(0, len(examples), ROWS_A_CALL):
        requests.append(request := ClassificationRequest(model_spec={"name": "clicks"}))
        for example in examples[start : start + ROWS_A_CALL]:
            request.input.example_list.examples.add().ParseFromString(example)
    return requests


def report_swap(estimator: Path, export: Path, test: Path, server: list[str]) -> None:
    shutil.copytree(estimator, (base := RUN_DIR / "serving") / estimator.name)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*server, f"--port={port}", "--model_name=clicks", f"--model_base_path={base}"]
    requests, done = requests_of(test), Event()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen(command, **quiet) as process,
        grpc.insecure_channel(f"127.0.0.1:{port}") as channel,
    ):
        classify = PredictionServiceStub(channel).Classify

        def call(request: ClassificationRequest) -> tuple[int, np.ndarray]:
            answer = classify(request, timeout=120, wait_for_ready=True)
            rows = answer.result.classifications
            assert {tuple(each.label for each in row.classes) for row in rows} == {("0", "1")}
            return answer.model_spec.version.value, np.array([row.classes[1].score for row in rows])

        def keep_calling() -> list[tuple[int, float]]:
            """A failed call ends the run."""
            found = []
            for request, scores in itertools.cycle(zip(requests, before, strict=True)):
                if done.is_set():
                    break
                version, now = call(request)
                found.append((version, np.abs(now - scores).max()))
            return found

        try:
            before = [call(request)[1] for request in requests]
            with ThreadPoolExecutor(CALLERS) as pool:
                callers = [pool.submit(keep_calling) for _ in range(CALLERS)]
                try:
                    contenders.launch(
                        WIDEDEEP,
                        "promote",
                        "--model",
                        export,
                        "--to",
                        base,
                        "--data",
                        contenders.own_records(test),
                    )
                    while call(requests[0])[0] == int(estimator.name):
                        time.sleep(0.2)
                    time.sleep(SECONDS_A_SIDE)
                finally:
                    done.set()
                calls = [each for caller in callers for each in caller.result()]
        finally:
            process.terminate()
    old, new = (count for _, count in sorted(Counter(version for version, _ in calls).items()))
    print(
        f"Swap by promote: {old:,} calls to the Estimator and {new:,} to the import, and none "
        f"failed. The largest change in a score was {max(change for _, change in calls):.1e}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", type=shlex.split, default=[str(WIDEDEEP), "serve"])
    server = parser.parse_args().server
    shutil.rmtree(RUN_DIR, ignore_errors=True)
    RUN_DIR.mkdir(parents=True)
    table, test = workload.click_file(), RUN_DIR / "test.parquet"
    estimator, export = trained_estimator(table), RUN_DIR / "candidate"
    pq.write_table(workload.click_table(50_000, seed=2), test)
    records = contenders.own_records(test)
    report_import(estimator, RUN_DIR / "imported", records)
    run = contenders.launch(
        WIDEDEEP, "export", "--model_dir", RUN_DIR / "imported", "--export_dir", export
    )
    print(f"Export: {run['seconds']:.1f} s.")
    report_latency(estimator, export / "1", table)
    report_swap(estimator, export, test, server)


if __name__ == "__main__":
    main()
