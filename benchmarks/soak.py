"""Keeps the embedded server under mixed load, with batching on, while versions are swapped.

    python benchmarks/soak.py --model_dir out/census/model --data data/census/test.csv.gz

The versions are the model at 32 and at 8 bits in turn, and now and then a truncated one. Each good
request's scores are checked against those of the version that answered. It exits with 1 if one
failed. Memory is read from /proc, so it needs Linux.
"""

import argparse
import itertools
import os
import random
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import requests

from widedeep import api
from widedeep.core import TASKS
from widedeep.core.example import encode_example
from widedeep.data.sources import open_source
from widedeep.export.metadata import read_metadata
from widedeep.serving import Client, ServingError
from widedeep.serving.runtime import SavedModel

BATCHING = Path(__file__).parent.parent / "serving" / "config" / "batching.config"
# Rows in a call, and how often each size is drawn. The client splits the largest.
SIZES = {1: 50, 10: 25, 100: 15, 1000: 8, 4096: 1, 10_000: 1}
CALLERS_ON_EACH_PORT = 3
SWAP_SECONDS = 15


class Soak:
    def __init__(self, exports: list[Path], data: str, base: Path) -> None:
        metadata = read_metadata(exports[0])
        assert metadata
        self._exports, self._base, self._schema = exports, base, metadata.schema
        batches = open_source(data).batches(self._schema.features, self._schema)
        rows = (row for batch in batches for row in batch.examples.to_pylist())
        self._examples = list(itertools.islice(rows, 20_000))
        self._output, self._scores = TASKS[self._schema.task].score_output, []
        for export in exports:
            with SavedModel(export) as model:
                self._scores.append(
                    model.run("predict", {"examples": self._examples})[self._output]
                )
        self.done, self._lock = threading.Event(), threading.Lock()
        self.counts, self.failures = Counter[str](), Counter[str]()
        self.versions: set[int] = set()
        self.health_seconds: list[float] = []

    def publish(self, number: int) -> None:
        staged = shutil.copytree(self._exports[number % 2], self._base / "staged")
        if is_broken := number % 5 == 0:
            os.truncate(next(staged.glob("variables/*.data-*")), 100)
        staged.rename(self._base / str(number))
        self._count("broken versions published" if is_broken else "sound versions published")

    def swap(self) -> None:
        for number in itertools.count(2):
            if self.done.wait(SWAP_SECONDS):
                return
            self.publish(number)

    def call(self, target: str, seed: int) -> None:
        chance = random.Random(seed)
        with Client(target, "default", retries=0, batch_size=4096, timeout=60) as client:
            while not self.done.is_set():
                (size,) = chance.choices(list(SIZES), list(SIZES.values()))
                rows = chance.choices(range(len(self._examples)), k=size)
                try:
                    answer = client.predict([self._examples[row] for row in rows])
                except ServingError as error:
                    self._fail(str(error))
                    continue
                expected = self._scores[answer.version % 2][rows]
                if not np.allclose(answer[self._output], expected, 1e-5, 1e-5):
                    self._fail(f"Wrong scores from version {answer.version}")
                self.versions.add(answer.version)
                self._count("good calls")
                self._count("their rows", size)

    def misbehave(self, target: str, url: str) -> None:
        scalar = next(field for field in self._schema.features if not field.list)
        value = b"" if scalar.kind == "bytes" else 1
        flood = encode_example([(scalar.name, scalar.kind, [value] * 100_000)])
        with Client(target, "default", retries=0, batch_size=10**7, timeout=60) as client:

            def refused_rows(examples: list[bytes]) -> bool:
                try:
                    client.predict(examples)
                except ServingError as error:
                    return error.code in ("INVALID_ARGUMENT", "RESOURCE_EXHAUSTED")
                return False

            def refused_body(body: str) -> bool:
                reply = requests.post(f"{url}/v1/models/default:predict", body, timeout=60)
                return reply.status_code == 400

            faults: list[Callable[[], bool]] = [
                partial(refused_rows, [b"not an Example"]),
                partial(refused_rows, [flood] + [b""] * 2000),
                partial(refused_rows, [b""] * 1_000_000),
                partial(refused_body, '{"instances": [{"b64": '),
                partial(refused_body, '{"instances": [1, 2]}'),
            ]
            for number, is_refused in itertools.cycle(enumerate(faults)):
                if self.done.wait(0.5):
                    return
                if not is_refused():
                    self._fail(f"Bad request {number} was not refused")
                self._count("bad requests")

    def stall(self, url: str) -> None:
        """Leaves uploads half done, until the server closes them."""
        head = b"POST /v1/models/default:predict HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{"
        address = urlsplit(url)
        while not self.done.is_set():
            with socket.create_connection((address.hostname, address.port), 120) as connection:
                connection.sendall(head)
                connection.recv(4096)
            self._count("stalled uploads")

    def probe(self, url: str) -> None:
        while not self.done.wait(0.25):
            start = time.perf_counter()
            if not requests.get(f"{url}/readyz", timeout=60).ok:
                self._fail("Not ready")
            self.health_seconds.append(time.perf_counter() - start)

    def _count(self, what: str, count: int = 1) -> None:
        with self._lock:
            self.counts[what] += count

    def _fail(self, reason: str) -> None:
        with self._lock:
            self.failures[reason[:200]] += 1


