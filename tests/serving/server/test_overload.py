"""Whatever other callers do, health checks are answered, and what they hold is let go."""

import asyncio
import os
import selectors
import statistics
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import Mock

import grpc
import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from widedeep.serving.server import pacer
from widedeep.serving.server.backlog import Backlog
from widedeep.serving.server.rest.connections import Connection
from widedeep.serving.server.rpc import calls, sockets

from . import wire
from .caller import PATIENCE, PROBE_PATIENCE, assert_healthy, eventually, model_config, refused

pytestmark = pytest.mark.slow
MONITORING = Path(__file__).parents[3] / "serving/config/monitoring.config"
TOTAL = {"signature_name": "total", "inputs": [1, 2]}
ONE_THREAD = {"grpc_max_threads": 1, "rest_api_num_threads": 1}
linux_only = pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="reads /proc")


@pytest.fixture
def serve(start, built_models):
    model = {"model_name": "odd", "model_base_path": built_models / "odd"}
    return lambda **flags: start(**model, **flags)


@pytest.fixture
def connect(start):  # after `start`, so that the connections close before the servers do
    with ExitStack() as connections:
        yield lambda *arguments: connections.enter_context(wire.connect(*arguments))


def grpc_code(server, size=2):
    try:
        server.predict("odd", {"x": np.ones(size, np.float32)}, signature_name="total")
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def rest_code(server):
    return server.post("odd:predict", TOTAL).status_code


def test_health_while_every_thread_is_busy_and_the_queues_are_full(serve, held_request):
    server = serve(**ONE_THREAD, max_pending_requests=1, monitoring_config_file=MONITORING)
    with held_request(server, "grpc"), held_request(server, "rest"):
        assert (grpc_code(server), rest_code(server)) == ("RESOURCE_EXHAUSTED", 429)
        assert_healthy(server, "odd")
        page = server.http("GET", "/monitoring/prometheus/metrics").text
        assert 'request_count{model_name="odd",status="RESOURCE_EXHAUSTED"} 1.0' in page  # REST's


def test_health_while_uploads_stall_at_the_pending_limit(serve, connect):
    server = serve(max_pending_requests=20)
    uploads = [connect(server.rest_url, wire.post("total", [1])[:-1]) for _ in range(21)]
    streams = b"".join(wire.headers(wire.PREDICT, 2 * n + 1) for n in range(40))
    replies = wire.frames(connect(server.target, wire.PREFACE + streams))
    # A refusal shows that a port is full. A prediction sent sooner could take an upload's place.
    with selectors.DefaultSelector() as answered:
        for upload in uploads:
            answered.register(upload, selectors.EVENT_READ)
        [(key, _)] = answered.select(PATIENCE)
    assert b" 429 " in key.fileobj.recv(100)
    assert any(b"20 requests are pending" in payload for _, _, payload in replies)
    assert (grpc_code(server), rest_code(server)) == ("RESOURCE_EXHAUSTED", 429)
    assert_healthy(server, "odd")


def test_stalled_uploads_keep_no_prediction_waiting(serve, connect):
    server = serve(**ONE_THREAD, idle_timeout_seconds=2 * PATIENCE)
    stalled = connect(server.target, wire.PREFACE + wire.headers(wire.PREDICT))
    stalled.sendall(wire.headers(wire.CHECK, 3) + wire.message(b"", 3))
    replies = wire.frames(stalled)
    assert any(kind == wire.DATA for kind, _, _ in replies)  # so the first call has begun
    assert grpc_code(server) == "OK"
    stalled.sendall(wire.message(wire.predict_request("total", x=np.float32(7))))
    assert struct.pack("<f", 7) in next(data for kind, _, data in replies if kind == wire.DATA)


@pytest.mark.parametrize("method", [wire.CHECK, wire.WATCH, wire.REFLECT])
def test_health_while_more_streams_stall_than_there_are_threads(serve, connect, method):
    server = serve(**ONE_THREAD, max_pending_requests=1)
    count = calls.MAX_CONTROL_CALLS + 50
    streams = b"".join(wire.headers(method, 2 * n + 1) for n in range(count))
    replies = wire.frames(connect(server.target, wire.PREFACE + streams))
    for _ in range(50):  # the oldest make way
        assert any(kind == wire.RST_STREAM for kind, _, _ in replies)
    assert_healthy(server, "odd")
    assert grpc_code(server) == "OK"


