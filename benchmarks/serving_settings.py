"""Measures TensorFlow Serving with its graph optimizer, oneDNN and its thread pool on and off.

    python benchmarks/serving_settings.py --server PROGRAM --model EXPORT --examples SHARD

All the servers run at once, and are called in turns. It reads /proc, so it needs Linux.

The published figures have eight callers of one row, or four of 500.

Exports leave the optimizer on, as the click model's short calls were slower without it. The thread
pool stays on too: without it a lone long call is slower, and all 256 calls compute at once.
"""

import argparse
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import grpc
import numpy as np

from serving import cpu_seconds, milliseconds_per_call, remote_call
from widedeep.core import cpu_count
from widedeep.data.shards.records import read_records
from widedeep.export.versions import local_version

# A SavedModelConfig with session_overrides { disable_meta_optimizer: true }.
SESSION_FILE, AS_WRITTEN = "assets.extra/saved_model_config.pb", b"\x0a\x02\x18\x01"
# The rows of a call, and the callers.
LOADS = [(1, 1), (500, 1), (1, 8), (500, 4)]


class Settings(NamedTuple):
    optimizer: bool
    one_dnn: bool
    thread_pool: bool


class Server(NamedTuple):
    pid: int
    channel: grpc.Channel
    start_seconds: float


def start(program: str, version: Path, settings: Settings, stack: ExitStack) -> Server:
    base = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    shutil.copytree(version, base / "1")
    (base / "1" / SESSION_FILE).write_bytes(b"" if settings.optimizer else AS_WRITTEN)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, f"--port={port}", f"--model_base_path={base}", "--grpc_max_threads=256"]
    if not settings.thread_pool:
        command += ["--tensorflow_inter_op_parallelism=-1"]
        command += [f"--tensorflow_intra_op_parallelism={cpu_count()}"]
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": str(int(settings.one_dnn))}
    started = time.perf_counter()
    process = stack.enter_context(
        subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
    )
    stack.callback(process.terminate)
    while True:  # the port opens once the model has loaded and warmed up
        with socket.socket() as attempt:
            if not attempt.connect_ex(("127.0.0.1", port)):
                break
        if process.poll() is not None:
            raise SystemExit(f"Failed ({process.returncode}): {' '.join(command)}")
        time.sleep(0.01)
    channel = stack.enter_context(grpc.insecure_channel(f"127.0.0.1:{port}"))
    return Server(process.pid, channel, time.perf_counter() - started)


def take_turns(
    servers: list[Server], examples: list[bytes], rows: int, callers: int, seconds: float
) -> list[str]:
    """For each server: a call's median time, and the server's CPU time for it, in ms."""
    calls = [remote_call(server.channel, examples, rows) for server in servers]
    times, cpu = [list[float]() for _ in servers], np.zeros(len(servers))
    with ThreadPoolExecutor(callers) as pool:
        for turn, (at, server) in itertools.product(range(7), enumerate(servers)):
            before, each = cpu_seconds(server.pid), [seconds / 6] * callers
            runs = list(pool.map(milliseconds_per_call, [calls[at]] * callers, each))
            if turn:  # the first warms up
                times[at] += itertools.chain(*runs)
                cpu[at] += cpu_seconds(server.pid) - before
    return [
        f"{np.median(own):.2f}, {1000 * spent / len(own):.2f}"
        for own, spent in zip(times, cpu, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", required=True, help="the path of tensorflow_model_server")
    parser.add_argument("--model", required=True, help="a version folder or its parent")
    parser.add_argument("--examples", required=True, help="a TFRecord file of Examples")
    parser.add_argument("--seconds", type=float, default=2, help="for each measurement")
    arguments = parser.parse_args()
    with open(arguments.examples, "rb") as file:
        examples = next(read_records(file, arguments.examples)).to_pylist()
    tried = [Settings(*each) for each in itertools.product((True, False), repeat=3)]
    with local_version(arguments.model) as version, ExitStack() as stack:
        servers = [start(arguments.server, version, settings, stack) for settings in tried]
        columns = [take_turns(servers, examples, *load, arguments.seconds) for load in LOADS]
    titles = [f"rows {rows}, callers {callers}" for rows, callers in LOADS]
    print("Each cell has a call's median time and the server's CPU time for it, in ms.")
    print(*Settings._fields, "start, s", *titles, sep=" | ")
    for settings, server, *cells in zip(tried, servers, *columns, strict=True):
        switches = ("on" if each else "off" for each in settings)
        print(*switches, f"{server.start_seconds:.1f}", *cells, sep=" | ")


if __name__ == "__main__":
    main()