def report_memory(pid: int, minutes: int) -> None:
    print("minute  median MB  most MB  threads  open files")
    for minute in range(1, minutes + 1):
        samples = []
        for _ in range(240):
            time.sleep(0.25)
            status = Path(f"/proc/{pid}/status").read_text()
            samples.append(int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) / 1024)
        threads, files = (len(os.listdir(f"/proc/{pid}/{part}")) for part in ("task", "fd"))
        median = statistics.median(samples)
        print(
            f"{minute:>6} {median:>10.0f} {max(samples):>8.0f} {threads:>8} {files:>11}", flush=True
        )


def run(soak: Soak, base: Path, minutes: int, log: Path) -> None:
    command = [str(Path(sys.executable).with_name("widedeep")), "serve", "--enable_batching"]
    command += ["--port=0", "--rest_api_port=-1", f"--model_base_path={base}"]
    command += [f"--batching_parameters_file={BATCHING}"]
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as server,
    ):
        try:
            assert server.stdout
            *_, target, _, url = server.stdout.readline().split()
            jobs = [soak.swap, partial(soak.misbehave, target, url)]
            jobs += [partial(soak.stall, url), partial(soak.probe, url)]
            callers = enumerate([target, url] * CALLERS_ON_EACH_PORT)
            jobs += [partial(soak.call, address, seed) for seed, address in callers]
            with ThreadPoolExecutor(len(jobs)) as pool:
                running = [pool.submit(job) for job in jobs]
                try:
                    report_memory(server.pid, minutes)
                finally:
                    soak.done.set()
            for job in running:
                job.result()
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model_dir", required=True)
    parser.add_argument("--data", required=True, help="a table or TFRecords for the model")
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--log", type=Path, default=Path(os.devnull), help="for the server's log")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        export = partial(api.export, model_dir=arguments.model_dir, export_dir=f"{folder}/exports")
        exports = [Path(export(table_bits=bits).export) for bits in (32, 8)]
        soak = Soak(exports, arguments.data, base := Path(folder, "served"))
        soak.publish(1)
        run(soak, base, arguments.minutes, arguments.log)
    for what, count in sorted(soak.counts.items()):
        print(f"{what}: {count:,}")
    print(f"versions that answered: {len(soak.versions)}")
    print(f"slowest of {len(soak.health_seconds):,} probes: {max(soak.health_seconds):.2f} s")
    print(f"failures: {soak.failures.total()}")
    for reason, count in soak.failures.most_common():
        print(f"{count:>6} {reason}")
    sys.exit(bool(soak.failures))


if __name__ == "__main__":
    main()