def test_health_watchers_hold_nothing_and_hear_of_the_shutdown(serving, built_models):
    flags = {"model_name": "odd", "model_base_path": built_models / "odd", **ONE_THREAD}
    with ExitStack() as channels:
        with serving(**flags, max_pending_requests=1) as server:
            channel = grpc.insecure_channel(server.target, [("grpc.enable_http_proxy", 0)])
            stub, watchers = HealthStub(channels.enter_context(channel)), []
            for _ in range(calls.MAX_CONTROL_CALLS + 50):
                watchers.append(stub.Watch(HealthCheckRequest(), PATIENCE))
                assert next(watchers[-1]).status == HealthCheckResponse.SERVING
            unknown = next(stub.Watch(HealthCheckRequest(service="nope"), PATIENCE))
            assert unknown.status == HealthCheckResponse.SERVICE_UNKNOWN
            with refused("NOT_FOUND"):
                stub.Check(HealthCheckRequest(service="nope"))
            assert_healthy(server, "odd")
        for watcher in watchers:
            assert next(watcher).status == HealthCheckResponse.NOT_SERVING


def test_a_watcher_that_does_not_read_blocks_no_check(serve, connect):
    server = serve()
    no_window = wire.frame(wire.SETTINGS, struct.pack(">HI", 4, 0))
    watch = wire.PREFACE + no_window + wire.headers(wire.WATCH) + wire.message(b"")
    assert any(kind == wire.HEADERS for kind, _, _ in wire.frames(connect(server.target, watch)))
    assert_healthy(server, "odd")


def test_ready_means_that_every_model_has_a_version(serve, built_models, tmp_path):
    server = serve()
    models = model_config("odd", built_models / "odd"), model_config("late", tmp_path)
    with ThreadPoolExecutor(1) as pool:
        reloaded = pool.submit(server.reload, *models)
        try:
            eventually(lambda: server.http("GET", "/readyz").status_code == 503)
            assert "['late']" in server.http("GET", "/readyz").text
            assert server.http("GET", "/healthz").status_code == 200
        finally:
            (tmp_path / "1").symlink_to(built_models / "odd" / "1")
        reloaded.result()
    assert server.http("GET", "/readyz").status_code == 200


def test_a_server_with_no_model_is_not_ready(serve, built_models):
    server = serve()
    stub = HealthStub(server.channel)
    watcher = stub.Watch(HealthCheckRequest(), PATIENCE)

    def states():
        """The watcher waits for the next change."""
        grpc_states = next(watcher).status, stub.Check(HealthCheckRequest()).status
        return *grpc_states, server.http("GET", "/readyz").status_code

    ready = (HealthCheckResponse.SERVING, HealthCheckResponse.SERVING, 200)
    assert states() == ready
    server.reload()
    assert states() == (HealthCheckResponse.NOT_SERVING, HealthCheckResponse.NOT_SERVING, 503)
    assert server.http("GET", "/readyz").text == "No model is configured.\n"
    assert server.http("GET", "/healthz").status_code == 200
    server.reload(model_config("two", built_models / "two"))
    assert states() == ready


@pytest.mark.parametrize("ending", ["deadline", "hang-up"])
def test_nothing_is_run_for_a_grpc_caller_that_has_gone(serve, held_request, tmp_path, ending):
    server, file = serve(**ONE_THREAD, max_pending_requests=2), tmp_path / "written"
    predict = server.channel.unary_unary(wire.PREDICT)
    request = wire.predict_request("write", paths=[str(file)] * 2)
    with held_request(server, "grpc"):
        if ending == "deadline":
            with refused("DEADLINE_EXCEEDED"):
                predict(request, timeout=0.5)
        else:
            # There is room for one of the two, so that one is waiting once the other is refused.
            futures = [predict.future(request) for _ in range(2)]
            eventually(lambda: any(future.done() for future in futures))
            assert [future.cancel() for future in futures].count(True) == 1
        server.status("odd")  # this follows the cancellation down the connection
    eventually(lambda: grpc_code(server) == "OK")
    assert not file.exists()
    predict(request)
    assert file.exists()


