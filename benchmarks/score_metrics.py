"""Measures what the metrics page's scores and missing rates cost the embedded server.

    python benchmarks/score_metrics.py --model out/census/export --examples part-00000.tfrecord

One server process takes turns with and without that counting, and the other metrics are on in
both. The page is scraped throughout, and at the end of each turn, so that a turn pays for all its
rows. The counting's CPU budget also grows during the turns without it, so the cost errs high. The
callers are threads of this process, and share the machine with the server.
"""

import argparse
import itertools
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple
from unittest import mock

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import grpc
import numpy as np
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from widedeep import api
from widedeep.data.shards.records import read_records
from widedeep.export.versions import local_version
from widedeep.serving.server.versions.registry import ServedModels

MONITORING = Path(__file__).parent.parent / "serving" / "config" / "monitoring.config"
PAGE = "/monitoring/prometheus/metrics"
PREDICT = "/tensorflow.serving.PredictionService/Predict"


class Turn(NamedTuple):
    requests_per_second: float
    cpu_ms_per_request: float


def serve(base: Path, pipe: Connection) -> None:
    """Each message switches the counting on or off, and is answered with the CPU seconds so far."""
    with mock.patch.object(ServedModels, "add", autospec=True, side_effect=ServedModels.add) as add:
        server = api.serve(
            model_base_path=base, port=0, rest_api_port=-1, monitoring_config_file=MONITORING
        )
    servable = add.call_args.args[1]
    monitor, collector = servable.traffic, servable.metrics.traffic
    collect = collector.collect
    with server:
        pipe.send((server.target, server.rest_url))
        while (counting := pipe.recv()) is not None:
            collector.collect = collect if counting else list
            servable.traffic = monitor if counting else None
            pipe.send(time.process_time())


def requests_of(examples: list[bytes], rows: int) -> list[bytes]:
    """Serialized requests for every output, so that the callers take little of the machine."""
    tensor = {"dtype": "DT_STRING", "tensor_shape": {"dim": [{"size": rows}]}}
    cycle = itertools.cycle(examples)
    return [
        PredictRequest(
            model_spec={"name": "default", "signature_name": "predict"},
            inputs={"examples": tensor | {"string_val": list(itertools.islice(cycle, rows))}},
        ).SerializeToString()
        for _ in range(max(len(examples) // rows, 1))
    ]


def scrape(rest_url: str) -> bytes:
    connection = HTTPConnection(rest_url.removeprefix("http://"), timeout=60)
    try:
        connection.request("GET", PAGE)
        return connection.getresponse().read()
    finally:
        connection.close()


def take_turn(
    counting: bool,
    pipe: Connection,
    call: Callable[[], object],
    callers: int,
    rest_url: str,
    arguments: argparse.Namespace,
) -> Turn:
    def cpu_seconds() -> float:
        pipe.send(counting)
        return pipe.recv()

    def keep_calling() -> int:
        done = 0
        while time.perf_counter() < end:
            call()
            done += 1
        return done

    cpu, start = cpu_seconds(), time.perf_counter()
    end = start + arguments.seconds
    with ThreadPoolExecutor(callers) as pool:
        futures = [pool.submit(keep_calling) for _ in range(callers)]
        for due in np.arange(start, end - 1e-3, arguments.scrape_seconds)[1:]:
            time.sleep(max(due - time.perf_counter(), 0))
            scrape(rest_url)
        done = sum(future.result() for future in futures)
    if (b"widedeep_score_bucket" in scrape(rest_url)) != counting:
        raise SystemExit("The page does not match the turn. Is the model a widedeep export?")
    return Turn(done / (time.perf_counter() - start), (cpu_seconds() - cpu) * 1000 / done)


def report(title: str, turn: Callable[[bool], Turn], pairs: int) -> None:
    found: dict[bool, list[Turn]] = {False: [], True: []}
    for pair in range(pairs + 1):
        for counting in (False, True) if pair % 2 else (True, False):  # so that drift cancels
            found[counting].append(turn(counting))
    off, on = (np.array(found[counting][1:]) for counting in (False, True))  # the first warms up
    changes = 100 * (on / off - 1)
    print(f"\n{title:<24} {'without':>9} {'with':>9}   change, mean and standard error")
    for column, name in enumerate(["requests/s", "server's CPU ms/request"]):
        mean, error = changes[:, column].mean(), changes[:, column].std(ddof=1) / pairs**0.5
        before, after = off[:, column].mean(), on[:, column].mean()
        print(f"{name:<24} {before:>9.3f} {after:>9.3f}   {mean:+.1f}% ± {error:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a version folder or its parent")
    parser.add_argument("--examples", required=True, help="a TFRecord file of Examples")
    parser.add_argument("--seconds", type=float, default=3, help="of each turn")
    parser.add_argument("--pairs", type=int, default=15, help="of turns, with and without")
    parser.add_argument("--scrape_seconds", type=float, default=1, help="between scrapes")
    arguments = parser.parse_args()
    if arguments.pairs < 2:
        parser.error("--pairs must be 2 or more.")
    with open(arguments.examples, "rb") as file:
        examples = next(read_records(file, arguments.examples))[:5000].to_pylist()

    with local_version(arguments.model) as version, tempfile.TemporaryDirectory() as folder:
        Path(folder, "1").symlink_to(Path(version).absolute())
        context = multiprocessing.get_context("spawn")
        pipe, other_end = context.Pipe()
        server = context.Process(target=serve, args=(Path(folder), other_end), daemon=True)
        server.start()
        other_end.close()
        target, rest_url = pipe.recv()
        with grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)]) as channel:
            predict = channel.unary_unary(PREDICT)
            for rows, callers in ((1, 8), (500, 2)):
                requests = itertools.cycle(requests_of(examples, rows))
                turn = partial(
                    take_turn,
                    pipe=pipe,
                    call=lambda requests=requests: predict(next(requests), timeout=60),
                    callers=callers,
                    rest_url=rest_url,
                    arguments=arguments,
                )
                report(f"{rows}-row calls, {callers} callers", turn, arguments.pairs)
        pipe.send(None)
        server.join()


if __name__ == "__main__":
    main()
