"""Times the embedded server's health and status calls while it is overloaded.

    python benchmarks/health.py --model out/census/export

The model must be the census one. The server, the load and the prober are three processes, and each
probe opens a new connection, as Kubernetes does.
"""

import argparse
import http.client
import json
import multiprocessing
import socket
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import NamedTuple

import grpc

from widedeep.cli.startup import raise_descriptor_limit

ROW = {"age": 39, "education": "Bachelors", "occupation": "Sales", "hours_per_week": 40}
PREDICT = "/tensorflow.serving.PredictionService/Predict"
STATUS_REQUEST = b"\x0a\x03\x0a\x01m"  # model_spec { name: "m" }
OWN_CONNECTION = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
CALLERS, STALLED = 48, 1024


class Ports(NamedTuple):
    grpc: int
    rest: int


def call_rest(ports: Ports, path: str, body: bytes | None = None) -> int:
    with closing(http.client.HTTPConnection("127.0.0.1", ports.rest, timeout=60)) as connection:
        connection.request("POST" if body else "GET", path, body)
        reply = connection.getresponse()
        reply.read()
        return reply.status


def call_grpc(ports: Ports, method: str, request: bytes) -> str:
    with grpc.insecure_channel(f"127.0.0.1:{ports.grpc}", OWN_CONNECTION) as channel:
        try:
            channel.unary_unary(method)(request, timeout=15)
        except grpc.RpcError as error:
            return error.code().name
    return "OK"


def repeat(call: Callable[[], object], ready: Event, done: Event) -> None:
    def caller(_: int) -> None:
        while not done.is_set():
            call()

    with ThreadPoolExecutor(CALLERS) as pool:
        results = pool.map(caller, range(CALLERS))
        ready.set()
        list(results)


def busy_rest(ports: Ports, rows: int, ready: Event, done: Event) -> None:
    body = json.dumps({"signature_name": "classification", "examples": [ROW] * rows}).encode()
    repeat(partial(call_rest, ports, "/v1/models/m:classify", body), ready, done)


def busy_grpc(ports: Ports, rows: int, ready: Event, done: Event) -> None:
    from tensorflow.core.example.example_pb2 import Example  # slow, so only in this process
    from tensorflow_serving.apis.predict_pb2 import PredictRequest

    features = {"education": {"bytes_list": {"value": [b"Bachelors"]}}}
    examples = [Example(features={"feature": features}).SerializeToString()] * rows
    tensor = {
        "dtype": "DT_STRING",
        "tensor_shape": {"dim": [{"size": rows}]},
        "string_val": examples,
    }
    request = PredictRequest(model_spec={"name": "m"}, inputs={"examples": tensor})
    options = [*OWN_CONNECTION, ("grpc.max_receive_message_length", -1)]
    with grpc.insecure_channel(f"127.0.0.1:{ports.grpc}", options) as channel:
        repeat(partial(channel.unary_unary(PREDICT), request.SerializeToString()), ready, done)


def stalled_rest(ports: Ports, rows: int, ready: Event, done: Event) -> None:
    head = b"POST /v1/models/m:predict HTTP/1.1\r\nHost: a\r\nContent-Length: 100\r\n\r\n{"
    with ExitStack() as connections:
        for _ in range(STALLED):
            connection = socket.create_connection(("127.0.0.1", ports.rest))
            connections.enter_context(connection).sendall(head)
        ready.set()
        done.wait()


def stalled_grpc(ports: Ports, rows: int, ready: Event, done: Event) -> None:
    finished = threading.Event()

    def no_message() -> Iterator[bytes]:
        finished.wait()
        yield from ()

    with grpc.insecure_channel(f"127.0.0.1:{ports.grpc}", OWN_CONNECTION) as channel:
        calls = [channel.stream_unary(PREDICT).future(no_message()) for _ in range(STALLED)]
        ready.set()
        done.wait()
        for call in calls:
            call.cancel()
        finished.set()


def report(ports: Ports, seconds: float) -> None:
    probes = {
        "REST /readyz": partial(call_rest, ports, "/readyz"),
        "REST status": partial(call_rest, ports, "/v1/models/m"),
        "gRPC health": partial(call_grpc, ports, "/grpc.health.v1.Health/Check", b""),
        "gRPC status": partial(
            call_grpc, ports, "/tensorflow.serving.ModelService/GetModelStatus", STATUS_REQUEST
        ),
    }
    end = time.perf_counter() + seconds

    def measure(name: str) -> str:
        times, answers = [], Counter[object]()
        while (start := time.perf_counter()) < end:
            answers[probes[name]()] += 1
            times.append(1000 * (time.perf_counter() - start))
            time.sleep(0.1)
        return f"  {name:<14}{statistics.median(times):>8.0f}{max(times):>8.0f}  {dict(answers)}"

    with ThreadPoolExecutor(len(probes)) as pool:
        print(*pool.map(measure, probes), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="the folder of census versions")
    parser.add_argument("--rows", type=int, default=5000, help="in each request of a busy caller")
    parser.add_argument("--seconds", type=float, default=15, help="for each load")
    arguments = parser.parse_args()
    loads = {
        f"{CALLERS} REST callers": busy_rest,
        f"{CALLERS} gRPC callers": busy_grpc,
        f"{STALLED} stalled REST uploads": stalled_rest,
        f"{STALLED} stalled gRPC uploads": stalled_grpc,
    }
    raise_descriptor_limit()
    command = [str(Path(sys.executable).with_name("widedeep")), "serve", "--model_name=m"]
    command += [f"--model_base_path={arguments.model}", "--port=0", "--rest_api_port=-1"]
    processes = multiprocessing.get_context("spawn")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            addresses = server.stdout.readline().split()[4::2]
            ports = Ports(*(int(address.rpartition(":")[2]) for address in addresses))
            print(f"{'ms:':<16}{'median':>8}{'worst':>8}  answers")
            for title, load in loads.items():
                ready, done = processes.Event(), processes.Event()
                process = processes.Process(target=load, args=(ports, arguments.rows, ready, done))
                process.start()
                assert ready.wait(120), "The load did not start."
                print(title)
                report(ports, arguments.seconds)
                done.set()
                process.join()
                assert process.exitcode == 0, "The load failed."
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