def test_nothing_is_run_for_a_rest_caller_that_has_gone(serve, held_request, connect, tmp_path):
    server, file = serve(**ONE_THREAD, max_pending_requests=2), tmp_path / "written"
    request = wire.post("write", [str(file)] * 2)
    with held_request(server, "rest"):
        waiting = connect(server.rest_url, request)
        assert server.get("odd").ok  # the server reads its connections in order
        assert rest_code(server) == 429
        waiting.close()
        assert server.get("odd").ok
    eventually(lambda: rest_code(server) == 200)
    assert not file.exists()
    assert b" 200 " in connect(server.rest_url, request).recv(100)
    assert file.exists()


def test_waiting_requests_are_bounded_in_bytes(serve, held_request, connect):
    server = serve(**ONE_THREAD, max_request_bytes=100_000, max_pending_bytes=150_000)
    request = wire.predict_request("total", x=np.ones(20_000, np.float32))
    with held_request(server, "grpc"):
        futures = [server.channel.unary_unary(wire.PREDICT).future(request) for _ in range(2)]
        eventually(lambda: any(future.done() for future in futures))
    assert sorted(future.code().name for future in futures) == ["OK", "RESOURCE_EXHAUSTED"]
    assert grpc_code(server, 20_000) == "OK"

    body = {"signature_name": "total", "inputs": [1] * 30_000}
    stalled = []

    def is_refused_behind_a_stalled_upload():
        # A new one each time, as the upload is the one refused if it is read second.
        stalled.append(connect(server.rest_url, wire.post("total", body["inputs"])[:-1]))
        return "--max_pending_bytes" in server.post("odd:predict", body).text

    eventually(is_refused_behind_a_stalled_upload)
    assert rest_code(server) == 200
    for connection in stalled:
        connection.close()
    eventually(lambda: server.post("odd:predict", body).ok)


@linux_only
def test_unfinished_grpc_uploads_count_towards_those_bytes(serve, connect):
    server = serve(max_request_bytes=50_000, max_pending_bytes=50_000)
    connection = connect(server.target, wire.PREFACE)
    replies, streams = wire.frames(connection), range(1, 13, 2)
    for stream in streams:
        start = wire.frame(wire.DATA, struct.pack(">BI", 0, 50_000), stream=stream)
        connection.sendall(wire.headers(wire.PREDICT, stream) + start)
    connection.sendall(wire.headers(wire.CHECK, 13) + wire.message(b"", 13))
    assert any(kind == wire.DATA for kind, _, _ in replies)
    connection.sendall(b"".join(wire.frame(wire.DATA, bytes(10_000), stream=n) for n in streams))
    connection.settimeout(20)  # less than the time after which they would count as stalled
    assert any(b"CANCELLED" in payload for _, _, payload in replies)
    assert_healthy(server, "odd")


def test_while_large_uploads_pour_in_others_are_not_read(monkeypatch):
    monkeypatch.setattr(calls, "_CONGESTION_SECONDS", PATIENCE)
    gate = calls.Calls(Backlog(9, 9), pacer.Pacer(), turns=9, readers=1)
    reading, arrived = threading.Semaphore(0), threading.Event()

    def upload():
        reading.release()
        yield arrived.wait(PATIENCE)

    with ThreadPoolExecutor(3) as pool:

        def begin():
            return pool.submit(gate.read_in_turn, gate.begin(Mock(), True), upload())

        for _ in range(2):
            begin()
            assert reading.acquire(timeout=PATIENCE)
        gate.note_congestion()
        third = begin()
        assert not reading.acquire(timeout=0.1)
        arrived.set()
        assert third.result(PROBE_PATIENCE)


