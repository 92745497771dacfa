"""Measures the embedded server: what a gRPC call adds, throughput, and memory over reloads.

    python benchmarks/serving.py --model out/census/export --examples shards/part-00000.tfrecord

The server has a process of its own, but shares the machine with the callers, which are threads of
this process that use the official stubs. It reads /proc, so it needs Linux.
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import grpc
import numpy as np
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from widedeep.data.shards.records import read_records
from widedeep.export.versions import local_version
from widedeep.serving.runtime import SavedModel

CONFIGS = Path(__file__).parent.parent / "serving" / "config"
Call = Callable[[], object]


@contextmanager
def start_server(base: Path, *flags: str) -> Iterator[tuple[int, grpc.Channel]]:
    """Runs `widedeep serve` with metrics on, as `make serve-local` does."""
    command = [str(Path(sys.executable).with_name("widedeep")), "serve", "--port=0", *flags]
    command += [
        f"--model_base_path={base}",
        f"--monitoring_config_file={CONFIGS}/monitoring.config",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            with grpc.insecure_channel(server.stdout.readline().split()[4]) as channel:
                yield server.pid, channel
        finally:
            server.terminate()


def remote_call(channel: grpc.Channel, examples: list[bytes], rows: int = 1) -> Call:
    """Returns a function that asks for every output on the next `rows` Examples."""
    predict = PredictionServiceStub(channel).Predict
    tensor = {"dtype": "DT_STRING", "tensor_shape": {"dim": [{"size": rows}]}}
    requests = itertools.cycle(
        [
            PredictRequest(
                model_spec={"name": "default", "signature_name": "predict"},
                inputs={"examples": tensor | {"string_val": examples[start : start + rows]}},
            )
            for start in range(0, len(examples) - rows + 1, rows)
        ]
    )
    return lambda: predict(next(requests), timeout=60)


def milliseconds_per_call(call: Call, seconds: float) -> list[float]:
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        call()
        times.append((time.perf_counter() - start) * 1000)
    return times


def report_overhead(
    version: Path, examples: list[bytes], channel: grpc.Channel, seconds: float
) -> None:
    rows, remote = itertools.cycle(examples), remote_call(channel, examples)
    check_health = partial(HealthStub(channel).Check, HealthCheckRequest(), timeout=60)
    with SavedModel(version) as model:
        calls = [lambda: model.run("predict", {"examples": [next(rows)]}), remote, check_health]
        times: list[list[float]] = [[] for _ in calls]
        for turn in range(11):  # in turns, so that drift hits all alike; the first warms up
            for call, collected in zip(calls, times, strict=True):
                collected += milliseconds_per_call(call, seconds / 10) * bool(turn)
    local, served, empty = (np.median(collected) for collected in times)
    print(f"One row, median: {local:.3f} ms in process, {served:.3f} ms over gRPC.")
    print(f"The call adds {served - local:.3f} ms (target: at most 1 ms).")
    print(f"A health check, which is gRPC's own cost, takes {empty:.3f} ms.")


def cpu_seconds(pid: int) -> float:
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def report_throughput(pid: int, remote: Call, batching: str, seconds: float) -> None:
    for callers in (1, 8, 32):
        with ThreadPoolExecutor(callers) as pool:
            for duration in (seconds / 10, seconds):  # the first warms up
                start, before = time.perf_counter(), cpu_seconds(pid)
                runs = pool.map(milliseconds_per_call, [remote] * callers, [duration] * callers)
                times = np.concatenate(list(runs))
                rate = len(times) / (time.perf_counter() - start)
        p50, p99 = np.percentile(times, [50, 99])
        cpu = 1000 * (cpu_seconds(pid) - before) / len(times)
        print(f"{batching:>8} {callers:>8} {rate:>11.0f} {p50:>8.2f} {p99:>8.2f} {cpu:>17.2f}")


def report_memory(base: Path, examples: list[bytes], reloads: int) -> None:
    lines = ["\nreloads  server's anonymous memory, MB"]
    with start_server(base, "--file_system_poll_wait_seconds=0.1") as (pid, channel):
        remote, models = remote_call(channel, examples), ModelServiceStub(channel)
        for done in range(reloads + 1):
            if done:
                (base / str(done + 1)).symlink_to("1")
                spec = {"name": "default", "version": {"value": done}}
                request = GetModelStatusRequest(model_spec=spec)
                while (
                    old := models.GetModelStatus(request).model_version_status[0]
                ).state != old.END:
                    remote()
            if done % 5 == 0 or done in (1, reloads):
                status = Path(f"/proc/{pid}/status").read_text()
                kilobytes = int(re.findall(r"RssAnon:\s*(\d+)", status)[0])
                lines.append(f"{done:>7} {kilobytes / 1024:>6.0f}")
    print(*lines, sep="\n")  # after the server's log of each reload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a version folder or its parent")
    parser.add_argument("--examples", required=True, help="a TFRecord file of Examples")
    parser.add_argument("--seconds", type=float, default=5, help="for each measurement")
    parser.add_argument("--reloads", type=int, default=30)
    arguments = parser.parse_args()
    with open(arguments.examples, "rb") as file:
        examples = next(read_records(file, arguments.examples))[:1000].to_pylist()
    batching = ["--enable_batching", f"--batching_parameters_file={CONFIGS}/batching.config"]

    with local_version(arguments.model) as version, tempfile.TemporaryDirectory() as folder:
        base = Path(folder)
        (base / "1").symlink_to(version)
        with start_server(base) as (pid, channel):
            report_overhead(version, examples, channel, arguments.seconds)
            print("\nbatching  callers  requests/s  p50, ms  p99, ms  server's CPU, ms")
            report_throughput(pid, remote_call(channel, examples), "off", arguments.seconds)
        with start_server(base, *batching) as (pid, channel):
            report_throughput(pid, remote_call(channel, examples), "on", arguments.seconds)
            # What no work on predictions can pass.
            empty = partial(HealthStub(channel).Check, HealthCheckRequest(), timeout=60)
            report_throughput(pid, empty, "health", arguments.seconds)
        if arguments.reloads:
            report_memory(base, examples, arguments.reloads)


if __name__ == "__main__":
    main()