@pytest.mark.parametrize(("limit", "status"), [(2**23, b"200"), (2**10, b"413")])
def test_large_rest_uploads_are_read_a_few_at_a_time(serve, connect, monkeypatch, limit, status):
    """Refused ones too, and to the end: these callers read nothing until they have sent all."""
    server, callers = serve(max_request_bytes=limit), 16
    reads, rounds, receive = [], [], Connection.data_received

    def end_round():
        rounds.append(reads.copy())
        reads.clear()
        time.sleep(0.002)  # so that every socket has data again

    def counted(connection, data):
        if not reads:
            asyncio.get_running_loop().call_soon(end_round)
        reads.append(len(data))
        receive(connection, data)

    monkeypatch.setattr(Connection, "data_received", counted)
    request = wire.post("total", [1, 2], padding=2**22)
    with ThreadPoolExecutor(callers) as pool:
        replies = pool.map(lambda _: connect(server.rest_url, request).recv(12), range(callers))
        assert {reply.split()[1] for reply in replies} == {status}
    eventually(lambda: sum(map(sum, rounds)) == callers * len(request))
    assert statistics.median(map(len, rounds)) < callers / 2


@linux_only
def test_idle_and_stalled_connections_are_closed(serve, connect):
    server = serve(idle_timeout_seconds=0.5)
    rest, target, call = server.rest_url, server.target, wire.PREFACE + wire.headers(wire.PREDICT)
    long_reply = wire.message(wire.predict_request("string", x=b"x" * 1000))
    no_window = wire.frame(wire.SETTINGS, struct.pack(">HI", 4, 0))
    connections = {
        "no bytes": connect(rest),
        "half a header": connect(rest, b"GET /healthz HTTP/1.1\r\nHo"),
        "half a body": connect(rest, wire.post("total", [1])[:-1]),
        "idle": connect(rest, wire.post("total", [1])),
        "an unread reply": connect(rest, wire.post("string", "x" * 2**24)),
        "gRPC, no bytes": connect(target),
        "gRPC, half a preface": connect(target, wire.PREFACE[:10]),
        "gRPC, idle": connect(target, wire.PREFACE),
        "gRPC, half a header": connect(target, call[:-10]),
        "gRPC, half a message": connect(target, call + long_reply[:-10]),
        "gRPC, an unread reply": connect(target, call + no_window + long_reply),
        "gRPC, a dead watcher": connect(
            target, wire.PREFACE + wire.headers(wire.WATCH) + wire.message(b"")
        ),
    }
    assert_healthy(server, "odd")  # so all of them have been accepted

    def still_open():
        ports = [int(address.rpartition(":")[2]) for address in (rest, target)]
        peers = {peer[1] for port in ports for peer in sockets.connections_to(port)}
        return [name for name, c in connections.items() if c.getsockname()[1] in peers]

    eventually(lambda: not still_open())
    assert len(wire.read_to_end(connections["an unread reply"])) < 2**24
    assert b" 200 " in wire.read_to_end(connections["idle"])


def test_a_stream_that_stalls_on_a_live_connection_is_cancelled(serve):
    server, finished = serve(idle_timeout_seconds=0.5), threading.Event()
    future = server.channel.stream_unary(wire.PREDICT).future(iter(finished.wait, True))
    eventually(lambda: server.status("odd") and future.done())
    finished.set()
    assert future.code() == grpc.StatusCode.CANCELLED


def test_a_caller_that_waits_for_the_server_is_not_cut_off(serve, held_request, connect):
    server = serve(idle_timeout_seconds=0.5)
    with held_request(server, "grpc") as by_grpc, held_request(server, "rest") as by_rest:
        for _ in range(2):
            wire.read_to_end(connect(server.rest_url))  # the timeout passes
    assert "text" in by_grpc.result().outputs
    assert by_rest.result().json() == {"outputs": "done"}


def test_large_requests_start_only_while_python_has_time(monkeypatch):
    asked, is_busy, entered = threading.Event(), [True], threading.Semaphore(0)
    monkeypatch.setattr(pacer, "_is_python_busy", lambda: asked.set() or is_busy[0])
    gate, finished = pacer.Pacer(), threading.Event()

    def request(size):
        with gate.pace(size):
            entered.release()
            finished.wait(PATIENCE)

    with ThreadPoolExecutor(4) as pool:
        for size in (2**20, 2**20, 2**20, 100):
            pool.submit(request, size)
        assert asked.wait(PATIENCE)
        assert all(entered.acquire(timeout=PATIENCE) for _ in range(3))
        assert not entered.acquire(timeout=0.1)
        is_busy[0] = False
        assert entered.acquire(timeout=PATIENCE)
        finished.set()
